//! What clients may do with a topic or a broker.

use std::fmt;
use std::ops::{BitAnd, BitOr};

use serde::{Deserialize, Serialize};

/// Permission bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Perm(pub u32);

impl Perm {
    /// New topics may be created as copies of this one.
    pub const INHERIT: Self = Self(1);
    pub const WRITE: Self = Self(2);
    pub const READ: Self = Self(4);
    pub const READ_WRITE: Self = Self(6);
    pub const PRIORITY: Self = Self(8);

    pub fn contains(self, bits: Self) -> bool {
        self & bits == bits
    }

    pub fn without(self, bits: Self) -> Self {
        Self(self.0 & !bits.0)
    }

    /// Whether a topic may be given these bits.
    pub fn is_valid(self) -> bool {
        self.0 < Self::PRIORITY.0
    }
}

impl BitOr for Perm {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Perm {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl fmt::Display for Perm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
