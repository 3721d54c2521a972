//! The master's view of the pending timers: one bit for each, and the turns of those that come next.
//!
//! It does no I/O: the lanes' pointers are handed to it.

use std::collections::BTreeMap;
use std::ops::Range;

use gantry_protocol::QueueOffset;

use super::{Lane, Turn};

/// About 8 MiB.
const WINDOW: usize = if cfg!(test) { 8 } else { 1 << 17 };
pub const BLOCK: u64 = if cfg!(test) { 64 } else { 4096 };

/// Where a timer waits.
pub type Seat = (Lane, QueueOffset);

/// A stretch of one lane that holds a pending timer.
struct Block {
    pending: [u64; BLOCK as usize / 64],
    /// No pending timer here has an earlier turn.
    earliest: Turn,
}

impl Block {
    fn pending_in(&self, first: QueueOffset) -> impl Iterator<Item = QueueOffset> {
        let words = (0..).zip(&self.pending).filter(|(_, word)| **word != 0);
        words.flat_map(move |(index, word)| {
            (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| first + (index * 64 + bit))
        })
    }
}

/// The first seat of a seat's block, and the seat's word and bit there.
fn locate((lane, at): Seat) -> (Seat, usize, u64) {
    let within = at.0 % BLOCK;
    ((lane, QueueOffset(at.0 - within)), within as usize / 64, 1 << (within % 64))
}

#[derive(Default)]
pub struct Agenda {
    blocks: BTreeMap<Seat, Block>,
    /// Every pending timer whose turn is before the horizon.
    window: BTreeMap<Turn, Seat>,
    /// `None` while all of them fit.
    horizon: Option<Turn>,
    pending: u64,
}

impl Agenda {
    pub fn pending(&self) -> u64 {
        self.pending
    }

    pub fn add(&mut self, seat: Seat, turn: Turn) {
        let (first, word, bit) = locate(seat);
        let block = self.blocks.entry(first).or_insert(Block { pending: [0; BLOCK as usize / 64], earliest: turn });
        block.pending[word] |= bit;
        block.earliest = block.earliest.min(turn);
        self.pending += 1;
        self.offer(seat, turn);
    }

    pub fn remove(&mut self, seat: Seat, turn: Turn) {
        let (first, word, bit) = locate(seat);
        self.window.remove(&turn);
        let Some(block) = self.blocks.get_mut(&first) else { return };
        block.pending[word] &= !bit;
        self.pending -= 1;
        if block.pending.iter().all(|&word| word == 0) {
            self.blocks.remove(&first);
        }
    }

    /// The pending timers of a lane, in the order in which they came.
    pub fn pending_in(&self, lane: Lane) -> impl Iterator<Item = QueueOffset> {
        let blocks = self.blocks.range((lane, QueueOffset(0))..=(lane, QueueOffset(u64::MAX)));
        blocks.flat_map(|(&(_, first), block)| block.pending_in(first))
    }

    /// The next timers, in order. It stops at one whose recall could lie beyond the horizon, unless that is the first.
    pub fn upcoming(&self) -> impl Iterator<Item = (Turn, Seat)> {
        let timers = self.window.iter().map(|(&turn, &seat)| (turn, seat));
        let all_alike =
            self.window.len() == WINDOW && timers.clone().next().is_some_and(|(turn, _)| !self.sees_recalls_of(turn));
        timers.take_while(move |&(turn, _)| all_alike || self.sees_recalls_of(turn))
    }

    pub fn recalls_of(&self, turn: Turn) -> impl Iterator<Item = Turn> {
        self.window.range(turn.recalls()).map(|(&recall, _)| recall)
    }

    /// Whether [`Self::upcoming`] has run dry although timers are pending.
    pub fn needs_refill(&self) -> bool {
        self.pending > 0 && self.upcoming().next().is_none()
    }

    /// Fills the window anew. `read` gives the turns in a part of a lane, and is not asked about blocks that can wait.
    pub fn refill<E>(
        &mut self,
        mut read: impl FnMut(Lane, Range<QueueOffset>) -> Result<Vec<Turn>, E>,
    ) -> Result<(), E> {
        let mut order: Vec<_> = self.blocks.iter().map(|(&first, block)| (block.earliest, first)).collect();
        order.sort();
        self.window.clear();
        self.horizon = None;
        for (earliest, (lane, first)) in order {
            if self.horizon.is_some_and(|horizon| horizon <= earliest) {
                break;
            }
            let Some(block) = self.blocks.get_mut(&(lane, first)) else { continue };
            let seats: Vec<_> = block.pending_in(first).collect();
            let (Some(&from), Some(&last)) = (seats.first(), seats.last()) else { continue };
            // If the read fails, nothing from this block on is known.
            let turns = read(lane, from..last + 1).inspect_err(|_| {
                self.window.split_off(&earliest);
                self.horizon = Some(earliest);
            })?;
            let timers: Vec<_> =
                seats.iter().filter_map(|&at| Some((at, *turns.get(at.since(from) as usize)?))).collect();
            block.earliest = timers.iter().map(|&(_, turn)| turn).min().unwrap_or(earliest);
            timers.into_iter().for_each(|(at, turn)| self.offer((lane, at), turn));
        }
        Ok(())
    }

