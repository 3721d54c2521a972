//! What a client would make of the nameservers' answers. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::Perm;
use gantry_protocol::body::{MASTER_ID, QueueData, Route};

use super::finding::Finding;
use crate::output::units::{count, list};

const NO_ROUTE: &str = "\"No route info of this topic\"";
const SEE_STATUS: &str = "`gantry status` shows which servers are down.";

/// One nameserver's answer.
pub struct Told {
    pub address: String,
    pub route: Result<Option<Route>, String>,
}

impl Told {
    fn route(&self) -> Option<&Route> {
        self.route.as_ref().ok()?.as_ref()
    }
}

/// What is known when no nameserver has a route.
pub struct Absence {
    pub has_brokers: bool,
    /// A set that has the topic all the same.
    pub holder: Option<String>,
    pub is_creatable: bool,
    pub topics: BTreeSet<String>,
}

fn no_broker(set: &str) -> String {
    format!("\"The broker[{set}] not exist\"")
}

pub fn of_name(topic: &str) -> Option<Finding> {
    let why = gantry_broker::topics::validate_name(topic).err().filter(|_| !gantry_broker::topics::is_reserved(topic));
    Some(Finding::problem("Clients refuse to use it", why?))
}

/// The route with the most sets.
pub fn fullest(told: &[Told]) -> Option<&Route> {
    told.iter().rev().filter_map(Told::route).max_by_key(|route| route.queue_datas.len())
}

/// A client asks one nameserver, and believes it.
pub fn of_nameservers(told: &[Told]) -> Vec<Finding> {
    if told.is_empty() {
        return vec![Finding::problem(format_args!("New clients see {NO_ROUTE}"), "no nameserver is running")];
    }
    let (best, is_any_up) = (fullest(told).map(outline), told.iter().any(|it| it.route.is_ok()));
    let judge = |Told { address, route }: &Told| match (route, &best) {
        (Err(error), _) if is_any_up => Finding::warning(format_args!("clients pass over a nameserver: {error}")),
        (Err(error), _) => Finding::problem(
            format_args!("New clients see {NO_ROUTE}"),
            format_args!("no nameserver serves them: {error}"),
        )
        .advise("Check the address that the clients are given, and that a nameserver runs there."),
        (Ok(_), None) => Finding::ok(format_args!("the nameserver {address} answers")),
        (Ok(route), Some(best)) => compare(address, route.as_ref().map(outline), best),
    };
    told.iter().map(judge).collect()
}

/// By set, its queues and its master.
type Outline<'a> = BTreeMap<&'a str, (&'a QueueData, Option<&'a String>)>;

fn outline(route: &Route) -> Outline<'_> {
    let master = |name: &str| route.broker_datas.iter().find(|it| it.broker_name == name)?.broker_addrs.get(&MASTER_ID);
    route
        .queue_datas
        .iter()
        .map(|queues| (queues.broker_name.as_str(), (queues, master(&queues.broker_name))))
        .collect()
}

fn compare(address: &str, own: Option<Outline<'_>>, best: &Outline<'_>) -> Finding {
    let advice = "Every broker must have every nameserver in its namesrvAddr.";
    let Some(own) = own else {
        let fact = format_args!("the nameserver {address} has no route to it, although another has");
        return Finding::problem(format_args!("Some clients see {NO_ROUTE}"), fact).advise(advice);
    };
    match best.keys().find(|set| !own.contains_key(*set)) {
        Some(set) => {
            let fact = format_args!("the nameserver {address} does not list {set}, although another does");
            Finding::problem(format_args!("Some clients miss queues or see {}", no_broker(set)), fact).advise(advice)
        }
        None if own != *best => Finding::warning(format_args!(
            "the nameserver {address} has other queues or another master than the rest, which should pass in seconds"
        )),
        None => Finding::ok(format_args!("the nameserver {address} has a route to {}", list(own.keys()))),
    }
}

pub fn of_absence(topic: &str, Absence { has_brokers, holder, is_creatable, topics }: &Absence) -> Finding {
    let symptom = format!("Clients see {NO_ROUTE}");
    if !has_brokers {
        return Finding::problem(symptom, "no broker has registered with the nameserver")
            .advise("Check that the brokers run, and that their namesrvAddr names this nameserver.");
    }
    if let Some(set) = holder {
        return Finding::problem(symptom, format_args!("{set} has the topic, but has not registered it"))
            .advise("A set that is being added or removed is in no route; see `gantry status`.");
    }
    let guess = likeliest(topic, topics).map(|name| format!("Did you mean {name}? ")).unwrap_or_default();
    let also = if *is_creatable { ", as does a producer's first send" } else { "" };
    let advice = format!("{guess}`gantry topic create {topic}` creates it{also}.");
    if *is_creatable {
        let symptom = "Consumers get nothing and log \"No topic route info\"";
        Finding::problem(symptom, format_args!("there is no topic {topic}")).advise(advice)
    } else {
        let fact = format_args!("there is no topic {topic}, and no broker has autoCreateTopicEnable");
        Finding::problem(symptom, fact).advise(advice)
    }
}

/// Clients with a namespace put it and `%` before the name.
fn likeliest<'a>(topic: &str, topics: &'a BTreeSet<String>) -> Option<&'a String> {
    let bare = |name: &str| name.rsplit('%').next().unwrap_or(name).to_lowercase();
    let distances = topics.iter().filter(|name| !name.starts_with('%'));
    let distances = distances.map(|name| (strsim::damerau_levenshtein(&bare(topic), &bare(name)), name));
    distances.min().filter(|(distance, _)| *distance <= (topic.len() / 3).min(2)).map(|(_, name)| name)
}

