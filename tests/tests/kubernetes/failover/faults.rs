//! Faults of one broker pod. They need the lab, where a test sees the pods' processes.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Namespace, run, text, wait_for};

/// As pods address it.
const API_SERVER: &str = "10.96.0.1";
/// The kubelet's probes go on, or it would restart the broker.
const PROBE_PORT: u16 = 8080;

/// One incarnation of a pod. Its network, and so any fault of that, outlasts restarts of the broker.
pub struct Pod {
    pub name: String,
    pub ip: String,
    uid: String,
    network: File,
}

impl Pod {
    pub fn find(namespace: &Namespace, name: &str) -> Self {
        let pod = namespace.get(&format!("pod/{name}"));
        let (uid, ip) = (text(&pod["metadata"]["uid"]).to_owned(), text(&pod["status"]["podIP"]).to_owned());
        let network = File::open(format!("/proc/{}/ns/net", broker_process(&uid))).unwrap();
        Self { name: name.to_owned(), ip, uid, network }
    }

    /// The client port, without any Service in between.
    pub fn address(&self) -> String {
        format!("{}:10911", self.ip)
    }

    /// SIGKILL. The kubelet starts the broker again, but no connection reaches it or leaves it until [`Self::heal`].
    pub fn crash(&self) {
        let refuse = format!("tcp dport != {PROBE_PORT} tcp flags & (syn | ack) == syn reject with tcp reset");
        self.filter(&refuse, &refuse);
        kill_process(Pid::from_raw(broker_process(&self.uid)).unwrap(), Signal::KILL).unwrap();
    }

    /// Drops every packet, with no reset: how a dead node looks.
    pub fn silence(&self) {
        self.filter(&format!("tcp dport != {PROBE_PORT} drop"), &format!("tcp sport != {PROBE_PORT} drop"));
    }

    pub fn cut_from(&self, ip: &str) {
        self.filter(&format!("ip saddr {ip} drop"), &format!("ip daddr {ip} drop"));
    }

    pub fn cut_from_api(&self) {
        self.cut_from(API_SERVER);
    }

    pub fn cut_from_dns(&self) {
        self.filter("th sport 53 drop", "th dport 53 drop");
    }

    pub fn heal(&self) {
        self.nft("flush ruleset");
    }

    fn filter(&self, incoming: &str, outgoing: &str) {
        self.nft(&format!(
            "table inet faults {{
                chain incoming {{ type filter hook input priority 0; {incoming}; }}
                chain outgoing {{ type filter hook output priority 0; {outgoing}; }}
            }}"
        ));
    }

    fn nft(&self, script: &str) {
        let network = format!("--net=/proc/{}/fd/{}", std::process::id(), self.network.as_raw_fd());
        run(Command::new("nsenter").args([&network, "nft", "-f", "-"]), script.as_bytes()).unwrap();
    }
}

/// The process that has this pod's volumes mounted.
fn broker_process(pod_uid: &str) -> i32 {
    let read = |pid: &i32, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    wait_for("the broker's process", || {
        let mut pids =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        pids.find(|pid| read(pid, "comm") == "gantry-broker\n" && read(pid, "mountinfo").contains(pod_uid))
            .ok_or_else(|| "it is not running".to_owned())
    })
}
