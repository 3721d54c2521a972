//! RocketMQ's SQL-92 message selectors, with the semantics of Apache 5.5.0, surprises included.
//!
//! ```
//! let selector = gantry_selector::Selector::parse("price BETWEEN 5 AND 10")?;
//! assert!(selector.matches(|name| (name == "price").then_some("7")));
//! # Ok::<(), gantry_selector::ParseError>(())
//! ```
//!
//! `lexer` and `parser` turn the text into the tree of `expr`, which evaluates to a `value`. Properties are strings,
//! and `java_number` reads them as numbers.

mod error;
mod expr;
mod java_number;
mod lexer;
mod parser;
#[cfg(test)]
mod recorded_tests;
mod value;

use smallvec::{SmallVec, smallvec};

pub use crate::error::ParseError;
use crate::value::{Incomparable, Property, Truth};

const MAX_TEXT_BYTES: usize = 64 * 1024;
/// Counts parentheses and prefix operators. Nothing else recurses.
const MAX_NESTING: usize = 64;

/// Each property that a selector names, sorted, with the number by which its tree refers to it.
type Names = Vec<(Box<str>, usize)>;
/// One for each name in a selector.
type PerName<T> = SmallVec<[T; 8]>;

/// A parsed condition on a message's properties.
#[derive(Clone, Debug)]
pub struct Selector {
    condition: expr::Expr,
    names: Names,
}

impl Selector {
    /// Accepts what Apache accepts, up to 64 KiB long and 64 levels deep.
    pub fn parse(text: &str) -> Result<Selector, ParseError> {
        match parser::parse(text) {
            Ok((condition, names)) => Ok(Selector { condition, names }),
            Err(fault) => Err(ParseError::new(text, fault)),
        }
    }

    /// Whether the condition is true. It is not if it is unknown, or if a property is not the number that it must be.
    ///
    /// `property` is asked once for each name.
    pub fn matches<'a>(&self, property: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.truth(self.look_up(property)) == Ok(Some(true))
    }

    /// The same for a list of names and values, which is walked only once, however many names the selector has.
    ///
    /// As in a client's map of them, the last property of a name counts, and an empty one is none.
    pub fn matches_among<'a>(&self, properties: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) -> bool {
        let mut values: PerName<_> = smallvec![None; self.names.len()];
        for (name, value) in properties.into_iter().filter(|(_, value)| !value.is_empty()) {
            if let Ok(found) = self.names.binary_search_by(|(known, _)| known.as_bytes().cmp(name)) {
                values[self.names[found].1] = Some(value);
            }
        }
        self.truth(values.into_iter().map(|value| str::from_utf8(value?).ok())) == Ok(Some(true))
    }

    fn look_up<'a>(&self, property: impl Fn(&str) -> Option<&'a str>) -> PerName<Option<&'a str>> {
        let mut texts: PerName<_> = smallvec![None; self.names.len()];
        self.names.iter().for_each(|(name, number)| texts[*number] = property(name));
        texts
    }

    fn truth<'a>(&self, texts: impl IntoIterator<Item = Option<&'a str>>) -> Result<Truth, Incomparable> {
        self.condition.truth(&texts.into_iter().map(Property::new).collect::<PerName<_>>())
    }
}
