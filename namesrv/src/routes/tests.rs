use std::time::Duration;

use gantry_protocol::body::{Term, TopicConfig, TopicConfigTable};

use super::*;
use crate::warm_up::Warmth;

/// A Gantry broker with a fixed role, at the address `HOST:1`.
fn fixed(name: &str, id: u64, host: &str, topics: &[&str]) -> Registration {
    let topic_config_table = topics.iter().map(|&topic| (topic.to_owned(), TopicConfig::new(topic, 4))).collect();
    Registration {
        broker: BrokerIdentity {
            cluster: "c".into(),
            broker_name: name.into(),
            broker_id: id,
            address: format!("{host}:1"),
        },
        replication_address: format!("{host}:2"),
        heartbeat_timeout_millis: Some(10_000),
        term: None,
        complete: true,
        topics: TopicConfigTable { topic_config_table, ..TopicConfigTable::default() },
    }
}

fn elected(id: u64, host: &str, lease: &str, epoch: u64) -> Registration {
    Registration { term: Some(Term { lease_uid: lease.into(), epoch: Epoch(epoch) }), ..fixed("a", id, host, &["t"]) }
}

fn apache(id: u64, host: &str, topics: &[&str]) -> Registration {
    Registration { complete: false, ..fixed("a", id, host, topics) }
}

struct Table {
    routes: RouteTable,
    now: Instant,
}

impl Table {
    fn new() -> Self {
        Self { routes: RouteTable::default(), now: Instant::now() }
    }

    fn offer(&mut self, connection: u64, registration: Registration) -> Result<(), Refusal> {
        self.routes.register(registration, ConnectionId(connection), self.now)
    }

    fn register(&mut self, connection: u64, registration: Registration) {
        self.offer(connection, registration).unwrap();
    }

    fn close(&mut self, connection: u64) {
        self.routes.disconnect(ConnectionId(connection));
    }

    fn pass(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.routes.expire(self.now);
    }

    /// The route of the topic `t`, as `id=host` for each address.
    fn listed(&self) -> String {
        let addresses =
            self.routes.route("t").into_iter().flat_map(|route| route.broker_datas).flat_map(|set| set.broker_addrs);
        addresses.map(|(id, address)| format!("{id}={}", address.trim_end_matches(":1"))).collect::<Vec<_>>().join(" ")
    }

    fn topics(&self) -> Vec<String> {
        self.routes.topics(|_, _| true).topic_list.into_iter().collect()
    }
}

#[test]
fn sets_are_listed_by_name_whatever_order_they_registered_in() {
    let mut table = Table::new();
    table.register(1, fixed("b", 0, "y", &["t"]));
    table.register(2, fixed("a", 0, "x", &["t"]));
    let names: Vec<_> =
        table.routes.route("t").unwrap().queue_datas.into_iter().map(|queues| queues.broker_name).collect();
    assert_eq!(names, ["a", "b"]);
}

#[test]
fn a_fixed_set_leaves_the_routes_with_its_last_broker() {
    let mut table = Table::new();
    table.register(1, fixed("a", 0, "x", &["t"]));
    table.register(2, fixed("a", 1, "y", &["t"]));
    assert_eq!(table.listed(), "0=x 1=y");
    table.close(1);
    assert_eq!(table.listed(), "1=y");
    table.close(2);
    assert_eq!(table.routes.cluster_info(), ClusterInfo::default());
}

#[test]
fn a_broker_is_alive_until_its_last_connection_closes() {
    for (first, second) in [(1, 2), (2, 1)] {
        let mut table = Table::new();
        table.register(1, fixed("a", 0, "x", &["t"]));
        table.register(2, fixed("a", 0, "x", &["t"]));
        table.close(first);
        assert_eq!(table.listed(), "0=x");
        table.close(second);
        assert_eq!(table.listed(), "");
    }
}

#[test]
fn a_silent_broker_expires_and_a_heartbeat_puts_that_off() {
    let mut table = Table::new();
    table.register(1, fixed("a", 0, "x", &["t"]));
    table.pass(8);
    table.routes.touch("a", "x:1", table.now).unwrap();
    table.pass(8);
    assert_eq!(table.listed(), "0=x");
    table.pass(3);
    assert_eq!(table.listed(), "");
}

#[test]
fn a_gantry_master_replaces_its_topics_and_a_slave_does_not() {
    let mut table = Table::new();
    table.register(2, fixed("a", 1, "y", &["stale"]));
    assert_eq!(table.topics(), ["stale"]);
    table.register(1, fixed("a", 0, "x", &["t", "u"]));
    table.register(1, fixed("a", 0, "x", &["t"]));
    table.register(2, fixed("a", 1, "y", &["stale"]));
    assert_eq!(table.topics(), ["t"]);
}

#[test]
fn a_registration_that_was_overtaken_takes_no_topic_away() {
    let numbered = |counter, topics| {
        let mut registration = fixed("a", 0, "x", topics);
        registration.topics.data_version.counter = counter;
        registration
    };
    let mut table = Table::new();
    table.register(2, numbered(2, &["t", "u"]));
    table.register(1, numbered(1, &["t"]));
    assert_eq!(table.topics(), ["t", "u"]);
}

#[test]
fn apaches_broker_adds_single_topics_but_only_once_it_is_known() {
    let mut table = Table::new();
    assert_eq!(table.offer(1, apache(0, "x", &["v"])), Err(Refusal::UpdateFromStranger));
    assert_eq!(table.routes.cluster_info(), ClusterInfo::default());
    table.register(1, apache(0, "x", &["t", "u"]));
    table.register(1, apache(0, "x", &["v"]));
    assert_eq!(table.topics(), ["t", "u", "v"]);
}

