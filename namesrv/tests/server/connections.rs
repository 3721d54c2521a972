use std::time::Duration;

use gantry_namesrv::NamesrvConfig;
use gantry_protocol::code::{request, response};
use gantry_protocol::{ClientError, Command};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::{PATIENCE, Server, config, eventually, master, route_request};

#[tokio::test]
async fn a_bad_request_gets_its_reason_and_the_connection_lives_on() {
    let server = Server::start(config()).await;
    let client = server.connect().await;
    let damaged = master("a", &["t", "u"]).to_request().with_body("{}");
    for (request, code, reason) in [
        (Command::request(request::GET_ROUTEINFO_BY_TOPIC), response::SYSTEM_ERROR, "topic is missing"),
        (Command::request(9999), response::REQUEST_CODE_NOT_SUPPORTED, "9999"),
        (Command::request(request::UPDATE_NAMESRV_CONFIG), response::NO_PERMISSION, "edit its file"),
        (route_request(&"t".repeat(2 << 20)), response::SYSTEM_ERROR, "header"),
        (damaged, response::SYSTEM_ERROR, "bodyCrc32"),
    ] {
        let answer = client.call(request, PATIENCE).await.unwrap();
        assert!(answer.code == code && answer.remark.as_ref().unwrap().contains(reason), "{answer:?}");
    }
}

#[tokio::test]
async fn bytes_that_are_no_frame_end_only_their_own_connection() {
    let server = Server::start(config()).await;
    let _broker = server.register(&master("a", &["t", "u"])).await;
    let mut socket = TcpStream::connect(server.address).await.unwrap();
    socket.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert_eq!(timeout(PATIENCE, socket.read(&mut [0; 1])).await.unwrap().unwrap(), 0);
    assert!(server.route("t").await.is_some());
}

#[tokio::test]
async fn half_sent_requests_give_way_to_a_large_registration() {
    let server = Server::start(NamesrvConfig { max_buffered_bytes: 4 << 20, ..config() }).await;
    let half = route_request("t").with_body(vec![0; 6 << 20]).to_bytes()[..3 << 20].to_vec();
    let mut stuck = [(); 2].map(|()| None);
    for socket in &mut stuck {
        // The first may be closed while it still writes.
        let _ = socket.insert(TcpStream::connect(server.address).await.unwrap()).write_all(&half).await;
    }
    let [first, second] = stuck.map(|socket| Box::pin(async { socket.unwrap().read_u8().await }));
    let (closed, _) = timeout(PATIENCE, futures::future::select(first, second)).await.unwrap().factor_first();
    assert!(closed.is_err());

    let topics: Vec<_> = (0..5000).map(|number| format!("topic-{number}")).collect();
    let _broker = server.register(&master("a", &Vec::from_iter(topics.iter().map(String::as_str)))).await;
    assert!(server.route("topic-4999").await.is_some());
}

#[tokio::test]
async fn many_requests_on_one_connection_each_get_their_own_answer() {
    let server = Server::start(config()).await;
    let client = server.connect().await;
    let calls = (0..500).map(|number| client.call(route_request(&format!("t{number}")), PATIENCE));
    for (number, answer) in futures::future::join_all(calls).await.into_iter().enumerate() {
        assert!(answer.unwrap().remark.unwrap().ends_with(&format!(" t{number}")));
    }
}

#[tokio::test]
async fn connections_over_the_limit_are_closed_until_there_is_room() {
    let server = Server::start(NamesrvConfig { max_connections: 1, ..config() }).await;
    let first = server.register(&master("a", &["t", "u"])).await;
    let ask = async || server.connect().await.call(route_request("t"), PATIENCE).await;
    assert!(matches!(ask().await, Err(ClientError::Closed(_))));
    drop(first);
    eventually(async || ask().await.is_ok()).await;
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let server = Server::start(NamesrvConfig { max_idle_time: Duration::from_millis(100), ..config() }).await;
    let client = server.connect().await;
    assert!(timeout(PATIENCE, client.closed()).await.is_ok());
}
