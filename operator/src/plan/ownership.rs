//! Finds edits by others without a write.
//!
//! Comparing values fails on everything that the API server defaults, rewrites (`1000m` to `1`) or lets a webhook
//! change. But whoever changes or removes a field takes it out of the operator's entry in `managedFields`. So an object
//! is as it was applied for as long as that entry lists every field of the manifest.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::names::OPERATOR;

pub fn owns_every_field(live: &ObjectMeta, manifest: &Value) -> bool {
    let mut tracked = manifest.clone();
    for (parent, untracked) in [("", ["apiVersion", "kind"]), ("/metadata", ["name", "namespace"])] {
        if let Some(Value::Object(object)) = tracked.pointer_mut(parent) {
            object.retain(|key, _| !untracked.contains(&key.as_str()));
        }
    }
    applied_fields(live).is_some_and(|fields| covers(fields, &tracked))
}

/// The fields that the operator has applied to this object and still owns.
fn applied_fields(live: &ObjectMeta) -> Option<&Value> {
    let entry = live
        .managed_fields
        .iter()
        .flatten()
        .find(|entry| entry.manager.as_deref() == Some(OPERATOR) && entry.operation.as_deref() == Some("Apply"))?;
    Some(&entry.fields_v1.as_ref()?.0)
}

fn covers(fields: &Value, wanted: &Value) -> bool {
    // Without children, the value is owned as a whole.
    let Some(fields) = fields.as_object().filter(|fields| !fields.is_empty()) else { return true };
    match wanted {
        Value::Object(object) => object
            .iter()
            .filter(|(_, value)| !is_empty(value))
            .all(|(key, value)| fields.get(&format!("f:{key}")).is_some_and(|children| covers(children, value))),
        Value::Array(items) => {
            items.iter().all(|item| fields.iter().any(|(key, children)| selects(key, item) && covers(children, item)))
        }
        _ => true,
    }
}

/// List items are named by their key fields, as in `k:{"name":"data"}`, or by their value, as in `v:"text"`.
fn selects(key: &str, item: &Value) -> bool {
    match key.split_once(':').map(|(form, json)| (form, serde_json::from_str::<Value>(json))) {
        Some(("k", Ok(Value::Object(key_fields)))) => key_fields.iter().all(|(name, value)| item[name] == *value),
        Some(("v", Ok(value))) => value == *item,
        _ => false,
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|map| map.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owns(manager: &str, spec_fields: Value) -> bool {
        let entry = json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": spec_fields}});
        let live = serde_json::from_value(json!({"managedFields": [entry]})).unwrap();
        let manifest = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"},
            "spec": {"selector": {"a": "b"}, "ports": [{"name": "x", "port": 1, "protocol": "TCP"}]},
        });
        owns_every_field(&live, &manifest)
    }

    fn ports(number: u16, fields: &[&str]) -> Value {
        let fields: serde_json::Map<_, _> = fields.iter().map(|field| (format!("f:{field}"), json!({}))).collect();
        json!({format!(r#"k:{{"port":{number},"protocol":"TCP"}}"#): fields})
    }

    #[test]
    fn an_object_is_untouched_only_while_the_operator_owns_each_field_and_list_item() {
        let whole = ports(1, &["name", "port", "protocol"]);
        assert!(owns(OPERATOR, json!({"f:selector": {}, "f:ports": whole})));
        assert!(!owns("kubectl", json!({"f:selector": {}, "f:ports": whole})));
        assert!(!owns(OPERATOR, json!({"f:ports": whole})));
        assert!(!owns(OPERATOR, json!({"f:selector": {}, "f:ports": ports(1, &["port", "protocol"])})));
        assert!(!owns(OPERATOR, json!({"f:selector": {}, "f:ports": ports(2, &["name", "port", "protocol"])})));
    }
}
