//! Random writes and faults, within what the promise covers.
//!
//! `GANTRY_SIM_SEED=N` replays one seed and prints every event. `GANTRY_SIM_SEEDS=N` runs a larger batch.

use std::ops::Range;

use super::Sabotage;
use super::disk::Entry;
use super::world::{Block, MILLI, SECOND, Setup, World};
use crate::safeguard::Safeguard;
use crate::{Machine, Mode};

const ROUNDS: usize = 250;

fn seeds(usual_count: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    number("GANTRY_SIM_SEED").map_or(0..number("GANTRY_SIM_SEEDS").unwrap_or(usual_count), |seed| seed..seed + 1)
}

/// Each seed has its own kind of set and its own mix of faults, since some bugs show only when others are absent.
fn run_seed(
    seed: u64,
    modes: impl Fn(&mut fastrand::Rng) -> Vec<Mode>,
    sabotage: Option<Sabotage>,
) -> (World, Result<(), String>) {
    // Two Leases order their masters differently, so a force and a deleted Lease are not mixed.
    run_seed_with(seed, modes, sabotage, |world, _| world.delete_lease())
}

fn run_seed_with(
    seed: u64,
    modes: impl Fn(&mut fastrand::Rng) -> Vec<Mode>,
    sabotage: Option<Sabotage>,
    extra_fault: Fault,
) -> (World, Result<(), String>) {
    let mut random = fastrand::Rng::with_seed(!seed);
    let mut world = World::new(Setup {
        seed,
        modes: modes(&mut random),
        sync_flush: random.u8(0..5) == 0,
        share_a_node: random.u8(0..6) == 0,
        flush_interval: [100 * MILLI, 60 * SECOND][random.usize(0..2)],
        sabotage,
    });
    world.api.unreliability = [0, 5, 20][random.usize(0..3)];
    let mut faults: Vec<_> = FAULTS.iter().chain([&extra_fault]).filter(|_| random.bool()).collect();
    faults.push(&FAULTS[0]);

    for _ in 0..ROUNDS {
        let turning_points = world.turning_points;
        let span = [2, 20, 100, 600][random.usize(0..4)] * MILLI;
        let is_turning = world.run_until(span, |world| world.turning_points > turning_points);
        let host = random.usize(0..world.hosts.len());
        if random.u8(0..100) < if is_turning { 25 } else { 10 } {
            faults[random.usize(0..faults.len())](&mut world, host);
        } else if random.u8(0..3) == 0 {
            mend_something(&mut world, host);
        }
        for writer in (0..world.hosts.len()).filter(|_| random.bool()) {
            world.write(writer);
        }
    }
    world.set_min_in_sync(1);
    let outcome = world.settle();
    (world, outcome)
}

type Fault = fn(&mut World, usize);

const FAULTS: [Fault; 17] = [
    cut_power_if_covered,
    World::crash,
    World::restart,
    World::reset_connections,
    wipe_if_covered,
    stop_cleanly,
    expire,
    |world, host| world.block(&[Block::Process(host)]),
    |world, host| world.block(&[Block::Disk(host)]),
    |world, host| world.block(&[Block::Swaps(host)]),
    |world, host| world.block(&[Block::Records(host)]),
    |world, host| {
        let other = world.random.usize(0..world.hosts.len());
        world.block(&[Block::Route(host, other), Block::Route(other, host)][..1 + host % 2]);
    },
    |world, host| world.hosts[host].disk.full = true,
    |world, host| world.step(host, |machine, now| _ = machine.hand_over(now, None)),
    |world, host| _ = world.order_handover(host),
    |world, host| world.set_min_in_sync(host + 1),
    |world, host| {
        if world.is_elected() {
            world.api.wanted = host + 1;
        }
    },
];

fn cut_power_if_covered(world: &mut World, host: usize) {
    if world.promise_covers_power_cut(host) {
        for victim in if world.setup.share_a_node { 0..world.hosts.len() } else { host..host + 1 } {
            let kept = world.random.usize(0..3);
            world.cut_power(victim, kept);
        }
    }
}

/// With fixed roles the master's volume is the one that must not be lost.
fn wipe_if_covered(world: &mut World, host: usize) {
    if world.promise_covers_wiping(host) && (world.is_elected() || host > 0) {
        world.wipe(host);
    }
}

