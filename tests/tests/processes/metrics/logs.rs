//! What the servers write to standard error.

use gantry_tests::{Cluster, Maker, Process, Sdk, Server, Subscription, binary, numbered, until};
use serde_json::Value;

fn in_json(mut server: Server) -> Server {
    server.set_variable("GANTRY_LOG_FORMAT", "json");
    server.set_variable("GANTRY_LOG", "info");
    server
}

fn lines(log: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    let lines: Vec<Value> = log.lines().map(parse).collect();
    for line in &lines {
        assert!(["timestamp", "level", "target", "message"].iter().all(|key| line[key].is_string()), "{line}");
    }
    lines
}

#[tokio::test]
async fn every_line_is_json_and_traffic_adds_none() {
    let nameserver = in_json(Server::new_nameserver(Maker::Gantry, "")).started().await;
    let broker = in_json(Server::new_broker(Maker::Gantry, &nameserver.address(), "")).started().await;
    let mut cluster = Cluster { broker, nameserver };
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    admin.create_group("billing").await;
    admin.create_topic("%RETRY%billing", 1).await;
    let logs = || [cluster.broker.log(), cluster.nameserver.log()];
    let before = logs();

    let mut client = cluster.driver(Sdk::Go).await;
    client.send("orders", numbered("m", 0..200)).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    client.receive(200).await;
    for server in [&cluster.broker, &cluster.nameserver] {
        for path in ["/healthz", "/readyz", "/metrics"] {
            assert_eq!(server.probe(path).await.unwrap().0, 200);
        }
    }
    drop(client);
    until("the member to go", async || admin.members("billing").await.is_empty()).await;
    assert_eq!(logs(), before);

    cluster.broker.stop().await;
    cluster.nameserver.stop().await;
    let all = lines(&(cluster.broker.log() + &cluster.nameserver.log()));
    assert_eq!(all.iter().find(|line| line["level"] != "INFO"), None);
    assert!(all.iter().any(|line| line["message"] == "topic created or updated" && line["topic"] == "orders"));
}

#[tokio::test]
async fn the_error_that_ends_a_program_is_json_too_even_with_logs_off() {
    let missing = "/nonexistent/\"a\nb";
    for (program, arguments) in [
        ("gantry-broker", &["-c", missing][..]),
        ("gantry-namesrv", &["-c", missing]),
        ("gantry-operator", &["crds", "--out", missing]),
    ] {
        let mut command = Process::command(binary(program));
        let output = command.args(arguments).envs([("GANTRY_LOG_FORMAT", "json"), ("GANTRY_LOG", "off")]).output();
        let output = output.unwrap();
        let [line] = &lines(&String::from_utf8_lossy(&output.stderr))[..] else { panic!("{output:?}") };
        assert_eq!(output.status.code(), Some(1));
        assert_eq!([&line["level"], &line["program"]], ["ERROR", program]);
        assert!(line["message"].as_str().unwrap().contains("/nonexistent/"), "{line}");
    }
}
