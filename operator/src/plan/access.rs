//! What a set's brokers may do in the API: read and swap their own Lease. They may not create one (rule 10).

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};

use super::{Component, Manifest};
use crate::cluster::Cluster;
use crate::names::Set;

pub fn to_own_lease(cluster: &Cluster, set: &Set) -> [Manifest; 3] {
    let metadata = || Component::Broker(set).metadata(cluster);
    let rule = PolicyRule {
        api_groups: Some(vec!["coordination.k8s.io".into()]),
        resources: Some(vec!["leases".into()]),
        resource_names: Some(vec![set.name.clone()]),
        verbs: vec!["get".into(), "watch".into(), "update".into()],
        non_resource_urls: None,
    };
    let account = Subject {
        kind: "ServiceAccount".into(),
        name: set.name.clone(),
        namespace: Some(cluster.namespace.clone()),
        api_group: None,
    };
    let role = RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: "Role".into(), name: set.name.clone() };
    [
        Manifest::new(ServiceAccount { metadata: metadata(), ..Default::default() }),
        Manifest::new(Role { metadata: metadata(), rules: Some(vec![rule]) }),
        Manifest::new(RoleBinding { metadata: metadata(), role_ref: role, subjects: Some(vec![account]) }),
    ]
}
