//! Rewrites fastjson as strict JSON, and leaves the rest to serde_json.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

const MAX_DEPTH: usize = 64;
/// serde_json parses the text under such a key as JSON of its own, which would escape every limit on nesting.
const RESERVED_KEY_PREFIX: &str = "$serde_json::";

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("malformed JSON at line {line}, byte {at}: expected {expected}")]
    Syntax { line: usize, at: usize, expected: &'static str },
    #[error("unexpected JSON content: {0}")]
    Content(#[from] serde_json::Error),
}

/// Reads strict JSON or fastjson, with or without a byte order mark.
///
/// A member whose value is null counts as absent. A key that is an object arrives as a string of strict JSON:
/// see [`object_keys`].
pub fn from_slice<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, JsonError> {
    let text = String::from_utf8_lossy(bytes);
    let input = text.strip_prefix('\u{feff}').unwrap_or(&text).as_bytes();
    let mut rewriter = Rewriter { input, at: 0, out: Vec::with_capacity(input.len()), in_key: false };
    rewriter.value(0)?;
    if rewriter.peek().is_some() {
        return Err(rewriter.expected("the end of the text"));
    }
    Ok(serde_json::from_slice(&rewriter.out)?)
}

/// For `#[serde(deserialize_with)]` on a map whose keys are objects.
pub fn object_keys<'de, D, K, V>(deserializer: D) -> Result<BTreeMap<K, V>, D::Error>
where
    D: Deserializer<'de>,
    K: DeserializeOwned + Ord,
    V: Deserialize<'de>,
{
    let by_text = BTreeMap::<String, V>::deserialize(deserializer)?;
    by_text.into_iter().map(|(key, value)| Ok((serde_json::from_str(&key).map_err(D::Error::custom)?, value))).collect()
}

struct Rewriter<'a> {
    input: &'a [u8],
    at: usize,
    out: Vec<u8>,
    /// Keys within keys are refused: each level would double the backslashes.
    in_key: bool,
}

impl Rewriter<'_> {
    fn expected(&self, expected: &'static str) -> JsonError {
        let line = 1 + memchr::memchr_iter(b'\n', &self.input[..self.at]).count();
        JsonError::Syntax { line, at: self.at, expected }
    }

    /// The next byte that is not white space. Line breaks are kept, so that serde's errors name the right line.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.input.get(self.at) {
                Some(b'\n') => self.copy(1),
                Some(b' ' | b'\t' | b'\r') => self.at += 1,
                next => return next.copied(),
            }
        }
    }

    fn copy(&mut self, len: usize) {
        self.out.extend_from_slice(&self.input[self.at..self.at + len]);
        self.at += len;
    }

    fn value(&mut self, depth: usize) -> Result<(), JsonError> {
        match self.peek() {
            Some(b'{' | b'[') if depth == MAX_DEPTH => Err(self.expected("at most 64 levels of nesting")),
            Some(b'{') => self.sequence(b'}', |this| this.member(depth + 1)),
            Some(b'[') => self.sequence(b']', |this| this.value(depth + 1).map(|()| true)),
            Some(b'"') => self.string(),
            _ => self.word(),
        }
    }

    /// Copies an object or array. `item` copies one element and says whether to keep it.
    fn sequence(&mut self, close: u8, item: impl Fn(&mut Self) -> Result<bool, JsonError>) -> Result<(), JsonError> {
        self.copy(1);
        let mut any_kept = false;
        while self.peek() != Some(close) {
            let start = self.out.len();
            if any_kept {
                self.out.push(b',');
            }
            if item(self)? {
                any_kept = true;
            } else {
                self.out.truncate(start);
            }
            match self.peek() {
                Some(b',') => self.at += 1,
                Some(next) if next == close => {}
                _ => return Err(self.expected("a comma or a closing bracket")),
            }
        }
        self.copy(1);
        Ok(())
    }

    fn member(&mut self, depth: usize) -> Result<bool, JsonError> {
        match self.peek() {
            Some(b'"') => self.string_key()?,
            Some(b'{') if !self.in_key => self.object_key(depth)?,
            _ => {
                self.out.push(b'"');
                self.word()?;
                self.out.push(b'"');
            }
        }
        if self.peek() != Some(b':') {
            return Err(self.expected("a colon"));
        }
        self.copy(1);
        self.peek();
        let start = self.out.len();
        self.value(depth)?;
        Ok(&self.out[start..] != b"null")
    }

    fn string_key(&mut self) -> Result<(), JsonError> {
        let start = self.out.len();
        self.string()?;
        let key = &self.out[start..];
        let is_reserved = matches!(key[1], b'$' | b'\\')
            && serde_json::from_slice::<String>(key).is_ok_and(|key| key.starts_with(RESERVED_KEY_PREFIX));
        if is_reserved { Err(self.expected("a key that does not begin with $serde_json::")) } else { Ok(()) }
    }

    fn object_key(&mut self, depth: usize) -> Result<(), JsonError> {
        let start = self.out.len();
        self.in_key = true;
        self.value(depth)?;
        self.in_key = false;
        let key = self.out.split_off(start);
        Ok(serde_json::to_writer(&mut self.out, &String::from_utf8_lossy(&key))?)
    }

    fn string(&mut self) -> Result<(), JsonError> {
        self.copy(1);
        loop {
            match self.input[self.at..] {
                [b'"', ..] => break,
                [b'\\', _, ..] => self.copy(2),
                // The Go client builds some bodies by hand, and escapes nothing.
                [control @ ..0x20, ..] => {
                    self.out.extend_from_slice(format!("\\u{control:04x}").as_bytes());
                    self.at += 1;
                }
                [_, ..] => self.copy(1),
                [] => return Err(self.expected("a closing quote")),
            }
        }
        self.copy(1);
        Ok(())
    }

    fn word(&mut self) -> Result<(), JsonError> {
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.' | b'_');
        match self.input[self.at..].iter().take_while(in_word).count() {
            0 => Err(self.expected("a value")),
            len => {
                self.copy(len);
                Ok(())
            }
        }
    }
}
