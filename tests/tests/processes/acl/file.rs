//! `plain_acl.yml`, edited while the broker runs.

use gantry_protocol::body::UserInfo;
use gantry_tests::{Mode, Sdk, Subscription, bodies, until};

use super::{Guarded, assert_denied};

const FILE: &str = "\
accounts:
  - accessKey: shop
    secretKey: shop-hunter2
    defaultTopicPerm: DENY
    defaultGroupPerm: SUB
    topicPerms:
      - orders=PUB|SUB
";

#[tokio::test]
async fn an_edit_takes_effect_and_a_bad_one_is_reported_by_line_and_ignored() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let save = |text: &str| std::fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    save(FILE);
    let mut cluster = Guarded::start(&format!("aclFile={}", file.path().display())).await;
    cluster.create_topics(&["orders", "refunds"]).await;
    let mut client = cluster.driver(Sdk::Go, "shop").await;
    client.send("orders", ["first"]).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    assert_eq!(bodies(&client.receive(1).await), ["first"]);
    let mut may_send = async |topic| client.try_send(Mode::Sync, topic, None, ["m"]).await[0].is_ok();
    assert!(!may_send("refunds").await);
    assert_denied(&cluster.admin("root").call(UserInfo::delete_request("shop")).await, "edit that file");

    save(&FILE.replace("orders=PUB|SUB", "refunds=PUB"));
    until("the new right", async || may_send("refunds").await).await;
    assert!(!may_send("orders").await);

    save(&FILE.replace("secretKey: ", "secretKey: *"));
    until("a report", async || cluster.broker.log().contains("line 3: ")).await;
    assert!(may_send("refunds").await);
    cluster.broker.stop().await;
    cluster.broker.spawn();
    assert!(!cluster.broker.exit().await.success());
    assert!(cluster.broker.log().contains("gantry-broker: cannot use the aclFile"));
    cluster.assert_logs_hold_no_secret();
}
