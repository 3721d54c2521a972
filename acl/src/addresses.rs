//! Sets of client addresses: the CIDR blocks of policies, and the looser patterns of `plain_acl.yml`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

/// An IPv4 address counts as the IPv6 address that it maps to, which is how a dual-stack socket shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Addresses(Vec<RangeInclusive<u128>>);

impl Addresses {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&number(address)))
    }

    /// One address, or a CIDR block. `None` if it is neither.
    pub fn add_block(&mut self, text: &str) -> Option<()> {
        block(text).map(|range| self.0.push(range))
    }

    /// Also `*`, `10.1.*.*`, `10.1.2.1-20`, `10.1.2.{1,5}`, the same for IPv6, and lists with commas.
    pub fn add_pattern(&mut self, text: &str) -> Option<()> {
        let text = text.trim();
        if let Some((head, choices)) = text.strip_suffix('}').and_then(|text| text.split_once('{')) {
            return choices.split(',').try_for_each(|last| self.add_block(&format!("{head}{}", last.trim())));
        }
        let mut items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.try_for_each(|item| block(item).or_else(|| span(item)).map(|range| self.0.push(range)))
    }
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn block(text: &str) -> Option<RangeInclusive<u128>> {
    let (address, prefix) = text.split_once('/').map_or((text, None), |(address, prefix)| (address, Some(prefix)));
    let address: IpAddr = address.parse().ok()?;
    let bits = if address.is_ipv4() { Ipv4Addr::BITS } else { Ipv6Addr::BITS };
    let free_bits = bits.checked_sub(prefix.map_or(Some(bits), |prefix| prefix.parse().ok())?)?;
    let free = u128::MAX.checked_shr(u128::BITS - free_bits).unwrap_or(0);
    Some(number(address) & !free..=number(address) | free)
}

/// Fixed parts, then at most one range, then only stars.
fn span(text: &str) -> Option<RangeInclusive<u128>> {
    if ["*", "*.*.*.*", "*:*:*:*:*:*:*:*"].contains(&text) {
        return Some(0..=u128::MAX);
    }
    let (separator, highest, count) = if text.contains(':') { (":", "ffff", 8) } else { (".", "255", 4) };
    let mut parts: Vec<_> = text.split(separator).collect();
    if parts.last() == Some(&"*") && !text.contains("::") && parts.len() < count {
        parts.resize(count, "*");
    }
    let first_open = parts.iter().position(|part| part.contains(['*', '-']))?;
    if parts[first_open + 1..].iter().any(|part| *part != "*") {
        return None;
    }
    let bounds = |part| if part == "*" { ("0", highest) } else { str::split_once(part, '-').unwrap_or((part, part)) };
    let (low, high): (Vec<_>, Vec<_>) = parts.into_iter().map(bounds).unzip();
    let [low, high] = [low, high].map(|parts| parts.join(separator).parse().ok().map(number));
    Some(low?..=high?).filter(|range| !range.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_has_its_members_and_not_their_neighbours() {
        for (pattern, inside, outside) in [
            ("10.1.2.3", "10.1.2.3 ::ffff:10.1.2.3", "10.1.2.4"),
            ("10.1.2.9/24", "10.1.2.0 10.1.2.255", "10.1.3.0 10.1.1.255"),
            ("0.0.0.0/0", "1.2.3.4", "::1"),
            ("fd00::/8", "fdff::1", "fe00:: 10.0.0.1"),
            ("10.1.*", "10.1.0.0 10.1.255.255", "10.2.0.0 10.10.0.0"),
            ("10.1.2-4.*", "10.1.2.0 10.1.4.255", "10.1.5.0 10.1.1.255"),
            ("10.1.2.{1, 5}", "10.1.2.1 10.1.2.5", "10.1.2.2"),
            ("10.0.0.1, 10.0.0.7-9", "10.0.0.1 10.0.0.9", "10.0.0.2 10.0.0.10"),
            ("2::ac5:78:1-200:*", "2::ac5:78:1:0 2::ac5:78:200:ffff", "2::ac5:78:201:0"),
            ("*", "1.2.3.4 ::1", ""),
            ("", "", "1.2.3.4"),
        ] {
            let mut addresses = Addresses::default();
            addresses.add_pattern(pattern).expect(pattern);
            let has = |address: &str| addresses.contains(address.parse().unwrap());
            assert!(inside.split_whitespace().all(has) && !outside.split_whitespace().any(has), "{pattern}");
        }
    }

    #[test]
    fn what_could_be_read_two_ways_is_refused() {
        for pattern in ["10.*.2.3", "10.1.2", "10.1.2.9-3", "10.1.2.3/33", "10.1.2.256", "10.1.2.1*", "host", "1.{2}"] {
            assert_eq!(Addresses::default().add_pattern(pattern), None, "{pattern}");
        }
    }
}
