//! The tables of `broker.conf` and `namesrv.conf`, from their `config_keys!`.

use gantry_broker::BrokerConfig;
use gantry_daemon::config::Keys;
use gantry_namesrv::NamesrvConfig;
use gantry_protocol::scaling::is_live_key;

use crate::{Tables, head, row};

const OWN: &str = "Not in Apache.";

pub fn tables() -> Tables {
    let mut tables = of::<BrokerConfig>("broker.conf", is_live_key);
    tables.extend(of::<NamesrvConfig>("namesrv.conf", |_| false));
    tables
}

fn of<C: Keys>(file: &str, is_live: fn(&str) -> bool) -> Tables {
    let (mut tables, mut section) = (Tables::new(), "");
    for ((key, default), (begins, comment)) in C::default().entries().into_iter().zip(C::DOCS) {
        section = if begins.is_empty() { section } else { begins };
        let lines = Vec::from_iter(comment.lines().map(str::trim));
        let in_words = lines.iter().find_map(|line| line.strip_prefix("Default: "));
        let meaning = Vec::from_iter(lines.iter().copied().take_while(|it| *it != OWN && !it.starts_with("Default: ")));
        assert!(!meaning.is_empty(), "{key} of {file} needs a doc comment, for the manual");

        let name = if lines.contains(&OWN) { format!("*`{key}`*") } else { format!("`{key}`") };
        let name = if is_live(key) { name + " (live)" } else { name };
        let default = in_words.map_or_else(|| spelled::<C>(key, &default), str::to_owned);
        let table = tables.entry(format!("{file} {section}")).or_insert_with(|| head(&["Key", "Default", "Meaning"]));
        *table += &row(&[name, default, meaning.join(" ")]);
    }
    tables
}

/// With the largest unit that the key takes.
fn spelled<C: Keys>(key: &str, value: &str) -> String {
    let number = value.parse::<u64>().ok().filter(|number| *number > 0);
    let with_unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find_map(|(bits, unit)| {
        let text = format!("{}{unit}", number.filter(|number| number.is_multiple_of(1 << bits))? >> bits);
        C::default().set(key, &text).is_ok().then_some(text)
    });
    if value.is_empty() { String::new() } else { format!("`{}`", with_unit.as_deref().unwrap_or(value)) }
}