    fn sees_recalls_of(&self, turn: Turn) -> bool {
        self.horizon.is_none_or(|horizon| *turn.recalls().end() < horizon)
    }

    fn offer(&mut self, seat: Seat, turn: Turn) {
        if self.horizon.is_none_or(|horizon| turn < horizon) {
            self.window.insert(turn, seat);
        }
        if self.window.len() > WINDOW {
            self.horizon = self.window.pop_last().map(|(last, _)| last);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use gantry_protocol::LogOffset;

    use super::super::progress::{Advance, Sweep, TimerProgress};
    use super::*;

    const LANE: Lane = Lane::Timer(0);

    /// One lane, a master, and the progress in the log.
    #[derive(Default)]
    struct World {
        turns: Vec<Turn>,
        agenda: Agenda,
        progress: TimerProgress,
        fired: Vec<Turn>,
    }

    impl World {
        fn add(&mut self, due_ms: i64, rank: u32) {
            let at = self.turns.len() as u64;
            self.turns.push(Turn { due_ms, rank, offset: LogOffset(at) });
            self.agenda.add((LANE, QueueOffset(at)), self.turns[at as usize]);
        }

        fn next(&mut self) -> Option<(Turn, Seat)> {
            if self.agenda.needs_refill() {
                let turns = &self.turns;
                let Ok(()) = self
                    .agenda
                    .refill::<Infallible>(|_, part| Ok(turns[part.start.0 as usize..part.end.0 as usize].to_vec()));
            }
            assert!(self.agenda.window.len() <= WINDOW);
            self.agenda.upcoming().next()
        }

        fn fire(&mut self, (turn, seat): (Turn, Seat)) {
            self.agenda.remove(seat, turn);
            let end = QueueOffset(self.turns.len() as u64);
            let floors = vec![(LANE, self.agenda.pending_in(LANE).next().unwrap_or(end))];
            self.progress.apply(Advance { sweep: Some(Sweep { before: LogOffset(end.0), up_to: turn }), floors });
            self.fired.push(turn);
        }

        fn fail_over(&mut self) {
            self.agenda = Agenda::default();
            for &turn in self
                .turns
                .iter()
                .skip(self.progress.floor(LANE).0 as usize)
                .filter(|&&turn| !self.progress.has_swept(turn))
            {
                self.agenda.add((LANE, QueueOffset(turn.offset.0)), turn);
            }
        }
    }

    #[test]
    fn the_earliest_timer_fires_next_and_once_whatever_arrives_and_whoever_leads() {
        for seed in 0..40 {
            let (mut random, mut world) = (fastrand::Rng::with_seed(seed), World::default());
            for round in 0..900 {
                match random.u8(..20) {
                    0 => world.fail_over(),
                    // Due times go back too, as with a slow clock or a slow commit.
                    1..13 if round < 400 => world.add(random.i64(0..50), random.u32(..6)),
                    _ => {
                        let expected = world.turns.iter().filter(|turn| !world.fired.contains(turn)).min().copied();
                        let next = world.next();
                        assert_eq!(next.map(|(turn, _)| turn), expected, "seed {seed}");
                        next.into_iter().for_each(|next| world.fire(next));
                    }
                }
                assert_eq!(world.agenda.pending() as usize, world.turns.len() - world.fired.len(), "seed {seed}");
            }
            assert_eq!(world.agenda.pending(), 0);
        }
    }

    #[test]
    fn a_timer_never_fires_while_its_recall_is_out_of_sight() {
        let mut world = World::default();
        world.add(0, 0);
        for is_recall in [0, 1] {
            (1..100).for_each(|key| world.add(5, 2 * key + is_recall));
        }
        let first = world.next().unwrap();
        world.fire(first);
        while let Some((turn, seat)) = world.next() {
            assert_eq!(world.agenda.recalls_of(turn).count(), 1, "{turn:?}");
            world.fire((turn, seat));
        }
        assert_eq!(world.fired.len(), 199);
    }
}
