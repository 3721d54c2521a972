//! The addresses that clients outside Kubernetes are given, and whether they work yet. It is pure.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;

use crate::cluster::Cluster;
use crate::crd::{Listener, ListenerStatus, ListenerType, OutsideServiceStatus, Overrides, TARGET};
use crate::health::{Health, health};
use crate::names::{self, BROKER_PORT, Fate, GRPC_PORT, NAMESRV_PORT, Set};
use crate::observed::Observed;

#[derive(Clone, Copy)]
pub enum Behind<'a> {
    NameServers,
    /// Any broker that is in service.
    Grpc,
    Broker(&'a Set),
}

/// One of a listener's Services.
pub struct Entrance<'a> {
    pub listener: &'a Listener,
    pub behind: Behind<'a>,
    /// The Service that leads to the same pods from inside.
    pub target: String,
    pub overrides: Option<&'a Overrides>,
}

impl<'a> Entrance<'a> {
    pub fn bootstrap(cluster: &Cluster, listener: &'a Listener) -> Self {
        let target = names::namesrv(&cluster.name);
        Self { listener, behind: Behind::NameServers, target, overrides: listener.bootstrap.as_ref() }
    }

    fn grpc(cluster: &Cluster, listener: &'a Listener) -> Self {
        Self { listener, behind: Behind::Grpc, target: names::grpc(&cluster.name), overrides: listener.grpc.as_ref() }
    }

    pub fn of_set(listener: &'a Listener, set: &'a Set) -> impl Iterator<Item = Self> {
        set.replicas().map(move |(replica, target)| {
            let own = listener.brokers.iter().find(|broker| (broker.set, broker.replica) == (set.index, replica.0));
            Self { listener, behind: Behind::Broker(set), target, overrides: own.map(|own| &own.overrides) }
        })
    }

    pub fn all(cluster: &'a Cluster, listener: &'a Listener) -> impl Iterator<Item = Self> {
        let brokers = cluster.all_sets.iter().flat_map(move |set| Self::of_set(listener, set));
        [Self::bootstrap(cluster, listener), Self::grpc(cluster, listener)].into_iter().chain(brokers)
    }

    pub fn service(&self) -> String {
        format!("{}-{}", self.target, self.listener.name)
    }

    pub fn port(&self) -> i32 {
        match self.behind {
            Behind::NameServers => NAMESRV_PORT,
            Behind::Grpc => GRPC_PORT,
            Behind::Broker(_) => BROKER_PORT,
        }
    }

