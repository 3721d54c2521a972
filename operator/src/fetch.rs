//! Step 1: reads a cluster's objects.
//!
//! It asks the API server, not a cache: a plan made from a stale copy would repeat writes, and the operator would hold
//! every object in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use futures::future::try_join_all;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Node, NodeAddress, Pod, Secret, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use crate::cluster::Cluster;
use crate::crd::{Listener, ListenerType};
use crate::names::CLUSTER_LABEL;
use crate::observed::Observed;

/// The field selector for cordoned nodes.
pub const CORDONED: &str = "spec.unschedulable=true";

/// A built-in kind that lives in a namespace.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

pub async fn fetch(client: &Client, cluster: &Cluster) -> kube::Result<Observed> {
    let reader = Reader { client, cluster };
    let (services, leases, stateful_sets, secrets, pods, claims, others, given_secrets, cordoned_nodes) = tokio::try_join!(
        reader.managed(),
        reader.managed(),
        reader.managed(),
        reader.managed(),
        reader.labelled(),
        reader.labelled(),
        reader.kinds_known_by_metadata(),
        reader.given_secrets(),
        reader.cordoned_nodes(),
    )?;
    let objects =
        [metadata_of(&services), metadata_of(&leases), metadata_of(&stateful_sets), metadata_of(&secrets), others]
            .concat();
    let node_addresses = reader.node_addresses(&pods).await?;
    Ok(Observed {
        objects,
        services,
        leases,
        stateful_sets,
        pods,
        claims,
        secrets,
        given_secrets,
        cordoned_nodes,
        node_addresses,
        ..Default::default()
    })
}

struct Reader<'a> {
    client: &'a Client,
    cluster: &'a Cluster,
}

impl Reader<'_> {
    async fn kinds_known_by_metadata(&self) -> kube::Result<Vec<(String, ObjectMeta)>> {
        let lists = tokio::try_join!(
            self.metadata::<ConfigMap>(),
            self.metadata::<Deployment>(),
            self.metadata::<NetworkPolicy>(),
            self.metadata::<PodDisruptionBudget>(),
            self.metadata::<Role>(),
            self.metadata::<RoleBinding>(),
            self.metadata::<ServiceAccount>(),
        )?;
        Ok(<[_; 7]>::from(lists).concat())
    }

    async fn given_secrets(&self) -> kube::Result<Vec<Secret>> {
        let api = Api::<Secret>::namespaced(self.client.clone(), &self.cluster.namespace);
        let found = try_join_all(self.cluster.spec.given_secrets().into_iter().map(|name| api.get_opt(name))).await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn node_addresses(&self, pods: &[Pod]) -> kube::Result<BTreeMap<String, Vec<NodeAddress>>> {
        let names_nodes = |it: &Listener| it.kind == ListenerType::NodePort && it.advertised_host.is_none();
        if !self.cluster.spec.listeners.iter().any(names_nodes) {
            return Ok(BTreeMap::new());
        }
        let api = Api::<Node>::all(self.client.clone());
        let names: BTreeSet<_> = pods.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.as_ref()).collect();
        let nodes = try_join_all(names.into_iter().map(|name| api.get_opt(name))).await?;
        Ok(nodes.into_iter().flatten().filter_map(|node| node.metadata.name.zip(node.status?.addresses)).collect())
    }

    async fn cordoned_nodes(&self) -> kube::Result<Vec<String>> {
        let nodes =
            Api::<Node>::all(self.client.clone()).list_metadata(&ListParams::default().fields(CORDONED)).await?;
        Ok(nodes.into_iter().filter_map(|node| node.metadata.name).collect())
    }

    async fn metadata<K: Kind>(&self) -> kube::Result<Vec<(String, ObjectMeta)>> {
        Ok(metadata_of(&self.managed::<PartialObjectMeta<K>>().await?))
    }

    async fn managed<K: Kind>(&self) -> kube::Result<Vec<K>> {
        let mut objects = self.labelled::<K>().await?;
        objects.retain(|object| self.cluster.may_manage(object.meta()));
        Ok(objects)
    }

    async fn labelled<K: Kind>(&self) -> kube::Result<Vec<K>> {
        let selector = ListParams::default().labels(&format!("{CLUSTER_LABEL}={}", self.cluster.name));
        Ok(Api::<K>::namespaced(self.client.clone(), &self.cluster.namespace).list(&selector).await?.items)
    }
}

fn metadata_of<K: Resource<DynamicType = ()>>(objects: &[K]) -> Vec<(String, ObjectMeta)> {
    objects.iter().map(|object| (K::kind(&()).into_owned(), object.meta().clone())).collect()
}
