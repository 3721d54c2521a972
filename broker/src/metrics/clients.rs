//! Who is connected. A client counts once, although it may reach the master both itself and through a relay.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::hash::BuildHasher;

use gantry_daemon::metrics::{OTHER, Page};
use gantry_protocol::body::ConsumeType;

use super::is_system;
use super::worst::Worst;
use crate::clients::Client;
use crate::node::Node;

/// Every Java client has it, even one that only consumes.
const INNER_PRODUCER: &str = "CLIENT_INNER_PRODUCER";

/// A client library's language and version.
type Library = (&'static str, i32);

pub fn write_connections(page: &mut Page<'_>, node: &Node) -> fmt::Result {
    let sessions = node.sessions.lock();
    let (all, relayed) = (sessions.len(), sessions.values().filter(|session| session.origin.relayed).count());
    drop(sessions);
    page.gauge("gantry_connections", "Connections that clients have to this server", all - relayed)?;
    page.gauge("gantry_relayed_connections", "Connections that other replicas pass on to this one", relayed)
}

pub fn write_members(page: &mut Page<'_>, node: &Node) -> fmt::Result {
    let producers = producers(node).into_iter().map(|(library, count)| (names(library), count));
    let producers = capped(producers, node.config.max_series);
    let series = producers.iter().map(|([language, version], count)| {
        ([("language", &language[..]), ("version", version), ("protocol_type", "remoting")], *count)
    });
    page.gauges("rocketmq_producer_connections", "Clients that produce", series)?;

    let groups = node.roster.lock().group_names();
    let consumers = capped(groups.iter().flat_map(|group| consumers(node, group)), node.config.max_series);
    let series = consumers.iter().map(|([group, mode, language, version], count)| {
        let labels = [
            ("consumer_group", &group[..]),
            ("consume_mode", mode),
            ("language", language),
            ("version", version),
            ("protocol_type", "remoting"),
            ("is_system", is_system("", group)),
        ];
        (labels, *count)
    });
    page.gauges("rocketmq_consumer_connections", "Members of a consumer group", series)
}

fn producers(node: &Node) -> BTreeMap<Library, u64> {
    let (mut counts, mut seen) = (BTreeMap::new(), HashSet::new());
    for (_, client) in node.clients.lock().all() {
        let produces = client.producer_groups.iter().any(|group| group != INNER_PRODUCER);
        if produces && client.heard_ms > 0 && seen.insert(seen.hasher().hash_one(&client.id)) {
            *counts.entry(library(client)).or_default() += 1;
        }
    }
    counts
}

/// By group, mode, language and version. A member that a new master has inherited has not told it the last two.
fn consumers(node: &Node, group: &str) -> BTreeMap<[String; 4], u64> {
    let (mut counts, members) = (BTreeMap::new(), node.roster.lock().consume_types(group));
    for (id, consume_type) in members {
        let clients = node.clients.lock();
        let known = clients.connection_of(&id).and_then(|on| clients.get(on)).filter(|client| client.heard_ms > 0);
        let [language, version] = names(known.map_or(("unknown", 0), library));
        drop(clients);
        let mode = match consume_type {
            ConsumeType::Actively => "pull",
            ConsumeType::Passively => "push",
            ConsumeType::Pop => "pop",
        };
        *counts.entry([group.to_owned(), mode.to_owned(), language, version]).or_default() += 1;
    }
    counts
}

/// Apache numbers each version from 4.1.0 to 5.9.9 and its snapshot in turn. All others count as 0.
fn library(client: &Client) -> Library {
    (client.language.name(), if (232..=611).contains(&client.version) { client.version } else { 0 })
}

fn names((language, version): Library) -> [String; 2] {
    let (number, suffix) = (410 + (version - 232) / 2, if version % 2 == 0 { "_snapshot" } else { "" });
    let name = format!("v{}_{}_{}{suffix}", number / 100, number / 10 % 10, number % 10);
    [language.to_ascii_lowercase(), if version == 0 { "unknown".to_owned() } else { name }]
}

/// The largest counts, and the sum of the rest.
fn capped<const N: usize>(counts: impl Iterator<Item = ([String; N], u64)>, most: usize) -> Vec<([String; N], u64)> {
    let mut worst = Worst::new(most);
    let other: u64 = counts.filter_map(|row| worst.offer(row.1, row)).map(|(_, count)| count).sum();
    let mut rows = worst.into_rows();
    rows.extend((other > 0).then(|| ([OTHER; N].map(str::to_owned), other)));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_have_apaches_names() {
        let name = |version| names(library(&Client { version, ..Client::default() }))[1].clone();
        let expected = ["v4_1_0_snapshot", "v4_9_8", "v5_5_0", "v5_9_9", "unknown", "unknown"];
        assert_eq!([232, 409, 513, 611, 612, i32::MIN].map(name), expected);
    }
}