    fn set(&self) -> Option<&'a Set> {
        if let Behind::Broker(set) = self.behind { Some(set) } else { None }
    }

    /// What was last reported of it.
    pub fn was<'c>(&self, cluster: &'c Cluster) -> Option<&'c OutsideServiceStatus> {
        let (listener, name) =
            (cluster.status.listeners.iter().find(|it| it.name == self.listener.name)?, self.service());
        listener.services.iter().find(|service| service.name == name)
    }

    /// `host:port`, or for the nameservers and gRPC a list of them; or what is waited for.
    fn address(&self, cluster: &Cluster, observed: &Observed) -> Result<String, String> {
        let name = self.service();
        let service = observed.service(&name).ok_or_else(|| format!("Service {name} to exist"))?;
        let host = self.overrides.and_then(|it| it.advertised_host.as_ref()).or(self.listener.advertised_host.as_ref());
        let host = host.map(|host| BTreeSet::from([host.replace(TARGET, &self.target)]));
        let (hosts, port) = match self.listener.kind {
            ListenerType::NodePort => (
                host.map_or_else(|| self.node_hosts(cluster, observed), Ok)?,
                node_port(service).ok_or_else(|| format!("Service {name} to have a node port"))?,
            ),
            ListenerType::LoadBalancer => {
                let own = balancer_host(service).ok_or_else(|| format!("Service {name} to have a load balancer"))?;
                (host.unwrap_or_else(|| [own.to_owned()].into()), self.port())
            }
        };
        let port = self.overrides.and_then(|it| it.advertised_port).unwrap_or(port);
        Ok(Vec::from_iter(hosts.iter().map(|host| format!("{host}:{port}"))).join(";"))
    }

    /// Any node would pass connections on, but only a pod's own lasts as long as the pod.
    fn node_hosts(&self, cluster: &Cluster, observed: &Observed) -> Result<BTreeSet<String>, String> {
        let pods: Vec<&Pod> = match self.behind {
            Behind::NameServers => observed.namesrv_pods().collect(),
            // The first set's, so that scaling does not change the address.
            Behind::Grpc => (cluster.all_sets.iter().take(1))
                .flat_map(|set| set.replicas().filter_map(move |(_, name)| observed.broker_pod(set, &name)))
                .collect(),
            Behind::Broker(set) => Vec::from_iter(observed.broker_pod(set, &self.target)),
        };
        let kinds = self.listener.node_address_type.as_deref().map_or(vec!["ExternalIP", "InternalIP"], |it| vec![it]);
        let hosts = pods.into_iter().filter_map(|pod| {
            let addresses = observed.node_addresses.get(pod.spec.as_ref()?.node_name.as_ref()?)?;
            let of_kind = |kind: &&str| addresses.iter().find(|it| it.type_ == *kind && is_host(&it.address));
            Some(kinds.iter().find_map(of_kind)?.address.clone())
        });
        let mut hosts: BTreeSet<_> = hosts.collect();
        // A gRPC endpoint is a list of IP addresses, or one name.
        if matches!(self.behind, Behind::Grpc) && hosts.iter().any(|host| host.parse::<Ipv4Addr>().is_err()) {
            hosts = hosts.into_iter().take(1).collect();
        }
        Some(hosts)
            .filter(|hosts| !hosts.is_empty())
            .ok_or_else(|| format!("{} to be on a node that has an {}", self.target, kinds.join(" or ")))
    }
}

/// An entrance with its address.
struct Placed<'a> {
    entrance: Entrance<'a>,
    given: Option<String>,
    /// Why `given` is not an address of its own.
    waits_for: Option<String>,
}

/// A broker without an address borrows one in its set, where any replica serves any client, or else keeps its last.
fn place<'a>(cluster: &'a Cluster, observed: &Observed, listener: &'a Listener) -> Vec<Placed<'a>> {
    let (mut taken, mut lent) = (BTreeMap::new(), BTreeMap::new());
    let mut own = Vec::new();
    for entrance in Entrance::all(cluster, listener) {
        let address = entrance.address(cluster, observed).and_then(|address| {
            let (name, first) =
                (entrance.service(), taken.entry(address.clone()).or_insert_with(|| entrance.service()));
            if *first == name {
                Ok(address)
            } else {
                Err(format!("{name} to get another address than {first}'s {address}"))
            }
        });
        if let (Some(set), Ok(address)) = (entrance.set(), &address) {
            lent.entry(set.index).or_insert_with(|| address.clone());
        }
        own.push((entrance, address));
    }
    let placed = own.into_iter().map(|(entrance, own)| {
        let borrowed = || lent.get(&entrance.set()?.index).cloned();
        let given = own.clone().ok().or_else(borrowed).or_else(|| entrance.was(cluster)?.address.clone());
        Placed { entrance, given, waits_for: own.err() }
    });
    placed.collect()
}

impl Placed<'_> {
    fn mapping_entry(&self, cluster: &Cluster, observed: &Observed) -> Option<String> {
        let Entrance { listener, behind, target, .. } = &self.entrance;
        let inside = match behind {
            Behind::NameServers => return None,
            Behind::Grpc => "grpc".to_owned(),
            Behind::Broker(_) => {
                format!("{}:{BROKER_PORT}", observed.service_ip(target).or(cluster.status.replica_ip(target))?)
            }
        };
        // Of several nodes one is enough, since a nameserver knows the others by the node port.
        Some(format!("{}/{inside}={}", listener.name, self.given.as_ref()?.split(';').next()?))
    }
}

