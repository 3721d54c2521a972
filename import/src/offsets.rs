//! Fits the groups' offsets to the queues that were made, so that no group skips a message. It is pure.

use std::collections::BTreeSet;

use gantry_broker::offline::Offsets;

use crate::apache::pops::Pops;
use crate::messages::Ends;
use crate::report::Report;

pub fn fit(mut offsets: Offsets, ends: &Ends, pops: Pops, report: &mut Report) -> Offsets {
    let (mut popping, mut ahead) = (BTreeSet::new(), BTreeSet::new());
    for ((topic, group, queue_id), first) in pops.0.into_iter().filter(|((topic, ..), _)| ends.contains_key(topic)) {
        popping.insert(format!("{group} in {topic}"));
        let offset = offsets.entry(topic).or_default().entry(group).or_default().entry(queue_id).or_insert(first);
        *offset = first.min(*offset);
    }
    offsets.retain(|topic, groups| {
        let Some(ends) = ends.get(topic) else { return false };
        for (group, queues) in groups {
            for (queue_id, offset) in queues {
                let end = ends.get(queue_id).copied().unwrap_or_default();
                ahead.extend((*offset > end).then(|| format!("{group} in {topic}")));
                *offset = end.min(*offset);
                report.offsets += 1;
            }
        }
        true
    });
    report.warn_named(
        "groups that go back to their oldest pop in flight or retry, and so get some messages again",
        popping,
    );
    report.warn_named("groups that were past the end of a queue, and go back to it", ahead);
    offsets
}

#[cfg(test)]
mod tests {
    use gantry_protocol::QueueOffset;

    use super::*;

    #[test]
    fn a_group_goes_back_to_a_queues_end_and_to_a_pop_in_flight_but_never_forward() {
        let queues = |offsets: &[u64]| (0..).zip(offsets.iter().copied().map(QueueOffset)).collect();
        let of_group = |topic: &str, offsets| (topic.to_owned(), [("g".to_owned(), queues(offsets))].into());
        let ends = [("t".to_owned(), queues(&[10, 10, 10]))].into();
        let pop = |queue_id, first| (("t".to_owned(), "g".to_owned(), queue_id), QueueOffset(first));
        let (offsets, mut report) = ([of_group("t", &[12, 8, 3, 5]), of_group("gone", &[1])], Report::default());
        let fitted = fit(offsets.into(), &ends, Pops([pop(1, 6), pop(2, 7)].into()), &mut report);
        assert_eq!(fitted, [of_group("t", &[10, 6, 3, 0])].into());
        assert_eq!((report.offsets, report.warnings.len()), (4, 2));
    }
}
