//! What can befall a host, and which losses the promise covers.

use gantry_protocol::VolumeId;

use super::disk::Disk;
use super::world::{Block, World};
use crate::Identity;

impl World {
    /// The process ends, and the kernel keeps what it wrote.
    pub fn crash(&mut self, host: usize) {
        self.note(format_args!("crash {host}"));
        self.close_sockets(host);
        self.hosts[host].process = None;
    }

    pub fn restart(&mut self, host: usize) {
        self.crash(host);
        self.start(host);
    }

    /// The host goes silent, and keeps only `kept` of its unsynced entries.
    pub fn cut_power(&mut self, host: usize, kept: usize) {
        self.note(format_args!("cut the power of {host}, keeping {kept}"));
        let id = self.new_id();
        let host = &mut self.hosts[host];
        (host.process, host.has_power, host.lost_tail_until) = (None, false, id);
        host.disk.lose_power(kept);
    }

    pub fn wipe(&mut self, host: usize) {
        self.note(format_args!("wipe {host}"));
        self.crash(host);
        let id = self.new_id();
        (self.hosts[host].disk, self.hosts[host].lost_volume_until) = (Disk::new(VolumeId(id)), id);
    }

    pub fn partition(&mut self, one: usize, other: usize) {
        self.block(&[Block::Route(one, other), Block::Route(other, one)]);
    }

    pub fn heal(&mut self, one: usize, other: usize) {
        self.lift(&[Block::Route(one, other), Block::Route(other, one)]);
    }

    /// Ends every fault, and starts what is not running.
    pub fn repair(&mut self) {
        self.api.unreliability = 0;
        self.lift(&Vec::from_iter(self.blocks.clone()));
        for host in 0..self.hosts.len() {
            self.hosts[host].disk.full = false;
            self.start(host);
        }
    }

    fn has_its_volume(&self, member: &Identity) -> bool {
        member.run.0 > self.hosts[member.replica.0 as usize].lost_volume_until
    }

    fn has_every_entry(&self, member: &Identity) -> bool {
        let has_its_tail =
            self.setup.sync_flush || member.run.0 > self.hosts[member.replica.0 as usize].lost_tail_until;
        self.has_its_volume(member) && has_its_tail
    }

    fn can_do_without(&self, members: &[Identity], host: usize) -> bool {
        let is_other = |member: &Identity| member.replica.0 as usize != host;
        members.iter().all(is_other) || members.iter().any(|member| is_other(member) && self.has_every_entry(member))
    }

    /// Whether every set of members, recorded or asked for, would keep a whole copy without this host's volume.
    pub fn promise_covers_wiping(&self, host: usize) -> bool {
        self.api.member_sets.iter().all(|members| self.can_do_without(members, host))
    }

    /// The same for a power cut, which is also covered wherever the rules demand a sync before a commit.
    pub fn promise_covers_power_cut(&self, host: usize) -> bool {
        let is_covered = |members: &Vec<Identity>| {
            if self.setup.share_a_node {
                members.iter().all(|member| self.has_its_volume(member))
            } else {
                members.len() == 1 || self.can_do_without(members, host)
            }
        };
        self.setup.sync_flush || self.api.member_sets.iter().all(is_covered)
    }
}
