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
    ("spec.brokers.replicas", "self >= 1 && self <= 5", "choose 1 to 5 replicas: a master and up to 4 slaves"),
    (
        "spec.brokers.autoscaling",
        "self.minSets >= 1 && self.minSets <= self.maxSets && self.maxSets <= 64",
        "choose minSets and maxSets from 1 to 64, with minSets not above maxSets",
    ),
    (
        "spec.brokers.autoscaling",
        "has(self.targetMessagesPerSecond) || has(self.targetBytesPerSecond)",
        "give targetMessagesPerSecond or targetBytesPerSecond, the load that one set should take",
    ),
    (
        "spec.brokers.storage",
        "!has(self.autoGrow) || !isQuantity(self.size) || \
         (isQuantity(self.autoGrow.limit) && quantity(self.autoGrow.limit).compareTo(quantity(self.size)) >= 0)",
        "give autoGrow a limit with its unit, such as 500Gi, that is not below size",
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
        "!isQuantity(self) || quantity(self).compareTo(quantity(oldSelf)) >= 0",
        "volumes cannot shrink; keep the present size, or raise it",
    ),
    (
        "spec.brokers.storage",
        "has(self.storageClassName) == has(oldSelf.storageClassName) && \
         (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",
        "existing volumes cannot move to another class; keep storageClassName as it was",
    ),
    (
        "spec.tls",
        "self.mode != 'disabled' || self.clientAuth == 'none'",
        "client certificates need TLS; remove clientAuth, or choose another mode",
    ),
    (
        "spec.listeners",
        "self.all(l, l.name.matches('^[a-z][a-z0-9]*$') && l.name != 'headless')",
        "name a listener with a small letter and then small letters or digits, and not headless",
    ),
    (
        "spec.listeners",
        "self.all(l, l.type == 'LoadBalancer' || !(has(l.loadBalancerClass) || has(l.loadBalancerSourceRanges)))",
        "loadBalancerClass and loadBalancerSourceRanges have no effect on a NodePort; remove them",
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
    // The rest would reach beyond the namespace, where no Pod Security level or quota forbids them.
    (
        "podAnnotations",
        "self.all(k, !k.startsWith('container.apparmor.security.beta.kubernetes.io/'))",
        "remove the AppArmor annotation; securityContext.appArmorProfile chooses a profile",
    ),
    (
        "securityContext",
        "(!has(self.appArmorProfile) || self.appArmorProfile.type != 'Unconfined') && !has(self.windowsOptions) && \
         (!has(self.seLinuxOptions) || \
         !(has(self.seLinuxOptions.user) || has(self.seLinuxOptions.role) || has(self.seLinuxOptions.type)))",
        "pods stay confined; remove windowsOptions, an Unconfined appArmorProfile, and seLinuxOptions other than level",
    ),
    (
        "priorityClassName",
        "!self.startsWith('system-')",
        "choose a priority class of your own; those of the system would evict any pod of any namespace",
    ),
    (
        "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        "self.all(term, !has(term.namespaces) && !has(term.namespaceSelector))",
        "remove namespaces and namespaceSelector, or only prefer this rule; it would keep others' pods off nodes",
    ),
];

const DECLARED_RULES: &[Row] = &[
    (
        "",
        "has(self.spec.name) || (self.metadata.name.matches('^[-a-z0-9]+$') && size(self.metadata.name) <= 127)",
        "RocketMQ allows no dots and at most 127 characters in a name; give its name in spec.name",
    ),
    ("spec.name", "self.matches('^[-%|_a-zA-Z0-9]+$')", "write name with ASCII letters, digits and % | - _ only"),
    ("spec.cluster", "self == oldSelf", "cluster cannot be changed; make another resource instead"),
    (
        "spec",
        "has(self.name) == has(oldSelf.name) && (!has(self.name) || self.name == oldSelf.name)",
        "RocketMQ cannot rename; keep name as it was, and make another resource instead",
    ),
];

