//! Registration against real nameservers on loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};

use gantry_namesrv::{NameServer, NamesrvConfig};
use gantry_protocol::body::Route;
use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, Command, Epoch, Perm, fastjson};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::*;

const PATIENCE: Duration = Duration::from_secs(20);

struct Nameserver {
    address: SocketAddr,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Nameserver {
    /// With no file, so all that it knows comes from brokers.
    async fn start(listen_port: u16) -> Self {
        Self::inviting(listen_port, Vec::new()).await
    }

    async fn inviting(listen_port: u16, broker_addresses: Vec<String>) -> Self {
        let config = NamesrvConfig {
            broker_addresses,
            listen_port,
            bind_address: Ipv4Addr::LOCALHOST.into(),
            kv_config_path: None,
            expected_broker_names: vec!["a".into()],
            ..NamesrvConfig::default()
        };
        let server = NameServer::start(config).await.unwrap();
        let (address, stop) = (server.local_addr(), CancellationToken::new());
        let running = server.run(stop.clone());
        Self { address, stop, task: tokio::spawn(async { running.await.unwrap() }) }
    }

    async fn restart(self) -> Self {
        self.stop.cancel();
        self.task.await.unwrap();
        Self::start(self.address.port()).await
    }

    async fn call(&self, request: Command) -> Command {
        Client::connect(self.address, PATIENCE).await.unwrap().call(request, PATIENCE).await.unwrap()
    }

    async fn route(&self, topic: &str) -> Option<Route> {
        let answer = self.call(Command::request(request::GET_ROUTEINFO_BY_TOPIC).with_field("topic", topic)).await;
        (answer.code == response::SUCCESS).then(|| fastjson::from_slice(&answer.body).unwrap())
    }

    async fn value(&self) -> Option<String> {
        self.call(kv_request(request::GET_KV_CONFIG)).await.fields.get("value").map(str::to_owned)
    }
}

fn kv_request(code: i32) -> Command {
    Command::request(code).with_field("namespace", "n").with_field("key", "k")
}

#[derive(Clone, Default)]
struct Log {
    table: watch::Sender<Arc<KvConfig>>,
    cannot_commit: Arc<AtomicBool>,
}

impl KvKeeper for Log {
    fn committed(&self) -> watch::Receiver<Arc<KvConfig>> {
        self.table.subscribe()
    }

