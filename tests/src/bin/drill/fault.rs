//! The faults, and how each is done and undone.

use std::time::Duration;

use clap::ValueEnum;
use rustix::process::Signal;

use crate::lab::{Lab, Roles, kubectl, kubelab, nodes};
use crate::replicas::BrokerProcess;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Fault {
    /// The switchover annotation names a slave
    Switchover,
    /// The master's pod is deleted
    DeleteMaster,
    /// The master's node is drained
    DrainMaster,
    /// The master's process is killed
    KillMaster,
    /// The master's node loses power
    PowerMaster,
    /// The master's node is frozen
    FreezeMaster,
    /// The master's node is cut off
    CutMaster,
    KillSlave,
    DeleteSlave,
    PowerSlave,
    /// The operator is scaled to zero
    NoOperator,
    /// No node can reach the API server
    NoApi,
    /// All nameserver pods are deleted at once
    NoNameservers,
    FreezeSlave,
    CutSlave,
    /// The master and its slaves are cut from each other only
    CutApart,
    /// The master is killed and its volume emptied
    WipeMaster,
    /// The Lease is deleted
    DeleteLease,
    /// Every replica's node loses power at once; this needs --sync-flush
    PowerAll,
}

use Fault::*;

impl Fault {
    /// The slave's come first: for 30 s after a failover, clients still use the address of what is then a slave.
    pub const FIGURES: [Self; 13] = [
        KillSlave,
        DeleteSlave,
        PowerSlave,
        NoOperator,
        NoApi,
        NoNameservers,
        Switchover,
        DeleteMaster,
        DrainMaster,
        KillMaster,
        PowerMaster,
        FreezeMaster,
        CutMaster,
    ];
    pub const RARE: [Self; 5] = [FreezeSlave, CutSlave, CutApart, WipeMaster, DeleteLease];

    pub fn name(self) -> String {
        self.to_possible_value().expect("no fault is hidden").get_name().to_owned()
    }

    pub fn is_planned(self) -> bool {
        matches!(self, Switchover | DeleteMaster | DrainMaster)
    }

    /// Whether the master is lost without a handover.
    pub fn is_crash(self) -> bool {
        self.needs_new_master() && !self.is_planned()
    }

    /// Whether the master goes without closing its connections.
    pub fn silences_master(self) -> bool {
        matches!(self, PowerMaster | FreezeMaster | CutMaster)
    }

    /// Whether a round in which the master stayed has not shown what it should.
    pub fn needs_new_master(self) -> bool {
        self.is_planned() || self.silences_master() || matches!(self, KillMaster | WipeMaster)
    }

    /// The fault stays at least this long, also when the clients notice nothing.
    pub fn least_duration(self) -> Duration {
        Duration::from_secs(match self {
            // Every client polls its routes once in this time.
            NoNameservers => 31,
            NoOperator | NoApi => 10,
            PowerMaster | FreezeMaster | CutMaster | PowerSlave | FreezeSlave | CutSlave | CutApart => 5,
            _ => 2,
        })
    }

    /// Whether the clients can be served again before the fault is undone.
    pub fn is_survivable(self) -> bool {
        self != PowerAll
    }

    pub fn inject(self, lab: &Lab, roles: &Roles) {
        let (master, slave) = (&roles.master, &roles.slaves[0]);
        match self {
            Switchover => lab.kubectl(&format!(
                "annotate --overwrite rmq/{} rocketmq.gantry.dev/switchover={}",
                lab.name, slave.name
            )),
            DeleteMaster => lab.kubectl(&format!("delete pod {} --wait=false", master.name)),
            DeleteSlave => lab.kubectl(&format!("delete pod {} --wait=false", slave.name)),
            DrainMaster => kubectl(&format!("drain {} --delete-emptydir-data --timeout 3m", master.node)),
            KillMaster => BrokerProcess::of(master).signal(Signal::KILL),
            KillSlave => BrokerProcess::of(slave).signal(Signal::KILL),
            WipeMaster => BrokerProcess::of(master).wipe_and_kill(),
            PowerMaster => kubelab(&format!("kill {}", master.node)),
            PowerSlave => kubelab(&format!("kill {}", slave.node)),
            FreezeMaster => kubelab(&format!("freeze {}", master.node)),
            FreezeSlave => kubelab(&format!("freeze {}", slave.node)),
            CutMaster => kubelab(&format!("cut {}", master.node)),
            CutSlave => kubelab(&format!("cut {}", slave.node)),
            CutApart => roles.slaves.iter().for_each(|slave| kubelab(&format!("cut {} {}", master.node, slave.node))),
            // Frozen first, so that the last to go has no time to notice that it is alone, and sync.
            PowerAll => ["freeze", "kill"].iter().for_each(|verb| on_every_node(verb, roles)),
            NoOperator => kubectl("--namespace gantry-system scale deployment --all --replicas 0"),
            NoApi => nodes().iter().for_each(|node| kubelab(&format!("cut {node} api"))),
            NoNameservers => lab.kubectl("delete pods -l app.kubernetes.io/component=namesrv --wait=false"),
            DeleteLease => lab.kubectl(&format!("delete lease {}", lab.set())),
        }
    }

    /// `roles` are those from before the fault.
    pub fn undo(self, roles: &Roles) {
        match self {
            DrainMaster => kubectl(&format!("uncordon {}", roles.master.node)),
            PowerMaster => kubelab(&format!("start {}", roles.master.node)),
            PowerSlave => kubelab(&format!("start {}", roles.slaves[0].node)),
            PowerAll => on_every_node("start", roles),
            FreezeMaster | FreezeSlave | CutMaster | CutSlave | CutApart | NoApi => kubelab("heal"),
            NoOperator => kubectl("--namespace gantry-system scale deployment --all --replicas 2"),
            _ => {}
        }
    }
}

fn on_every_node(verb: &str, roles: &Roles) {
    std::thread::scope(|scope| {
        for pod in roles.all() {
            scope.spawn(move || kubelab(&format!("{verb} {}", pod.node)));
        }
    });
}
