//! What a declared group should be on every set.

use gantry_protocol::body::{SubscriptionGroupConfig, TopicConfig};
use gantry_protocol::name::{dead_letter_topic, retry_topic};
use gantry_protocol::scaling::{Edit, GroupItem};

use super::resource::{Data, Declared, Edits, Holder, Standing};
use super::topic::delete_everywhere;
use crate::crd::{GroupSpec, RocketMqConsumerGroup, WhenDeleted};

impl Data for RocketMqConsumerGroup {
    fn when_deleted(&self) -> WhenDeleted {
        self.spec.when_deleted
    }

    fn converge(&self, holders: &[Holder]) -> (Edits, Standing) {
        let (name, mut edits, mut standing) = (self.claimed(), Edits::new(), Standing::default());
        let fresh = GroupItem { config: SubscriptionGroupConfig::new(name), ..GroupItem::default() };
        let model = holders.iter().find_map(|holder| holder.inventory.groups.get(name)).unwrap_or(&fresh);
        for (position, holder) in holders.iter().enumerate() {
            let own = holder.inventory.groups.get(name);
            let Some(base) = own.or(holder.stays.then_some(model)) else { continue };
            let config = wanted(&self.spec, &base.config);
            let retries = TopicConfig::new(retry_topic(name), config.retry_queue_nums);
            if own.is_none_or(|own| own.config != config) {
                let group = GroupItem { config, members: Default::default(), ..base.clone() };
                edits.push((position, Edit::PutGroup(group)));
            }
            if holder.stays && retries.queues() > 0 && !holder.inventory.topics.contains_key(&retries.topic_name) {
                edits.push((position, Edit::PutTopic { config: retries, readers: Default::default() }));
            }
            standing.sets.push(holder.name.clone());
            standing.lag += holder.inventory.topics.values().filter_map(|topic| topic.lag.get(name)).sum::<u64>();
        }
        (edits, standing)
    }

    fn remove(&self, holders: &[Holder]) -> Edits {
        let name = self.claimed();
        let having = holders.iter().enumerate().filter(|(_, holder)| holder.inventory.groups.contains_key(name));
        let topics = [retry_topic(name), dead_letter_topic(name)].map(|topic| delete_everywhere(holders, &topic));
        having.map(|(position, _)| (position, Edit::DeleteGroup(name.to_owned()))).chain(topics.concat()).collect()
    }
}

fn wanted(spec: &GroupSpec, own: &SubscriptionGroupConfig) -> SubscriptionGroupConfig {
    let mut config = SubscriptionGroupConfig {
        consume_enable: spec.consume,
        consume_broadcast_enable: spec.broadcast,
        ..own.clone()
    };
    if let Some(retry) = &spec.retry {
        config.retry_max_times = retry.max_times;
        let delays: Vec<_> = retry.delay_seconds.iter().map(|&seconds| u64::from(seconds) * 1000).collect();
        if config.retry_delays_ms() != delays {
            config.set_retry_delays_ms(&delays);
        }
    }
    config
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::resource::tests::{declared, holders, summaries};
    use super::*;
    use crate::inheritance::tests::{inventory, topic};

    #[test]
    fn a_group_gets_its_policy_and_its_retry_topic_once() {
        let group: RocketMqConsumerGroup = declared("g", json!({"retry": {"maxTimes": 2, "delaySeconds": [1, 5]}}));
        let (edits, _) = group.converge(&holders([inventory([], &["g"])]));
        assert_eq!(summaries(&edits), ["0: group g []", "0: %RETRY%g 1/1 6 {}"]);
        let Edit::PutGroup(item) = &edits[0].1 else { panic!("{edits:?}") };
        assert_eq!((item.config.retry_max_times, item.config.retry_delays_ms()), (2, vec![1000, 5000]));

        let mut after = inventory([topic("%RETRY%g", 1)], &[]);
        after.groups.insert("g".into(), item.clone());
        assert_eq!(group.converge(&holders([after])).0, []);
    }
}
