//! Nameservers that restart, lose everything, or work with Apache's servers.

use gantry_protocol::body::Route;
use gantry_protocol::code::{request, response};
use gantry_protocol::{Command, Perm, fastjson};
use gantry_tests::{
    BROKER, CLUSTER, Cluster, Driver, Maker, Mode, Sdk, Server, Subscription, bodies, eventually, mqadmin, numbered,
    until,
};
use tempfile::TempDir;

with_every_client!(a_client_passes_over_a_nameserver_that_is_still_warming_up);

/// `None` while the nameserver is down or hangs up. Any answer must be the whole route.
async fn whole_route_or_nothing(nameserver: &Server, topic: &str) -> Option<()> {
    let request = Command::request(request::GET_ROUTEINFO_BY_TOPIC).with_field("topic", topic);
    let answer = nameserver.admin().try_call(request).await.ok()?;
    assert_eq!(answer.code, response::SUCCESS, "{topic}: {:?}", answer.remark);
    let route: Route = fastjson::from_slice(&answer.body).expect("a route");
    assert_eq!((route.queue_datas.len(), route.broker_datas.len()), (2, 2), "{topic}: {route:?}");
    assert!(route.broker_datas.iter().all(|set| set.broker_addrs.contains_key(&0)), "{topic}: {route:?}");
    Some(())
}

async fn create_everywhere(brokers: &[Server], topic: &str) {
    for broker in brokers {
        broker.admin().create_topic(topic, 4).await;
    }
}

#[tokio::test]
async fn a_restarted_nameserver_never_denies_a_topic_or_gives_half_a_route() {
    // It is told which sets to expect, or has to remember them. Either way the cold cluster boots.
    for settings in ["expectedBrokerNames=a,b", ""] {
        let mut nameserver = Server::new_nameserver(Maker::Gantry, &format!("warmUpTimeoutMillis=600000 {settings}"));
        nameserver.spawn();
        let address = nameserver.address();
        let mut brokers =
            [Server::broker(&address, "brokerName=a").await, Server::broker(&address, "brokerName=b").await];
        nameserver.wait_ready().await;
        let mut topics = numbered("topic", 0..50);
        for topic in &topics {
            create_everywhere(&brokers, topic).await;
        }

        for newest in numbered("topic", 50..55) {
            nameserver.kill().await;
            nameserver.spawn();
            create_everywhere(&brokers, &newest).await;
            topics.insert(0, newest);
            for topic in &topics {
                eventually("a route", async || whole_route_or_nothing(&nameserver, topic).await).await;
            }
        }

        brokers[1].freeze();
        nameserver.stop().await;
        nameserver.spawn();
        let waiting_for_b = Some((503, "waiting for these brokers to register: [\"b\"]\n".to_owned()));
        until("only the frozen set to be missing", async || nameserver.probe("/readyz").await == waiting_for_b).await;
        assert_eq!(whole_route_or_nothing(&nameserver, &topics[0]).await, None);
        brokers[1].thaw();
        nameserver.wait_ready().await;
        assert_eq!(whole_route_or_nothing(&nameserver, &topics[0]).await, Some(()));
    }
}

async fn a_client_passes_over_a_nameserver_that_is_still_warming_up(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 4).await;
    let mut cold = Server::new_nameserver(Maker::Gantry, "expectedBrokerNames=absent warmUpTimeoutMillis=600000");
    cold.spawn();
    until("the cold nameserver to listen", async || cold.probe("/healthz").await.is_some()).await;

    let mut client = Driver::start(sdk, &format!("{};{}", cold.address(), cluster.nameserver.address())).await;
    // A Java client reports the close to its caller, and moves on with the next call.
    let mut failures = Vec::new();
    while let Err(failure) = client.try_send(Mode::Sync, "orders", None, ["m"]).await.remove(0) {
        failures.push(failure);
        assert!(failures.len() <= 2, "the client stays with the cold nameserver: {failures:?}");
    }
}

async fn kv_value(nameserver: &Server, key: &str) -> Option<String> {
    let request = Command::request(request::GET_KV_CONFIG).with_field("namespace", "app").with_field("key", key);
    nameserver.admin().call(request).await.fields.get("value").map(str::to_owned)
}

async fn perm(nameserver: &Server) -> Perm {
    nameserver.admin().route("orders").await.expect("a route").queue_datas[0].perm
}

