//! Shares a topic's queues among a group's members, as Java's own strategies do. It is pure.

use std::collections::BTreeSet;

use gantry_protocol::pop::{ConsumeMode, RequestMode};

/// A broker's name and a queue id, or -1 for all of its queues.
pub type Queue<'a> = (&'a str, i32);

#[derive(Clone, Copy, Debug)]
pub enum Strategy {
    /// Each member gets a run of queues.
    Runs,
    /// The queues are dealt out in turn.
    Turns,
}

impl Strategy {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "AVG" => Some(Self::Runs),
            "AVG_BY_CIRCLE" => Some(Self::Turns),
            _ => None,
        }
    }

    /// The member that owns a queue. Both are counted from 0.
    fn owner(self, queue: usize, queues: usize, members: usize) -> usize {
        let (each, longer_runs) = (queues / members, queues % members);
        match self {
            Self::Runs if queue < longer_runs * (each + 1) => queue / (each + 1),
            Self::Runs => (queue - longer_runs) / each,
            Self::Turns => queue % members,
        }
    }
}

/// The part of the sorted `queues` that goes to the member at this place among `members`.
pub fn share<'a>(
    queues: &[Queue<'a>],
    (place, members): (usize, usize),
    strategy: Strategy,
    mode: ConsumeMode,
) -> BTreeSet<Queue<'a>> {
    let neighbours = match (mode.mode, usize::try_from(mode.pop_share_queue_num)) {
        (RequestMode::Pull, _) => 0,
        (RequestMode::Pop, Ok(shared @ 1..)) if shared + 1 < members => shared,
        (RequestMode::Pop, _) => return queues.iter().map(|&(broker, _)| (broker, -1)).collect(),
    };
    let is_mine = |queue: usize| match mode.mode {
        RequestMode::Pop if members > queues.len() => queue == place % queues.len(),
        _ => (strategy.owner(queue, queues.len(), members) + members - place) % members <= neighbours,
    };
    queues.iter().enumerate().filter(|&(queue, _)| is_mine(queue)).map(|(_, &queue)| queue).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each member, the ids of its part of five queues.
    fn shares(members: usize, strategy: Strategy, mode: RequestMode, pop_share_queue_num: i32) -> Vec<Vec<i32>> {
        let (queues, mode) = ([0, 1, 2, 3, 4].map(|id| ("a", id)), ConsumeMode { mode, pop_share_queue_num });
        let ids = |place| share(&queues, (place, members), strategy, mode).into_iter().map(|(_, id)| id).collect();
        (0..members).map(ids).collect()
    }

    #[test]
    fn members_that_pull_get_each_queue_once() {
        assert_eq!(shares(3, Strategy::Runs, RequestMode::Pull, 1), [vec![0, 1], vec![2, 3], vec![4]]);
        assert_eq!(shares(3, Strategy::Turns, RequestMode::Pull, 0), [vec![0, 3], vec![1, 4], vec![2]]);
        assert_eq!(shares(6, Strategy::Runs, RequestMode::Pull, 0)[4..], [vec![4], vec![]]);
    }

    #[test]
    fn members_that_pop_share_queues_and_none_is_idle() {
        for everything in [-1, 0, 2] {
            assert_eq!(shares(3, Strategy::Runs, RequestMode::Pop, everything), [[-1]; 3]);
        }
        assert_eq!(shares(3, Strategy::Runs, RequestMode::Pop, 1), [vec![0, 1, 2, 3], vec![2, 3, 4], vec![0, 1, 4]]);
        assert_eq!(shares(7, Strategy::Runs, RequestMode::Pop, 1), [[0], [1], [2], [3], [4], [0], [1]]);
    }
}
