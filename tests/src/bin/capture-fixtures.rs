//! Records what the official clients and Apache's servers say to each other, into `protocol/tests/fixtures`.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use gantry_protocol::code::request::*;
use gantry_protocol::{Command, next_frame};
use gantry_tests::{Driver, Maker, Message, Mode, Queue, Sdk, Server, Style, Subscription, eventually, repository};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};

/// A frame exactly as it passed.
#[derive(Clone)]
struct Seen {
    connection: SocketAddr,
    command: Command,
    bytes: Vec<u8>,
}

/// Relays connections to the servers, and keeps a copy of every frame.
#[derive(Clone, Default)]
struct Tap(Arc<Mutex<Vec<Seen>>>);

impl Tap {
    /// Listens on the server's port of 127.0.0.2, and returns that address.
    async fn stand_before(&self, server: &Server) -> String {
        let (tap, target, address) = (self.clone(), server.address(), format!("127.0.0.2:{}", server.ports().main()));
        let listener = TcpListener::bind(&address).await.expect("the tap's port is free");
        tokio::spawn(async move {
            while let Ok((client, connection)) = listener.accept().await {
                let Ok(server) = TcpStream::connect(&target).await else { continue };
                let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
                tokio::spawn(tap.clone().relay(connection, from_client, to_server));
                tokio::spawn(tap.clone().relay(connection, from_server, to_client));
            }
        });
        address
    }

    async fn relay(self, connection: SocketAddr, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
        let mut buffer = Vec::new();
        while from.read_buf(&mut buffer).await.is_ok_and(|count| count > 0) {
            while let Some(bytes) = next_frame(&buffer).expect("a frame").map(<[u8]>::to_vec) {
                buffer.drain(..bytes.len());
                let command = Command::parse(&bytes.clone().into()).expect("a header");
                self.0.lock().expect("no panic").push(Seen { connection, command, bytes: bytes.clone() });
                if to.write_all(&bytes).await.is_err() {
                    return;
                }
            }
        }
    }

    fn forget(&self) {
        self.0.lock().expect("no panic").clear();
    }

    async fn save_first(&self, name: &str, wanted: impl Fn(&Seen) -> bool) -> Seen {
        let find = async || self.0.lock().expect("no panic").iter().find(|seen| wanted(seen)).cloned();
        let seen = eventually(name, find).await;
        let path = repository(&format!("protocol/tests/fixtures/{name}.bin"));
        std::fs::create_dir_all(path.parent().expect("a folder")).expect("the fixtures are writable");
        std::fs::write(path, &seen.bytes).expect("the fixtures are writable");
        seen
    }

    /// Saves the first request with one of these codes that holds `text`.
    async fn save(&self, name: &str, codes: &[i32], text: &str) -> Seen {
        self.save_first(name, |Seen { command, bytes, .. }| {
            !command.is_response() && codes.contains(&command.code) && String::from_utf8_lossy(bytes).contains(text)
        })
        .await
    }

    async fn save_response(&self, name: &str, request: &Seen) {
        self.save_first(name, |Seen { connection, command, .. }| {
            command.is_response() && (*connection, command.opaque) == (request.connection, request.command.opaque)
        })
        .await;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let tap = Tap::default();
    let nameserver = Server::new_nameserver(Maker::Apache, "").started().await;
    let address = tap.stand_before(&nameserver).await;
    let mut broker = Server::new_broker(Maker::Apache, &address, "brokerIP1=127.0.0.2");
    tap.stand_before(&broker).await;
    broker.start().await;
    let registration = tap.save("apache/register-broker", &[REGISTER_BROKER], "").await;
    tap.save_response("apache/register-broker-response", &registration).await;

    let binary = ["rocketmq.serialize.type=ROCKETMQ"];
    let clients: [(_, _, &[_]); 5] = [
        ("java4-json", Sdk::Java4, &[]),
        ("java4-binary", Sdk::Java4, &binary),
        ("java5-json", Sdk::Java5, &[]),
        ("java5-binary", Sdk::Java5, &binary),
        ("go", Sdk::Go, &[]),
    ];
    for (name, sdk, properties) in clients {
        broker.admin().create_topic(name, 1).await;
        eventually("a route", async || nameserver.admin().route(name).await).await;
        tap.forget();
        let mut client = Driver::start_with(sdk, &address, properties).await;
        capture_sends(&tap, &mut client, name).await;
        capture_consumers(&tap, &mut client, name, sdk).await;
    }
}

/// `name` is the client's folder and its topic.
async fn capture_sends(tap: &Tap, client: &mut Driver, name: &str) {
    let first = Message { keys: "k1 k2".into(), flag: 7, ..Message::tagged("hello", "TagA") };
    let sends = [
        ("send", Mode::Sync, vec![first.with_property("note", "订单 \"1\"")]),
        ("send-batch", Mode::Batch, vec![Message::tagged("one", "TagA"), Message::tagged("two", "TagB")]),
        ("send-compressed", Mode::Sync, vec![Message::tagged(&"z".repeat(5000), "TagA")]),
        ("send-oneway", Mode::OneWay, vec![Message::tagged("oneway", "TagA")]),
    ];
    for (file, mode, messages) in sends {
        client.send_as(mode, name, None, messages).await;
        let sent = tap.save(&format!("{name}/{file}"), &[SEND_MESSAGE, SEND_MESSAGE_V2, SEND_BATCH_MESSAGE], "").await;
        if file == "send" {
            tap.save_response(&format!("{name}/send-response"), &sent).await;
            let route = tap.save(&format!("{name}/route"), &[GET_ROUTEINFO_BY_TOPIC], name).await;
            tap.save_response(&format!("{name}/route-response"), &route).await;
        }
        tap.forget();
    }
}

async fn capture_consumers(tap: &Tap, client: &mut Driver, name: &str, sdk: Sdk) {
    let save = async |file, codes: &[i32]| tap.save(&format!("{name}/{file}"), codes, name).await;
    // Each group has a name of its own, which does not hold the topic's.
    let subscription = |style| Subscription::new(&format!("G{}", fastrand::u32(..)), name).style(style);
    let pulls = [PULL_MESSAGE, LITE_PULL_MESSAGE];

    client.subscribe(&subscription(Style::Orderly).filter("TagA || TagB")).await;
    client.receive(5).await;
    save("heartbeat", &[HEART_BEAT]).await;
    save("query-offset", &[QUERY_CONSUMER_OFFSET]).await;
    tap.save_response(&format!("{name}/lock-response"), &save("lock", &[LOCK_BATCH_MQ]).await).await;
    tap.save_response(&format!("{name}/pull-response"), &save("pull", &pulls).await).await;
    client.unsubscribe().await;
    save("update-offset", &[UPDATE_CONSUMER_OFFSET]).await;
    tap.forget();

    client.subscribe(&subscription(Style::Lite)).await;
    client.receive(5).await;
    save("lite-pull", &pulls).await;
    if sdk != Sdk::Go {
        client.offsets(name, Queue::new(0), 1_700_000_000_000).await;
        save("search-offset", &[SEARCH_OFFSET_BY_TIMESTAMP]).await;
        save("max-offset", &[GET_MAX_OFFSET]).await;
    }
}
