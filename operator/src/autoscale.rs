//! Chooses the number of sets from what producers send. It is pure; its history is lost with the operator, which
//! only starts the windows anew.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crate::cluster::Cluster;
use crate::crd::{Autoscaling, Phase};
use crate::names::Fate;
use crate::observed::Observed;

/// Fewer sets must take the load with this much to spare, or a load near the target would add and drain sets in turn.
const HEADROOM: f64 = 1.1;
const SAMPLE_SPACING: Duration = Duration::from_secs(5);
/// After such a gap, the samples say too little about the window.
const LONGEST_GAP: Duration = Duration::from_secs(90);

/// What all sets together are sent in a second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    messages: f64,
    bytes: f64,
}

impl Load {
    /// `None` unless every set that takes sends has answered.
    fn of(cluster: &Cluster, observed: &Observed) -> Option<Self> {
        let takes_sends = |name: &str| {
            cluster.status.set(name).is_some_and(|it| matches!(it.phase, Phase::Serving | Phase::Draining))
        };
        let mut sets = cluster.sets().filter(|set| set.index == 0 || takes_sends(&set.name));
        sets.try_fold(Self::default(), |sum, set| {
            let survey = observed.survey(&set)?;
            Some(Self {
                messages: sum.messages + survey.messages_per_second,
                bytes: sum.bytes + survey.bytes_per_second,
            })
        })
    }

    /// In sets, and in words, by the target that needs more.
    fn need(self, policy: &Autoscaling) -> (f64, String) {
        let measures = [
            (self.messages, policy.target_messages_per_second, "messages"),
            (self.bytes, policy.target_bytes_per_second, "bytes"),
        ];
        let needs = measures.into_iter().filter_map(|(rate, target, unit)| {
            let target = target?.max(1);
            Some((rate / target as f64, format!("{rate:.0} {unit} a second, and the target is {target} for each set")))
        });
        needs.max_by(|one, other| one.0.total_cmp(&other.0)).unwrap_or_default()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Decision {
    pub sets: u32,
    pub why: String,
}

/// By cluster UID.
#[derive(Default)]
pub struct Histories(HashMap<String, History>);

impl Histories {
    pub fn decide(&mut self, cluster: &Cluster, observed: &Observed, now: Instant) -> Option<Decision> {
        self.0.retain(|_, history| history.0.back().is_some_and(|(at, _)| now.duration_since(*at) < LONGEST_GAP));
        let policy = cluster.spec.brokers.autoscaling.as_ref().filter(|_| !cluster.paused)?;
        let is_serving = |name: &str| cluster.status.set(name).is_some_and(|set| set.phase == Phase::Serving);
        let is_settled = cluster.sets().all(|set| set.fate != Fate::Stays || is_serving(&set.name));
        let history = self.0.entry(cluster.owner.uid.clone()).or_default();
        history.decide(policy, cluster.spec.brokers.sets, Load::of(cluster, observed), is_settled, now)
    }
}

/// Oldest first.
#[derive(Default)]
struct History(VecDeque<(Instant, Load)>);

impl History {
    fn decide(
        &mut self,
        policy: &Autoscaling,
        sets: u32,
        load: Option<Load>,
        is_settled: bool,
        now: Instant,
    ) -> Option<Decision> {
        let within = |sets: u32| sets.min(policy.max_sets).max(policy.min_sets);
        if within(sets) != sets {
            let why = format!("minSets is {} and maxSets is {}", policy.min_sets, policy.max_sets);
            return Some(Decision { sets: within(sets), why });
        }
        let (out_window, in_window) = (policy.scale_out_window_seconds, policy.scale_in_window_seconds);
        self.note(load?, Duration::from_secs(out_window.max(in_window).into()), now);
        let by_need = |one: &(f64, String), other: &(f64, String)| one.0.total_cmp(&other.0);

        let least = self.window(out_window, now).map(|load| load.need(policy)).min_by(by_need);
        if let Some((need, words)) = least.filter(|(need, _)| within(need.ceil() as u32) > sets) {
            let why = format!("for {out_window} s producers have sent at least {words}");
            return Some(Decision { sets: within(need.ceil() as u32), why });
        }
        let (need, words) = self.window(in_window, now).map(|load| load.need(policy)).max_by(by_need)?;
        let fewer = within((need * HEADROOM).ceil() as u32);
        let why = format!("for {in_window} s producers have sent at most {words}");
        (fewer < sets && is_settled).then_some(Decision { sets: fewer, why })
    }

    fn note(&mut self, load: Load, longest: Duration, now: Instant) {
        if self.0.back().is_none_or(|(at, _)| now.duration_since(*at) >= SAMPLE_SPACING) {
            self.0.push_back((now, load));
        }
        while self.0.get(1).is_some_and(|(at, _)| now.duration_since(*at) >= longest) {
            self.0.pop_front();
        }
    }

    /// The samples that span the window, or none if they do not reach that far back.
    fn window(&self, seconds: u32, now: Instant) -> impl Iterator<Item = Load> {
        let first = self.0.iter().rposition(|(at, _)| now.duration_since(*at).as_secs() >= seconds.into());
        self.0.iter().skip(first.unwrap_or(self.0.len())).map(|(_, load)| *load)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The decision after each of these loads, which are 10 s apart. The windows are 20 s out and 40 s in.
    fn decisions(sets: u32, is_settled: bool, messages: &[u32]) -> Vec<Option<Decision>> {
        let policy = serde_json::json!({"maxSets": 4, "targetMessagesPerSecond": 100, "targetBytesPerSecond": 1_000_000,
            "scaleOutWindowSeconds": 20, "scaleInWindowSeconds": 40});
        let (policy, mut history, start) =
            (serde_json::from_value(policy).unwrap(), History::default(), Instant::now());
        let decide = |(tick, &rate): (u64, &u32)| {
            let load = Load { messages: rate.into(), bytes: 0.0 };
            history.decide(&policy, sets, Some(load), is_settled, start + Duration::from_secs(10 * tick))
        };
        (0..).zip(messages).map(decide).collect()
    }

    fn counts(sets: u32, messages: &[u32]) -> Vec<u32> {
        decisions(sets, true, messages).into_iter().map(|decision| decision.map_or(sets, |it| it.sets)).collect()
    }

    #[test]
    fn sets_are_added_for_the_least_load_of_a_whole_window_and_up_to_the_maximum() {
        assert_eq!(counts(1, &[900, 900, 50, 250, 900, 900, 900]), [1, 1, 1, 1, 1, 3, 4]);
        let why = decisions(1, true, &[250; 3]).pop().unwrap().unwrap().why;
        assert_eq!(
            why,
            "for 20 s producers have sent at least 250 messages a second, and the target is 100 for each set"
        );
    }

    #[test]
    fn sets_are_drained_only_with_headroom_for_the_highest_load_of_a_whole_window() {
        assert_eq!(counts(3, &[150, 0, 0, 0, 0, 0]), [3, 3, 3, 3, 2, 1]);
        assert_eq!(counts(2, &[95; 8]), [2; 8]);
        assert!(decisions(3, false, &[0; 8]).iter().all(Option::is_none));
    }

    #[test]
    fn the_bounds_apply_at_once() {
        assert_eq!(counts(9, &[5000]), [4]);
    }
}
