//! The live members of each consumer group. A member is a client id, however many connections it has.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use gantry_protocol::body::{ConsumeType, MessageModel};

use crate::catalog::{ByName, Member, Subscription, newest_subscription, slot};

/// An inherited member has one heartbeat period, and some slack, to show that it is alive.
const INHERITED_LIFETIME: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

struct Presence {
    member: Member,
    connections: BTreeSet<ConnectionId>,
    /// A connection of its own has closed since its last heartbeat.
    has_hung_up: bool,
    expires: Instant,
}

impl Presence {
    fn unconnected(member: Member, now: Instant) -> Self {
        Self { member, connections: BTreeSet::new(), has_hung_up: false, expires: now + INHERITED_LIFETIME }
    }
}

/// Methods that change who is in a group return the groups that should rebalance.
#[derive(Default)]
pub struct Roster {
    /// By group and client id.
    groups: ByName<ByName<Presence>>,
    /// Groups and client ids whose state the log does not show yet.
    unwritten: BTreeSet<(String, String)>,
}

impl Roster {
    /// Notes a heartbeat, and returns whether the group should rebalance.
    pub fn heard(&mut self, group: &str, client: &str, member: Member, on: ConnectionId, expires: Instant) -> bool {
        let members = slot(&mut self.groups, group);
        let (before, mut connections) = members.remove(client).map(|known| (known.member, known.connections)).unzip();
        if before.as_ref() != Some(&member) {
            self.unwritten.insert((group.to_owned(), client.to_owned()));
        }
        // Java raises a subscription's version at every rebalance, so only the topics may cause another.
        let rebalance = before.is_none_or(|before| !before.subscriptions.keys().eq(member.subscriptions.keys()));
        connections.get_or_insert_default().insert(on);
        members.insert(
            client.to_owned(),
            Presence { member, connections: connections.unwrap_or_default(), has_hung_up: false, expires },
        );
        rebalance
    }

    pub fn left(&mut self, group: &str, client: &str) -> Vec<String> {
        self.remove_where(|in_group, id, _| in_group == group && id == client)
    }

    /// Removes the members whose last connection this was.
    pub fn disconnected(&mut self, connection: ConnectionId) -> Vec<String> {
        self.remove_where(|_, _, presence| {
            let was_its = presence.connections.remove(&connection);
            presence.has_hung_up |= was_its;
            was_its && presence.connections.is_empty()
        })
    }

    /// A relayed connection also ends when its relay stops, and few clients send a heartbeat when they reconnect.
    /// So a member that was known only that way gets the time for its next one.
    pub fn relay_ended(&mut self, connection: ConnectionId, now: Instant) -> Vec<String> {
        self.remove_where(|_, _, presence| {
            let was_last = presence.connections.remove(&connection) && presence.connections.is_empty();
            if was_last {
                presence.expires = presence.expires.min(now + INHERITED_LIFETIME);
            }
            was_last && presence.has_hung_up
        })
    }

    pub fn expire(&mut self, now: Instant) -> Vec<String> {
        self.remove_where(|_, _, presence| now >= presence.expires)
    }

    /// For a new master: adds the members that the log names, since few clients send a heartbeat when they reconnect.
    pub fn inherit(&mut self, logged: &ByName<ByName<Member>>, now: Instant) {
        self.unwritten.clear();
        for (group, members) in &self.groups {
            self.unwritten.extend(members.keys().map(|client| (group.clone(), client.clone())));
        }
        for (group, members) in logged {
            for (client, member) in members {
                let presence = || Presence::unconnected(member.clone(), now);
                slot(&mut self.groups, group).entry(client.clone()).or_insert_with(presence);
            }
        }
    }

    /// For a new set: makes a group's members those that other sets know, since clients ask any set for the list.
    /// Members that have been heard from here stay as they are.
    pub fn mirror(&mut self, group: &str, known: ByName<Member>, now: Instant) {
        self.remove_where(|its, id, presence| {
            its == group && presence.connections.is_empty() && !known.contains_key(id)
        });
        for (client, member) in known {
            let members = slot(&mut self.groups, group);
            if members.get(&client).is_some_and(|presence| !presence.connections.is_empty()) {
                continue;
            }
            if members.get(&client).is_none_or(|presence| presence.member != member) {
                self.unwritten.insert((group.to_owned(), client.clone()));
            }
            members.insert(client, Presence::unconnected(member, now));
        }
    }

