//! Ways to a cluster's ports that need nothing but the Kubernetes API.

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Stdio};

use gantry_tests::{Admin, Driver, Sdk, Subscription, bodies, drivers_dir};
use serde_json::json;

use super::{Namespace, condition, run, text, wait_for};

/// Admin requests to one pod, through `kubectl port-forward`.
pub struct Tunnel {
    admin: Admin,
    forwarder: Child,
}

impl Deref for Tunnel {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.admin
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        // Both fail only if it is gone already.
        let _ = self.forwarder.kill();
        let _ = self.forwarder.wait();
    }
}

impl Namespace {
    pub fn broker(&self, pod: &str) -> Tunnel {
        self.tunnel(pod, 10911)
    }

    pub fn nameservers(&self) -> Vec<Tunnel> {
        self.namesrv_pods().iter().map(|pod| self.tunnel(text(&pod["metadata"]["name"]), 9876)).collect()
    }

    fn tunnel(&self, pod: &str, port: u16) -> Tunnel {
        let mut command = self.command(&format!("port-forward --address 127.0.0.1 pod/{pod} :{port}"));
        let mut forwarder = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(forwarder.stdout.take().unwrap()).lines();
        // "Forwarding from 127.0.0.1:40000 -> 9876", and then a line for each connection.
        let first = lines.next().and_then(Result::ok).unwrap_or_default();
        std::thread::spawn(move || lines.count());
        let address = first.split(' ').nth(2).unwrap_or_default();
        let tunnel = Tunnel { admin: Admin::new(address), forwarder };
        assert!(!address.is_empty(), "cannot forward to {pod}:{port}");
        tunnel
    }

    /// A new official Go client in a pod, given the address from `demo`'s status.
    pub async fn go_client(&self) -> Driver {
        if self.try_kubectl("get pod client").is_err() {
            self.start_client_pod();
        }
        let status = self.ready();
        let names = status["sets"].as_array().unwrap().iter().flat_map(|set| set["replicas"].as_array().unwrap());
        let brokers = names.map(|replica| (text(&replica["clusterIP"]), 10911));
        let by_name = format!("demo-namesrv.{}.svc", self.name);
        // A node learns of a Service's pods a moment after the API does, and DNS remembers a deleted Service's address.
        for (host, port) in brokers.chain([(by_name.as_str(), 9876)]) {
            wait_for("the node to route a Service", || {
                self.try_kubectl(&format!("exec client -- nc -w 2 {host} {port} -e true"))
            });
        }
        let mut command = self.command("exec -i client -- env HOME=/tmp /tmp/go-driver");
        command.arg(text(&status["nameServers"]["goAddress"]));
        Driver::start_command(Sdk::Go, command).await
    }

    /// Creates a topic on these masters, and waits until every nameserver routes it to all of them.
    pub async fn create_topic(&self, topic: &str, masters: &[&str]) {
        for master in masters {
            self.broker(master).create_topic(topic, 2).await;
        }
        for nameserver in self.nameservers() {
            nameserver.wait_for_route(topic, masters.len()).await;
        }
    }

    /// Checks that a new client of a new group gets exactly these messages.
    pub async fn assert_delivers(&self, topic: &str, sent: &[String]) {
        let mut client = self.go_client().await;
        client.subscribe(&Subscription::new(&format!("check-{}", fastrand::u32(..)), topic)).await;
        assert_eq!(bodies(&client.receive(sent.len()).await), sent);
    }

    pub fn start_client_pod(&self) {
        let security = json!({"runAsNonRoot": true, "runAsUser": 1000, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
        let container = json!({"name": "client", "image": std::env::var("GANTRY_TEST_SHELL_IMAGE").unwrap(),
            "command": ["sleep", "3600"], "securityContext": security,
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]});
        let spec = json!({"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}],
            "terminationGracePeriodSeconds": 0});
        self.wait("serviceaccount/default", "to exist", |_| true);
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client", "labels": {"app": "client"}}, "spec": spec}));
        self.wait("pod/client", "to start", |pod| condition(pod, "Ready")["status"] == "True");
        let driver = std::fs::read(drivers_dir().join("go-driver")).unwrap();
        run(self.command("exec -i client -- sh -c").arg("cat >/tmp/go-driver && chmod +x /tmp/go-driver"), &driver)
            .unwrap();
    }
}