#[test]
fn of_two_apache_masters_the_later_state_version_stays() {
    let mut table = Table::new();
    let mut later = apache(0, "y", &["t", "u"]);
    later.topics.data_version.state_version = 2;
    table.register(2, later);
    assert!(matches!(table.offer(1, apache(0, "x", &["t", "u"])), Err(Refusal::IdTaken { .. })));
    assert_eq!(table.listed(), "0=y");
}

#[test]
fn the_highest_epoch_has_id_0_and_each_address_has_one_id() {
    let mut table = Table::new();
    table.register(1, elected(0, "x", "lease", 1));
    table.register(2, elected(2, "y", "lease", 1));
    table.register(2, elected(0, "y", "lease", 2));
    assert_eq!(table.listed(), "0=y");
    let refusal = Refusal::Deposed { epoch: Epoch(1), current: Epoch(2) };
    assert_eq!(table.offer(1, elected(0, "x", "lease", 1)), Err(refusal));
    table.register(1, elected(1, "x", "lease", 2));
    assert_eq!(table.listed(), "0=y 1=x");
}

#[test]
fn a_master_that_steps_down_keeps_id_0_until_its_successor_registers() {
    let mut table = Table::new();
    table.register(1, elected(0, "x", "lease", 1));
    table.register(1, elected(1, "x", "lease", 2));
    assert_eq!(table.listed(), "0=x");
    table.register(2, elected(0, "y", "lease", 2));
    assert_eq!(table.listed(), "0=y 1=x");
}

#[test]
fn no_fault_takes_id_0_or_the_queues_of_an_elected_set() {
    let mut table = Table::new();
    table.register(1, elected(0, "x", "lease", 3));
    table.register(2, elected(1, "y", "lease", 3));
    table.close(1);
    assert_eq!(table.listed(), "0=x 1=y");
    table.pass(3600);
    assert_eq!(table.listed(), "0=x");
    assert!(matches!(table.offer(3, elected(0, "y", "lease", 2)), Err(Refusal::Deposed { .. })));
}

#[test]
fn a_slave_stands_in_for_a_master_that_this_nameserver_never_heard() {
    let mut table = Table::new();
    table.register(2, elected(1, "y", "lease", 3));
    assert_eq!(table.listed(), "0=y");
    assert!(matches!(table.offer(3, elected(0, "z", "lease", 2)), Err(Refusal::Deposed { .. })));
    table.register(1, elected(0, "x", "lease", 3));
    assert_eq!(table.listed(), "0=x 1=y");
}

#[test]
fn a_new_lease_is_not_locked_out_by_an_old_higher_epoch() {
    let mut table = Table::new();
    table.register(1, elected(0, "x", "old", 9));
    table.register(2, elected(0, "y", "new", 1));
    table.register(3, elected(2, "z", "old", 9));
    table.register(2, elected(0, "y", "new", 1));
    assert_eq!(table.listed(), "0=y 2=z");
}

#[test]
fn an_elected_set_leaves_only_when_it_is_both_gone_and_unwanted() {
    let mut table = Table::new();
    table.register(1, elected(0, "x", "lease", 1));
    table.routes.retire_all_but(&["b".into()], Instant::now());
    table.close(1);
    table.routes.retire_all_but(&["a".into()], Instant::now());
    assert_eq!(table.listed(), "0=x");
    table.routes.retire_all_but(&["b".into()], Instant::now());
    assert_eq!(table.listed(), "");
}

#[test]
fn a_new_set_outlasts_a_fault_before_the_list_of_wanted_sets_has_caught_up() {
    let mut table = Table::new();
    table.register(1, elected(0, "x", "lease", 1));
    table.close(1);
    table.routes.retire_all_but(&["b".into()], Instant::now());
    assert_eq!(table.listed(), "0=x");
    table.routes.retire_all_but(&["b".into()], Instant::now() + set::LIST_LAG);
    assert_eq!(table.listed(), "");
}

#[test]
fn an_address_that_would_spoil_a_route_for_go_clients_is_refused() {
    for host in ["", "a b", "a,b", "a\"b"] {
        assert!(matches!(Table::new().offer(1, fixed("a", 0, host, &["t"])), Err(Refusal::BadAddress(_))), "{host:?}");
    }
}

#[test]
fn warming_up_waits_for_each_master_but_not_for_ever() {
    let mut table = Table::new();
    let started = table.now;
    let expected = ["a".to_owned(), "b".to_owned()];
    let warmth = |table: &Table, seconds| {
        Warmth::judge(
            &table.routes,
            &expected,
            started,
            Duration::from_secs(30),
            started + Duration::from_secs(seconds),
        )
    };
    table.register(1, fixed("a", 0, "x", &["t"]));
    assert_eq!(warmth(&table, 29), Warmth::Cold(vec!["b".into()]));
    assert_eq!(warmth(&table, 30), Warmth::GaveUp(vec!["b".into()]));

    table.register(2, fixed("b", 1, "y", &["t"]));
    assert_eq!(warmth(&table, 1), Warmth::Cold(vec!["b".into()]), "its master may be a moment behind");
    assert_eq!(warmth(&table, 6), Warmth::Warm, "its master is down");
    table.register(3, fixed("b", 0, "z", &["t"]));
    assert_eq!(warmth(&table, 0), Warmth::Warm);
}

#[test]
fn with_no_names_to_wait_for_one_registration_does_not_end_the_settling() {
    let mut table = Table::new();
    table.register(1, fixed("a", 0, "x", &["t"]));
    let warmth = |millis| {
        Warmth::judge(&table.routes, &[], table.now, Duration::from_secs(30), table.now + Duration::from_millis(millis))
    };
    assert_eq!((warmth(100), warmth(400)), (Warmth::Cold(vec![]), Warmth::Warm));
}
