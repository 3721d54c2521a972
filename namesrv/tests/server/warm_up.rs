use std::fs;
use std::time::Duration;

use gantry_namesrv::{NameServer, NamesrvConfig};
use gantry_protocol::body::Route;
use gantry_protocol::code::response;
use gantry_protocol::{ClientError, fastjson};
use tempfile::TempDir;

use crate::support::{PATIENCE, Server, config, eventually, master, route_request};

fn expecting(names: &[&str]) -> NamesrvConfig {
    NamesrvConfig { expected_broker_names: names.iter().map(|&name| name.to_owned()).collect(), ..config() }
}

async fn is_cold(server: &Server) -> bool {
    matches!(server.connect().await.call(route_request("t"), PATIENCE).await, Err(ClientError::Closed(_)))
}

#[tokio::test]
async fn a_request_is_held_until_the_route_is_whole() {
    let server = Server::start(expecting(&["a", "b"])).await;
    let connection = server.register(&master("a", &["t", "u"])).await;
    // One connection, so that the question is known to arrive first.
    let (answer, registered) = tokio::join!(
        biased;
        connection.call_ok(route_request("t"), PATIENCE),
        connection.call_ok(master("b", &["t", "u"]).to_request(), PATIENCE),
    );
    registered.unwrap();
    assert_eq!(fastjson::from_slice::<Route>(&answer.unwrap().body).unwrap().queue_datas.len(), 2);
}

#[tokio::test]
async fn a_cold_nameserver_hangs_up_on_a_client_but_not_on_a_broker() {
    let server = Server::start(expecting(&["a", "b"])).await;
    let broker = server.register(&master("a", &["t", "u"])).await;
    let (client_was_closed, answer) = tokio::join!(is_cold(&server), broker.call(route_request("t"), PATIENCE));
    assert!(client_was_closed);
    assert_eq!(answer.unwrap().code, response::SYSTEM_ERROR);
}

#[tokio::test]
async fn a_set_that_never_comes_delays_clients_only_until_the_timeout() {
    let server =
        Server::start(NamesrvConfig { warm_up_timeout: Duration::from_millis(500), ..expecting(&["a", "b"]) }).await;
    let _broker = server.register(&master("a", &["t", "u"])).await;
    assert_eq!(server.route("t").await.unwrap().queue_datas.len(), 1);
}

#[tokio::test]
async fn a_restarted_nameserver_waits_for_the_sets_it_knew() {
    let directory = TempDir::new().unwrap();
    let config = NamesrvConfig { kv_config_path: Some(directory.path().join("kvConfig.json")), ..config() };
    let server = Server::start(config.clone()).await;
    let listen_port = server.address.port();
    let _brokers = (server.register(&master("a", &["t", "u"])).await, server.register(&master("b", &["t", "u"])).await);
    let memory = directory.path().join(format!("brokerNames-{listen_port}.json"));
    eventually(async || fs::read_to_string(&memory).is_ok_and(|names| names.contains("\"b\""))).await;
    server.stop().await;

    let server = Server::start(NamesrvConfig { listen_port, ..config }).await;
    let _a = server.register(&master("a", &["t", "u"])).await;
    assert!(is_cold(&server).await);
    let _b = server.register(&master("b", &["t", "u"])).await;
    assert_eq!(server.route("t").await.unwrap().queue_datas.len(), 2);
}

#[tokio::test]
async fn a_set_that_is_taken_out_of_the_file_is_no_longer_waited_for() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("namesrv.conf");
    fs::write(&file, "expectedBrokerNames=a,b\n").unwrap();
    let server =
        Server::run(NameServer::start(expecting(&["a", "b"])).await.unwrap().with_config_file(Some(file.clone())));
    let _broker = server.register(&master("a", &["t", "u"])).await;
    assert!(is_cold(&server).await);
    fs::write(&file, "expectedBrokerNames=a\n").unwrap();
    eventually(async || !is_cold(&server).await).await;
}

#[tokio::test]
async fn a_file_that_is_still_being_written_changes_nothing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_owned();
    let server = Server::run(NameServer::start(expecting(&["a", "b"])).await.unwrap().with_config_file(Some(path)));
    let _broker = server.register(&master("a", &["t", "u"])).await;
    // It shares the nameserver's thread, so it has a turn between any two reads.
    let write_slowly = async {
        for written in 0.. {
            fs::write(&file, format!("#{written}\nexpectedBrokerNames=a")).unwrap();
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = write_slowly => unreachable!(),
        is_cold = is_cold(&server) => assert!(is_cold),
    }
    eventually(async || !is_cold(&server).await).await;
}
