//! Replays what Apache's own jar made of each selector and message. `tests/peer/selector/record` describes the file.
//!
//! This is inside the crate so that it can tell false, unknown and failed apart, which `matches` does not.

use std::collections::HashMap;

use crate::Selector;

type Message = HashMap<String, String>;

#[test]
fn every_recorded_verdict_is_ours_too() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/apache.txt");
    let recording = std::fs::read_to_string(std::env::var("SELECTOR_RECORDING").unwrap_or(fixture.into())).unwrap();
    let mut messages = Vec::new();
    let (mut selectors, mut refused, mut evaluations) = (0, 0, 0);
    let mut disagreements = Vec::new();
    for (index, line) in recording.lines().enumerate() {
        match line.split_once('\t').unwrap_or((line, "")) {
            ("", _) => messages.clear(),
            ("message", properties) => messages.push(message(properties)),
            (apache, text) => {
                let ours = verdicts(&unescape(text), &messages);
                selectors += 1;
                if apache == "refused" {
                    refused += 1;
                } else {
                    evaluations += apache.len();
                }
                if ours != apache {
                    disagreements.push(format!("line {}: {text}: Apache {apache}, ours {ours}", index + 1));
                }
            }
        }
    }
    println!("{selectors} selectors, {refused} of them refused; {evaluations} evaluations");
    assert!(refused > 0 && evaluations > 0, "the recording is empty");
    let count = disagreements.len();
    disagreements.truncate(30);
    assert_eq!(count, 0, "\n{}", disagreements.join("\n"));
}

fn verdicts(text: &str, messages: &[Message]) -> String {
    let Ok(selector) = Selector::parse(text) else { return "refused".into() };
    let verdict = |message: &Message| {
        let property = |name: &str| message.get(name).map(String::as_str);
        match (selector.matches(property), selector.truth(selector.look_up(property))) {
            (true, Ok(Some(true))) => 'T',
            (false, Ok(Some(false))) => 'F',
            (false, Ok(None)) => 'U',
            (false, Err(_)) => 'X',
            _ => '?',
        }
    };
    messages.iter().map(verdict).collect()
}

fn message(properties: &str) -> Message {
    let pairs = properties.split_terminator('\t').map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, value)| (name.to_owned(), unescape(value))).collect()
}

fn unescape(text: &str) -> String {
    let mut parts = text.split('%');
    let mut plain = parts.next().unwrap().to_owned();
    for part in parts {
        plain.push(u8::from_str_radix(&part[..2], 16).unwrap().into());
        plain.push_str(&part[2..]);
    }
    plain
}
