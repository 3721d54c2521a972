//! Names, labels and owner references of planned objects.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use crate::cluster::Cluster;
use crate::names::{self, CLUSTER_LABEL, COMPONENT_LABEL, MANAGED_BY_LABEL, OPERATOR, SET_LABEL, Set};

/// A group of pods that stand in for each other.
#[derive(Clone, Copy)]
pub enum Component<'a> {
    NameServer,
    Broker(&'a Set),
}

impl Component<'_> {
    /// The value of the component label, and the name of the container.
    pub fn word(self) -> &'static str {
        match self {
            Self::NameServer => "namesrv",
            Self::Broker(_) => "broker",
        }
    }

    pub fn name(self, cluster: &Cluster) -> String {
        match self {
            Self::NameServer => names::namesrv(&cluster.name),
            Self::Broker(set) => set.name.clone(),
        }
    }

    pub fn selector_labels(self, cluster: &Cluster) -> BTreeMap<String, String> {
        let mut labels = strings([(CLUSTER_LABEL, &cluster.name), (COMPONENT_LABEL, self.word())]);
        if let Self::Broker(set) = self {
            labels.insert(SET_LABEL.to_owned(), set.name.clone());
        }
        labels
    }

    pub fn selector(self, cluster: &Cluster) -> LabelSelector {
        LabelSelector { match_labels: Some(self.selector_labels(cluster)), match_expressions: None }
    }

    pub fn labels(self, cluster: &Cluster) -> BTreeMap<String, String> {
        cluster_labels(cluster).into_iter().chain(self.selector_labels(cluster)).collect()
    }

    /// For an object that the component has one of.
    pub fn metadata(self, cluster: &Cluster) -> ObjectMeta {
        self.metadata_named(cluster, self.name(cluster))
    }

    pub fn metadata_named(self, cluster: &Cluster, name: String) -> ObjectMeta {
        ObjectMeta { labels: Some(self.labels(cluster)), ..cluster_metadata(cluster, name) }
    }
}

pub fn cluster_metadata(cluster: &Cluster, name: String) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        labels: Some(cluster_labels(cluster)),
        owner_references: Some(vec![cluster.owner.clone()]),
        ..Default::default()
    }
}

/// Names exactly this object, and sets nothing.
pub fn identity_of(live: &ObjectMeta) -> ObjectMeta {
    ObjectMeta { name: live.name.clone(), uid: live.uid.clone(), ..Default::default() }
}

fn cluster_labels(cluster: &Cluster) -> BTreeMap<String, String> {
    strings([
        ("app.kubernetes.io/name", "rocketmq"),
        ("app.kubernetes.io/instance", &cluster.name),
        (MANAGED_BY_LABEL, OPERATOR),
        (CLUSTER_LABEL, &cluster.name),
    ])
}

pub fn strings<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
