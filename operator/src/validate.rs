//! Step 2: the checks that a CRD's schema cannot make.

use serde_json::Value;

use crate::crd::{ClusterSpec, Config};
use crate::properties::Properties;

/// What the spec comes to, once it is known to be usable.
#[derive(Clone, Debug)]
pub struct Settings {
    pub image: String,
    pub broker: Properties,
    pub namesrv: Properties,
}

/// A spec that only an edit can help.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSpec {
    #[error("the spec cannot be read: {0}")]
    Unreadable(String),
    #[error("{field} has the key {key:?}; write keys with letters, digits, '.', '_' and '-' only")]
    Key { field: &'static str, key: String },
    #[error("{field}.{key} must be a string, a number or a boolean")]
    Value { field: &'static str, key: String },
}

pub fn validate(spec: &ClusterSpec, default_image: &str) -> Result<Settings, InvalidSpec> {
    Ok(Settings {
        image: spec.image.as_deref().unwrap_or(default_image).to_owned(),
        broker: properties("spec.brokers.config", &spec.brokers.config)?,
        namesrv: properties("spec.nameServers.config", &spec.name_servers.config)?,
    })
}

fn properties(field: &'static str, config: &Config) -> Result<Properties, InvalidSpec> {
    config.iter().try_fold(Properties::default(), |properties, (key, value)| {
        if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            return Err(InvalidSpec::Key { field, key: key.clone() });
        }
        match value {
            Value::String(text) => Ok(properties.with(key, text)),
            Value::Number(_) | Value::Bool(_) => Ok(properties.with(key, value)),
            Value::Null | Value::Array(_) | Value::Object(_) => Err(InvalidSpec::Value { field, key: key.clone() }),
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn broker_file(config: Value) -> Result<String, String> {
        let spec = serde_json::from_value(json!({"brokers": {"config": config}})).unwrap();
        validate(&spec, "image").map(|settings| settings.broker.to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn numbers_and_booleans_are_written_as_in_the_yaml() {
        let file = broker_file(json!({"a": true, "b": 107_374_182_400_u64, "c": 0.5, "d": "04"}));
        assert_eq!(file.unwrap(), "a=true\nb=107374182400\nc=0.5\nd=04\n");
    }

    #[test]
    fn a_key_that_would_read_as_another_is_refused() {
        for key in ["listenPort ", "a=1\nlistenPort", "#a", ""] {
            let error = broker_file(json!({key: 1})).unwrap_err();
            assert!(error.starts_with(&format!("spec.brokers.config has the key {key:?}")), "{error}");
        }
    }

    #[test]
    fn a_value_that_is_not_a_scalar_is_refused_by_its_key() {
        for value in [json!(null), json!([1]), json!({"a": 1})] {
            let error = broker_file(json!({"flushDiskType": value})).unwrap_err();
            assert_eq!(error, "spec.brokers.config.flushDiskType must be a string, a number or a boolean");
        }
    }
}
