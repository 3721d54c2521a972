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

pub use error::ParseError;

const MAX_TEXT_BYTES: usize = 64 * 1024;
/// Counts parentheses and prefix operators. Nothing else recurses.
const MAX_NESTING: usize = 64;

/// A parsed condition on a message's properties.
#[derive(Clone, Debug)]
pub struct Selector {
    condition: expr::Expr,
}

impl Selector {
    /// Accepts what Apache accepts, up to 64 KiB long and 64 levels deep.
    pub fn parse(text: &str) -> Result<Selector, ParseError> {
        match parser::parse(text) {
            Ok(condition) => Ok(Selector { condition }),
            Err(fault) => Err(ParseError::new(text, fault)),
        }
    }

    /// Whether the condition is true. It is not if it is unknown, or if a property is not the number that it must be.
    pub fn matches<'a>(&self, property: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.condition.truth(&property) == Ok(Some(true))
    }
}
