//! A master and a slave with fixed roles.

use std::fs;
use std::path::Path;

use gantry_protocol::Command;
use gantry_protocol::body::{HaConnectionInfo, HaRuntimeInfo};
use gantry_protocol::code::{request, response};
use gantry_tests::{
    Admin, Cluster, Maker, Mode, PATIENCE, Queue, Sdk, Server, Subscription, bodies, eventually, mqadmin, numbered,
    until,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::recovery::files_in;

const SMALL_FILES: &str = "mappedFileSizeCommitLog=8192 cleanResourceInterval=20";

/// A slave that learns of its master from the nameserver. It is not running yet.
fn new_slave(cluster: &Cluster, settings: &str) -> Server {
    let settings = format!("brokerRole=SLAVE brokerId=1 {settings}");
    Server::new_broker(Maker::Gantry, &cluster.nameserver.address(), &settings)
}

/// A `SYNC_MASTER` with one queue of `orders`, and its slave, in sync.
async fn pair(settings: &str) -> (Cluster, Server) {
    let cluster = Cluster::start(&format!("brokerRole=SYNC_MASTER {settings}")).await;
    cluster.create_topic("orders", 1).await;
    let slave = new_slave(&cluster, settings).started().await;
    wait_for_no_lag(&cluster.broker).await;
    (cluster, slave)
}

pub async fn slaves_of(master: &Server) -> Vec<HaConnectionInfo> {
    let status: HaRuntimeInfo = master.admin().fetch(Command::request(request::GET_BROKER_HA_STATUS)).await;
    status.ha_connection_info
}

async fn wait_for_no_lag(master: &Server) {
    until("a slave with no lag", async || slaves_of(master).await.iter().any(|slave| slave.in_sync && slave.diff == 0))
        .await;
}

/// Waits until a replica shows as many messages in queue 0 of `orders` as expected, and compares them.
pub async fn assert_holds(replica: &Server, expected: &[String]) {
    let admin = replica.admin();
    let count = async || admin.max_offset("orders", 0).await - admin.min_offset("orders", 0).await;
    until("the replica to show every message", async || count().await == expected.len() as u64).await;
    assert_eq!(admin.read_queue("orders", 0).await, expected);
}

pub async fn wait_for_log(server: &Server, text: &str) {
    until(&format!("{text:?} in the log"), async || server.log().contains(text)).await;
}

#[tokio::test]
async fn a_slave_holds_the_masters_messages_topics_groups_and_offsets() {
    let (mut cluster, mut slave) = pair("").await;
    let (master, mut client) = (cluster.broker.admin(), cluster.driver(Sdk::Java5).await);
    cluster.create_topic("short-lived", 2).await;
    master.create_group("shipping").await;
    master.commit_offset("shipping", "orders", 0, 0).await;
    let sent = numbered("m", 0..300);
    let receipts = client.send("orders", &sent).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    assert_eq!(bodies(&client.receive(sent.len()).await), sent);
    until("the group's offset", async || master.consumer_offset("billing", "orders", 0).await == Some(300)).await;
    client.unsubscribe().await;
    master.delete_topic("short-lived").await;
    let (topics, groups) = (master.topics().await.topic_config_table, master.groups().await.subscription_group_table);
    assert!(topics.contains_key("orders") && !topics.contains_key("short-lived") && groups.contains_key("billing"));

    // Alone and restarted, the slave can answer only from its own disk.
    cluster.broker.stop().await;
    slave.stop().await;
    slave.spawn();
    until("the slave to answer", async || slave.probe("/readyz").await.is_some_and(|(_, why)| why.contains("sync")))
        .await;
    let copy = slave.admin();
    assert_eq!(copy.read_queue("orders", 0).await, sent);
    assert_eq!(copy.topics().await.topic_config_table, topics);
    assert_eq!(copy.groups().await.subscription_group_table, groups);
    assert_eq!(copy.consumer_offset("billing", "orders", 0).await, Some(300));
    assert_eq!(copy.consumer_offset("shipping", "orders", 0).await, Some(0));
    assert_eq!(copy.send("orders", 0, "refused").await.code, response::SERVICE_NOT_AVAILABLE);

    until("a route to the slave", async || cluster.nameserver.admin().route("orders").await.is_some()).await;
    let pulled = cluster.driver(Sdk::Java4).await.pull("orders", Queue::new(0), 299, "*").await.unwrap().messages;
    assert_eq!((&pulled[0].body, &pulled[0].id), (&sent[299], &receipts[299].id));
}

#[tokio::test]
async fn the_master_reports_the_lag_of_a_frozen_slave_which_then_catches_up() {
    let cluster = Cluster::start("brokerRole=ASYNC_MASTER").await;
    cluster.create_topic("orders", 1).await;
    let mut slave =
        new_slave(&cluster, &format!("haMasterAddress={}", cluster.broker.replication_address())).started().await;
    wait_for_no_lag(&cluster.broker).await;

    // Together they are more than the master's window.
    let large: Vec<_> = ["a", "b", "c"].map(|letter| letter.repeat(3 << 20)).into();
    slave.freeze();
    cluster.broker.admin().call_ok(Admin::send_request("orders", 0, large[0].clone())).await;
    let report = slaves_of(&cluster.broker).await.remove(0);
    assert_eq!(report.addr, slave.replication_address());
    assert!((3 << 20..(3 << 20) + 4096).contains(&report.diff), "{report:?}");
    for body in &large[1..] {
        assert_eq!(cluster.broker.admin().send("orders", 0, body.clone()).await.code, response::SUCCESS);
    }

    slave.thaw();
    wait_for_no_lag(&cluster.broker).await;
    until("the slave to show them", async || slave.admin().max_offset("orders", 0).await == 3).await;
    assert!(slave.admin().read_queue("orders", 0).await == large);

    let ask = async |command| {
        mqadmin(&cluster.nameserver.address(), &format!("{command} -b {}", cluster.broker.address())).await
    };
    let (ha_status, broker_status) = (ask("haStatus").await, ask("brokerStatus").await);
    assert!(ha_status.contains(&slave.replication_address()), "{ha_status}");
    assert!(broker_status.contains("slaveLagBytes.1"), "{broker_status}");
}

#[tokio::test]
async fn a_sync_master_says_send_ok_only_for_what_a_slave_has() {
    let (cluster, mut slave) = pair("syncFlushTimeout=1000").await;
    let mut client = cluster.driver(Sdk::Java4).await;
    let mut status_of =
        async |body| client.try_send(Mode::Sync, "orders", None, [body]).await.remove(0).unwrap().status;
    assert_eq!(status_of("copied").await, "SEND_OK");
    slave.freeze();
    assert_eq!(status_of("unanswered").await, "FLUSH_SLAVE_TIMEOUT");
    slave.kill().await;
    until("the master to miss its slave", async || slaves_of(&cluster.broker).await.is_empty()).await;

    let mut probe = TcpStream::connect(cluster.broker.replication_address()).await.unwrap();
    probe.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
    assert_eq!(status_of("alone").await, "SLAVE_NOT_AVAILABLE");
    let answer = tokio::time::timeout(PATIENCE, probe.read(&mut [0; 1])).await.unwrap();
    assert!(!matches!(answer, Ok(1)), "the replication port answered an HTTP request");
    wait_for_log(&cluster.broker, "not a Gantry replica").await;

    slave.start().await;
    wait_for_no_lag(&cluster.broker).await;
    assert_eq!(status_of("copied again").await, "SEND_OK");
    assert_holds(&slave, &["copied", "unanswered", "alone", "copied again"].map(String::from)).await;
}

#[tokio::test]
async fn a_slave_that_is_behind_retention_reseeds_itself() {
    let (mut cluster, mut slave) = pair(SMALL_FILES).await;
    let (master, mut client) = (cluster.broker.admin(), cluster.driver(Sdk::Go).await);
    client.send("orders", numbered("m", 0..20)).await;
    slave.stop().await;
    cluster.create_topic("newer", 3).await;
    master.commit_offset("billing", "orders", 0, 7).await;
    for body in numbered("m", 20..400) {
        assert_eq!(master.send("orders", 0, body).await.code, response::SLAVE_NOT_AVAILABLE);
    }
    for file in &files_in(&cluster.broker.store_dir().join("commitlog"))[..4] {
        fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    until("old files to expire", async || {
        let first = &files_in(&cluster.broker.store_dir().join("commitlog"))[0];
        fs::metadata(first).and_then(|file| file.modified()).is_ok_and(|time| time > std::time::UNIX_EPOCH)
    })
    .await;
    let min = master.min_offset("orders", 0).await as usize;
    assert!(min > 20, "{min}");

    slave.start().await;
    assert!(slave.log().contains("re-seeded"));
    assert_eq!(slave.admin().read_queue("orders", 0).await, numbered("m", min..400));
    wait_for_no_lag(&cluster.broker).await;
    client.send("orders", numbered("m", 400..410)).await;

    cluster.broker.stop().await;
    slave.kill().await;
    slave.spawn();
    cluster.broker.start().await;
    slave.wait_ready().await;
    assert_holds(&slave, &numbered("m", min..410)).await;
    assert_eq!(slave.admin().topics().await.topic_config_table["newer"].write_queue_nums, 3);
    assert_eq!(slave.admin().consumer_offset("billing", "orders", 0).await, Some(7));
    assert_eq!(slave.log().matches("re-seeded").count(), 1);
}

fn copy_store(from: &Path, to: &Path) {
    for file in files_in(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

#[tokio::test]
async fn a_slave_that_is_ahead_of_its_master_cuts_back_instead_of_forking() {
    // A slave that has restarted has a snapshot beyond the cut, and must take the longer way of a seed.
    for slave_restarts in [false, true] {
        let (mut cluster, mut slave) = pair("").await;
        let (store, mut client) = (cluster.broker.store_dir(), cluster.driver(Sdk::Go).await);
        client.send("orders", numbered("kept", 0..10)).await;
        let before_the_loss = tempfile::tempdir().unwrap();
        cluster.broker.freeze();
        copy_store(&store, before_the_loss.path());
        cluster.broker.thaw();
        client.send("orders", numbered("lost", 0..30)).await;
        cluster.create_topic("lost", 1).await;
        until("the slave to be ahead", async || slave.admin().topics().await.topic_config_table.contains_key("lost"))
            .await;
        if slave_restarts {
            slave.restart().await;
        }

        cluster.broker.kill().await;
        fs::remove_dir_all(&store).unwrap();
        copy_store(before_the_loss.path(), &store);
        cluster.broker.start().await;
        wait_for_no_lag(&cluster.broker).await;
        cluster.driver(Sdk::Go).await.send("orders", numbered("new", 0..5)).await;
        assert_holds(&slave, &[numbered("kept", 0..10), numbered("new", 0..5)].concat()).await;
        assert!(!slave.admin().topics().await.topic_config_table.contains_key("lost"));
    }
}

#[tokio::test]
async fn a_slave_keeps_its_data_from_a_master_with_a_new_volume_and_can_give_it_back() {
    let (mut cluster, mut slave) = pair("").await;
    let sent = numbered("m", 0..50);
    cluster.driver(Sdk::Go).await.send("orders", &sent).await;
    cluster.broker.stop().await;
    fs::remove_dir_all(cluster.broker.store_dir()).unwrap();
    cluster.broker.start().await;
    cluster.create_topic("orders", 1).await;

    wait_for_log(&slave, "the master's volume is new").await;
    assert_eq!(cluster.broker.admin().send("orders", 0, "unwanted").await.code, response::SLAVE_NOT_AVAILABLE);
    assert!(!slave.is_ready().await);
    assert_holds(&slave, &sent).await;

    // What the slave's message advises.
    cluster.broker.stop().await;
    slave.stop().await;
    fs::remove_dir_all(cluster.broker.store_dir()).unwrap();
    copy_store(&slave.store_dir(), &cluster.broker.store_dir());
    cluster.broker.start().await;
    slave.start().await;
    wait_for_no_lag(&cluster.broker).await;
    assert_eq!(cluster.broker.admin().send("orders", 0, "m-0050").await.code, response::SUCCESS);
    assert_holds(&cluster.broker, &numbered("m", 0..51)).await;
    assert_holds(&slave, &numbered("m", 0..51)).await;
}

#[tokio::test]
async fn a_slave_with_the_wrong_secret_gets_nothing_until_it_has_the_right_one() {
    let secrets = tempfile::tempdir().unwrap();
    let secret_file = |name: &str, content: &str| {
        fs::write(secrets.path().join(name), content).unwrap();
        format!("haSecretFile={}", secrets.path().join(name).display())
    };
    let cluster = Cluster::start(&format!("brokerRole=SYNC_MASTER {}", secret_file("master", "right"))).await;
    cluster.create_topic("orders", 1).await;
    let mut slave = new_slave(&cluster, &secret_file("slave", "wrong"));
    slave.spawn();
    wait_for_log(&slave, "haSecretFile").await;
    wait_for_log(&cluster.broker, "does not have the same secret").await;
    assert_eq!(cluster.broker.admin().send("orders", 0, "private").await.code, response::SLAVE_NOT_AVAILABLE);
    assert!(!slave.admin().topics().await.topic_config_table.contains_key("orders"));

    slave.configure(&secret_file("slave", "right\r\n"));
    slave.restart().await;
    assert_holds(&slave, &["private".to_owned()]).await;
    let report = eventually("a report of the slave", async || slaves_of(&cluster.broker).await.pop()).await;
    assert_eq!(report.addr, slave.replication_address());
}
