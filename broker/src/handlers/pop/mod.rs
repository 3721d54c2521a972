//! The requests of pop consumption.

mod assignment;
mod dead_letters;
mod haul;
mod receipts;
mod receive;
mod round;

use std::ops::Range;

use gantry_protocol::Perm;
use gantry_protocol::code::response;
use gantry_protocol::pop::{MAX_MESSAGES, QueueChoice};

pub use self::assignment::{all_modes, assign, set_mode};
pub use self::receipts::{ack, ack_batch, change_invisible_time};
pub use self::receive::{nothing_yet, notify, peek, pop};
use crate::node::Node;
use crate::refusal::Refusal;

/// The ids of the chosen queues, if the group may read them.
fn readable_queues(node: &Node, topic: &str, group: &str, choice: QueueChoice) -> Result<Range<u32>, Refusal> {
    let (live, catalog) = (node.live(), node.store().machine());
    let denied = |remark: String| Err(Refusal::new(response::NO_PERMISSION, remark));
    let config = live.topic(&catalog, topic).ok_or_else(|| Refusal::no_topic(topic))?;
    if !catalog.topics.contains_key(topic) {
        return denied(format!("topic {topic} is the broker's own, and can only be pulled"));
    }
    if !(config.perm & live.permission()).contains(Perm::READ) {
        return denied(format!("topic {topic} is not readable on this broker"));
    }
    if catalog.groups.get(group).is_some_and(|group| !group.config.consume_enable) {
        return denied(format!("group {group} may not consume"));
    }
    if catalog.forbidden.get(group).is_some_and(|topics| topics.contains(topic)) {
        return denied(format!("group {group} is forbidden to read topic {topic}"));
    }
    let queues = config.read_queue_nums;
    match choice {
        None => Ok(0..queues),
        Some(id) if id < queues => Ok(id..id + 1),
        Some(id) => {
            Err(Refusal::invalid(format_args!("topic {topic} has {queues} readable queues, so there is no queue {id}")))
        }
    }
}

fn check_count(asked: u32) -> Result<usize, Refusal> {
    if !(1..=MAX_MESSAGES).contains(&asked) {
        return Err(Refusal::invalid(format_args!("maxMsgNums must be from 1 to {MAX_MESSAGES}, not {asked}")));
    }
    Ok(asked as usize)
}

fn check_invisible_time(node: &Node, asked_ms: u64) -> Result<(), Refusal> {
    let most_ms = node.live().config.timer_max_delay.as_millis();
    if u128::from(asked_ms) > most_ms {
        let remark =
            format_args!("an invisible time of {asked_ms} ms is over the limit of {most_ms} (timerMaxDelaySec)");
        return Err(Refusal::invalid(remark));
    }
    Ok(())
}
