//! Step 2: the checks that a CRD's schema cannot make.

use serde_json::Value;

use crate::crd::{ClusterSpec, Config, Listener, TARGET};
use crate::outside::is_host;
use crate::properties::Properties;

/// How the operator itself is set up.
pub struct Installation {
    pub default_image: String,
    pub namespace: String,
}

/// What the spec comes to, once it is known to be usable.
#[derive(Clone, Debug)]
pub struct Settings {
    pub image: String,
    pub operator_namespace: String,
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
    #[error("listener {listener} has the advertisedHost {host:?}; give a host name or an IPv4 address, without a port")]
    Host { listener: String, host: String },
    #[error("listener {listener} has the annotation {key:?}; those under rocketmq.gantry.dev/ are the operator's")]
    Annotation { listener: String, key: String },
}

pub fn validate(spec: &ClusterSpec, installation: &Installation) -> Result<Settings, InvalidSpec> {
    spec.listeners.iter().try_for_each(check_listener)?;
    Ok(Settings {
        image: spec.image.as_deref().unwrap_or(&installation.default_image).to_owned(),
        operator_namespace: installation.namespace.clone(),
        broker: properties("spec.brokers.config", &spec.brokers.config)?,
        namesrv: properties("spec.nameServers.config", &spec.name_servers.config)?,
    })
}

fn check_listener(listener: &Listener) -> Result<(), InvalidSpec> {
    let brokers = || listener.brokers.iter().map(|broker| &broker.overrides);
    let overrides = || listener.bootstrap.iter().chain(&listener.grpc).chain(brokers());
    let mut hosts = overrides().map(|it| &it.advertised_host).chain([&listener.advertised_host]).flatten();
    if let Some(host) = hosts.find(|host| !is_host(&host.replace(TARGET, "name"))) {
        return Err(InvalidSpec::Host { listener: listener.name.clone(), host: host.clone() });
    }
    let mut keys = overrides().flat_map(|it| it.annotations.keys()).chain(listener.annotations.keys());
    match keys.find(|key| key.starts_with("rocketmq.gantry.dev/")) {
        Some(key) => Err(InvalidSpec::Annotation { listener: listener.name.clone(), key: key.clone() }),
        None => Ok(()),
    }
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
        validated(json!({"brokers": {"config": config}})).map(|settings| settings.broker.to_string())
    }

    fn validated(spec: Value) -> Result<Settings, String> {
        let installation = Installation { default_image: "image".into(), namespace: "gantry".into() };
        validate(&serde_json::from_value(spec).unwrap(), &installation).map_err(|error| error.to_string())
    }

    #[test]
    fn a_host_that_would_read_as_more_than_a_host_is_refused() {
        let with = |host| {
            validated(json!({"listeners": [{"name": "a", "type": "NodePort", "bootstrap": {"advertisedHost": host}}]}))
        };
        assert!(with("{name}.mq.example.com").is_ok() && with("203.0.113.7").is_ok());
        for host in ["mq:9876", "a,b/c=d", "mq\nlistenPort=1", "", "::1", "{pod}.example.com"] {
            let error = with(host).unwrap_err();
            assert!(error.starts_with(&format!("listener a has the advertisedHost {host:?}")), "{error}");
        }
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