    pub fn group_names(&self) -> Vec<String> {
        self.groups.keys().cloned().collect()
    }

    /// What the log must be told: group, client id, and `None` for one that left.
    pub fn unwritten(&self) -> Vec<(String, String, Option<Member>)> {
        let member = |group, client| Some(self.groups.get::<String>(group)?.get::<String>(client)?.member.clone());
        self.unwritten.iter().map(|(group, client)| (group.clone(), client.clone(), member(group, client))).collect()
    }

    pub fn mark_written(&mut self) {
        self.unwritten.clear();
    }

    pub fn client_ids(&self, group: &str) -> Vec<String> {
        self.groups.get(group).into_iter().flat_map(|members| members.keys().cloned()).collect()
    }

    /// Each member's client id, and whether it pulls or is pushed to.
    pub fn consume_types(&self, group: &str) -> Vec<(String, ConsumeType)> {
        self.named(group).map(|(client, presence)| (client.to_owned(), presence.member.consume_type)).collect()
    }

    pub fn len(&self) -> usize {
        self.groups.values().map(|members| members.len()).sum()
    }

    pub fn contains(&self, group: &str, client: &str) -> bool {
        self.groups.get(group).is_some_and(|members| members.contains_key(client))
    }

    pub fn connections(&self, group: &str) -> impl Iterator<Item = ConnectionId> {
        self.presences(group).flat_map(|presence| presence.connections.iter().copied())
    }

    /// The subscription of the member on that connection, or else the group's newest.
    pub fn subscription(&self, group: &str, topic: &str, asking: ConnectionId) -> Option<(MessageModel, Subscription)> {
        let own = self.presences(group).filter(|presence| presence.connections.contains(&asking));
        newest_subscription(own.map(|presence| &presence.member), topic)
            .or_else(|| newest_subscription(self.presences(group).map(|presence| &presence.member), topic))
    }

    pub fn newest_subscription(&self, group: &str, topic: &str) -> Option<Subscription> {
        newest_subscription(self.presences(group).map(|presence| &presence.member), topic).map(|(_, newest)| newest)
    }

    pub fn is_broadcast(&self, group: &str) -> bool {
        self.presences(group).next().is_some_and(|first| first.member.message_model == MessageModel::Broadcasting)
    }

    /// By client id.
    pub fn members(&self, group: &str) -> ByName<Member> {
        self.named(group).map(|(client, presence)| (client.to_owned(), presence.member.clone())).collect()
    }

    pub fn subscribed_members(&self, group: &str, topic: &str) -> Vec<&str> {
        let subscribed = self.named(group).filter(|(_, presence)| presence.member.subscriptions.contains_key(topic));
        subscribed.map(|(client, _)| client).collect()
    }

    /// The groups with a member that subscribes to the topic.
    pub fn subscribers(&self, topic: &str) -> BTreeSet<String> {
        self.groups.keys().filter(|group| !self.subscribed_members(group, topic).is_empty()).cloned().collect()
    }

    pub fn client_on(&self, group: &str, connection: ConnectionId) -> Option<&str> {
        self.named(group).find(|(_, presence)| presence.connections.contains(&connection)).map(|(client, _)| client)
    }

