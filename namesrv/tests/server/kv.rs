use std::fs;

use gantry_namesrv::{NameServer, NamesrvConfig};
use gantry_protocol::body::KvTable;
use gantry_protocol::code::{request, response};
use gantry_protocol::{Command, Perm};
use tempfile::TempDir;

use crate::support::{Server, config, master};

fn about(code: i32, namespace: &str, key: &str) -> Command {
    Command::request(code).with_field("namespace", namespace).with_field("key", key)
}

fn put(namespace: &str, key: &str, value: &str) -> Command {
    about(request::PUT_KV_CONFIG, namespace, key).with_field("value", value)
}

async fn listed(server: &Server) -> Vec<String> {
    let list: KvTable = server.body(about(request::GET_KVLIST_BY_NAMESPACE, "n", "")).await;
    list.table.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

fn with_file(directory: &TempDir) -> NamesrvConfig {
    NamesrvConfig { kv_config_path: Some(directory.path().join("kvConfig.json")), ..config() }
}

#[tokio::test]
async fn without_a_gantry_master_an_answered_write_is_in_the_file() {
    let directory = TempDir::new().unwrap();
    let first = Server::start(with_file(&directory)).await;
    first.call_ok(put("n", "kept", "值 \"x\"\n")).await;
    first.call_ok(put("n", "deleted", "y")).await;
    first.call_ok(about(request::DELETE_KV_CONFIG, "n", "deleted")).await;

    // The first is not stopped: it must not need a clean exit.
    let second = Server::start(with_file(&directory)).await;
    assert_eq!(listed(&second).await, ["kept=值 \"x\"\n"]);
    assert_eq!(second.call(about(request::GET_KV_CONFIG, "n", "deleted")).await.code, response::QUERY_NOT_FOUND);
}

#[tokio::test]
async fn apaches_file_is_read_and_so_are_later_edits_by_hand() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("kvConfig.json");
    fs::write(&path, "\u{feff}{\r\n\"configTable\":{\"n\":{\"a\":\"1\",\"b\":\"2\"}}}\r\n").unwrap();
    let server = Server::start(with_file(&directory)).await;
    server.call_ok(put("n", "c", "3")).await;
    assert_eq!(listed(&server).await, ["a=1", "b=2", "c=3"]);
    server.stop().await;

    fs::write(&path, fs::read_to_string(&path).unwrap().replace(r#""b": "2""#, r#""d": "4""#)).unwrap();
    assert_eq!(listed(&Server::start(with_file(&directory)).await).await, ["a=1", "c=3", "d=4"]);
}

#[tokio::test]
async fn a_damaged_file_stops_the_start_and_is_named() {
    let directory = TempDir::new().unwrap();
    for content in [&b""[..], b"{\"configTable\":{\"n\":", b"\0\0\0\0", b"{\"configTable\":{}}junk", b"{}"] {
        fs::write(directory.path().join("kvConfig.json"), content).unwrap();
        let error = NameServer::start(with_file(&directory)).await.err().unwrap().to_string();
        assert!(error.contains("kvConfig.json"), "{error}");
    }
}

#[tokio::test]
async fn a_write_that_cannot_be_saved_says_so() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(with_file(&directory)).await;
    fs::create_dir(directory.path().join("kvConfig.json")).unwrap();
    let answer = server.call(put("n", "k", "v")).await;
    assert_eq!(answer.code, response::SYSTEM_ERROR);
    assert!(answer.remark.unwrap().contains("kvConfig.json"));
}

#[tokio::test]
async fn a_route_carries_its_order_config_only_when_that_is_enabled() {
    for order_message_enable in [false, true] {
        let server = Server::start(NamesrvConfig { order_message_enable, ..config() }).await;
        let _broker = server.register(&master("a", &["t", "u"])).await;
        server.call_ok(put("ORDER_TOPIC_CONFIG", "t", "a:4")).await;
        assert_eq!(server.route("t").await.unwrap().order_topic_conf.as_deref(), order_message_enable.then_some("a:4"));
        assert_eq!(server.route("u").await.unwrap().order_topic_conf, None);
    }
}

#[tokio::test]
async fn wiped_write_permission_outlasts_registrations_until_it_is_added_again() {
    let server = Server::start(config()).await;
    let switch = |code, name| Command::request(code).with_field("brokerName", name);
    let perms = async || Vec::from_iter(server.route("t").await.unwrap().queue_datas.iter().map(|queues| queues.perm));
    let _a = server.register(&master("a", &["t", "u"])).await;
    for (name, count) in [("a", "2"), ("b", "0")] {
        let answer = server.call_ok(switch(request::WIPE_WRITE_PERM_OF_BROKER, name)).await;
        assert_eq!(answer.fields.get("wipeTopicCount"), Some(count));
    }
    let _both = (server.register(&master("a", &["t", "v"])).await, server.register(&master("b", &["t", "u"])).await);
    assert_eq!(perms().await, [Perm::READ, Perm::READ_WRITE]);
    assert_eq!(
        server.call(about(request::DELETE_KV_CONFIG, "GANTRY_WRITES_OFF", "a")).await.code,
        response::NO_PERMISSION
    );

    let answer = server.call_ok(switch(request::ADD_WRITE_PERM_OF_BROKER, "a")).await;
    assert_eq!(answer.fields.get("addTopicCount"), Some("3"));
    assert_eq!(perms().await, [Perm::READ_WRITE; 2]);
}
