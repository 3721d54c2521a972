//! The brokers' processes and files. The lab's nodes are namespaces inside ours, so `/proc` shows them all.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gantry_protocol::body::KvTable;
use gantry_protocol::code::request::GET_BROKER_RUNTIME_INFO;
use gantry_protocol::{Command, fastjson};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::timeout;

use crate::lab::{Pod, Roles};

const SEGMENT_HEADER_BYTES: u64 = 32;
const CHUNK_BYTES: u64 = 1 << 20;

pub struct BrokerProcess(Pid);

impl BrokerProcess {
    /// Found by the pod's IP, which no other pod of the lab has.
    pub fn of(pod: &Pod) -> Self {
        let variable = format!("GANTRY_POD_IP={}", pod.ip);
        let is_broker = |id: &i32| {
            let read = |file| fs::read(format!("/proc/{id}/{file}")).unwrap_or_default();
            read("comm") == b"gantry-broker\n"
                && read("environ").split(|&byte| byte == 0).any(|set| set == variable.as_bytes())
        };
        let ids =
            fs::read_dir("/proc").expect("/proc").filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Self(ids.filter(is_broker).find_map(Pid::from_raw).unwrap_or_else(|| panic!("{} has no process", pod.name)))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.0, signal).expect("the broker is running");
    }

    fn store(&self) -> PathBuf {
        format!("/proc/{}/root/var/lib/gantry/store", self.0.as_raw_nonzero()).into()
    }

    pub fn wipe_and_kill(&self) {
        self.signal(Signal::STOP);
        fs::remove_dir_all(self.store()).expect("the store can be deleted");
        self.signal(Signal::KILL);
    }
}

/// Whether each broker answers, is ready, and has the role that the record gives it.
pub async fn confirm(roles: &Roles) -> Result<(), String> {
    for pod in roles.all() {
        let role = if pod.name == roles.master.name { "master" } else { "slave" };
        if !facts(&pod.admin())
            .await
            .is_some_and(|facts| facts.table["brokerActive"] == "true" && facts.table["role"] == role)
        {
            return Err(format!("{} is not a ready {role}", pod.name));
        }
    }
    Ok(())
}

/// Whether every replica has had heartbeats from this many consumers.
pub async fn know_consumers(roles: &Roles, consumers: usize) -> bool {
    let mut all = true;
    for pod in roles.all() {
        let known = facts(&pod.admin()).await.and_then(|facts| facts.table["groupMembers"].parse::<usize>().ok());
        all &= known >= Some(consumers);
    }
    all
}

async fn facts(broker: &gantry_tests::Admin) -> Option<KvTable> {
    let answer = timeout(Duration::from_secs(1), broker.try_call(Command::request(GET_BROKER_RUNTIME_INFO))).await;
    fastjson::from_slice(&answer.ok()?.ok()?.body).ok()
}

/// Compares each slave's log with the master's, byte for byte, as far as both have committed it.
///
/// It reads their files, because a slave would pass a pull on to the master.
pub async fn differences(roles: &Roles) -> Vec<String> {
    let log_of = |pod| BrokerProcess::of(pod).store().join("commitlog");
    let of_master = committed(&roles.master).await;
    let mut found = Vec::new();
    for slave in &roles.slaves {
        let caught_up = async || Some(committed(slave).await).filter(|own| own.end >= of_master.end);
        let own = gantry_tests::eventually("a slave to commit what its master has", caught_up).await;
        let shared = own.start.max(of_master.start)..of_master.end;
        if let Some(offset) = first_difference(&log_of(&roles.master), &log_of(slave), shared) {
            found.push(format!("the logs of {} and {} differ at offset {offset}", roles.master.name, slave.name));
        }
    }
    found
}

async fn committed(pod: &Pod) -> Range<u64> {
    let facts: KvTable = pod.admin().fetch(Command::request(GET_BROKER_RUNTIME_INFO)).await;
    let number = |name: &str| facts.table[name].parse().expect("an offset");
    number("commitLogMinOffset")..number("commitLogCommittedOffset")
}

fn first_difference(one: &Path, other: &Path, range: Range<u64>) -> Option<u64> {
    range.clone().step_by(CHUNK_BYTES as usize).find_map(|start| {
        let chunk = start..range.end.min(start + CHUNK_BYTES);
        let (one, other) = (read_log(one, &chunk), read_log(other, &chunk));
        let differs = one != other || (one.len() as u64) < chunk.end - start;
        differs.then(|| start + one.iter().zip(&other).take_while(|(a, b)| a == b).count() as u64)
    })
}

/// As much of the range as the files hold. Replicas need not begin their files at the same offsets.
fn read_log(dir: &Path, range: &Range<u64>) -> Vec<u8> {
    let names = fs::read_dir(dir).expect("a log directory");
    let mut bases: Vec<u64> = names.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    bases.sort_unstable();
    let mut bytes = Vec::new();
    for (index, &base) in bases.iter().enumerate() {
        let (from, to) = (range.start + bytes.len() as u64, range.end.min(*bases.get(index + 1).unwrap_or(&u64::MAX)));
        if base <= from && from < to {
            let mut part = vec![0; (to - from) as usize];
            let file = File::open(dir.join(format!("{base:020}"))).expect("a log file");
            let count = file.read_at(&mut part, SEGMENT_HEADER_BYTES + from - base).expect("a readable log file");
            bytes.extend(&part[..count]);
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(segments: &[(u64, &str)]) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        for (base, entries) in segments {
            fs::write(dir.path().join(format!("{base:020}")), format!("{base:32}{entries}")).unwrap();
        }
        dir
    }

    #[test]
    fn logs_are_compared_by_offset_however_they_are_split_into_files() {
        let master = log(&[(0, "abcd"), (4, "efgh")]);
        let compare = |segments| first_difference(master.path(), log(segments).path(), 1..8);
        assert_eq!(compare(&[(1, "bcdef\0\0"), (6, "gh, not committed yet")]), None);
        assert_eq!(compare(&[(0, "abcdeXgh")]), Some(5));
        assert_eq!(compare(&[(0, "abcdef")]), Some(6));
        assert_eq!(first_difference(master.path(), master.path(), 0..9), Some(8));
    }
}
