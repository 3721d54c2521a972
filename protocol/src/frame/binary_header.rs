//! Reads the header type that RocketMQ calls ROCKETMQ.

use std::borrow::Cow;

use super::fields::{MAX_FIELDS, TOO_MANY_FIELDS};
use super::{Frame, FrameError, Language};

pub(super) fn read<'a>(header: &'a [u8], frame: &mut Frame<'a>) -> Result<(), FrameError> {
    let mut reader = Reader { header, at: 0 };
    frame.code = i16::from_be_bytes(reader.array("a code")?).into();
    frame.language = Language::from_code(u8::from_be_bytes(reader.array("a language")?));
    frame.version = i16::from_be_bytes(reader.array("a version")?).into();
    frame.opaque = i32::from_be_bytes(reader.array("an opaque")?);
    frame.flags = i32::from_be_bytes(reader.array("flags")?);
    let remark_len = reader.length("a remark's length")?;
    frame.remark = Some(reader.text(remark_len, "a remark")?).filter(|remark| !remark.is_empty());

    let fields_len = reader.length("the length of the fields")?;
    let start = reader.at;
    reader.take(fields_len, "fields of the declared length")?;
    let mut reader = Reader { header: &header[..reader.at], at: start };
    while reader.at < reader.header.len() {
        if frame.fields.len() == MAX_FIELDS {
            return Err(reader.expected(TOO_MANY_FIELDS));
        }
        let name_len = u16::from_be_bytes(reader.array("a field name's length")?);
        let name = reader.text(name_len.into(), "a field name")?;
        let value_len = reader.length("a field value's length")?;
        frame.fields.push(name, reader.text(value_len, "a field value")?);
    }
    Ok(())
}

struct Reader<'a> {
    header: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    fn expected(&self, expected: &'static str) -> FrameError {
        FrameError::MalformedHeader { at: self.at, expected }
    }

    fn take(&mut self, len: usize, what: &'static str) -> Result<&'a [u8], FrameError> {
        let bytes = self.header[self.at..].get(..len).ok_or_else(|| self.expected(what))?;
        self.at += len;
        Ok(bytes)
    }

    fn array<const N: usize>(&mut self, what: &'static str) -> Result<[u8; N], FrameError> {
        let bytes = *self.header[self.at..].first_chunk().ok_or_else(|| self.expected(what))?;
        self.at += N;
        Ok(bytes)
    }

    fn length(&mut self, what: &'static str) -> Result<usize, FrameError> {
        Ok(u32::from_be_bytes(self.array(what)?) as usize)
    }

    fn text(&mut self, len: usize, what: &'static str) -> Result<Cow<'a, str>, FrameError> {
        let bytes = self.take(len, what)?;
        // The strict check is several times faster than the lossy one.
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
    }
}