    async fn store(&self, table: KvConfig) -> Result<(), String> {
        if self.cannot_commit.load(Ordering::SeqCst) {
            return Err("no slave answers".to_owned());
        }
        self.table.send_replace(Arc::new(table));
        Ok(())
    }
}

struct Broker {
    listing: watch::Sender<Option<Arc<Listing>>>,
    status: watch::Receiver<RegistrationStatus>,
    log: Log,
    invitations: Arc<Invitations>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Broker {
    /// The period is so long that only changes and reconnections register.
    fn start(nameservers: &[&dyn ToString], first: Listing) -> Self {
        let config = RegistrationConfig {
            address_server: None,
            nameservers: nameservers.iter().map(|name| name.to_string()).collect(),
            cluster: "c".into(),
            broker_name: "a".into(),
            transport: Default::default(),
            period: Duration::from_secs(3600),
        };
        let (listing, listings) = watch::channel(Some(Arc::new(first)));
        let (statuses, status) = watch::channel(RegistrationStatus::default());
        let (log, stop) = (Log::default(), CancellationToken::new());
        let invitations = Arc::new(Invitations::default());
        let (kv, invited, stopped) = (log.clone(), Arc::clone(&invitations), stop.clone());
        let directory = Directory::new(Default::default());
        let task =
            tokio::spawn(async move { run(config, listings, kv, &invited, &directory, statuses, stopped).await });
        Self { listing, status, log, invitations, stop, task }
    }

    async fn wait_for(&mut self, condition: impl FnMut(&RegistrationStatus) -> bool) {
        timeout(PATIENCE, self.status.wait_for(condition)).await.unwrap().unwrap();
    }

    async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }
}

fn listing(version: u64, broker_id: u64, topics: &[&str]) -> Listing {
    Listing {
        version,
        broker_id,
        client_address: format!("127.0.0.1:1{broker_id}"),
        replication_address: format!("127.0.0.1:2{broker_id}"),
        term: None,
        topics: topics.iter().map(|&name| (name.to_owned(), TopicConfig::new(name, 4))).collect(),
    }
}

async fn eventually(condition: impl AsyncFn() -> bool) {
    let polling = async {
        while !condition().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, polling).await.unwrap();
}

#[tokio::test]
async fn an_acknowledged_listing_is_on_every_nameserver_that_answers() {
    let (first, second) = (Nameserver::start(0).await, Nameserver::start(0).await);
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let by_name = format!("localhost:{}", second.address.port());
    let mut broker = Broker::start(&[&mute.local_addr().unwrap(), &first.address, &by_name], listing(1, 0, &["old"]));
    assert!(first.route("old").await.is_some() && second.route("old").await.is_some());

    broker.listing.send_replace(Some(Arc::new(listing(2, 0, &["new"]))));
    broker.wait_for(|status| status.acknowledged_version == 2).await;
    for nameserver in [first, second] {
        assert!(nameserver.route("new").await.is_some());
        assert_eq!(nameserver.route("old").await, None);
    }
}

#[tokio::test]
async fn without_a_listing_the_entry_stays_as_it_is() {
    let nameserver = Nameserver::start(0).await;
    let mut broker = Broker::start(&[&nameserver.address], listing(1, 0, &["t"]));
    broker.wait_for(|status| status.registered).await;
    broker.listing.send_replace(None);
    assert!(nameserver.route("t").await.is_some());

    let nameserver = nameserver.restart().await;
    broker.wait_for(|status| !status.registered && status.acknowledged_version == u64::MAX).await;
    broker.listing.send_replace(Some(Arc::new(listing(2, 0, &["t"]))));
    assert!(nameserver.route("t").await.is_some());
}

#[tokio::test]
async fn a_slave_that_starts_first_learns_where_its_master_replicates() {
    let nameserver = Nameserver::start(0).await;
    let mut slave = Broker::start(&[&nameserver.address], listing(1, 1, &[]));
    slave.wait_for(|status| status.registered && status.master_replication_address.is_none()).await;
    let _master = Broker::start(&[&nameserver.address], listing(1, 0, &[]));
    slave.wait_for(|status| status.master_replication_address.as_deref() == Some("127.0.0.1:20")).await;
}

#[tokio::test]
async fn a_stop_takes_a_fixed_master_out_of_the_routes_but_not_an_elected_one() {
    for term in [None, Some(Term { lease_uid: "u".into(), epoch: Epoch(1) })] {
        let nameserver = Nameserver::start(0).await;
        let mut broker = Broker::start(&[&nameserver.address], Listing { term: term.clone(), ..listing(1, 0, &["t"]) });
        broker.wait_for(|status| status.registered).await;
        broker.stop().await;
        assert_eq!(nameserver.route("t").await.is_some(), term.is_some());
    }
}

#[tokio::test]
async fn kv_config_and_write_switches_reach_every_nameserver_and_outlive_them_all() {
    let (first, second) = (Nameserver::start(0).await, Nameserver::start(0).await);
    let broker = Broker::start(&[&first.address, &second.address], listing(1, 0, &["t"]));

    assert_eq!(first.call(kv_request(request::PUT_KV_CONFIG).with_field("value", "v")).await.code, response::SUCCESS);
    assert_eq!(broker.log.table.borrow().get("n", "k"), Some("v"), "answered before a master held it");
    eventually(async || second.value().await.as_deref() == Some("v")).await;
    let wipe = Command::request(request::WIPE_WRITE_PERM_OF_BROKER).with_field("brokerName", "a");
    assert_eq!(second.call(wipe).await.code, response::SUCCESS);

    let (first, second) = tokio::join!(first.restart(), second.restart());
    for nameserver in [&first, &second] {
        assert_eq!(nameserver.route("t").await.unwrap().queue_datas[0].perm, Perm::READ);
        assert_eq!(nameserver.value().await.as_deref(), Some("v"));
    }
    assert_eq!(second.call(kv_request(request::DELETE_KV_CONFIG)).await.code, response::SUCCESS);
    eventually(async || first.value().await.is_none()).await;
}

#[tokio::test]
async fn a_kv_write_that_the_master_cannot_commit_is_not_reported_as_done() {
    let nameserver = Nameserver::start(0).await;
    let broker = Broker::start(&[&nameserver.address], listing(1, 0, &["t"]));
    broker.log.cannot_commit.store(true, Ordering::SeqCst);
    let answer = nameserver.call(kv_request(request::PUT_KV_CONFIG).with_field("value", "v")).await;
    assert_eq!(answer.code, response::SYSTEM_ERROR);
    assert!(answer.remark.unwrap().contains("no master broker stored the change"));

    broker.log.cannot_commit.store(false, Ordering::SeqCst);
    eventually(async || broker.log.table.borrow().get("n", "k") == Some("v")).await;
}

#[tokio::test]
async fn an_elected_broker_registers_with_a_nameserver_that_calls_it_and_a_fixed_one_does_not() {
    for term in [Some(Term { lease_uid: "u".into(), epoch: Epoch(1) }), None] {
        let broker = Broker::start(&[], Listing { term: term.clone(), ..listing(1, 0, &["t"]) });
        let port = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let nameserver = Nameserver::inviting(0, vec![port.local_addr().unwrap().to_string()]).await;
        assert!(broker.invitations.divert(port.accept().await.unwrap().0.into()).await.unwrap().is_none());
        if term.is_some() {
            assert!(nameserver.route("t").await.is_some());
            nameserver.call(kv_request(request::PUT_KV_CONFIG).with_field("value", "v")).await;
            assert_eq!(broker.log.table.borrow().get("n", "k"), Some("v"));
        } else {
            timeout(PATIENCE, port.accept()).await.expect("it hangs up, so the nameserver calls again").unwrap();
            assert!(!broker.status.borrow().registered);
        }
    }
}

#[tokio::test]
async fn looking_for_an_invitation_takes_nothing_from_a_client() {
    let port = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::connect(port.local_addr().unwrap(), PATIENCE).await.unwrap();
    client.send_oneway(Command::request(request::HEART_BEAT)).await.unwrap();
    let diverted = Invitations::default().divert(port.accept().await.unwrap().0.into()).await;
    let (_, first) = diverted.unwrap().unwrap();
    assert_eq!(gantry_protocol::Frame::parse(&first).unwrap().code, request::HEART_BEAT);
}
