use std::process::Command;

use serde_json::{Value, json};

use super::{run, text, wait_for};

pub struct Namespace {
    pub name: String,
    /// Whether dropping this deletes it.
    temporary: bool,
}

impl Namespace {
    pub fn new(purpose: &str) -> Self {
        let namespace = Self { name: format!("gantry-test-{purpose}-{:04x}", fastrand::u16(..)), temporary: true };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": namespace.name, "labels": labels});
        namespace.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        namespace
    }

    /// For tests of what the operator writes: here its StatefulSets and Deployments start nothing.
    pub fn without_pods(purpose: &str) -> Self {
        let namespace = Self::new(purpose);
        namespace.limit(json!({"pods": 0, "persistentvolumeclaims": 0}));
        namespace
    }

    pub fn of_operator() -> Self {
        Self { name: "gantry-system".to_owned(), temporary: false }
    }

    pub fn limit(&self, hard: Value) {
        let metadata = json!({"name": "limit"});
        self.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}));
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.args(["--namespace", &self.name]).args(arguments.split_whitespace());
        command
    }

    pub fn try_kubectl(&self, arguments: &str) -> Result<String, String> {
        run(&mut self.command(arguments), b"")
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        self.try_kubectl(arguments).unwrap_or_else(|errors| panic!("kubectl {arguments}: {errors}"))
    }

    pub fn try_apply(&self, object: &Value) -> Result<String, String> {
        run(&mut self.command("apply -f -"), object.to_string().as_bytes())
    }

    pub fn apply(&self, object: &Value) {
        self.try_apply(object).unwrap_or_else(|errors| panic!("{object} was refused: {errors}"));
    }

    pub fn apply_example(&self, file: &str) {
        run(self.command("apply -f").arg(gantry_tests::repository("examples").join(file)), b"").unwrap();
    }

    pub fn patch(&self, object: &str, patch: Value) {
        run(self.command(&format!("patch {object} --type merge --patch")).arg(patch.to_string()), b"").unwrap();
    }

    pub fn get(&self, object: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {object} -o json"))).unwrap()
    }

    pub fn list(&self, what: &str) -> Vec<Value> {
        self.get(what)["items"].as_array().unwrap().clone()
    }

    pub fn names(&self, what: &str) -> Vec<String> {
        self.list(what).iter().map(|object| text(&object["metadata"]["name"]).to_owned()).collect()
    }

    /// Waits until the object exists and passes the test.
    pub fn wait(&self, object: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{object} {what}"), || {
            let object: Value = serde_json::from_str(&self.try_kubectl(&format!("get {object} -o json"))?).unwrap();
            if test(&object) { Ok(object) } else { Err(format!("{:#}", object.get("status").unwrap_or(&object))) }
        })
    }

    /// Deletes an object, and waits until another of its name passes the test.
    pub fn replace(&self, object: &str, test: impl Fn(&Value) -> bool) -> Value {
        let uid = self.get(object)["metadata"]["uid"].take();
        self.kubectl(&format!("delete {object} --wait=false"));
        self.wait(object, "to come back", |new| new["metadata"]["uid"] != uid && test(new))
    }
}

/// Runs kubectl when it is dropped, so that a failure does not fail the tests that follow.
pub struct Undo(pub String);

impl Drop for Undo {
    fn drop(&mut self) {
        if let Err(errors) = Namespace::of_operator().try_kubectl(&self.0) {
            eprintln!("kubectl {}: {errors}", self.0);
        }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() && std::env::var_os("GANTRY_TEST_SHELL_IMAGE").is_some() {
            let logs = "logs -l app.kubernetes.io/instance --prefix --tail 25 --ignore-errors";
            for arguments in ["get rmq,pods,leases -o wide", "events --for rmq/demo", logs] {
                let (Ok(output) | Err(output)) = self.try_kubectl(arguments);
                eprintln!("---- kubectl --namespace {} {arguments} ----\n{output}", self.name);
            }
        } else if std::thread::panicking() {
            return;
        }
        if self.temporary
            && let Err(errors) =
                self.try_kubectl(&format!("delete namespace {} --wait=false --ignore-not-found", self.name))
        {
            eprintln!("the namespace {} is left behind: {errors}", self.name);
        }
    }
}
