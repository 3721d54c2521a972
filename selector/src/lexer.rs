//! Text to tokens, one at a time: Apache never reads past the first token that it has no use for.

use crate::error::{Cause, Fault};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Name,
    Integer,
    Decimal,
    String,
    Not,
    And,
    Or,
    Between,
    In,
    True,
    False,
    Null,
    Is,
    Contains,
    StartsWith,
    EndsWith,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Open,
    Close,
    Comma,
    Plus,
    Minus,
    End,
}

const KEYWORDS: [(&str, Kind); 12] = [
    ("NOT", Kind::Not),
    ("AND", Kind::And),
    ("OR", Kind::Or),
    ("BETWEEN", Kind::Between),
    ("IN", Kind::In),
    ("TRUE", Kind::True),
    ("FALSE", Kind::False),
    ("NULL", Kind::Null),
    ("IS", Kind::Is),
    ("CONTAINS", Kind::Contains),
    ("STARTSWITH", Kind::StartsWith),
    ("ENDSWITH", Kind::EndsWith),
];

#[derive(Clone, Copy)]
pub struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    pub offset: usize,
}

pub struct Lexer<'t> {
    text: &'t str,
    rest: &'t str,
    /// Saves searching the rest again for each `--` of the last line.
    last_line_break: Option<usize>,
}

impl<'t> Lexer<'t> {
    pub fn new(text: &'t str) -> Lexer<'t> {
        Lexer { text, rest: text, last_line_break: text.rfind(['\n', '\r']) }
    }

    pub fn next_token(&mut self) -> Result<Token<'t>, Fault> {
        self.skip_blanks_and_comments()?;
        let offset = self.offset();
        let (kind, length) = match self.rest.as_bytes() {
            [] => (Kind::End, 0),
            [b'<', b'>', ..] => (Kind::NotEqual, 2),
            [b'<', b'=', ..] => (Kind::LessOrEqual, 2),
            [b'>', b'=', ..] => (Kind::GreaterOrEqual, 2),
            [b'<', ..] => (Kind::Less, 1),
            [b'>', ..] => (Kind::Greater, 1),
            [b'=', ..] => (Kind::Equal, 1),
            [b'(', ..] => (Kind::Open, 1),
            [b')', ..] => (Kind::Close, 1),
            [b',', ..] => (Kind::Comma, 1),
            [b'+', ..] => (Kind::Plus, 1),
            [b'-', ..] => (Kind::Minus, 1),
            bytes @ [b'\'', ..] => (Kind::String, string_length(bytes).ok_or(Cause::UnclosedString.at(offset))?),
            bytes @ ([b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) => number(bytes),
            bytes @ [first, ..] if is_name_byte(*first) => word(bytes),
            _ => return Err(Cause::UnexpectedCharacter.at(offset)),
        };
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest;
        Ok(Token { kind, text, offset })
    }

    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn skip_blanks_and_comments(&mut self) -> Result<(), Fault> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or(Cause::UnclosedComment.at(self.offset()))?.1;
            } else if self.rest.starts_with("--") && self.last_line_break > Some(self.offset()) {
                // With no line break after it, `--` is two minus signs.
                self.rest = self.rest.trim_start_matches(|c| c != '\n' && c != '\r');
            } else {
                return Ok(());
            }
        }
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

fn word(bytes: &[u8]) -> (Kind, usize) {
    let length = bytes.iter().take_while(|byte| is_name_byte(**byte)).count();
    let keyword = KEYWORDS.iter().find(|(keyword, _)| keyword.as_bytes().eq_ignore_ascii_case(&bytes[..length]));
    (keyword.map_or(Kind::Name, |(_, kind)| *kind), length)
}

/// The longest match: if the string never closes, the first half of its last `''` closes it.
fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut length = None;
    let mut rest = bytes.iter().enumerate().skip(1);
    while let Some((index, _)) = rest.find(|(_, byte)| **byte == b'\'') {
        length = Some(index + 1);
        if !matches!(rest.next(), Some((_, b'\''))) {
            break;
        }
    }
    length
}

fn number(bytes: &[u8]) -> (Kind, usize) {
    let skip_digits = |from: usize| from + bytes.iter().skip(from).take_while(|byte| byte.is_ascii_digit()).count();
    let whole = skip_digits(0);
    let fraction = if bytes.get(whole) == Some(&b'.') { skip_digits(whole + 1) } else { whole };
    let end = match bytes[fraction..] {
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => skip_digits(fraction + 2),
        _ => fraction,
    };
    if end > whole {
        (Kind::Decimal, end)
    } else if bytes.starts_with(b"0") {
        // There is no octal or hex: `010`, `0x10` and `0L` are 0 and then another token.
        (Kind::Integer, 1)
    } else {
        (Kind::Integer, whole + usize::from(matches!(bytes.get(whole), Some(b'l' | b'L'))))
    }
}
