//! A planned stop of the master.

use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_tests::fake_api::FakeApi;
use gantry_tests::grpc::{GrpcDriver, Letter, from_the_start};
use gantry_tests::ledger::{Traffic, now};
use gantry_tests::{Sdk, Server, Style, until};
use rustix::process::Signal;

use super::bodies;
use crate::replication_elected::Set;

#[tokio::test]
async fn no_send_fails_nothing_is_lost_and_handles_and_transactions_outlast_it() {
    let (api, nameserver) = (FakeApi::start(2).await, Server::nameserver("").await);
    let mut set = Set::start_empty(api, nameserver, "transactionTimeOut=6000 transactionCheckInterval=1000").await;
    let old = set.whole().await;
    let (admin, heir) = (set.replicas[old].admin(), set.replicas[1 - old].admin());
    let endpoint = set.replicas[1 - old].grpc_endpoint();
    let mut traffic = Traffic::start(Sdk::GrpcJava, &endpoint, &admin, 20.0).await;
    let mut holder = GrpcDriver::start(Sdk::GrpcPython, &endpoint).await;
    let audit = from_the_start(&admin, SubscriptionGroupConfig::new("audit"), "orders", 1).await;
    holder.subscribe(&audit.style(Style::Lite)).await;
    holder.send(&Letter::new("orders", "held")).await;
    let held = holder.receive(1).await.remove(0);
    flows_from_now_on(&mut traffic).await;
    let open = Letter { transaction: Some("open".into()), ..Letter::new("orders", "asked") };
    holder.send(&open.with("verdict", "COMMIT")).await;

    set.replicas[old].process().signal(Signal::TERM);
    until("the other replica to lead", async || set.master().await != old).await;
    holder.settle(&held, None).await.unwrap();
    assert_eq!(heir.consumer_offset("audit", "orders", 0).await, Some(1));
    assert_eq!(bodies(&holder.receive(1).await), ["asked"]);
    assert!(set.replicas[old].exit().await.success());

    flows_from_now_on(&mut traffic).await;
    let ends = traffic.ledger.acked_ends();
    until("every message to arrive", async || {
        traffic.collect().await;
        traffic.ledger.undelivered(&ends).is_empty()
    })
    .await;
    traffic.audit_everything(&heir).await;
    assert_eq!((traffic.ledger.violations().first(), traffic.ledger.counts().failed), (None, 0));
}

async fn flows_from_now_on(traffic: &mut Traffic) {
    let began = now();
    until("traffic", async || {
        traffic.collect().await;
        traffic.ledger.flows_since(began)
    })
    .await;
}
