//! Apache's JSON dialect. Standard JSON must keep its meaning, apart from members that are null.

use gantry_protocol::fastjson;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{fixtures, json, within_memory};

pub fn seeds() -> Vec<Vec<u8>> {
    let odd = ["\u{feff}{0:1,{\"a\":[1.5,]}:{b:null},\r\n}", r#"{"a":null,"\u00e9\"":[[null,-1e3],{}]}"#];
    let recorded = ["heartbeat", "lock", "route-response"].into_iter().flat_map(fixtures::bodies);
    recorded.chain(odd.map(Vec::from)).collect()
}

pub fn check(input: &[u8]) -> bool {
    // A control character takes seven bytes once it is escaped within a key, in buffers that double.
    let _ = within_memory(40 * input.len(), || fastjson::from_slice::<IgnoredAny>(input));
    let ours = fastjson::from_slice::<Value>(input);
    if let Ok(standard) = serde_json::from_slice::<&RawValue>(input)
        && let Some(theirs) = without_null_members(standard.get(), 64)
    {
        assert_eq!(ours.as_ref().unwrap(), &theirs);
    }
    let Ok(value) = ours else { return false };
    for written in [fastjson::to_vec(&value), fastjson::to_vec_pretty(&value), fastjson::to_strict_vec(&value)] {
        assert!(fastjson::from_slice::<Value>(&written).unwrap() == value || json::has_float(&value));
    }
    true
}

/// `None` if it is too deep, has a reserved key, or serde_json refuses a part.
fn without_null_members(text: &str, levels: usize) -> Option<Value> {
    let inner = |text| without_null_members(text, levels.checked_sub(1)?);
    match text.as_bytes()[0] {
        b'{' | b'[' if levels == 0 => None,
        b'{' => {
            let members = json::members(text)?;
            if members.iter().any(|(name, _)| name.starts_with("$serde_json::")) {
                return None;
            }
            let kept = members.into_iter().filter(|(_, value)| *value != "null");
            kept.map(|(name, value)| Some((name, inner(value)?))).collect::<Option<_>>().map(Value::Object)
        }
        b'[' => serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().map(|item| inner(item.get())).collect(),
        _ => serde_json::from_str(text).ok(),
    }
}
