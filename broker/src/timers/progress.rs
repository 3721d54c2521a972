//! Which timers are done, in a size that does not grow with their number. It is part of the catalog.

use gantry_protocol::{LogOffset, QueueOffset};
use serde::{Deserialize, Serialize};

use super::{Lane, Turn};

/// Every timer that lies before `before` in the log, and whose turn is not after `up_to`, is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sweep {
    pub before: LogOffset,
    pub up_to: Turn,
}

/// Goes to the log in one entry with the messages that were delivered or carried forward.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Advance {
    pub sweep: Option<Sweep>,
    pub floors: Vec<(Lane, QueueOffset)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TimerProgress {
    /// All timers of the lane before this offset are done.
    floors: Vec<(Lane, QueueOffset)>,
    /// Usually one. A timer that was committed after its turn had passed, or a clock that went back, adds another
    /// until a later sweep covers both.
    sweeps: Vec<Sweep>,
}

impl TimerProgress {
    pub fn apply(&mut self, Advance { sweep, floors }: Advance) {
        self.floors.retain(|(lane, _)| floors.iter().all(|(advanced, _)| advanced != lane));
        self.floors.extend(floors);
        if let Some(new) = sweep {
            self.sweeps.retain(|old| old.before > new.before || old.up_to > new.up_to);
            self.sweeps.push(new);
        }
    }

    pub fn floor(&self, lane: Lane) -> QueueOffset {
        self.floors.iter().find(|(known, _)| *known == lane).map(|&(_, floor)| floor).unwrap_or_default()
    }

    /// How far each delay level has got, by its number.
    pub fn levels(&self) -> impl Iterator<Item = (u32, QueueOffset)> {
        self.floors.iter().filter_map(|&(lane, floor)| match lane {
            Lane::Level(queue_id) => Some((queue_id + 1, floor)),
            Lane::Timer(_) => None,
        })
    }

    pub(super) fn has_swept(&self, turn: Turn) -> bool {
        self.sweeps.iter().any(|sweep| turn.offset < sweep.before && turn <= sweep.up_to)
    }
}