pub fn is_writable(queues: &QueueData) -> bool {
    queues.perm.contains(Perm::WRITE) && queues.write_queue_nums > 0
}

fn is_readable(queues: &QueueData) -> bool {
    queues.perm.contains(Perm::READ) && queues.read_queue_nums > 0
}

pub fn of_route(topic: &str, route: &Route) -> Vec<Finding> {
    let sets = outline(route);
    let takes_sends = sets.values().any(|(queues, master)| is_writable(queues) && master.is_some());
    let mut findings = Vec::new();
    for (set, _) in sets.iter().filter(|(_, (_, master))| master.is_none()) {
        let symptom = match takes_sends {
            true => format!("Whoever names a queue of {set} sees {}", no_broker(set)),
            false => format!("Producers see {NO_ROUTE}, and whoever names a queue sees {}", no_broker(set)),
        };
        findings.push(Finding::problem(symptom, format_args!("{set} has no master")).advise(SEE_STATUS));
    }
    let open = format!("`gantry topic update {topic} --access read-write` opens it");
    if !sets.values().any(|(queues, _)| is_writable(queues)) {
        let others = "unless the cause is brokerPermission, `mqadmin wipeWritePerm` or a set that joins or drains";
        let finding = Finding::problem(format_args!("Producers see {NO_ROUTE}"), "no queue in its route is writable");
        findings.push(finding.advise(format_args!("{open}, {others}.")));
    }
    if !sets.values().any(|(queues, _)| is_readable(queues)) {
        let finding = Finding::problem("Consumers get nothing", "no queue in its route is readable");
        findings.push(finding.advise(format_args!("{open}.")));
    }
    let is_open = findings.is_empty();
    findings.extend(sets.values().filter_map(|(queues, _)| of_queues(topic, queues, is_open)));
    let ordered = route.order_topic_conf.iter().flat_map(|conf| conf.split(';')).filter_map(|it| it.split_once(':'));
    for (set, _) in ordered.filter(|(set, _)| !sets.contains_key(set)) {
        let fact = format_args!("the topic's ORDER_TOPIC_CONFIG names {set}, which is not in its route");
        let finding = Finding::problem(format_args!("Producers see {}", no_broker(set)), fact);
        findings.push(finding.advise("Start that set, or change the entry with `mqadmin updateOrderConf`."));
    }
    findings
}

fn of_queues(topic: &str, queues: &QueueData, is_open: bool) -> Option<Finding> {
    let QueueData { broker_name: set, read_queue_nums: read, write_queue_nums: written, .. } = queues;
    Some(match (is_writable(queues), is_readable(queues)) {
        (true, true) if written > read => {
            let fact = format_args!("{set} has {} to write, but only {read} to read", count(written, "queue"));
            let advice = format_args!("`gantry topic update {topic} --queues {written}` makes them all readable.");
            Finding::problem("Consumers never get some messages", fact).advise(advice)
        }
        (true, true) => Finding::ok(format_args!("{set} has {} to write and {read} to read", count(written, "queue"))),
        _ if !is_open => return None,
        (true, false) => Finding::problem("Consumers never get some messages", format_args!("{set} is write-only")),
        _ => Finding::warning(format_args!("{set} takes no sends, but other sets do")),
    })
}

#[cfg(test)]
mod tests {
    use gantry_protocol::body::BrokerData;

    use super::*;
    use crate::doctor::finding::Level;

    fn route(sets: &[&str]) -> Route {
        let queues = |set: &&str| QueueData {
            broker_name: set.to_string(),
            read_queue_nums: 4,
            write_queue_nums: 4,
            perm: Perm::READ_WRITE,
            topic_sys_flag: 0,
        };
        let brokers = |set: &&str| BrokerData {
            broker_name: set.to_string(),
            broker_addrs: [(MASTER_ID, format!("{set}:1"))].into(),
            ..BrokerData::default()
        };
        let (queue_datas, broker_datas) = (sets.iter().map(queues).collect(), sets.iter().map(brokers).collect());
        Route { queue_datas, broker_datas, ..Route::default() }
    }

    fn problems(findings: Vec<Finding>) -> Vec<String> {
        findings.iter().filter(|it| it.level == Level::Problem).map(Finding::verdict).collect()
    }

    #[test]
    fn nameservers_agree_whatever_their_order_and_one_that_lacks_a_set_is_named() {
        let told = |address: &str, sets| Told { address: address.to_owned(), route: Ok(Some(route(sets))) };
        let found = problems(of_nameservers(&[told("x", &["a"]), told("y", &["a", "b"]), told("z", &["b", "a"])]));
        assert!(
            matches!(&found[..], [it] if it.contains("The broker[b]") && it.contains("nameserver x ")),
            "{found:?}"
        );
    }

    #[test]
    fn a_read_only_set_is_no_problem_beside_another_but_queues_that_nobody_reads_are() {
        let mut route = route(&["a", "b"]);
        route.queue_datas[0].perm = Perm::READ;
        assert_eq!(problems(of_route("t", &route)), [""; 0]);
        route.queue_datas[1].write_queue_nums = 8;
        route.order_topic_conf = Some("b:4;gone:4".to_owned());
        let found = problems(of_route("t", &route));
        assert!(found[0].contains("only 4 to read") && found[1].contains("The broker[gone]"), "{found:?}");
    }

    #[test]
    fn a_guess_allows_for_slips_case_and_namespaces_and_no_more() {
        let topics = ["orders", "shop%Refunds", "%RETRY%pay", "ab"].map(String::from).into();
        let guesses = ["odrers", "refunds", "pay", "xy"].map(|it| likeliest(it, &topics).map(String::as_str));
        assert_eq!(guesses, [Some("orders"), Some("shop%Refunds"), None, None]);
    }
}
