//! How far the members of broadcast groups have got. They commit no offsets, but their pulls tell.

use std::collections::BTreeMap;

use gantry_protocol::QueueOffset;

use super::rewind::Place;
use crate::catalog::{ByName, slot};

/// The name under which a broadcast group's progress is kept among the offsets. No real group can have it.
pub fn progress_name(group: &str) -> String {
    format!("{group}@broadcast")
}

/// The group whose offsets or broadcast progress are kept under this name.
pub fn real_group(name: &str) -> &str {
    name.strip_suffix("@broadcast").unwrap_or(name)
}

#[derive(Default)]
pub struct Broadcasts {
    /// By group, topic, queue id and client id.
    positions: ByName<ByName<BTreeMap<u32, ByName<QueueOffset>>>>,
}

impl Broadcasts {
    /// Notes a pull, and returns the position of the slowest of `members`. One that has not pulled from this master
    /// yet is taken to be where the group was last `known` to be.
    pub fn pulled(
        &mut self,
        at: Place<'_>,
        client: &str,
        from: QueueOffset,
        members: &[&str],
        known: Option<QueueOffset>,
    ) -> QueueOffset {
        let positions = slot(slot(&mut self.positions, at.group), at.topic).entry(at.queue_id).or_default();
        *slot(positions, client) = from;
        positions.retain(|client, _| members.contains(&client.as_str()));
        members.iter().filter_map(|&member| positions.get(member).copied().or(known)).min().unwrap_or(from)
    }

    pub fn retain_groups(&mut self, is_alive: impl Fn(&str) -> bool) {
        self.positions.retain(|group, _| is_alive(group));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_live_member_speaks_for_the_group() {
        let (mut broadcasts, at) = (Broadcasts::default(), Place { topic: "t", queue_id: 0, group: "g" });
        let mut pulled =
            |client, from, members| broadcasts.pulled(at, client, QueueOffset(from), members, Some(QueueOffset(3))).0;
        assert_eq!(pulled("fast", 90, &["fast", "slow"]), 3);
        assert_eq!(pulled("slow", 10, &["fast", "slow"]), 10);
        assert_eq!(pulled("fast", 95, &["fast", "slow"]), 10);
        assert_eq!(pulled("fast", 99, &["fast"]), 99);
    }
}
