//! The Events that a change of status deserves.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{DEGRADED, READY, readiness};
use crate::crd::{ClusterStatus, SetStatus};
use crate::events::Event;
use crate::plan::ROUTINE;

pub fn news(before: &ClusterStatus, after: &ClusterStatus) -> Vec<Event> {
    let of_sets = after.sets.iter().flat_map(|set| {
        let was = before.set(&set.name);
        [election(was, set), forced_promotion(was, set), phase(was, set)]
    });
    let of_conditions = after.conditions.iter().map(|now| change(before.condition(&now.type_), now));
    let mut events = Vec::new();
    for event in of_sets.chain(of_conditions).flatten() {
        if !events.contains(&event) {
            events.push(event);
        }
    }
    events
}

fn election(was: Option<&SetStatus>, set: &SetStatus) -> Option<Event> {
    let election =
        set.last_election.as_ref().filter(|now| was.and_then(|was| was.last_election.as_ref()) != Some(now))?;
    let note = format!("{} is master of {} in epoch {}", election.master, set.name, election.epoch);
    Some(match election.previous_master.as_ref().filter(|previous| **previous != election.master) {
        Some(previous) => Event::normal("Failover", format!("{note}, in place of {previous}")),
        None => Event::normal("MasterElected", note),
    })
}

fn phase(was: Option<&SetStatus>, set: &SetStatus) -> Option<Event> {
    (was?.phase != set.phase).then(|| Event::normal("PhaseChanged", format!("{} is {:?}", set.name, set.phase)))
}

fn forced_promotion(was: Option<&SetStatus>, set: &SetStatus) -> Option<Event> {
    let known = was.and_then(|was| was.forced_promotion.as_ref());
    let forced = set.forced_promotion.as_ref().filter(|now| known != Some(now))?;
    let note = format!(
        "{} was made master by force; messages that were acknowledged after log offset {} are lost",
        forced.replica, forced.kept_up_to
    );
    Some(Event::warning("PromotionForced", note))
}

/// A cluster that is only starting raises no alarm.
fn change(was: Option<&Condition>, now: &Condition) -> Option<Event> {
    if was.is_some_and(|was| was.reason == now.reason) || now.status == "Unknown" {
        return None;
    }
    let is_well = |condition: &Condition| (condition.status == "True") != (condition.type_ == DEGRADED);
    if is_well(now) {
        return (now.type_ == READY).then(|| Event::normal(&now.reason, now.message.clone()));
    }
    if ROUTINE.contains(&now.reason.as_str()) {
        return Some(Event::normal(&now.reason, now.message.clone()));
    }
    let alarming = ![READY, DEGRADED].contains(&now.type_.as_str())
        || was.is_some_and(is_well)
        || readiness::NEED_A_PERSON.contains(&now.reason.as_str());
    alarming.then(|| Event::warning(&now.reason, now.message.clone()))
}
