//! A frame that owns its parts.

use std::borrow::Cow;

use bytes::Bytes;

use super::{Fields, Frame, FrameError, FrameWriter, Language, ONEWAY_FLAG, RESPONSE_FLAG, VERSION};
use crate::code::response;

/// A request or response that can be kept, or built step by step. [`Frame`] and [`FrameWriter`] are the fast way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    pub code: i32,
    pub language: Language,
    pub version: i32,
    pub opaque: i32,
    pub flags: i32,
    pub remark: Option<String>,
    /// Boxed, so that a command is cheap to move through channels and futures.
    pub fields: Box<Fields<'static>>,
    pub body: Bytes,
}

impl Command {
    pub fn request(code: i32) -> Self {
        Self { code, version: VERSION, ..Self::default() }
    }

    /// A response that still needs its request's opaque.
    pub fn response(code: i32) -> Self {
        Self { flags: RESPONSE_FLAG, ..Self::request(code) }
    }

    pub fn success() -> Self {
        Self::response(response::SUCCESS)
    }

    pub fn with_field(mut self, name: &'static str, value: impl ToString) -> Self {
        self.fields.push(name, value.to_string());
        self
    }

    pub fn with_remark(self, remark: impl ToString) -> Self {
        Self { remark: Some(remark.to_string()), ..self }
    }

    pub fn with_body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn with_opaque(self, opaque: i32) -> Self {
        Self { opaque, ..self }
    }

    /// Marks a request as wanting no response.
    pub fn oneway(self) -> Self {
        Self { flags: self.flags | ONEWAY_FLAG, ..self }
    }

    pub fn is_response(&self) -> bool {
        self.flags & RESPONSE_FLAG != 0
    }

    pub fn is_oneway(&self) -> bool {
        self.flags & ONEWAY_FLAG != 0
    }

    /// Reads exactly one frame. The body shares its bytes.
    pub fn parse(bytes: &Bytes) -> Result<Self, FrameError> {
        let frame = Frame::parse(bytes)?;
        let body = bytes.slice_ref(frame.body);
        Ok(Self::from(Frame { body: &[], ..frame }).with_body(body))
    }

    /// Appends this as one frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let writer = FrameWriter::begin(out, self.code, self.opaque, self.flags, self.language, self.version);
        let writer = self.fields.iter().fold(writer, |writer, (name, value)| writer.field(name, value));
        writer.remark(self.remark.as_deref().unwrap_or_default()).finish(&self.body);
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(256 + self.body.len());
        self.encode(&mut out);
        out
    }
}

impl From<Frame<'_>> for Command {
    fn from(frame: Frame<'_>) -> Self {
        let Frame { code, language, version, opaque, flags, remark, fields, body } = frame;
        let (remark, fields) = (remark.map(Cow::into_owned), Box::new(fields.into_owned()));
        Self { code, language, version, opaque, flags, remark, fields, body: Bytes::copy_from_slice(body) }
    }
}
