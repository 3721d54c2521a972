//! Reads a JSON header in one pass. This runs once per message, which is why it is not left to serde.

use std::borrow::Cow;

use super::fields::{MAX_FIELDS, TOO_MANY_FIELDS};
use super::{Fields, Frame, FrameError, Language};

pub(super) fn read<'a>(header: &'a [u8], frame: &mut Frame<'a>) -> Result<(), FrameError> {
    if let Ok(text) = str::from_utf8(header) {
        return read_text(text, frame);
    }
    // A C++ client passes on text in any encoding. Apache replaces what is not UTF-8, and carries on.
    let text = String::from_utf8_lossy(header);
    let mut repaired = Frame::default();
    read_text(&text, &mut repaired)?;
    *frame = repaired.detach(frame.body);
    Ok(())
}

fn read_text<'a>(text: &'a str, frame: &mut Frame<'a>) -> Result<(), FrameError> {
    let mut reader = Reader { text, at: 0 };
    let mut more = reader.begin_object()?;
    while more {
        match reader.key()?.as_bytes() {
            b"code" => frame.code = reader.integer()?,
            b"version" => frame.version = reader.integer()?,
            b"opaque" => frame.opaque = reader.integer()?,
            b"flag" => frame.flags = reader.integer()?,
            b"language" => frame.language = reader.scalar()?.map_or(Language::OTHER, |name| Language::from_name(&name)),
            b"remark" => frame.remark = reader.scalar()?.filter(|remark| !remark.is_empty()),
            b"extFields" => reader.fields(&mut frame.fields)?,
            _ => reader.skip_value()?,
        }
        more = reader.next_member()?;
    }
    match reader.peek() {
        None => Ok(()),
        Some(_) => Err(reader.expected("the end of the header")),
    }
}

struct Reader<'a> {
    text: &'a str,
    /// Always on a character boundary: it only ever steps over ASCII or stops at it.
    at: usize,
}

impl<'a> Reader<'a> {
    #[cold]
    fn expected(&self, expected: &'static str) -> FrameError {
        FrameError::MalformedHeader { at: self.at, expected }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.at += 1,
                next => return next.copied(),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        // Clients write no white space.
        let found = self.text.as_bytes().get(self.at) == Some(&byte) || self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn require(&mut self, byte: u8, what: &'static str) -> Result<(), FrameError> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(what)) }
    }

    /// Whether the object has a member.
    fn begin_object(&mut self) -> Result<bool, FrameError> {
        self.require(b'{', "a JSON object")?;
        Ok(!self.eat(b'}'))
    }

    /// Whether the object has another member.
    #[inline(always)]
    fn next_member(&mut self) -> Result<bool, FrameError> {
        if self.eat(b',') { Ok(true) } else { self.require(b'}', "a comma or a closing brace").map(|()| false) }
    }

    #[inline(always)]
    fn key(&mut self) -> Result<Cow<'a, str>, FrameError> {
        let key = self.string()?;
        self.require(b':', "a colon")?;
        Ok(key)
    }

    fn fields(&mut self, fields: &mut Fields<'a>) -> Result<(), FrameError> {
        if self.peek() == Some(b'n') && self.word()? == "null" {
            return Ok(());
        }
        let mut more = self.begin_object()?;
        while more {
            if fields.len() == MAX_FIELDS {
                return Err(self.expected(TOO_MANY_FIELDS));
            }
            let name = self.key()?;
            if let Some(value) = self.scalar()? {
                fields.push(name, value);
            }
            more = self.next_member()?;
        }
        Ok(())
    }

    fn integer(&mut self) -> Result<i32, FrameError> {
        self.scalar()?.and_then(|text| text.parse().ok()).ok_or_else(|| self.expected("a 32-bit integer"))
    }

    /// A string, or a number or boolean as its text (the C++ client leaves those unquoted). `None` for null.
    #[inline(always)]
    fn scalar(&mut self) -> Result<Option<Cow<'a, str>>, FrameError> {
        if self.peek() == Some(b'"') {
            return self.string().map(Some);
        }
        let word = self.word()?;
        Ok((word != "null").then_some(Cow::Borrowed(word)))
    }

    #[inline(always)]
    fn word(&mut self) -> Result<&'a str, FrameError> {
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
        let start = self.at;
        self.at += self.rest().iter().take_while(in_word).count();
        if self.at == start { Err(self.expected("a string or a number")) } else { Ok(&self.text[start..self.at]) }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'a, str>, FrameError> {
        self.require(b'"', "a string")?;
        match self.plain_run()? {
            (run, true) => Ok(Cow::Borrowed(run)),
            (run, false) => self.escaped_string(run).map(Cow::Owned),
        }
    }

    /// Goes on after the first backslash.
    fn escaped_string(&mut self, mut run: &'a str) -> Result<String, FrameError> {
        let mut closed = false;
        // Unescaping only shrinks text, so this is enough unless a quote is escaped.
        let mut text = String::with_capacity(run.len() + memchr::memchr(b'"', self.rest()).unwrap_or(0) + 1);
        loop {
            text.push_str(run);
            if closed {
                return Ok(text);
            }
            text.push(self.escape()?);
            (run, closed) = self.plain_run()?;
        }
    }

    /// The text up to the next quote or backslash, which is consumed, and whether that was the quote.
    #[inline(always)]
    fn plain_run(&mut self) -> Result<(&'a str, bool), FrameError> {
        let rest = self.rest();
        let len = quote_or_backslash(rest).ok_or_else(|| self.expected("a closing quote"))?;
        let run = &self.text[self.at..self.at + len];
        self.at += len + 1;
        Ok((run, rest[len] == b'"'))
    }

    fn escape(&mut self) -> Result<char, FrameError> {
        let character = match self.rest().first() {
            Some(b'u') => return self.unicode_escape(),
            Some(&byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.expected("a JSON escape")),
        };
        self.at += 1;
        Ok(character)
    }

    fn unicode_escape(&mut self) -> Result<char, FrameError> {
        let unit = utf16_unit(self.rest()).ok_or_else(|| self.expected("four hexadecimal digits"))?;
        self.at += 5;
        if let Some(character) = char::from_u32(unit.into()) {
            return Ok(character);
        }
        let low = self.rest().strip_prefix(b"\\").and_then(utf16_unit);
        let Some(Ok(character)) = low.and_then(|low| char::decode_utf16([unit, low]).next()) else {
            // A Java string may hold half of a surrogate pair.
            return Ok(char::REPLACEMENT_CHARACTER);
        };
        self.at += 6;
        Ok(character)
    }

    fn skip_value(&mut self) -> Result<(), FrameError> {
        let mut depth = 0_usize;
        loop {
            match self.peek() {
                Some(b'{' | b'[') => (depth, self.at) = (depth + 1, self.at + 1),
                Some(b'}' | b']') if depth > 0 => (depth, self.at) = (depth - 1, self.at + 1),
                Some(b',' | b':') if depth > 0 => self.at += 1,
                _ => drop(self.scalar()?),
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }
}

/// Most strings here are shorter than the set-up of a vector search, so the first eight bytes are tried as one word.
#[inline(always)]
fn quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let word = bytes.first_chunk().map_or(0, |first| u64::from_le_bytes(*first));
    // The lowest bit that this sets is in the first byte that is equal.
    let equal_to = |byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    match equal_to(b'"') | equal_to(b'\\') {
        0 => memchr::memchr2(b'"', b'\\', bytes),
        found => Some(found.trailing_zeros() as usize / 8),
    }
}

/// Reads `uXXXX`.
fn utf16_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"u")?.first_chunk::<4>()?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