fn all_placed<'a>(cluster: &'a Cluster, observed: &'a Observed) -> impl Iterator<Item = Placed<'a>> {
    cluster.spec.listeners.iter().flat_map(|listener| place(cluster, observed, listener))
}

/// What the nameservers translate routes by.
pub fn mapping(cluster: &Cluster, observed: &Observed) -> String {
    Vec::from_iter(all_placed(cluster, observed).filter_map(|it| it.mapping_entry(cluster, observed))).join(",")
}

pub fn hosts(cluster: &Cluster, observed: &Observed) -> Vec<String> {
    let addresses = Vec::from_iter(all_placed(cluster, observed).filter_map(|placed| placed.given));
    let each = addresses.iter().flat_map(|list| list.split(';'));
    each.filter_map(|address| Some(address.rsplit_once(':')?.0.to_owned())).collect()
}

/// What must happen before outside clients reach this set, or without one, the whole cluster.
///
/// A nameserver that has not answered holds up a set, but does not make a cluster unready.
pub fn waiting_for(cluster: &Cluster, observed: &Observed, set: Option<&Set>) -> Option<String> {
    let is_asked = |it: &Placed| set.is_none_or(|set| it.entrance.set().is_some_and(|its| its.index == set.index));
    let placed: Vec<_> = all_placed(cluster, observed).filter(is_asked).collect();
    if let Some(missing) = placed.iter().find_map(|placed| placed.waits_for.clone()) {
        return Some(missing);
    }
    let is_behind = |pod: &&Pod| {
        placed.iter().filter(|it| it.entrance.set().is_some_and(|its| its.fate == Fate::Stays)).any(|it| {
            let listener = it.entrance.listener;
            match observed.advertised.get(&(pod.name_any(), listener.name.clone())) {
                Some(given) => !it.given.as_ref().is_some_and(|address| given.contains(address)),
                None => set.is_some() || port_on(pod, listener).is_none(),
            }
        })
    };
    Some(format!("{} to give the outside addresses", serving(observed).find(is_behind)?.name_any()))
}

pub fn status(cluster: &Cluster, observed: &Observed, listener: &Listener) -> ListenerStatus {
    let services = place(cluster, observed, listener).into_iter().map(|Placed { entrance, given, .. }| {
        let (name, last) = (entrance.service(), entrance.was(cluster).and_then(|was| was.node_port));
        OutsideServiceStatus { node_port: observed.service(&name).map_or(last, node_port), name, address: given }
    });
    let services: Vec<_> = services.collect();
    let [address, grpc_address] = [0, 1].map(|place| services.get(place).and_then(|it| it.address.clone()));
    ListenerStatus { name: listener.name.clone(), address, grpc_address, services }
}

/// A name or an IPv4 address. Anything else would break the nameservers' config, or a client's parser.
pub fn is_host(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

/// The nameservers that take clients.
pub fn serving(observed: &Observed) -> impl Iterator<Item = &Pod> {
    observed.namesrv_pods().filter(|pod| health(pod) == Health::Ready)
}

/// `None` for a nameserver that is older than the listener.
pub fn port_on(pod: &Pod, listener: &Listener) -> Option<i32> {
    let mut ports = pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|it| it.ports.iter().flatten());
    Some(ports.find(|port| port.name == Some(names::listener_port_name(&listener.name)))?.container_port)
}

fn node_port(service: &Service) -> Option<i32> {
    service.spec.as_ref()?.ports.as_ref()?.first()?.node_port
}

fn balancer_host(service: &Service) -> Option<&str> {
    let ingress = service.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?;
    ingress.iter().flat_map(|it| [it.hostname.as_deref(), it.ip.as_deref()]).flatten().find(|host| is_host(host))
}
