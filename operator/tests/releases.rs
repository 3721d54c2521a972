//! The resources in `tests/releases`, which every later version must read. See docs/releasing.md.

#![cfg(test)]

use std::collections::BTreeSet;

use gantry_operator::crd::{RocketMqCluster, RocketMqConsumerGroup, RocketMqTopic, RocketMqUser};
use gantry_operator::observed::record_in;
use gantry_operator::validate::{Installation, validate};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, it)| assert_kept(it, &new[name], &format!("{path}.{name}")))
        }
        Value::Array(items) => items.iter().enumerate().for_each(|(at, it)| assert_kept(it, &new[at], path)),
        // Some flags are written only when they are set.
        Value::Bool(false) if new.is_null() => {}
        _ => assert_eq!(new, old, "{path}"),
    }
}

/// Serde passes over a field that it no longer knows, so each must come back.
fn read<K: DeserializeOwned + Serialize>(resource: &Value) -> K {
    let read = K::deserialize(resource).unwrap_or_else(|error| panic!("{error}: {resource:#}"));
    assert!(resource["status"].is_object(), "{resource:#}");
    assert_kept(resource, &json!(read), resource["kind"].as_str().unwrap());
    read
}

#[test]
fn the_resources_and_leases_of_every_release_are_read_with_no_field_lost() {
    let releases = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/releases")).unwrap();
    let mut kinds = BTreeSet::new();
    for release in releases.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        let resources: Vec<Value> =
            serde_json::from_slice(&std::fs::read(release.join("resources.json")).unwrap()).unwrap();
        for resource in &resources {
            let kind = resource["kind"].as_str().unwrap();
            match kind {
                "RocketMQCluster" => {
                    let installation = Installation { default_image: "gantry".into(), namespace: "gantry".into() };
                    validate(&read::<RocketMqCluster>(resource).spec, &installation).unwrap();
                }
                "RocketMQTopic" => drop(read::<RocketMqTopic>(resource)),
                "RocketMQConsumerGroup" => drop(read::<RocketMqConsumerGroup>(resource)),
                "RocketMQUser" => drop(read::<RocketMqUser>(resource)),
                _ => {
                    let record = record_in(&serde_json::from_value(resource.clone()).unwrap()).unwrap();
                    let master = record.holder_identity(resource["metadata"]["name"].as_str().unwrap());
                    assert_eq!(master.unwrap(), resource["spec"]["holderIdentity"]);
                }
            }
            kinds.insert(kind.to_owned());
        }
    }
    assert_eq!(kinds.len(), 5, "{kinds:?}");
}
