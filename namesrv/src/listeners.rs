//! Ports for clients in other networks, and the addresses by which those clients reach each broker.

use std::collections::{BTreeMap, HashMap, HashSet};

use gantry_daemon::config::Conflict;
use gantry_daemon::config::syntax::Syntax;
use gantry_protocol::body::{BrokerData, ClusterInfo, Route};

use crate::routes::is_address;

/// In place of a broker's address: the endpoint that a listener's gRPC clients are configured with.
const GRPC: &str = "grpc";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub name: String,
    pub port: u16,
}

/// A broker that registers as `inside` is `outside` to the clients of `listener`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advertised {
    pub listener: String,
    pub inside: String,
    pub outside: String,
}

/// `name:port`.
pub(crate) struct NamedPort;

impl Syntax<Listener> for NamedPort {
    fn parse(&self, text: &str) -> Result<Listener, String> {
        let (name, port) = text.split_once(':').unwrap_or_default();
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        match port.parse() {
            Ok(port @ 1..) if is_name => Ok(Listener { name: name.to_owned(), port }),
            _ => Err("expected a name and a port for each, such as outside:9877".to_owned()),
        }
    }

    fn print(&self, Listener { name, port }: &Listener) -> String {
        format!("{name}:{port}")
    }
}

/// `listener/host:port=host:port`.
pub(crate) struct Mapping;

impl Syntax<Advertised> for Mapping {
    fn parse(&self, text: &str) -> Result<Advertised, String> {
        let (listener, addresses) = text.split_once('/').unwrap_or_default();
        let (inside, outside) = addresses.split_once('=').unwrap_or_default();
        let [listener, inside, outside] = [listener, inside, outside].map(|part| part.trim().to_owned());
        if (inside == GRPC || is_address(&inside)) && is_address(&outside) {
            Ok(Advertised { listener, inside, outside })
        } else {
            Err("expected listener/registered address=advertised address for each, such as \
                 outside/10.0.0.5:10911=mq.example.com:30911"
                .to_owned())
        }
    }

    fn print(&self, Advertised { listener, inside, outside }: &Advertised) -> String {
        format!("{listener}/{inside}={outside}")
    }
}

pub(crate) fn check(listeners: &[Listener], taken: [u16; 2], advertised: &[Advertised]) -> Result<(), Conflict> {
    for (index, Listener { name, port }) in listeners.iter().enumerate() {
        if taken.contains(port) || listeners[..index].iter().any(|it| it.name == *name || it.port == *port) {
            return Err(Conflict::new("listeners", format!("the name or the port of {name}:{port} is used twice")));
        }
    }
    let mut seen = HashSet::new();
    for Advertised { listener, inside, .. } in advertised {
        let problem = if !listeners.iter().any(|it| it.name == *listener) {
            format!("{listener:?} is not among the listeners")
        } else if !seen.insert((listener, inside)) {
            format!("{inside} has two addresses on the listener {listener}")
        } else {
            continue;
        };
        return Err(Conflict::new("advertisedAddresses", problem));
    }
    Ok(())
}

/// The brokers as one listener's clients see them. Those that they cannot reach are left out.
#[derive(Debug, Default)]
pub(crate) struct View(HashMap<String, String>);

impl View {
    /// By listener.
    pub fn all(advertised: &[Advertised]) -> BTreeMap<String, Self> {
        let mut views = BTreeMap::<_, Self>::new();
        for Advertised { listener, inside, outside } in advertised.iter().cloned() {
            views.entry(listener).or_default().0.insert(inside, outside);
        }
        views
    }

    /// That of a gRPC client, which asks a broker and so comes to no listener's port.
    ///
    /// A node port is open on every node, and a host can have many names, so a mapped port alone is enough.
    pub fn of_grpc_client<'a>(
        all: &'a BTreeMap<String, Self>,
        dialled: &str,
        port_is_mapped: bool,
    ) -> Option<&'a Self> {
        let port = |address: &str| address.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
        let has_address = |view: &&Self| view.0.values().any(|outside| outside.eq_ignore_ascii_case(dialled));
        let has_port = |view: &&Self| port_is_mapped && view.0.get(GRPC).is_some_and(|it| port(it) == port(dialled));
        all.values().find(has_address).or_else(|| all.values().find(has_port))
    }

    pub fn address(&self, inside: &str) -> Option<String> {
        self.0.get(inside).cloned()
    }

    /// Returns whether any address is left.
    pub fn translate_set(&self, set: &mut BrokerData) -> bool {
        set.broker_addrs.retain(|_, address| self.address(address).map(|outside| *address = outside).is_some());
        !set.broker_addrs.is_empty()
    }

    pub fn translate_route(&self, route: &mut Route) {
        route.broker_datas.retain_mut(|set| self.translate_set(set));
        route.queue_datas.retain(|queues| route.broker_datas.iter().any(|set| set.broker_name == queues.broker_name));
    }

    pub fn translate_clusters(&self, info: &mut ClusterInfo) {
        info.broker_addr_table.retain(|_, set| self.translate_set(set));
        info.cluster_addr_table.retain(|_, sets| {
            sets.retain(|name| info.broker_addr_table.contains_key(name));
            !sets.is_empty()
        });
    }
}
