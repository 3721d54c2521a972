//! Mistakes on the wire and in config files get a clear error and harm nothing.

use std::process::Output;

use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, Command};
use gantry_tests::{Admin, Cluster, Maker, PATIENCE, Process, Server, binary};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[tokio::test]
async fn a_bad_request_gets_an_error_that_names_the_cause_and_the_connection_lives() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let connection = Client::connect(cluster.broker.address(), PATIENCE).await.unwrap();
    let max_offset = || Command::request(request::GET_MAX_OFFSET).with_field("topic", "orders");
    let cases = [
        (Command::request(9999), "9999"),
        (Command::request(request::SEND_MESSAGE).with_body("no header"), "missing"),
        (max_offset().with_field("padding", "x".repeat(2 << 20)), "over the limit"),
        (max_offset(), "queueId"),
        (max_offset().with_field("queueId", "seven"), "queueId"),
        (Command::request(request::HEART_BEAT).with_body("{not json"), "body"),
        (Command::request(request::LOCK_BATCH_MQ), "body"),
        (Admin::send_request("orders", 0, "not a batch").with_field("batch", true), "batch"),
        (Admin::pull_request("nowhere", 0, 0), "nowhere"),
        (Command::request(request::POP_MESSAGE), "consumerGroup"),
        (Command::request(request::POLLING_INFO), "not supported"),
    ];
    for (request, cause) in cases {
        let answer = connection.call(request.clone(), PATIENCE).await.unwrap();
        let remark = answer.remark.unwrap_or_default();
        assert_ne!(answer.code, response::SUCCESS, "{request:?}");
        assert!(remark.to_lowercase().contains(&cause.to_lowercase()), "expected {cause:?} in {remark:?}");
    }
    connection.call_ok(Admin::send_request("orders", 0, "sound"), PATIENCE).await.unwrap();
    assert_eq!(cluster.broker.admin().read_queue("orders", 0).await, ["sound"]);
}

#[tokio::test]
async fn a_connection_that_does_not_speak_the_protocol_is_closed_and_others_go_on() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let bystander = Client::connect(cluster.broker.address(), PATIENCE).await.unwrap();
    let mistakes: [&[u8]; 4] = [
        b"GET /healthz HTTP/1.1\r\n\r\n",
        b"\x16\x03\x01\x00\x0c a TLS hello",
        b"\0\0\0\x08\0\0\xff\xff long header",
        b"\0\0\0\x08\0\0\0\x04{{{{",
    ];
    for bytes in mistakes {
        let mut stream = TcpStream::connect(cluster.broker.address()).await.unwrap();
        stream.write_all(bytes).await.unwrap();
        let closed = tokio::time::timeout(PATIENCE, stream.read_to_end(&mut Vec::new())).await;
        assert!(closed.is_ok(), "still open after {}", bytes.escape_ascii());
    }
    let send = Admin::send_request("orders", 0, "cut short").to_bytes();
    TcpStream::connect(cluster.broker.address()).await.unwrap().write_all(&send[..send.len() - 1]).await.unwrap();

    bystander.call_ok(Admin::send_request("orders", 0, "sound"), PATIENCE).await.unwrap();
    assert_eq!(cluster.broker.admin().read_queue("orders", 0).await, ["sound"]);
}

/// The exit status, standard output and standard error of `--print-config` for a file named `my.conf`.
fn print_config(program: &str, file: impl AsRef<[u8]>) -> (Option<i32>, String, String) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("my.conf"), file).unwrap();
    let mut command = Process::command(binary(program));
    command.current_dir(&dir).args(["-c", "my.conf", "--print-config"]);
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn a_config_saved_on_windows_prints_like_a_clean_one_and_like_its_own_output() {
    for program in ["gantry-broker", "gantry-namesrv"] {
        let clean = print_config(program, "listenPort=20911\nbindAddress=127.0.0.1\n");
        assert!(clean.0 == Some(0) && clean.1.contains("listenPort=20911\n") && clean.2.is_empty(), "{clean:?}");
        let windows = b"\xef\xbb\xbflistenPort : 20911  \r\n# \xb6\xcb\xbf\xda\r\nbindAddress = 127.0.0.1\t\r\n";
        assert_eq!(print_config(program, windows), clean);
        assert_eq!(print_config(program, &clean.1), clean);
    }
}

#[test]
fn a_jvm_key_warns_once_a_misspelt_one_gets_a_suggestion_and_a_bad_value_stops_the_server() {
    for program in ["gantry-broker", "gantry-namesrv"] {
        let (status, _, warnings) = print_config(program, "serverWorkerThreads=8\nlistenProt=1\n");
        assert_eq!((status, warnings.matches("serverWorkerThreads").count()), (Some(0), 1), "{warnings}");
        assert!(warnings.contains("did you mean listenPort?"), "{warnings}");

        let (status, printed, error) = print_config(program, "# the port\n\nlistenPort=ten\n");
        assert_eq!((status, printed.as_str()), (Some(1), ""));
        assert!(error.contains("my.conf:3: listenPort: bad value \"ten\""), "{error}");
    }
}

#[tokio::test]
async fn a_broker_whose_port_is_taken_says_which() {
    let mut broker = Server::new_broker(Maker::Gantry, "", "");
    let _squatter = TcpListener::bind(("127.0.0.1", broker.ports().vip())).await.unwrap();
    broker.spawn();
    assert_eq!(broker.exit().await.code(), Some(1));
    assert!(broker.log().lines().last().unwrap().contains(&broker.ports().vip().to_string()));
}
