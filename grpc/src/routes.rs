//! A nameserver's route as queues. A broker's address serves gRPC too, so it is also the endpoint of its queues.

use std::net::IpAddr;

use gantry_protocol::Perm;
use gantry_protocol::body::{MASTER_ID, QueueData, Route, TopicConfig};
use gantry_protocol::scaling::MESSAGE_TYPE;

use crate::api::{
    Address, AddressScheme, Assignment, Broker, Endpoints, MessageQueue, MessageType, Permission, Resource,
};

/// As many as remoting producers ask for.
pub const NEW_TOPIC_QUEUES: u32 = 4;
/// A prime, so that lists repeat later still when two or three replicas take turns.
const EPOCHS_TOLD_APART: u64 = 7;

/// A topic without a `message.type` takes any message.
pub fn accepted_types(topic: Option<&TopicConfig>) -> &'static [MessageType] {
    use MessageType::{Delay, Fifo, Normal, Transaction};
    match topic.and_then(|topic| topic.attributes.get(MESSAGE_TYPE)).map(String::as_str) {
        Some("NORMAL") => &[Normal],
        Some("FIFO") => &[Fifo],
        Some("DELAY") => &[Delay],
        Some("TRANSACTION") => &[Transaction],
        _ => &[Normal, Fifo, Delay, Transaction],
    }
}

/// The route that a topic will have once a send has made it a copy of `model`.
pub fn of_new_topic(mut model: Route) -> Route {
    for queues in &mut model.queue_datas {
        let count = queues.write_queue_nums.min(NEW_TOPIC_QUEUES);
        (queues.read_queue_nums, queues.write_queue_nums) = (count, count);
    }
    model
}

/// The first address, as `host:port`.
pub fn dialled(endpoints: &Option<Endpoints>) -> Option<String> {
    let Address { host, port } = endpoints.as_ref()?.addresses.first()?;
    (host.len() <= 255).then(|| format!("{host}:{port}"))
}

pub fn queues(route: &Route, topic: &Option<Resource>, types: &[MessageType]) -> Vec<MessageQueue> {
    let of_set = |(data, broker): (&QueueData, Broker)| {
        let count = data.read_queue_nums.max(data.write_queue_nums);
        Vec::from_iter((0..count).map(|id| MessageQueue {
            topic: topic.clone(),
            id: id as i32,
            permission: permission(data, id).into(),
            broker: Some(broker.clone()),
            accepted_types: types.iter().map(|&kind| kind.into()).collect(),
        }))
    };
    sets(route).flat_map(of_set).collect()
}

/// Every consumer gets everything, because pops share a queue. An ordered group reads each queue by itself.
pub fn assignments(route: &Route, topic: &Option<Resource>, is_ordered: bool) -> Vec<Assignment> {
    let of_set = |(data, broker): (&QueueData, Broker)| {
        let ids = if is_ordered { 0..data.read_queue_nums as i32 } else { -1..0 };
        let queue = |id| MessageQueue {
            topic: topic.clone(),
            id,
            // Java drops a queue, with what it has cached, if anything of it changes. So writing is left out.
            permission: Permission::Read.into(),
            broker: Some(broker.clone()),
            accepted_types: Vec::new(),
        };
        Vec::from_iter(ids.map(|id| Assignment { queue: Some(queue(id)) }))
    };
    sets(route).filter(|(data, _)| is_readable(data, 0)).flat_map(of_set).collect()
}

/// By name, so that a message group hashes to the same set whichever nameserver was asked.
fn sets(route: &Route) -> impl Iterator<Item = (&QueueData, Broker)> {
    let mut sets = Vec::from_iter(&route.queue_datas);
    sets.sort_by_key(|data| &data.broker_name);
    sets.into_iter().filter_map(|data| {
        let endpoints = endpoints_of_set(route, &data.broker_name)?;
        Some((data, Broker { name: data.broker_name.clone(), id: MASTER_ID as i32, endpoints: Some(endpoints) }))
    })
}

/// The master's address and then, if all are IPv4, the slaves'. SDKs take no list of names.
fn endpoints_of_set(route: &Route, set: &str) -> Option<Endpoints> {
    let master = endpoints(master_address(route, set)?)?;
    let replicas = route.broker_datas.iter().find(|data| data.broker_name == set)?.broker_addrs.values();
    let ipv4 = |address: &String| endpoints(address).filter(|it| it.scheme() == AddressScheme::Ipv4)?.addresses.pop();
    let Some(mut addresses) = replicas.map(ipv4).collect::<Option<Vec<_>>>() else { return Some(master) };
    // Java keeps a connection for each list, also one that went silent in an earlier epoch. So each epoch has its own.
    let repeats = route.epochs.get(set).map_or(0, |epoch| epoch.0.saturating_sub(1) % EPOCHS_TOLD_APART);
    addresses.extend(vec![addresses.last()?.clone(); repeats as usize]);
    Some(Endpoints { addresses, ..master })
}

