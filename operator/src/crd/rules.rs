//! What the API server rejects at `kubectl apply`, and the sentence that it answers with.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

/// A CEL rule on the field at `path`.
pub struct Rule {
    pub path: String,
    pub rule: &'static str,
    pub message: &'static str,
}

/// Field, rule and message.
type Row = (&'static str, &'static str, &'static str);

const CLUSTER_RULES: &[Row] = &[
    // A StatefulSet's name may have 52 characters, and ours add up to 10 to the cluster's.
    (
        "",
        "size(self.metadata.name) <= 40",
        "shorten metadata.name to 40 characters, because the names of pods and Services are made from it",
    ),
    (
        "",
        "self.metadata.name.matches('^[a-z][-a-z0-9]*$')",
        "metadata.name must start with a letter and have no dots, because the names of Services are made from it",
    ),
    ("spec.image", r"self.matches('^\\S+$')", "give an image name without spaces, or leave image out for the default"),
    ("spec.nameServers.replicas", "self >= 1 && self <= 9", "choose 1 to 9 nameservers"),
    ("spec.brokers.sets", "self >= 1 && self <= 64", "choose 1 to 64 replica sets"),
    (
        "spec.brokers.sets",
        "self >= oldSelf",
        "sets cannot be lowered, because a removed set's messages would be lost; keep the present number",
    ),
    ("spec.brokers.replicas", "self >= 1 && self <= 5", "choose 1 to 5 replicas: a master and up to 4 slaves"),
    (
        "spec.brokers.replicas",
        "self >= oldSelf",
        "replicas cannot be lowered, because a removed replica may hold the only good copy; keep the present number",
    ),
    (
        "spec.brokers",
        "self.minInSync >= 1 && (self.minInSync == 1 || self.minInSync <= self.replicas)",
        "choose a minInSync from 1 to the number of replicas; with more, every send would be refused",
    ),
    (
        "spec.brokers.storage.size",
        "isQuantity(self) && quantity(self).compareTo(quantity('256Mi')) >= 0",
        "give a size of at least 256Mi with its unit, such as 10Gi",
    ),
    (
        "spec.brokers.storage.size",
        "!isQuantity(self) || quantity(self).compareTo(quantity(oldSelf)) == 0",
        "the size of existing volumes cannot be changed here; keep the present size, and add sets for more room",
    ),
    (
        "spec.brokers.storage",
        "has(self.storageClassName) == has(oldSelf.storageClassName) && \
         (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",
        "existing volumes cannot move to another class; keep storageClassName as it was",
    ),
];

const POD_RULES: &[Row] = &[
    (
        "env",
        "self.all(v, !(v.name in ['POD_NAME', 'GANTRY_POD_IP', 'GANTRY_NODE_NAME', 'NAMESRV_ADDR']))",
        "remove POD_NAME, GANTRY_POD_IP, GANTRY_NODE_NAME and NAMESRV_ADDR, which the operator decides",
    ),
    (
        "podLabels",
        "self.all(k, !k.startsWith('rocketmq.gantry.dev/') && !(k in ['app.kubernetes.io/name', \
         'app.kubernetes.io/instance', 'app.kubernetes.io/component', 'app.kubernetes.io/managed-by']))",
        "remove labels under rocketmq.gantry.dev/, and app.kubernetes.io/name, instance, component and managed-by, \
         which the operator sets",
    ),
    (
        "podAnnotations",
        "self.all(k, !k.startsWith('rocketmq.gantry.dev/'))",
        "remove annotations under rocketmq.gantry.dev/, which the operator sets",
    ),
];

pub fn all() -> Vec<Rule> {
    let cluster = CLUSTER_RULES.iter().map(|&(path, rule, message)| Rule { path: path.to_owned(), rule, message });
    let pods = ["spec.brokers", "spec.nameServers"].into_iter().flat_map(|parent| {
        POD_RULES.iter().map(move |&(field, rule, message)| Rule { path: format!("{parent}.{field}"), rule, message })
    });
    cluster.chain(pods).collect()
}

/// Keys that the operator decides, and why.
type OwnedKeys = &'static [(&'static [&'static str], &'static str)];

const OWNED_BROKER_KEYS: OwnedKeys = &[
    (&["brokerClusterName", "brokerName"], "names come from metadata.name"),
    (
        &["brokerId", "brokerRole", "haMasterAddress", "electionLease", "replicaId", "nodeName", "haSecretFile"],
        "the replicas of a set elect their master, and the operator sets that up",
    ),
    (
        &["brokerIP1", "brokerIP2", "bindAddress", "listenPort", "haListenPort", "httpPort", "namesrvAddr"],
        "the operator sets addresses and ports to match its Services",
    ),
    (&["storePathRootDir", "storePathCommitLog"], "the store is on the volume of spec.brokers.storage"),
];

const OWNED_NAMESRV_KEYS: OwnedKeys = &[
    (&["bindAddress", "listenPort", "httpPort"], "the operator sets addresses and ports to match its Services"),
    (&["kvConfigPath"], "the operator chooses where files are"),
    (&["expectedBrokerNames", "brokerAddresses"], "it follows from spec.brokers"),
];

pub fn broker_config(_: &mut SchemaGenerator) -> Schema {
    config_without(OWNED_BROKER_KEYS)
}

pub fn namesrv_config(_: &mut SchemaGenerator) -> Schema {
    config_without(OWNED_NAMESRV_KEYS)
}

/// CEL cannot see into a map whose values may be strings, numbers and booleans. So the object is free-form, and each
/// owned key is declared as a field that no value satisfies.
fn config_without(owned: OwnedKeys) -> Schema {
    let mut properties = Map::new();
    for (keys, why) in owned {
        for key in *keys {
            let refusal: Value = json!({
                "description": format!("Not allowed: {why}."),
                "x-kubernetes-int-or-string": true,
                "x-kubernetes-validations": [{"rule": "false", "message": format!("remove {key}: {why}")}],
            });
            properties.insert((*key).to_owned(), refusal);
        }
    }
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}
