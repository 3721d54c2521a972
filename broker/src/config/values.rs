//! The kinds of value that only a broker's config has.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use gantry_daemon::config::syntax::{OneOf, Syntax};
use gantry_protocol::pop::RequestMode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerRole {
    /// Acknowledges without waiting for a slave.
    AsyncMaster,
    /// Acknowledges once a slave has the message.
    SyncMaster,
    Slave,
}

pub(super) const ROLES: OneOf<BrokerRole> = OneOf(&[
    ("ASYNC_MASTER", BrokerRole::AsyncMaster),
    ("SYNC_MASTER", BrokerRole::SyncMaster),
    ("SLAVE", BrokerRole::Slave),
]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushDiskType {
    /// Acknowledges once the kernel has the message.
    Async,
    /// Acknowledges once the disk has it.
    Sync,
}

pub(super) const FLUSH_TYPES: OneOf<FlushDiskType> =
    OneOf(&[("ASYNC_FLUSH", FlushDiskType::Async), ("SYNC_FLUSH", FlushDiskType::Sync)]);

pub(super) const REQUEST_MODES: OneOf<RequestMode> = OneOf(&[("PULL", RequestMode::Pull), ("POP", RequestMode::Pop)]);

/// An address that this broker gives to others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    Ip(IpAddr),
    Name(String),
}

impl Host {
    /// `host:port`, with brackets around an IPv6 address.
    pub fn with_port(&self, port: u16) -> String {
        match self {
            Self::Ip(ip) => SocketAddr::new(*ip, port).to_string(),
            Self::Name(name) => format!("{name}:{port}"),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(ip) = bare.parse() {
            return Some(Self::Ip(ip));
        }
        let mut labels = text.strip_suffix('.').unwrap_or(text).split('.');
        // Digits and dots alone are a mistyped IP address.
        let named = text.contains(|c: char| c.is_ascii_alphabetic());
        (named && text.len() <= 253 && labels.all(|label| is_made_of(label, "-_"))).then(|| Self::Name(text.to_owned()))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// The Kubernetes Lease that holds a replica set's record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseName {
    pub namespace: String,
    pub name: String,
}

fn is_made_of(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// A broker's or cluster's name. It becomes a topic's name, and clients split routes around it by hand.
pub(super) struct Name;

impl Syntax<String> for Name {
    fn parse(&self, text: &str) -> Result<String, String> {
        let valid = text.len() <= 127 && is_made_of(text, "-_.%|");
        valid.then(|| text.to_owned()).ok_or_else(|| "expected 1 to 127 of a-z, A-Z, 0-9 and - _ . % |".to_owned())
    }

    fn print(&self, value: &String) -> String {
        value.clone()
    }
}

pub(super) struct HostOrIp;

impl Syntax<Host> for HostOrIp {
    fn parse(&self, text: &str) -> Result<Host, String> {
        match Host::parse(text) {
            Some(Host::Ip(ip)) if ip.is_unspecified() => {
                Err("others connect to this address, so give a real one; bindAddress says where to listen".to_owned())
            }
            Some(host) => Ok(host),
            None => Err("expected one IP address or host name, without a port".to_owned()),
        }
    }

    fn print(&self, value: &Host) -> String {
        value.to_string()
    }
}

/// `host:port`, in the form that a resolver takes.
pub(super) struct Endpoint {
    pub default_port: Option<u16>,
}

impl Syntax<String> for Endpoint {
    fn parse(&self, text: &str) -> Result<String, String> {
        // The Go client needs this prefix before a host name, so people paste it here too.
        let text = text.strip_prefix("http://").unwrap_or(text);
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok().filter(|&port| port != 0)),
            _ => (text, self.default_port),
        };
        let endpoint = Host::parse(host).zip(port).map(|(host, port)| host.with_port(port));
        endpoint.ok_or_else(|| match self.default_port {
            Some(port) => format!("expected addresses like 10.0.0.1:{port} or name:{port}, with ; between them"),
            None => "expected host:port".to_owned(),
        })
    }

    fn print(&self, value: &String) -> String {
        value.clone()
    }
}

pub(super) struct Lease;

impl Syntax<LeaseName> for Lease {
    fn parse(&self, text: &str) -> Result<LeaseName, String> {
        // Both parts end up in a URL's path.
        let valid = |part: &str| is_made_of(part, "-.") && !part.starts_with('.') && part == part.to_lowercase();
        match text.split_once('/') {
            Some((namespace, name)) if valid(namespace) && valid(name) => {
                Ok(LeaseName { namespace: namespace.to_owned(), name: name.to_owned() })
            }
            _ => Err("expected namespace/name, in lower case".to_owned()),
        }
    }

    fn print(&self, value: &LeaseName) -> String {
        format!("{}/{}", value.namespace, value.name)
    }
}

pub(super) struct HttpUrl;

impl Syntax<hyper::Uri> for HttpUrl {
    fn parse(&self, text: &str) -> Result<hyper::Uri, String> {
        let is_plain = |url: &hyper::Uri| {
            url.scheme_str() == Some("http") && url.authority().is_some_and(|host| !host.as_str().contains('@'))
        };
        text.parse()
            .ok()
            .filter(is_plain)
            .ok_or_else(|| "expected a URL like http://host:8080/rocketmq/nsaddr".to_owned())
    }

    fn print(&self, value: &hyper::Uri) -> String {
        value.to_string()
    }
}

/// Such as `1s 5m 2h`.
pub(super) struct DelayLevels;

impl DelayLevels {
    const UNITS: [(char, u64); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];
    const MAX_LEVELS: usize = 256;

    pub fn apache() -> Vec<Duration> {
        let minutes = (1..=10).chain([20, 30, 60, 120]).map(|minutes| 60 * minutes);
        [1, 5, 10, 30].into_iter().chain(minutes).map(Duration::from_secs).collect()
    }
}

impl Syntax<Vec<Duration>> for DelayLevels {
    fn parse(&self, text: &str) -> Result<Vec<Duration>, String> {
        let level = |word: &str| {
            let (count, seconds) =
                Self::UNITS.iter().find_map(|&(unit, seconds)| Some((word.strip_suffix(unit)?, seconds)))?;
            Some(Duration::from_secs(u64::from(count.parse::<u32>().ok()?) * seconds))
        };
        let levels = text.split_whitespace().map(level).collect::<Option<Vec<_>>>();
        levels.filter(|levels| (1..=Self::MAX_LEVELS).contains(&levels.len())).ok_or_else(|| {
            format!("expected 1 to {} times like 1s 5m 2h 1d, with spaces between them", Self::MAX_LEVELS)
        })
    }

    fn print(&self, levels: &Vec<Duration>) -> String {
        let word = |level: &Duration| {
            let total = level.as_secs();
            let (unit, seconds) = Self::UNITS
                .into_iter()
                .find(|&(_, seconds)| total >= seconds && total.is_multiple_of(seconds))
                .unwrap_or(('s', 1));
            format!("{}{unit}", total / seconds)
        };
        levels.iter().map(word).collect::<Vec<_>>().join(" ")
    }
}
