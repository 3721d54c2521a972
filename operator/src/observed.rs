//! What exists of one cluster, and the questions that planning and reporting ask about it.

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::scaling::Survey;
use gantry_replication::{Leadership, RECORD_ANNOTATION, Record, RecordError, ReplicaId};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{NodeAddress, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::cluster::controller_of;
use crate::health::{Health, health};
use crate::names::{COMPONENT_LABEL, DATA_VOLUME, LISTENER_LABEL, POD_NAME_LABEL, Set, ordinal};

/// Holds no object that belongs to someone else, except for the Secrets that the spec names.
#[derive(Clone, Default)]
pub struct Observed {
    /// The kind and metadata of every object that the operator makes, those below included.
    pub objects: Vec<(String, ObjectMeta)>,
    pub services: Vec<Service>,
    pub leases: Vec<Lease>,
    pub stateful_sets: Vec<StatefulSet>,
    pub pods: Vec<Pod>,
    pub claims: Vec<PersistentVolumeClaim>,
    pub secrets: Vec<Secret>,
    pub given_secrets: Vec<Secret>,
    pub cordoned_nodes: Vec<String>,
    /// Of the pods' nodes, if a listener needs them.
    pub node_addresses: BTreeMap<String, Vec<NodeAddress>>,
    /// By nameserver pod and listener, the brokers' addresses that it gives there.
    pub advertised: BTreeMap<(String, String), BTreeSet<String>>,
    /// By set, what its master said or why it did not. A set whose master is not ready has not been asked.
    pub surveys: BTreeMap<String, Result<Survey, String>>,
}

impl Observed {
    pub fn metadata(&self, kind: &str, name: &str) -> Option<&ObjectMeta> {
        let found = self.objects.iter().find(|(its_kind, meta)| its_kind == kind && meta.name.as_deref() == Some(name));
        found.map(|(_, metadata)| metadata)
    }

    pub fn secret(&self, name: &str) -> Option<&Secret> {
        named(&self.secrets, name)
    }

    pub fn given_secret(&self, name: &str) -> Option<&Secret> {
        named(&self.given_secrets, name)
    }

    pub fn service(&self, name: &str) -> Option<&Service> {
        named(&self.services, name)
    }

    pub fn service_ip(&self, name: &str) -> Option<&str> {
        named(&self.services, name)?.spec.as_ref()?.cluster_ip.as_deref()
    }

    pub fn pod_behind(&self, service: &str) -> Option<&str> {
        selected_pod(named(&self.services, service)?)
    }

    pub fn cordoned_node_of(&self, pod: &Pod) -> Option<&str> {
        let node = pod.spec.as_ref()?.node_name.as_ref()?;
        self.cordoned_nodes.iter().find(|cordoned| *cordoned == node).map(String::as_str)
    }

    pub fn lease(&self, set: &Set) -> Option<&Lease> {
        named(&self.leases, &set.name)
    }

    /// The set's election record, if its Lease holds a usable one.
    pub fn record(&self, set: &Set) -> Option<Record> {
        record_in(self.lease(set)?).ok()
    }

    pub fn stateful_set(&self, set: &Set) -> Option<&StatefulSet> {
        named(&self.stateful_sets, &set.name)
    }

    pub fn broker_pod(&self, set: &Set, name: &str) -> Option<&Pod> {
        let set_uid = self.stateful_set(set)?.metadata.uid.as_ref()?;
        named(&self.pods, name).filter(|pod| controller_of(&pod.metadata).is_some_and(|owner| owner.uid == *set_uid))
    }

    pub fn is_ready(&self, set: &Set, replica: ReplicaId) -> bool {
        self.broker_pod(set, &set.replica_name(replica)).is_some_and(|pod| health(pod) == Health::Ready)
    }

    /// The master's pod, if it is ready.
    pub fn master_pod(&self, set: &Set) -> Option<&Pod> {
        let Leadership::Held(master) = self.record(set)?.leadership() else { return None };
        self.broker_pod(set, &set.replica_name(master.replica)).filter(|pod| health(pod) == Health::Ready)
    }

    /// The first of this many replicas that is not both ready and in sync.
    pub fn first_unsound(&self, set: &Set, count: u32) -> Option<String> {
        let in_sync = self.record(set).map(|record| record.in_sync_replicas()).unwrap_or_default();
        let unsound = (0..count).map(ReplicaId).find(|id| !in_sync.contains(id) || !self.is_ready(set, *id));
        unsound.map(|replica| set.replica_name(replica))
    }

    pub fn survey(&self, set: &Set) -> Option<&Survey> {
        self.surveys.get(&set.name)?.as_ref().ok()
    }

    /// The claims that are not being deleted, by replica.
    pub fn claims_of(&self, set: &Set) -> Vec<(ReplicaId, &PersistentVolumeClaim)> {
        let mut claims = numbered(&self.claims, &format!("{DATA_VOLUME}-{}", set.name));
        claims.retain(|(_, claim)| claim.metadata.deletion_timestamp.is_none());
        claims
    }

    pub fn has_surplus_pods(&self, set: &Set) -> bool {
        numbered(&self.pods, &set.name).iter().any(|(replica, _)| replica.0 >= set.replicas)
    }

    pub fn surplus_services(&self, set: &Set) -> Vec<&Service> {
        let is_surplus = |service: &&Service| replica_of(service, &set.name).is_some_and(|it| it.0 >= set.replicas);
        self.services.iter().filter(is_surplus).collect()
    }

    /// The nameserver pods that are neither leaving nor left over from an eviction.
    pub fn namesrv_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| {
            let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
            pod.labels().get(COMPONENT_LABEL).is_some_and(|component| component == "namesrv")
                && pod.metadata.deletion_timestamp.is_none()
                && !matches!(phase, Some("Failed" | "Succeeded"))
        })
    }
}

pub fn record_in(lease: &Lease) -> Result<Record, RecordError> {
    let annotation = lease.annotations().get(RECORD_ANNOTATION).map(String::as_str);
    Record::from_annotation(annotation, lease.metadata.uid.as_deref().unwrap_or_default())
}

/// Whose address a Service is, inside or on a listener.
pub fn replica_of(service: &Service, set: &str) -> Option<ReplicaId> {
    let suffix = service.labels().get(LISTENER_LABEL).map(|listener| format!("-{listener}")).unwrap_or_default();
    ordinal(set, service.metadata.name.as_deref()?.strip_suffix(&suffix)?).map(ReplicaId)
}

pub fn selected_pod(service: &Service) -> Option<&str> {
    service.spec.as_ref()?.selector.as_ref()?.get(POD_NAME_LABEL).map(String::as_str)
}

pub fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// The size that a bound claim has.
pub fn capacity(claim: &PersistentVolumeClaim) -> Option<&str> {
    let status = claim.status.as_ref().filter(|status| status.phase.as_deref() == Some("Bound"))?;
    Some(&status.capacity.as_ref()?.get("storage")?.0)
}

fn numbered<'a, K: Resource>(objects: &'a [K], parent: &str) -> Vec<(ReplicaId, &'a K)> {
    let replica = |object: &K| ordinal(parent, object.meta().name.as_deref()?).map(ReplicaId);
    objects.iter().filter_map(|object| Some((replica(object)?, object))).collect()
}

fn named<'a, K: Resource>(objects: &'a [K], name: &str) -> Option<&'a K> {
    objects.iter().find(|object| object.meta().name.as_deref() == Some(name))
}