#[tokio::test]
async fn kv_config_and_write_switches_survive_the_loss_of_every_nameserver_and_its_files() {
    let mut nameservers = [Server::nameserver("").await, Server::nameserver("").await];
    let [first, second] = nameservers.each_ref().map(Server::address);
    let mut broker = Server::broker(&format!("{first};{second}"), "flushDiskType=SYNC_FLUSH").await;
    broker.admin().create_topic("orders", 4).await;
    for (nameserver, command, done) in [
        (&first, "updateKvConfig -s app -k kept -v yes".to_owned(), "success"),
        (&first, "updateKvConfig -s app -k deleted -v no".to_owned(), "success"),
        (&second, "deleteKvConfig -s app -k deleted".to_owned(), "success"),
        (&second, format!("wipeWritePerm -b {BROKER}"), "OK"),
    ] {
        let output = mqadmin(nameserver, &command).await;
        assert!(output.contains(done), "{command}: {output}");
    }

    let empty = TempDir::new().unwrap();
    broker.kill().await;
    for (number, nameserver) in nameservers.iter_mut().enumerate() {
        nameserver.kill().await;
        nameserver.set("kvConfigPath", empty.path().join(format!("{number}/kvConfig.json")).display());
        nameserver.set("expectedBrokerNames", BROKER);
        nameserver.spawn();
    }
    broker.start().await;
    for nameserver in &mut nameservers {
        nameserver.wait_ready().await;
        assert_eq!(perm(nameserver).await, Perm::READ);
        assert_eq!(kv_value(nameserver, "kept").await.as_deref(), Some("yes"));
        assert_eq!(kv_value(nameserver, "deleted").await, None);
    }
    mqadmin(&first, &format!("addWritePerm -b {BROKER}")).await;
    until("the switch to reach the other nameserver", async || perm(&nameservers[1]).await == Perm::READ_WRITE).await;
}

async fn every_client_sends_and_receives(cluster: &Cluster) {
    for sdk in Sdk::ALL {
        let (topic, sent) = (sdk.name(), numbered("m", 0..8));
        cluster.create_topic(topic, 4).await;
        let mut client = cluster.driver(sdk).await;
        client.send(topic, &sent).await;
        client.subscribe(&Subscription::new(&format!("{topic}-readers"), topic)).await;
        assert_eq!(bodies(&client.receive(sent.len()).await), sent);
    }
}

#[tokio::test]
async fn gantrys_brokers_work_with_apaches_nameserver() {
    let nameserver = Server::new_nameserver(Maker::Apache, "").started().await;
    let broker = Server::broker(&nameserver.address(), "").await;
    let mut cluster = Cluster { broker, nameserver };
    every_client_sends_and_receives(&cluster).await;

    // The slave is not told where its master is.
    let mut slave = Server::broker(&cluster.nameserver.address(), "brokerRole=SLAVE brokerId=1").await;
    let listed = async |cluster: &Cluster| {
        let mut sets = cluster.nameserver.admin().cluster_info().await.broker_addr_table;
        sets.remove(BROKER).map(|set| Vec::from_iter(set.broker_addrs)).unwrap_or_default()
    };
    assert_eq!(listed(&cluster).await, [(0, cluster.broker.address()), (1, slave.address())]);
    slave.stop().await;
    cluster.broker.stop().await;
    until("both brokers to leave", async || listed(&cluster).await.is_empty()).await;
}

#[tokio::test]
async fn apaches_broker_and_admin_tool_work_with_gantrys_nameserver() {
    let nameserver = Server::nameserver("").await;
    let address = nameserver.address();
    let broker = Server::new_broker(Maker::Apache, &address, "").started().await;
    let mut cluster = Cluster { broker, nameserver };
    every_client_sends_and_receives(&cluster).await;
    for sdk in Sdk::ALL {
        let route = cluster.nameserver.admin().route(sdk.name()).await;
        assert!(route.is_some(), "registering one topic removed another");
    }

    let listing = mqadmin(&address, "clusterList").await;
    assert!(listing.contains(CLUSTER) && listing.contains(&cluster.broker.address()), "{listing}");
    mqadmin(&address, &format!("deleteTopic -c {CLUSTER} -t {}", Sdk::Go.name())).await;
    assert_eq!(cluster.nameserver.admin().route(Sdk::Go.name()).await, None);
    cluster.broker.stop().await;
    until("the broker to leave", async || cluster.nameserver.admin().route(Sdk::Java5.name()).await.is_none()).await;
}

#[tokio::test]
async fn apaches_broker_may_compress_its_registration_and_add_topics_without_one() {
    let nameserver = Server::nameserver("").await;
    let settings = "compressedRegister=true enableSingleTopicRegister=true";
    let broker = Server::new_broker(Maker::Apache, &nameserver.address(), settings).started().await;
    let cluster = Cluster { broker, nameserver };
    let route = eventually("its own topic", async || cluster.nameserver.admin().route(BROKER).await).await;
    assert_eq!(
        (route.queue_datas[0].read_queue_nums, route.queue_datas[0].perm),
        (1, Perm::READ_WRITE | Perm::INHERIT)
    );
    cluster.create_topic("orders", 3).await;
}