fn stop_cleanly(world: &mut World, host: usize) {
    world.step(host, Machine::handle_stop);
    world.run_until(SECOND, |world| world.machine(host).is_none_or(Machine::may_exit));
    world.crash(host);
}

fn expire(world: &mut World, _: usize) {
    if let Some(master) = world.master() {
        world.append(master, Entry::Expiry(world.hosts[master].disk.committed));
    }
}

fn mend_something(world: &mut World, host: usize) {
    world.start(host);
    world.hosts[host].disk.full = false;
    world.operate();
    if world.random.u8(0..3) == 0
        && let Some(block) = world.random.choice(world.blocks.iter()).copied()
    {
        world.lift(&[block]);
    }
}

fn elected(random: &mut fastrand::Rng) -> Vec<Mode> {
    vec![Mode::Elected; random.usize(2..=3)]
}

#[test]
fn elected_sets_keep_the_promise_through_random_faults() {
    let (batch, mut epochs, mut commits) = (seeds(300), 0, 0);
    for seed in batch.clone() {
        let (world, outcome) = run_seed(seed, elected, None);
        assert_eq!(outcome, Ok(()), "replay with GANTRY_SIM_SEED={seed}");
        epochs += world.checker.masters.len();
        commits += world.checker.history.len();
    }
    println!("{epochs} epochs, {commits} commits");
    let count = batch.count();
    assert!(count == 1 || (epochs > 3 * count && commits > 30 * count), "the faults left too little to check");
}

/// The force is reckless: it comes whenever the record allows it, even while the master is only out of reach.
#[test]
fn after_a_forced_promotion_the_set_converges_and_keeps_the_promise_again() {
    let force: Fault = |world, host| {
        let others = (0..world.hosts.len()).filter(|other| *other != host);
        others.for_each(|other| world.partition(host, other));
        for _ in 0..4 {
            world.run(400 * MILLI);
            world.master().and_then(|master| world.write(master));
        }
        _ = world.force(host);
    };
    let (batch, mut costly) = (seeds(200), 0);
    for seed in batch.clone() {
        let (world, outcome) = run_seed_with(seed, elected, None, force);
        assert_eq!(outcome, Ok(()), "replay with GANTRY_SIM_SEED={seed}");
        costly += usize::from(world.checker.forfeited > 0);
    }
    println!("{costly} seeds lost entries to a force");
    let count = batch.count();
    assert!(count == 1 || costly > count / 20, "too few forces lost anything");
}

#[test]
fn fixed_roles_converge_after_random_faults() {
    let fixed = |random: &mut fastrand::Rng| {
        vec![if random.bool() { Mode::SyncMaster } else { Mode::AsyncMaster }, Mode::Slave, Mode::Slave]
    };
    for seed in seeds(60) {
        assert_eq!(run_seed(seed, fixed, None).1, Ok(()), "replay with GANTRY_SIM_SEED={seed}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let history = || run_seed(7, elected, None).0.checker.history;
    assert_eq!(history(), history());
}

/// The safeguards that are missing here take too exact a sequence of faults, and have scripted tests.
#[test]
fn random_faults_break_the_promise_when_a_rule_is_switched_off() {
    for sabotage in [
        Sabotage::RunsSurviveRestarts,
        Sabotage::Off(Safeguard::SoleMemberSyncs),
        Sabotage::Off(Safeguard::SyncBeforeSwap),
        Sabotage::Off(Safeguard::MasterObeysBothRecords),
        Sabotage::SwapsAreUnconditional,
        Sabotage::Off(Safeguard::SwapsAreResent),
        Sabotage::Off(Safeguard::NewcomerIsCaughtUp),
        Sabotage::Off(Safeguard::OnlyMembersClaim),
        Sabotage::EpochEntriesAreNotSynced,
        Sabotage::Off(Safeguard::CutBeforeCopying),
        Sabotage::CutsAreNotDurable,
        Sabotage::Off(Safeguard::RecoveryComparesLogs),
        Sabotage::Off(Safeguard::HandoverIsGivenUp),
        Sabotage::LeasesAreRestored,
        Sabotage::OperatorDeletesEarly,
    ] {
        let is_caught = (0..300).any(|seed| run_seed(seed, elected, Some(sabotage)).1.is_err());
        assert!(is_caught, "no seed notices {sabotage:?}");
    }
}
