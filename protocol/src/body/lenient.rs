//! Values that clients write in more than one way.

use std::collections::BTreeSet;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an integer or a string")]
pub(super) enum NumberOrText {
    Number(i64),
    Text(String),
}

impl NumberOrText {
    fn into_number<E: serde::de::Error>(self) -> Result<i64, E> {
        match self {
            Self::Number(number) => Ok(number),
            Self::Text(text) => text.parse().map_err(|_| E::custom(format_args!("{text:?} is not an integer"))),
        }
    }

    /// The entry that this names, in any letter case, or whose position it is.
    pub(super) fn select<T: Copy>(&self, variants: &[(&str, T)]) -> Option<T> {
        let found = match self {
            Self::Number(ordinal) => variants.get(usize::try_from(*ordinal).ok()?),
            Self::Text(text) => variants.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)),
        };
        found.map(|(_, variant)| *variant)
    }
}

pub(super) fn number<'de, D: Deserializer<'de>, T: TryFrom<i64>>(deserializer: D) -> Result<T, D::Error> {
    let number = NumberOrText::deserialize(deserializer)?.into_number()?;
    T::try_from(number).map_err(|_| D::Error::custom(format_args!("{number} is out of range")))
}

/// Java hash codes. The Go client quotes them, and only their low 32 bits count.
pub(super) fn hash_codes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<i32>, D::Error> {
    Vec::<NumberOrText>::deserialize(deserializer)?.into_iter().map(|code| Ok(code.into_number()? as i32)).collect()
}
