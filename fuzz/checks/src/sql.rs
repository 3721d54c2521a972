//! An SQL filter, then a zero byte, then the properties of a message to try it on.

use std::collections::HashMap;

use gantry_protocol::property::properties;
use gantry_selector::Selector;

use crate::{assert_printable, within_memory};

pub fn seeds() -> Vec<Vec<u8>> {
    let recorded = include_str!("../../../selector/tests/fixtures/apache.txt");
    let selectors = recorded.lines().filter_map(|line| line.split_once('\t')).map(|(_, text)| text);
    let values = ["1", "0x1.8p3", "-2.5e3f", "true", "٣", "9223372036854775807", "x"].iter().cycle();
    let seed = |(text, value)| format!("{text}\0a\u{1}{value}\u{2}b\u{1}1\u{2}").into_bytes();
    selectors.step_by(5).zip(values).map(seed).collect()
}

pub fn check(input: &[u8]) -> bool {
    let (text, encoded) = input.split_at(input.iter().position(|&byte| byte == 0).unwrap_or(input.len()));
    let (text, encoded) = (String::from_utf8_lossy(text), encoded.get(1..).unwrap_or_default());
    let values: HashMap<_, _> = properties(encoded).filter(|(_, value)| !value.is_empty()).collect();
    let lookup = |name: &str| str::from_utf8(values.get(name.as_bytes())?).ok();
    lookup("a").inspect(|text| check_number(text));

    let parsed = within_memory(160 * text.len(), || Selector::parse(&text));
    let Ok(selector) = parsed.map_err(assert_printable) else { return false };
    let matches = within_memory(64 * text.len(), || selector.matches_among(properties(encoded)));
    assert_eq!(selector.matches(lookup), matches);

    let within = |before: &str, after: &str| {
        Selector::parse(&format!("{before}({text}){after}")).ok().map(|selector| selector.matches(lookup))
    };
    // It may still not parse there: it may be too deep, or end in something that was ignored.
    if stays_within_parentheses(&text) {
        // A name that comes first changes the number of every other.
        assert_ne!(within("(z IS NULL AND FALSE) OR NOT NOT ", " AND TRUE"), Some(!matches));
        assert!(!(matches && within("NOT ", "") == Some(true)), "a condition and its opposite both hold");
    }
    true
}

fn stays_within_parentheses(text: &str) -> bool {
    let mut outside_strings = text.split('\'').step_by(2).flat_map(str::bytes);
    let step = |depth: usize, byte| (depth + usize::from(byte == b'(')).checked_sub(usize::from(byte == b')'));
    !text.contains("--") && !text.contains("/*") && outside_strings.try_fold(0, step).is_some()
}

/// Java reads more as numbers than Rust does, but where both do, they agree.
fn check_number(text: &str) {
    let holds = |condition: String| Selector::parse(&condition).unwrap().matches(|_| Some(text));
    if let Ok(long @ 0..) = text.parse::<i64>() {
        assert!(holds(format!("a = {long}")));
    }
    if let Some(double) = text.parse::<f64>().ok().filter(|double| double.is_normal()) {
        assert!(holds(format!("a = {double:e}")));
    }
    assert!(!holds("a < 1.5 AND a >= 1.5".into()));
}
