//! A small server's config, from text to struct and back.

use std::path::PathBuf;
use std::time::Duration;

use gantry_daemon::config::syntax::{ByteCount, Flag, List, Number, OneOf, Optional, Text, millis};
use gantry_daemon::config::{Config, ConfigError, Conflict, Foreign, Keys, Loaded, Source};

gantry_daemon::config_keys! {
    struct Server {
        "listenPort" => listen_port: u16 = 9876, Number(1..=65535);
        "httpPort" => http_port: u16 = 0, Number(0..=65535);
        "ordered" => ordered: bool = false, Flag;
        "timeout" => timeout: Duration = Duration::from_secs(3), millis(1..=60_000);
        "limit" => limit: u32 = 4096, ByteCount(1..=u32::MAX);
        "speed" => speed: u8 = 1, OneOf(&[("SLOW", 1), ("FAST", 2)]);
        "path" => path: Option<PathBuf> = None, Optional(Text);
        "names" => names: Vec<String> = Vec::new(), List(',', Text);
    }
}

impl Config for Server {
    const FOREIGN: &'static [Foreign] =
        &[Foreign::jvm_only("useEpoll serverWorkerThreads"), Foreign::refused_when_on("there is no ACL", "aclEnable")];

    fn finish(&mut self) -> Result<(), Conflict> {
        if self.http_port == self.listen_port { Err(Conflict::new("httpPort", "it is listenPort")) } else { Ok(()) }
    }
}

fn load(text: &str) -> Result<Loaded<Server>, ConfigError> {
    let mut source = Source::default();
    source.add_bytes("a.conf", text.as_bytes())?;
    source.load()
}

#[test]
fn the_printed_config_reads_back_the_same() {
    let text = "ordered=TRUE\ntimeout=250\nlimit=2 MiB\nspeed=fast\npath=/数据/a\\\\b \\#1\nnames=a, b;a,";
    let expected = Server {
        ordered: true,
        timeout: Duration::from_millis(250),
        limit: 2 << 20,
        speed: 2,
        path: Some("/数据/a\\b #1".into()),
        names: vec!["a".into(), "b".into()],
        ..Server::default()
    };
    assert_eq!(load(text).unwrap().config, expected);
    for config in [expected, Server::default()] {
        let again = load(&config.to_properties()).unwrap();
        assert_eq!((again.config, again.warnings), (config, Vec::new()));
    }
}

#[test]
fn every_bad_value_is_reported_with_file_line_and_key() {
    let error = load("# ports\nlistenPort=99999\nordered=yes\nlimit=4GiB\ntimeout=3s").unwrap_err().to_string();
    let expected = [
        r#"a.conf:2: listenPort: bad value "99999": expected a whole number from 1 to 65535"#,
        r#"a.conf:3: ordered: bad value "yes": expected true or false"#,
        r#"a.conf:4: limit: bad value "4GiB": expected 1 to 4294967295 bytes, as digits alone or with KiB, MiB or GiB"#,
        r#"a.conf:5: timeout: bad value "3s": expected a whole number from 1 to 60000 (milliseconds)"#,
    ];
    assert_eq!(error, expected.join("\n"));
}

#[test]
fn a_conflict_is_reported_where_its_key_was_set() {
    assert_eq!(load("\nhttpPort=9876").unwrap_err().to_string(), "a.conf:2: httpPort: it is listenPort");
}

#[test]
fn a_jvm_key_gets_one_warning_however_often_it_is_set() {
    let warnings = load("useEpoll=true\nuseEpoll=false").unwrap().warnings;
    assert_eq!(warnings, ["a.conf:2: useEpoll is ignored: it only tunes Apache's Java server"]);
}

#[test]
fn a_misspelt_key_gets_a_suggestion_and_a_strange_one_does_not() {
    for key in ["listenProt", "listen_port", "LISTENPORT"] {
        let warnings = load(&format!("{key}=1")).unwrap().warnings;
        assert_eq!(warnings, [format!("a.conf:1: unknown key \"{key}\" is ignored; did you mean listenPort?")]);
    }
    assert_eq!(load("colour=red").unwrap().warnings, ["a.conf:1: unknown key \"colour\" is ignored"]);
}

#[test]
fn a_safety_switch_is_refused_only_when_it_is_on() {
    assert!(load("aclEnable=true").unwrap_err().to_string().starts_with("a.conf:1: aclEnable: there is no ACL"));
    assert_eq!(load("aclEnable=false").unwrap().warnings.len(), 1);
}

#[test]
fn the_last_value_wins_and_only_a_repeat_within_a_file_is_pointed_out() {
    let mut source = Source::default();
    source.add_bytes("a.conf", b"listenPort=oops\nlistenPort=2\nhttpPort=3").unwrap();
    source.add_value("--http-port", "httpPort", "4");
    let Loaded { config, warnings } = source.load::<Server>().unwrap();
    assert_eq!((config.listen_port, config.http_port), (2, 4));
    assert_eq!(warnings, ["a.conf:1: listenPort is set again on line 2, which wins"]);
}

#[test]
fn a_users_control_characters_never_reach_the_terminal() {
    let error = load(r"ordered=\u001b[2J\nforged").unwrap_err().to_string();
    let warning = load(r"\u001b[2J\nforged=1").unwrap().warnings.remove(0);
    for message in [error, warning] {
        assert!(message.contains("forged") && !message.contains(char::is_control), "{message:?}");
    }
}

#[test]
fn a_missing_huge_or_binary_file_is_refused_by_name() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("huge"), "#".repeat(2 << 20)).unwrap();
    std::fs::write(dir.path().join("zeroed"), [0; 64]).unwrap();
    for (name, cause) in [("missing", "No such file"), ("huge", "over 1 MiB"), ("zeroed", "binary data")] {
        let error = Source::default().add_file(&dir.path().join(name)).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}

#[test]
fn text_that_would_be_slow_to_load_is_refused() {
    let error = |text: String| load(&text).unwrap_err().to_string();
    assert!(load(&"a\n".repeat(4096)).is_ok());
    assert!(error("a\n".repeat(4097)).contains("more than 4096 settings"));
    assert!(error(format!("names={}", "a,".repeat(4097))).ends_with("expected at most 4096 items"));
    assert!(error("#".repeat(2 << 20)).contains("over 1 MiB"));
}
