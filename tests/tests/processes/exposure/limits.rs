use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gantry_protocol::code::{request, response};
use gantry_protocol::record::Record;
use gantry_protocol::{Client, Command};
use gantry_tests::usage::resident_mib;
use gantry_tests::{Admin, Keys, PATIENCE, Server, until};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::replication::slaves_of;

async fn connect(broker: &Server) -> Client {
    Client::connect(broker.address(), PATIENCE).await.unwrap()
}

async fn broker_with_orders(settings: &str) -> Server {
    let broker = Server::broker("", settings).await;
    broker.admin().create_topic("orders", 1).await;
    broker
}

async fn slave_of(master: &Server) -> Server {
    let settings = format!("brokerRole=SLAVE brokerId=1 haMasterAddress={}", master.replication_address());
    let slave = Server::broker("", &settings).await;
    until("the slave to be in sync", async || slaves_of(master).await.iter().any(|slave| slave.in_sync)).await;
    slave
}

fn is_refused(answer: &Command, code: i32, key: &str) -> bool {
    answer.code == code && answer.remark.as_ref().is_some_and(|remark| remark.contains(key))
}

#[tokio::test]
async fn a_connection_too_many_is_told_why_but_the_operator_gets_in() {
    let keys = Keys::generate();
    let broker = Server::broker("", &(keys.settings("disabled") + " maxConnections=2")).await;
    let ask = || Command::request(request::GET_BROKER_CONFIG);
    let seated = [connect(&broker).await, connect(&broker).await];
    for client in &seated {
        client.call_ok(ask(), PATIENCE).await.unwrap();
    }
    assert!(is_refused(&broker.admin().call(ask()).await, response::SERVICE_NOT_AVAILABLE, "maxConnections"));
    broker.admin().as_member(Keys::SECRET).call_ok(ask()).await;
    drop(seated);
    until("a seat", async || broker.admin().call(ask()).await.code == response::SUCCESS).await;
}

#[tokio::test]
async fn a_pull_too_many_is_refused_unless_it_need_not_wait() {
    let broker = broker_with_orders("maxHeldPulls=3").await;
    let client = connect(&broker).await;
    let pull = |offset| client.call(Admin::held_pull_request("billing", "orders", 0, offset), PATIENCE);
    broker.admin().create_group("billing").await;
    broker.admin().call_ok(Admin::send_request("orders", 0, "first")).await;
    // Twice, since each pull must give its place back.
    for next in [1, 2] {
        let mut pulls: FuturesUnordered<_> = (0..4).map(|_| pull(next)).collect();
        assert!(is_refused(&pulls.next().await.unwrap().unwrap(), response::SYSTEM_BUSY, "maxHeldPulls"));
        assert_eq!(pull(0).await.unwrap().code, response::SUCCESS);
        broker.admin().call_ok(Admin::send_request("orders", 0, "next")).await;
        assert_eq!(pulls.map(|answer| answer.unwrap().code).collect::<Vec<_>>().await, [response::SUCCESS; 3]);
    }
}

#[tokio::test]
async fn clients_that_send_half_a_frame_or_never_read_cost_bounded_memory_and_stop_nobody() {
    let mut broker = broker_with_orders("maxBufferedBytes=16MiB").await;
    let bystander = connect(&broker).await;
    let send = Admin::send_request("orders", 0, vec![b'x'; 3 << 20]);
    bystander.call_ok(send.clone(), PATIENCE).await.unwrap();
    let (half, pulls) = (&send.to_bytes()[..2 << 20], Admin::pull_request("orders", 0, 0).to_bytes().repeat(50));
    let mut stuck = Vec::new();
    // Together they ask the broker to hold over 300 MiB.
    for bytes in [half, &pulls].repeat(64) {
        let mut socket = TcpStream::connect(broker.address()).await.unwrap();
        // It may be closed while it still writes.
        let _ = socket.write_all(bytes).await;
        stuck.push(socket);
        bystander.call_ok(Admin::send_request("orders", 0, "small"), PATIENCE).await.unwrap();
    }
    until("the reason", async || broker.log().contains("maxBufferedBytes")).await;
    let anonymous_mib = resident_mib(broker.process().id(), "RssAnon");
    assert!(anonymous_mib < 128.0, "{anonymous_mib} MiB");
    assert_eq!(broker.admin().max_offset("orders", 0).await, 129);
}

#[tokio::test]
async fn sends_that_pile_up_behind_a_silent_slave_are_refused_with_a_code_that_clients_retry() {
    let broker = broker_with_orders("brokerRole=SYNC_MASTER maxBufferedBytes=64KiB").await;
    let mut slave = slave_of(&broker).await;
    let (admin, send) = (broker.admin(), Admin::send_request("orders", 0, vec![b'x'; 2 << 10]));
    slave.freeze();
    let answers = futures::future::join_all((0..50).map(|_| admin.call(send.clone()))).await;
    let refused = answers.iter().filter(|it| is_refused(it, response::SERVICE_NOT_AVAILABLE, "maxBufferedBytes"));
    let stored = 50 - refused.count() as u64;
    assert!((1..50).contains(&stored), "{stored} were stored");
    slave.thaw();
    until("sends to work again", async || admin.call(send.clone()).await.code == response::SUCCESS).await;
    assert!(admin.max_offset("orders", 0).await > stored);
}

#[tokio::test]
async fn two_gib_pass_a_stalled_consumer_and_a_stalled_slave_in_little_anonymous_memory() {
    const MESSAGES: u64 = 1024;
    let mut broker = broker_with_orders("").await;
    let mut slave = slave_of(&broker).await;
    slave.freeze();
    let (client, process) = (connect(&broker).await, broker.process().id());
    let (send, mut most_mib) = (Admin::send_request("orders", 0, vec![b'x'; 2 << 20]), 0.0);
    for _ in 0..MESSAGES {
        client.call_ok(send.clone(), PATIENCE).await.unwrap();
        most_mib = resident_mib(process, "RssAnon").max(most_mib);
    }
    let mut stalled = TcpStream::connect(broker.address()).await.unwrap();
    let pulls = (0..MESSAGES).flat_map(|offset| Admin::pull_request("orders", 0, offset).to_bytes());
    stalled.write_all(&Vec::from_iter(pulls)).await.unwrap();
    for offset in 0..MESSAGES {
        let answer = client.call_ok(Admin::pull_request("orders", 0, offset), PATIENCE).await.unwrap();
        assert_eq!(Record::read_all(&answer.body).unwrap()[0].placement.queue_offset.0, offset);
        most_mib = resident_mib(process, "RssAnon").max(most_mib);
    }
    assert!(most_mib < 256.0, "{most_mib} MiB");
}
