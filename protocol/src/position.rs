//! Places in a log and in a queue, and the names of those who wrote them.

use std::fmt;
use std::ops::Add;

use serde::{Deserialize, Serialize};

macro_rules! counter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            /// How far this is past `earlier`, or 0 if it is not.
            pub fn since(self, earlier: Self) -> u64 {
                self.0.saturating_sub(earlier.0)
            }
        }

        impl Add<u64> for $name {
            type Output = Self;

            fn add(self, count: u64) -> Self {
                Self(self.0.saturating_add(count))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

counter! {
    /// A byte position in the log. It names the same entry on every replica, for ever.
    LogOffset
}

counter! {
    /// A message's place in its queue, counted from 0.
    QueueOffset
}

counter! {
    /// One master's time in office. The first is 1.
    Epoch
}

/// One start of one broker process, chosen at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub u64);

/// One store directory, chosen at random when it is created or wiped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VolumeId(pub u64);

/// An epoch entry of a log. Two logs that hold equal ones are equal up to that entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EpochStart {
    pub epoch: Epoch,
    /// Where the entry begins.
    pub offset: LogOffset,
    /// Who wrote it. Epoch numbers alone repeat when a master with a fixed role loses its volume.
    pub run: RunId,
    pub volume: VolumeId,
}
