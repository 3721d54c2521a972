//! A JSON header. Where it is standard JSON, it must mean to us what it means to serde_json.

use gantry_protocol::{Command, Language};

use crate::{fixtures, frames, json};

pub fn seeds() -> Vec<Vec<u8>> {
    let odd = r#" {"later":[{"a":1.5e3},null],"remark":"\ud83d\ude00\n","code":"7","extFields":{"a":1,"b":null}} "#;
    [fixtures::headers(0), vec![odd.into()]].concat()
}

pub fn check(header: &[u8]) -> bool {
    let bytes = frames::framed(0, header);
    let ours = frames::parse(&bytes).map(|frame| Command { language: Language::default(), ..frame.into() });
    match second_opinion(&String::from_utf8_lossy(header)) {
        Ok(theirs) => assert_eq!(ours, Some(theirs)),
        Err(Doubt::WrongShape) => assert_eq!(ours, None),
        Err(Doubt::NoOpinion) => {}
    }
    ours.is_some()
}

enum Doubt {
    WrongShape,
    /// We take more than serde_json does, such as half a surrogate pair.
    NoOpinion,
}

fn second_opinion(header: &str) -> Result<Command, Doubt> {
    let mut frame = Command::default();
    for (name, value) in json::members(header).ok_or(Doubt::NoOpinion)? {
        let integer = || scalar(value)?.and_then(|text| text.parse().ok()).ok_or(Doubt::WrongShape);
        match &*name {
            "code" => frame.code = integer()?,
            "version" => frame.version = integer()?,
            "opaque" => frame.opaque = integer()?,
            "flag" => frame.flags = integer()?,
            "language" => drop(scalar(value)?),
            "remark" => frame.remark = scalar(value)?.filter(|text| !text.is_empty()),
            "extFields" if value == "null" => {}
            "extFields" if !value.starts_with('{') => return Err(Doubt::WrongShape),
            "extFields" => {
                for (name, value) in json::members(value).ok_or(Doubt::NoOpinion)? {
                    if frame.fields.len() == 256 {
                        return Err(Doubt::WrongShape);
                    }
                    if let Some(text) = scalar(value)? {
                        frame.fields.push(name, text);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(frame)
}

fn scalar(value: &str) -> Result<Option<String>, Doubt> {
    match value.as_bytes()[0] {
        b'{' | b'[' => Err(Doubt::WrongShape),
        b'"' | b'n' => serde_json::from_str(value).map_err(|_| Doubt::NoOpinion),
        _ => Ok(Some(value.to_owned())),
    }
}
