//! With ACL on, a stranger can read routes and change nothing.

use gantry_protocol::Command;
use gantry_protocol::code::request::*;
use gantry_protocol::code::response;
use gantry_tests::{BROKER, Maker, Server, until};

use super::{Guarded, application, assert_denied, credentials};

#[tokio::test]
async fn only_members_register_and_only_admins_change_routes() {
    let mut cluster = Guarded::start("").await;
    cluster.create_topics(&["orders"]).await;
    cluster.member.put_users([application("shop", "orders", "billing")]).await;
    let stranger = cluster.nameserver.admin();
    let [shop, root] = ["shop", "root"].map(|user| stranger.as_user(&credentials(user)));
    let before = stranger.route("orders").await;

    let mut intruder = Server::new_broker(Maker::Gantry, &cluster.nameserver.address(), "brokerName=intruder");
    intruder.spawn();
    until("its refusal", async || intruder.log().contains("cluster's secret")).await;
    assert_eq!(Vec::from_iter(stranger.cluster_info().await.broker_addr_table.into_keys()), [BROKER]);

    let fields = [("topic", "orders"), ("brokerName", BROKER), ("namespace", "n"), ("key", "k"), ("value", "v")];
    let write =
        |code| fields.iter().fold(Command::request(code), |request, (name, value)| request.with_field(name, value));
    for code in [REGISTER_BROKER, UNREGISTER_BROKER, BROKER_HEARTBEAT, QUERY_DATA_VERSION, SYNC_KV_CONFIG, 9999] {
        assert_denied(&root.call(write(code)).await, "cluster's secret");
    }
    for code in [
        REGISTER_TOPIC_IN_NAMESRV,
        DELETE_TOPIC_IN_NAMESRV,
        PUT_KV_CONFIG,
        DELETE_KV_CONFIG,
        WIPE_WRITE_PERM_OF_BROKER,
        ADD_WRITE_PERM_OF_BROKER,
    ] {
        assert_eq!(stranger.call(write(code)).await.code, response::NO_PERMISSION, "request {code}");
        assert_denied(&shop.call(write(code)).await, "User:shop lacks");
    }
    assert_eq!(stranger.route("orders").await, before);
    root.call_ok(write(PUT_KV_CONFIG)).await;
    assert_eq!(stranger.call_ok(write(GET_KV_CONFIG)).await.fields.get("value"), Some("v"));

    cluster.broker.kill().await;
    assert!(root.call(write(DELETE_KV_CONFIG)).await.remark.unwrap().contains("no master answers"));
    cluster.assert_logs_hold_no_secret();
}
