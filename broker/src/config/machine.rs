//! Defaults that come from the machine. Nothing here touches the network.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use gantry_daemon::config::syntax::Syntax;

use super::values::Name;

pub(super) fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    Name.parse(name.trim()).unwrap_or_else(|_| "broker-a".to_owned())
}

/// Not Apache's `~/store`: the files have the same names and another format.
pub(super) fn default_store_dir() -> PathBuf {
    std::env::home_dir().unwrap_or_default().join("gantry/store")
}

pub(super) fn address() -> IpAddr {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let usable = interfaces.iter().filter(|interface| !interface.is_loopback() && !interface.is_link_local());
    most_reachable(usable.map(|interface| (interface.name.as_str(), interface.ip())))
}

/// Other machines rarely reach a container bridge, and the C++ client speaks only IPv4.
fn most_reachable<'a>(interfaces: impl Iterator<Item = (&'a str, IpAddr)>) -> IpAddr {
    let is_bridge = |name: &str| ["docker", "br-", "virbr", "cni", "podman"].iter().any(|kind| name.starts_with(kind));
    let best = interfaces.min_by_key(|&(name, ip)| (is_bridge(name), ip.is_ipv6()));
    best.map_or(Ipv4Addr::LOCALHOST.into(), |(_, ip)| ip)
}

#[cfg(test)]
mod tests {
    use super::most_reachable;

    #[test]
    fn a_real_interface_with_ipv4_is_preferred_and_loopback_is_the_last_resort() {
        let interfaces = [("docker0", "172.17.0.1"), ("eth0", "fd00::5"), ("eth0", "10.0.0.5"), ("eth1", "10.1.0.5")];
        let best_of = |count| most_reachable(interfaces[..count].iter().map(|(name, ip)| (*name, ip.parse().unwrap())));
        assert_eq!(
            [4, 2, 1, 0].map(|count| best_of(count).to_string()),
            ["10.0.0.5", "fd00::5", "172.17.0.1", "127.0.0.1"]
        );
    }
}
