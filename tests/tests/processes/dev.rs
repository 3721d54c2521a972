//! `gantry dev`.

use std::path::Path;

use gantry_tests::grpc::{GrpcDriver, Letter};
use gantry_tests::{Admin, Driver, Ports, Process, Sdk, Style, Subscription, binary, bodies, until};
use rustix::process::Signal;

fn spawn(ports: &Ports, home: &Path, arguments: &[&str]) -> Process {
    let mut command = Process::command(binary("gantry"));
    command.args(["dev", "--port", &ports.spare().to_string(), "--broker-port", &ports.main().to_string()]);
    command.args(["--grpc-port", &ports.grpc().to_string()]);
    command.args(arguments).current_dir(home).env("HOME", home).env("TMPDIR", home);
    let log = home.join("log");
    std::fs::write(&log, "").unwrap();
    Process::spawn(&mut command, &log)
}

/// Returns the address that it prints.
async fn ready(dev: &mut Process) -> String {
    until("the greeting", async || dev.log().contains("Ctrl-C") || dev.status().is_some()).await;
    let log = dev.log();
    log.split_whitespace().find_map(|word| word.strip_prefix("NAMESRV_ADDR=")).expect("an address").to_owned()
}

#[tokio::test]
async fn every_client_works_with_the_address_it_prints_and_nothing_is_left_behind() {
    let (ports, home) = (Ports::reserve(), tempfile::tempdir().unwrap());
    let mut dev = spawn(&ports, home.path(), &[]);
    let address = ready(&mut dev).await;
    assert!(Admin::new(&address).route("TBW102").await.is_some(), "it greeted before a first send could work");
    for sdk in Sdk::ALL {
        let mut client = Driver::start(sdk, &address).await;
        client.send(sdk.name(), ["hello"]).await;
        until("a route", async || Admin::new(&address).route(sdk.name()).await.is_some()).await;
        client.subscribe(&Subscription::new(sdk.name(), sdk.name())).await;
        assert_eq!(bodies(&client.receive(1).await), ["hello"]);
    }
    let endpoint = dev.log().split("setEndpoints(\"").nth(1).unwrap().split('"').next().unwrap().to_owned();
    let mut client = GrpcDriver::start(Sdk::GrpcJava, &endpoint).await;
    client.subscribe(&Subscription::new("early", "new").style(Style::Lite)).await;
    assert!(client.received().await.unwrap().is_empty());
    client.send(&Letter::new("new", "hello")).await;
    assert_eq!(client.receive(1).await[0].letter.body, "hello");
    dev.signal(Signal::INT);
    assert!(dev.exit().await.success());
    let left: Vec<_> = std::fs::read_dir(&home).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["log"]);
}

#[tokio::test]
async fn with_a_data_directory_messages_outlive_the_process() {
    let (ports, home) = (Ports::reserve(), tempfile::tempdir().unwrap());
    let broker = Admin::new(&format!("127.0.0.1:{}", ports.main()));
    for sent in [&["first"][..], &["first", "second"]] {
        let mut dev = spawn(&ports, home.path(), &["--data-dir", "my data"]);
        ready(&mut dev).await;
        broker.call_ok(Admin::send_request("orders", 0, sent[sent.len() - 1])).await;
        assert_eq!(broker.read_queue("orders", 0).await, sent);
        dev.signal(Signal::TERM);
        assert!(dev.exit().await.success());
    }
}

#[tokio::test]
async fn a_port_that_is_taken_is_named_with_the_flag_that_moves_it() {
    for (port_of, flag) in
        [(Ports::spare as fn(&Ports) -> u16, "--port"), (Ports::vip, "--broker-port"), (Ports::grpc, "--grpc-port")]
    {
        let (ports, home) = (Ports::reserve(), tempfile::tempdir().unwrap());
        let _squatter = std::net::TcpListener::bind(("127.0.0.1", port_of(&ports))).unwrap();
        let mut dev = spawn(&ports, home.path(), &[]);
        assert_eq!(dev.exit().await.code(), Some(1));
        let log = dev.log();
        let error = log.lines().last().unwrap();
        assert!(error.contains(&port_of(&ports).to_string()) && error.contains(flag), "{log}");
    }
}
