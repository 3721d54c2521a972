//! The named values of a header, which RocketMQ calls `extFields`.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::{Epoch, LogOffset, Perm, QueueOffset};

pub(super) const MAX_FIELDS: usize = 256;
pub(super) const TOO_MANY_FIELDS: &str = "at most 256 fields";

/// Enough for a signed send or pull from any official client.
const INLINE_FIELDS: usize = 18;
const MAX_QUOTED_CHARS: usize = 64;

/// A request that lacks a field, or has nonsense in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FieldError {
    #[error("the header field {0} is missing")]
    Missing(&'static str),
    #[error("the header field {name} must be {expected}, not {value:?}")]
    Invalid { name: &'static str, expected: &'static str, value: String },
}

/// Header fields in the order they came. Every value is text on the wire.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields<'a>(SmallVec<[(Cow<'a, str>, Cow<'a, str>); INLINE_FIELDS]>);

impl<'a> Fields<'a> {
    #[inline]
    pub fn push(&mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Cow<'a, str>>) {
        self.0.push((name.into(), value.into()));
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// A field's text. Of two with one name the last counts, as in a map.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|(known, _)| known == name).map(|(_, value)| &**value)
    }

    /// A field as `&str`, a number, an offset or a `bool`.
    pub fn required<'s, T: FromField<'s>>(&'s self, name: &'static str) -> Result<T, FieldError> {
        T::required(name, self.get(name))
    }

    /// Like [`Self::required`], but `None` if the field is absent or empty.
    pub fn optional<'s, T: FromField<'s>>(&'s self, name: &'static str) -> Result<Option<T>, FieldError> {
        T::optional(name, self.get(name))
    }

    pub fn into_owned<'b>(self) -> Fields<'b> {
        let own = |text: Cow<'a, str>| Cow::Owned(text.into_owned());
        Fields(self.0.into_iter().map(|(name, value)| (own(name), own(value))).collect())
    }
}

/// A type that a header field can hold.
pub trait FromField<'a>: Sized {
    /// Completes "the field must be ...".
    const EXPECTED: &'static str;

    fn from_field(text: &'a str) -> Option<Self>;

    fn required(name: &'static str, text: Option<&'a str>) -> Result<Self, FieldError> {
        let Some(text) = text else { return Err(FieldError::Missing(name)) };
        Self::from_field(text).ok_or_else(|| invalid(name, Self::EXPECTED, text))
    }

    fn optional(name: &'static str, text: Option<&'a str>) -> Result<Option<Self>, FieldError> {
        match text {
            None | Some("") => Ok(None),
            Some(_) => Self::required(name, text).map(Some),
        }
    }
}

#[cold]
fn invalid(name: &'static str, expected: &'static str, text: &str) -> FieldError {
    FieldError::Invalid { name, expected, value: text.chars().take(MAX_QUOTED_CHARS).collect() }
}

impl<'a> FromField<'a> for &'a str {
    const EXPECTED: &'static str = "text";

    fn from_field(text: &'a str) -> Option<Self> {
        Some(text)
    }
}

impl FromField<'_> for bool {
    const EXPECTED: &'static str = "true or false";

    fn from_field(text: &str) -> Option<Self> {
        // The C++ client 2.2 writes digits.
        if text == "0" || text.eq_ignore_ascii_case("false") {
            Some(false)
        } else {
            (text == "1" || text.eq_ignore_ascii_case("true")).then_some(true)
        }
    }
}

macro_rules! number_fields {
    ($expected:literal: $($type:ty $(=> $wrap:path)?),*) => {$(
        impl FromField<'_> for $type {
            const EXPECTED: &'static str = $expected;

            fn from_field(text: &str) -> Option<Self> {
                text.parse().ok()$(.map($wrap))?
            }
        }
    )*};
}

number_fields!("a 32-bit integer": i32);
number_fields!("a 64-bit integer": i64);
number_fields!("a 32-bit integer that is not negative": u32, Perm => Perm);
number_fields!(
    "an integer that is not negative": u64, usize, Epoch => Epoch, LogOffset => LogOffset, QueueOffset => QueueOffset
);
