//! A config file such as `broker.conf`, with one key of each syntax.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use gantry_daemon::config::syntax::{ByteCount, Flag, Ip, List, Number, OneOf, Optional, Text, hours};
use gantry_daemon::config::{Config, Foreign, Keys, Source};

use crate::{assert_printable, within_memory};

gantry_daemon::config_keys! {
    struct Server {
        "port" => port: u16 = 1, Number(1..=65535);
        "on" => on: bool = false, Flag;
        "age" => age: Duration = Duration::ZERO, hours(0..=u32::MAX);
        "size" => size: u64 = 0, ByteCount(0..=u64::MAX);
        "role" => role: u8 = 1, OneOf(&[("MASTER", 1), ("SLAVE", 2)]);
        "ip" => ip: Option<IpAddr> = None, Optional(Ip);
        "path" => path: Option<PathBuf> = None, Optional(Text);
        "names" => names: Vec<String> = Vec::new(), List(';', Text);
    }
}

impl Config for Server {
    const FOREIGN: &'static [Foreign] = &[Foreign::jvm_only("epoll"), Foreign::refused_when_on("no", "unsafe")];
}

pub fn seeds() -> Vec<Vec<u8>> {
    let text = "# 注释\nport=10911 # one\non: TRUE\nage 48\nsize=4 MiB\nrole＝slave\nip=::1\npath=/a\\\\b\\u00e9\\\n  c\n\
        names=a:1;b:2, a:1\nepoll=true\nunsafe=false\nprot=1\n";
    vec![text.into(), saved_on_windows(text)]
}

pub fn check(file: &[u8]) -> bool {
    let config = load(file);
    // The reader may take text with zero bytes for UTF-16.
    if let Ok(text) = str::from_utf8(file)
        && !text.contains(['\0', '\r'])
    {
        assert_eq!(load(&saved_on_windows(text)), config);
    }
    let Some(config) = config else { return false };
    assert_eq!(load(config.to_properties().as_bytes()), Some(config));
    true
}

fn load(file: &[u8]) -> Option<Server> {
    // A line of two bytes can earn a setting and a warning.
    let loaded = within_memory(256 * file.len(), || {
        let mut source = Source::default();
        source.add_bytes("a.conf", file).and_then(|()| source.load::<Server>())
    });
    let loaded = loaded.map_err(|error| error.to_string().split('\n').for_each(assert_printable)).ok()?;
    loaded.warnings.iter().for_each(assert_printable);
    Some(loaded.config)
}

fn saved_on_windows(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}
