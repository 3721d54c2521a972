#![allow(clippy::unwrap_used)]

use gantry_namesrv::NamesrvConfig;

fn load(text: &str) -> Result<NamesrvConfig, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    NamesrvConfig::from_file(file.path()).map(|loaded| loaded.config).map_err(|error| error.to_string())
}

#[test]
fn listeners_are_read_with_blanks_and_continued_lines() {
    let text = "listeners = a:9877, b:9878\r\nadvertisedAddresses = a/x:1 = y:2, \\\r\n  b/x:1=[fd00::1]:3\r\n";
    let outside: Vec<_> = load(text).unwrap().advertised.into_iter().map(|it| it.outside).collect();
    assert_eq!(outside, ["y:2", "[fd00::1]:3"]);
}

#[test]
fn a_mistake_in_listeners_or_security_is_refused_with_its_cure() {
    for (text, cure) in [
        ("listeners=9877", "such as outside:9877"),
        ("listeners=a:9876", "used twice"),
        ("listeners=a:1,a:2", "used twice"),
        ("advertisedAddresses=a/x:1=y:2", "not among the listeners"),
        ("listeners=a:1\nadvertisedAddresses=a/x:1=y", "mq.example.com:30911"),
        ("listeners=a:1\nadvertisedAddresses=a/x:1=y\":2", "mq.example.com:30911"),
        ("listeners=a:1\nadvertisedAddresses=a/x:1=y:2,a/x:1=z:2", "two addresses"),
        ("aclEnable=true", "haSecretFile"),
        ("tls.server.mode=permissive", "tls.server.certPath"),
        ("useTLS=true", "tls.server.mode"),
    ] {
        let error = load(text).unwrap_err();
        assert!(error.contains(cure), "{text}: {error}");
    }
}