const TOPIC_RULES: &[Row] = &[
    ("spec.placement.sets", "self.all(set, set >= 0 && set < 64)", "name sets by their numbers, from 0 to 63"),
    (
        "spec.placement",
        "!has(self.sets) || !has(self.policy) || self.policy == 'Pinned'",
        "a list of sets pins the topic; remove either sets or policy",
    ),
];

const GROUP_RULES: &[Row] =
    &[("spec.retry.delaySeconds", "self.all(delay, delay >= 1)", "give delays of at least 1 second")];

const USER_RULES: &[Row] = &[(
    "spec",
    "!self.admin || !(has(self.topics) || has(self.groups))",
    "an admin may do everything; remove either admin, or topics and groups",
)];

fn rules(rows: &[Row]) -> impl Iterator<Item = Rule> {
    rows.iter().map(|&(path, rule, message)| Rule { path: path.to_owned(), rule, message })
}

pub fn of_topics() -> Vec<Rule> {
    rules(DECLARED_RULES).chain(rules(TOPIC_RULES)).collect()
}

pub fn of_groups() -> Vec<Rule> {
    rules(DECLARED_RULES).chain(rules(GROUP_RULES)).collect()
}

pub fn of_users() -> Vec<Rule> {
    rules(DECLARED_RULES).chain(rules(USER_RULES)).collect()
}

pub fn of_clusters() -> Vec<Rule> {
    let pods = ["spec.brokers", "spec.nameServers"].into_iter().flat_map(|parent| {
        POD_RULES.iter().map(move |&(field, rule, message)| Rule { path: format!("{parent}.{field}"), rule, message })
    });
    rules(CLUSTER_RULES).chain(pods).collect()
}

/// Keys that the operator decides, and why.
type OwnedKeys = &'static [(&'static [&'static str], &'static str)];

const OWNED_BROKER_KEYS: OwnedKeys = &[
    (&["brokerClusterName", "brokerName"], "names come from metadata.name"),
    (
        &["brokerId", "brokerRole", "haMasterAddress", "electionLease", "replicaId", "nodeName"],
        "the replicas of a set elect their master, and the operator sets that up",
    ),
    (
        &["brokerIP1", "brokerIP2", "bindAddress", "listenPort", "haListenPort", "httpPort", "grpcServerPort"],
        "the operator sets addresses and ports to match its Services",
    ),
    (&["namesrvAddr", "namesrvAddressServer"], "give other nameservers in spec.brokers.externalNameServers"),
    (&["authenticationEnabled", "authorizationEnabled", "aclFile"], "it follows from spec.acl"),
    (&["initAuthenticationUser"], "its password would be in a ConfigMap; make a RocketMQUser with admin: true"),
    (&["startHidden"], "the operator decides when a set enters the routes"),
    (&["storePathRootDir", "storePathCommitLog"], "the store is on the volume of spec.brokers.storage"),
];

const OWNED_NAMESRV_KEYS: OwnedKeys = &[
    (&["bindAddress", "listenPort", "httpPort"], "the operator sets addresses and ports to match its Services"),
    (&["kvConfigPath"], "the operator chooses where files are"),
    (&["expectedBrokerNames", "brokerAddresses"], "it follows from spec.brokers"),
    (&["listeners", "advertisedAddresses"], "it follows from spec.listeners"),
];

const OWNED_SHARED_KEYS: OwnedKeys = &[
    (&["haSecretFile"], "the operator makes the cluster's key"),
    (&["aclEnable"], "it follows from spec.acl"),
    (
        &[
            "tls.server.mode",
            "tls.server.certPath",
            "tls.server.keyPath",
            "tls.server.need.client.auth",
            "tls.server.trustCertPath",
        ],
        "it follows from spec.tls",
    ),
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
    for (keys, why) in owned.iter().chain(OWNED_SHARED_KEYS) {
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