pub fn master_address<'a>(route: &'a Route, set: &str) -> Option<&'a str> {
    Some(route.broker_datas.iter().find(|data| data.broker_name == set)?.broker_addrs.get(&MASTER_ID)?)
}

/// Of a `host:port`.
pub fn endpoints(address: &str) -> Option<Endpoints> {
    let (host, port) = address.rsplit_once(':')?;
    let scheme = match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(_)) => AddressScheme::Ipv4,
        Ok(IpAddr::V6(_)) => AddressScheme::Ipv6,
        Err(_) => AddressScheme::DomainName,
    };
    Some(Endpoints { scheme: scheme.into(), addresses: vec![Address { host: host.into(), port: port.parse().ok()? }] })
}

fn is_readable(data: &QueueData, id: u32) -> bool {
    data.perm.contains(Perm::READ) && id < data.read_queue_nums
}

fn permission(data: &QueueData, id: u32) -> Permission {
    match (is_readable(data, id), data.perm.contains(Perm::WRITE) && id < data.write_queue_nums) {
        (true, true) => Permission::ReadWrite,
        (true, false) => Permission::Read,
        (false, true) => Permission::Write,
        (false, false) => Permission::None,
    }
}

#[cfg(test)]
mod tests {
    use gantry_protocol::Epoch;
    use gantry_protocol::body::BrokerData;

    use super::*;

    fn hosts([master, slave]: [&str; 2], epoch: u64) -> Vec<String> {
        let broker_addrs = [(1, slave.to_owned()), (MASTER_ID, master.to_owned())].into();
        let set = BrokerData { cluster: String::new(), broker_name: "a".into(), broker_addrs };
        let route = Route { broker_datas: vec![set], epochs: [("a".into(), Epoch(epoch))].into(), ..Route::default() };
        Vec::from_iter(endpoints_of_set(&route, "a").unwrap().addresses.into_iter().map(|address| address.host))
    }

    #[test]
    fn slaves_follow_their_master_in_its_endpoints_unless_one_goes_by_name() {
        assert_eq!(hosts(["10.0.0.2:1", "10.0.0.1:1"], 1), ["10.0.0.2", "10.0.0.1"]);
        assert_eq!(hosts(["10.0.0.2:1", "slave:1"], 2), ["10.0.0.2"]);
        assert_eq!(hosts(["master:1", "10.0.0.1:1"], 2), ["master"]);
    }

    #[test]
    fn the_last_address_is_repeated_so_that_near_epochs_have_different_endpoints() {
        let in_epoch = |epoch| hosts(["10.0.0.2:1", "10.0.0.1:1"], epoch);
        assert_eq!(in_epoch(3), ["10.0.0.2", "10.0.0.1", "10.0.0.1", "10.0.0.1"]);
        assert_eq!([0, 7, 8, u64::MAX].map(|epoch| in_epoch(epoch).len()), [2, 8, 2, 2]);
    }

    #[test]
    fn each_queue_has_its_own_sets_endpoint_and_a_set_without_a_master_has_none() {
        let mut route = Route::default();
        for (name, id, address, perm) in
            [("b", 0, "mq.example.com:31", 4), ("a", 0, "10.0.0.1:11", 6), ("c", 1, "c:1", 6)]
        {
            let (broker_name, broker_addrs) = (name.to_owned(), [(id, address.to_owned())].into());
            route.broker_datas.push(BrokerData { cluster: String::new(), broker_name: name.into(), broker_addrs });
            let perm = Perm(perm);
            route.queue_datas.push(QueueData {
                broker_name,
                read_queue_nums: 2,
                write_queue_nums: 1,
                perm,
                topic_sys_flag: 0,
            });
        }
        let shown = |queue: MessageQueue| {
            let endpoints = queue.broker.clone().unwrap().endpoints;
            let scheme = endpoints.as_ref().unwrap().scheme();
            format!("{scheme:?} {} {} {:?}", dialled(&endpoints).unwrap(), queue.id, queue.permission())
        };
        let expected = [
            "Ipv4 10.0.0.1:11 0 ReadWrite",
            "Ipv4 10.0.0.1:11 1 Read",
            "DomainName mq.example.com:31 0 Read",
            "DomainName mq.example.com:31 1 Read",
        ];
        assert_eq!(Vec::from_iter(queues(&route, &None, &[]).into_iter().map(shown)), expected);
        let ids =
            |ordered| Vec::from_iter(assignments(&route, &None, ordered).into_iter().map(|it| it.queue.unwrap().id));
        assert_eq!((ids(false), ids(true)), (vec![-1, -1], vec![0, 1, 0, 1]));
    }
}
