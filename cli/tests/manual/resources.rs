//! The tables of the resources' fields, from the CRDs' schemas.

use gantry_operator::crd::{PodSettings, crd_files};
use serde_json::{Value, json};

use crate::{Tables, head, row};

/// Fields whose insides are Kubernetes' own, or keys of a config file.
const CLOSED: [&str; 6] = ["imagePullSecrets", "config", "conditions", "clients", "outside", "monitoring"];
/// Fields of a cluster's spec with a table of their own.
const APART: [&str; 2] = ["listeners", "networkPolicy"];

struct Field {
    path: String,
    default: String,
    meaning: String,
}

pub fn tables() -> Tables {
    let mut tables = Tables::new();
    for (_, yaml) in crd_files() {
        let definition = serde_saphyr::from_str::<Value>(&yaml).unwrap()["spec"].take();
        let kind = definition["names"]["kind"].as_str().unwrap();
        let root = &definition["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        match kind {
            "RocketMQCluster" => {
                tables.extend(of_clusters(root.clone()).map(|(it, table)| (format!("{kind} {it}"), table)))
            }
            _ => drop(tables.insert(format!("{kind} spec"), table(&root["spec"]))),
        }
    }
    tables
}

fn of_clusters(mut root: Value) -> impl Iterator<Item = (String, String)> {
    let spec = &mut root["spec"]["properties"];
    let mut pods = json!({});
    for name in schemars::schema_for!(PodSettings).as_value()["properties"].as_object().unwrap().keys() {
        for component in ["brokers", "nameServers"] {
            let setting = spec[component]["properties"].as_object_mut().unwrap().remove(name).unwrap();
            pods[name] = json!({"description": setting["description"]});
        }
    }
    let mut tables = Tables::from([("pods".to_owned(), meanings(&json!({"properties": pods})))]);
    let mut refused = head(&["In", "Keys"]);
    for component in ["brokers", "nameServers"] {
        let keys = spec[component]["properties"]["config"]["properties"].as_object().unwrap().keys();
        refused += &row(&[format!("`{component}.config`"), code(keys).join(", ")]);
    }
    tables.insert("refused".to_owned(), refused);
    for name in APART {
        tables.insert(format!("spec.{name}"), table(&spec[name]));
        spec[name] = json!({"description": spec[name]["description"], "maxItems": spec[name]["maxItems"]});
    }
    tables.insert("spec".to_owned(), table(&root["spec"]));
    tables.insert("status".to_owned(), meanings(&root["status"]));
    tables.into_iter()
}

fn table(schema: &Value) -> String {
    let rows = fields(schema, "").into_iter().map(|it| row(&[format!("`{}`", it.path), it.default, it.meaning]));
    head(&["Field", "Default", "Meaning"]) + &rows.collect::<String>()
}

fn meanings(schema: &Value) -> String {
    let rows = fields(schema, "").into_iter().map(|it| row(&[format!("`{}`", it.path), it.meaning]));
    head(&["Field", "Meaning"]) + &rows.collect::<String>()
}

/// Of an object or a list of them, and all that is within. Those that are required come first.
fn fields(schema: &Value, prefix: &str) -> Vec<Field> {
    let object = schema.get("items").unwrap_or(schema);
    let is_required = |name: &str| object["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
    let mut properties = Vec::from_iter(object["properties"].as_object().into_iter().flatten());
    properties.sort_by_key(|(name, _)| !is_required(name));
    let mut all = Vec::new();
    for (name, property) in properties {
        let path = format!("{prefix}{name}{}", if property["type"] == "array" { "[]" } else { "" });
        let default = match &property["default"] {
            _ if is_required(name) => "Required".to_owned(),
            Value::Null | Value::Object(_) | Value::Array(_) => String::new(),
            value => code([plain(value)]).concat(),
        };
        let within = if CLOSED.contains(&name.as_str()) { Vec::new() } else { fields(property, &format!("{path}.")) };
        all.push(Field { meaning: meaning(&path, property), path, default });
        all.extend(within);
    }
    all
}

fn meaning(path: &str, schema: &Value) -> String {
    let description = schema["description"].as_str().unwrap_or_else(|| panic!("{path} needs a doc comment"));
    let choices = schema.get("items").unwrap_or(schema)["enum"].as_array();
    let bounds = [
        choices.map(|all| format!("One of {}.", code(all.iter().map(plain)).join(", "))),
        schema["minimum"].as_f64().zip(schema["maximum"].as_f64()).map(|(least, most)| format!("{least} to {most}.")),
        schema["maxItems"].as_u64().map(|most| format!("At most {most}.")),
    ];
    Vec::from_iter([description.to_owned()].into_iter().chain(bounds.into_iter().flatten())).join(" ")
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn code(words: impl IntoIterator<Item = impl std::fmt::Display>) -> Vec<String> {
    words.into_iter().map(|word| format!("`{word}`")).collect()
}
