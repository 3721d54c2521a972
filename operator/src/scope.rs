//! Where the operator looks for its resources.

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource};

/// What one watch can cover: one namespace, or all.
#[derive(Clone, Debug)]
pub struct Scope(Option<String>);

impl Scope {
    /// No namespaces stand for all.
    pub fn covering(namespaces: &[String]) -> Vec<Self> {
        let names = namespaces.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
        let names = std::collections::BTreeSet::from_iter(names);
        if names.is_empty() {
            vec![Self(None)]
        } else {
            names.iter().map(|name| Self(Some(name.to_string()))).collect()
        }
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, client: &Client) -> Api<K> {
        match &self.0 {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        }
    }
}