    fn named<'a>(&'a self, group: &str) -> impl Iterator<Item = (&'a str, &'a Presence)> + use<'a> {
        self.groups.get(group).into_iter().flatten().map(|(client, presence)| (client.as_str(), presence))
    }

    fn presences(&self, group: &str) -> impl Iterator<Item = &Presence> {
        self.groups.get(group).into_iter().flat_map(|members| members.values())
    }

    fn remove_where(&mut self, mut is_gone: impl FnMut(&str, &str, &mut Presence) -> bool) -> Vec<String> {
        let mut changed = Vec::new();
        self.groups.retain(|group, members| {
            for (client, _) in members.extract_if(.., |client, presence| is_gone(group, client, presence)) {
                self.unwritten.insert((group.clone(), client));
                changed.push(group.clone());
            }
            !members.is_empty()
        });
        changed.dedup();
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: ConnectionId = ConnectionId(1);
    const TWO: ConnectionId = ConnectionId(2);

    fn member(topic: &str, expression: &str, version: i64) -> Member {
        let subscription = Subscription { language: "TAG".into(), expression: expression.into(), version };
        Member { subscriptions: [(topic.to_owned(), subscription)].into(), ..Member::default() }
    }

    #[test]
    fn a_client_is_listed_once_and_stays_until_its_last_connection_closes() {
        let (mut roster, later) = (Roster::default(), Instant::now());
        assert!(roster.heard("g", "c", member("t", "*", 1), ONE, later));
        assert!(!roster.heard("g", "c", member("t", "*", 1), TWO, later));
        assert_eq!(roster.client_ids("g"), ["c"]);
        assert!(roster.disconnected(ONE).is_empty());
        assert_eq!(roster.disconnected(TWO), ["g"]);
        assert_eq!(roster.unwritten(), [("g".to_owned(), "c".to_owned(), None)]);
    }

    #[test]
    fn a_member_outlasts_its_relay_unless_a_connection_of_its_own_has_closed_too() {
        let (mut roster, now) = (Roster::default(), Instant::now());
        let later = now + 3 * INHERITED_LIFETIME;
        roster.heard("g", "c", member("t", "*", 1), ONE, later);
        assert!(roster.relay_ended(ONE, now).is_empty());
        assert_eq!(roster.expire(now + INHERITED_LIFETIME), ["g"]);

        for connection in [ONE, TWO] {
            roster.heard("g", "c", member("t", "*", 1), connection, later);
        }
        assert!(roster.disconnected(TWO).is_empty());
        assert_eq!(roster.relay_ended(ONE, now), ["g"]);
    }

    #[test]
    fn other_topics_cause_a_rebalance_and_a_new_version_does_not() {
        let (mut roster, later) = (Roster::default(), Instant::now());
        roster.heard("g", "c", member("t", "*", 1), ONE, later);
        assert!(!roster.heard("g", "c", member("t", "*", 2), ONE, later));
        assert!(roster.heard("g", "c", member("u", "*", 2), ONE, later));
    }

    #[test]
    fn an_unchanged_heartbeat_writes_nothing() {
        let (mut roster, later) = (Roster::default(), Instant::now());
        roster.heard("g", "c", member("t", "*", 1), ONE, later);
        roster.mark_written();
        roster.heard("g", "c", member("t", "*", 1), ONE, later);
        assert!(roster.unwritten().is_empty());
    }

    #[test]
    fn a_pull_gets_its_own_clients_filter_if_that_is_known() {
        let (mut roster, later) = (Roster::default(), Instant::now());
        roster.heard("g", "old", member("t", "a", 1), ONE, later);
        roster.heard("g", "new", member("t", "b", 2), TWO, later);
        let expression = |asking| roster.subscription("g", "t", asking).unwrap().1.expression;
        assert_eq!([ONE, TWO, ConnectionId(3)].map(expression), ["a", "b", "b"]);
    }

    #[test]
    fn mirrored_members_come_and_go_with_the_other_sets_and_connected_ones_do_not() {
        let (mut roster, now) = (Roster::default(), Instant::now());
        let known = |client: &str| [(client.to_owned(), member("t", "*", 1))].into();
        roster.heard("g", "here", member("t", "*", 1), ONE, now);
        roster.mirror("g", known("first"), now);
        assert_eq!(roster.client_ids("g"), ["first", "here"]);
        roster.mirror("g", known("second"), now);
        assert_eq!(roster.client_ids("g"), ["here", "second"]);
    }

    #[test]
    fn an_inherited_member_stays_for_one_heartbeat_period() {
        let (mut roster, now) = (Roster::default(), Instant::now());
        roster.heard("g", "seen", member("t", "*", 1), ONE, now + 3 * INHERITED_LIFETIME);
        roster.mark_written();
        roster.inherit(&[("g".into(), [("logged".into(), member("t", "*", 1))].into())].into(), now);
        assert_eq!(roster.unwritten().len(), 1);
        assert!(roster.disconnected(TWO).is_empty() && roster.expire(now + Duration::from_secs(30)).is_empty());
        assert_eq!(roster.client_ids("g"), ["logged", "seen"]);
        assert_eq!(roster.expire(now + INHERITED_LIFETIME), ["g"]);
        assert_eq!(roster.client_ids("g"), ["seen"]);
    }
}
