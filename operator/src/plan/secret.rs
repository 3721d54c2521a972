//! The key with which a cluster's replicas know each other.

use k8s_openapi::api::core::v1::{Secret, SecretVolumeSource, Volume};

use super::Manifest;
use super::metadata::cluster_metadata;
use crate::cluster::Cluster;
use crate::names;

pub const KEY: &str = "secret";
pub const MOUNT_DIR: &str = "/etc/gantry-replication";

/// Metadata only: the key is made once, when the Secret is created.
pub fn replication(cluster: &Cluster) -> Manifest {
    let metadata = cluster_metadata(cluster, names::replication_secret(&cluster.name));
    Manifest::new(Secret { metadata, ..Default::default() })
}

pub fn volume(cluster: &Cluster) -> Volume {
    let source =
        SecretVolumeSource { secret_name: Some(names::replication_secret(&cluster.name)), ..Default::default() };
    Volume { name: "replication".into(), secret: Some(source), ..Default::default() }
}
