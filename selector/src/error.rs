//! Why a text is not a selector.

use crate::{MAX_NESTING, MAX_TEXT_BYTES};

const EXCERPT_CHARS: usize = 24;

/// Displays as one short line, whatever the text was, so it is fit for a log or a response's remark.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} at character {position} ({excerpt})")]
pub struct ParseError {
    cause: Cause,
    position: usize,
    excerpt: String,
}

impl ParseError {
    pub(crate) fn new(text: &str, fault: Fault) -> ParseError {
        let (before, rest) = text.split_at(text.floor_char_boundary(fault.offset));
        let shown: String = rest.chars().take(EXCERPT_CHARS).collect();
        let excerpt = match shown.len() {
            0 => "the end".to_owned(),
            length if length < rest.len() => format!("{shown:?}..."),
            _ => format!("{shown:?}"),
        };
        ParseError { cause: fault.cause, position: before.chars().count() + 1, excerpt }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("the selector passes the limit of {MAX_TEXT_BYTES} bytes")]
    TooLong,
    #[error("the selector nests more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("unexpected character")]
    UnexpectedCharacter,
    #[error("unclosed string")]
    UnclosedString,
    #[error("unclosed comment")]
    UnclosedComment,
    #[error("an integer must fit in 64 bits")]
    IntegerRange,
    #[error("a decimal must be finite and not zero")]
    DecimalRange,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("only numbers and properties can be ordered")]
    NotOrdered,
    #[error("NULL needs IS NULL or IS NOT NULL")]
    EqualsNull,
    #[error("TRUE and FALSE cannot be compared with a number or a string")]
    BooleanWithLiteral,
    #[error("the bounds of BETWEEN are reversed")]
    ReversedBounds,
}

/// A cause, and the byte of the text where it lies.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    cause: Cause,
    offset: usize,
}

impl Cause {
    pub fn at(self, offset: usize) -> Fault {
        Fault { cause: self, offset }
    }
}
