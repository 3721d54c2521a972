//! Appends frames to a buffer. Headers are JSON with every field a string: the one form that all clients read.

use std::fmt::{self, Write as _};

use super::{Language, ONEWAY_FLAG, PREFIX_LEN, RESPONSE_FLAG, VERSION};
use crate::{Epoch, LogOffset, Perm, QueueOffset};

/// Remarks quote what peers sent, so they are cut to keep a frame within its limit.
const MAX_REMARK_LEN: usize = 4096;

/// One frame being appended to a buffer, with no other allocation.
///
/// The caller keeps the frame within [`MAX_FRAME_LEN`](super::MAX_FRAME_LEN).
///
/// ```
/// # use gantry_protocol::{Frame, FrameWriter, code::response};
/// let mut out = Vec::new();
/// FrameWriter::response(&mut out, response::SUCCESS, 7).field("offset", 42).finish(&[]);
/// assert_eq!(Frame::parse(&out)?.fields.get("offset"), Some("42"));
/// # Ok::<(), gantry_protocol::FrameError>(())
/// ```
#[must_use = "the buffer holds half a frame until `finish` or `finish_head`"]
pub struct FrameWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    has_fields: bool,
    remark: &'a str,
}

impl<'a> FrameWriter<'a> {
    pub fn response(out: &'a mut Vec<u8>, code: i32, opaque: i32) -> Self {
        Self::begin(out, code, opaque, RESPONSE_FLAG, Language::default(), VERSION)
    }

    pub fn request(out: &'a mut Vec<u8>, code: i32, opaque: i32) -> Self {
        Self::begin(out, code, opaque, 0, Language::default(), VERSION)
    }

    /// A request that gets no response.
    pub fn oneway(out: &'a mut Vec<u8>, code: i32, opaque: i32) -> Self {
        Self::begin(out, code, opaque, ONEWAY_FLAG, Language::default(), VERSION)
    }

    pub(super) fn begin(
        out: &'a mut Vec<u8>,
        code: i32,
        opaque: i32,
        flags: i32,
        language: Language,
        version: i32,
    ) -> Self {
        let start = out.len();
        out.extend_from_slice(&[0; PREFIX_LEN]);
        out.extend_from_slice(b"{\"code\":");
        code.write_to(out);
        out.extend_from_slice(b",\"flag\":");
        flags.write_to(out);
        out.extend_from_slice(b",\"opaque\":");
        opaque.write_to(out);
        out.extend_from_slice(b",\"version\":");
        version.write_to(out);
        out.extend_from_slice(b",\"language\":\"");
        out.extend_from_slice(language.name().as_bytes());
        out.extend_from_slice(b"\",\"extFields\":{");
        Self { out, start, has_fields: false, remark: "" }
    }

    /// Adds text, an integer, an offset or a `bool`; `format_args!` takes anything else.
    #[inline]
    pub fn field(mut self, name: &str, value: impl FieldValue) -> Self {
        if self.has_fields {
            self.out.push(b',');
        }
        self.has_fields = true;
        self.out.push(b'"');
        name.write_to(self.out);
        self.out.extend_from_slice(b"\":\"");
        value.write_to(self.out);
        self.out.push(b'"');
        self
    }

    pub fn remark(mut self, remark: &'a str) -> Self {
        self.remark = &remark[..remark.floor_char_boundary(MAX_REMARK_LEN)];
        self
    }

    pub fn finish(mut self, body: &[u8]) {
        self.close_header(body.len());
        self.out.extend_from_slice(body);
    }

    /// Ends the header of a frame whose body, of exactly `body_len` bytes, the caller sends next.
    pub fn finish_head(mut self, body_len: usize) {
        self.close_header(body_len);
    }

    fn close_header(&mut self, body_len: usize) {
        self.out.push(b'}');
        if !self.remark.is_empty() {
            self.out.extend_from_slice(b",\"remark\":\"");
            self.remark.write_to(self.out);
            self.out.push(b'"');
        }
        self.out.push(b'}');
        let header_len = self.out.len() - self.start - PREFIX_LEN;
        let prefix = &mut self.out[self.start..self.start + PREFIX_LEN];
        prefix[..4].copy_from_slice(&((4 + header_len + body_len) as u32).to_be_bytes());
        // The top byte stays 0, which says JSON.
        prefix[4..].copy_from_slice(&(header_len as u32).to_be_bytes());
    }
}

/// A value that a header field can hold.
pub trait FieldValue {
    /// Appends the inside of a JSON string.
    fn write_to(&self, out: &mut Vec<u8>);
}

impl<T: FieldValue + ?Sized> FieldValue for &T {
    fn write_to(&self, out: &mut Vec<u8>) {
        (**self).write_to(out);
    }
}

impl FieldValue for str {
    #[inline]
    fn write_to(&self, out: &mut Vec<u8>) {
        // With no early exit this is vectorised, and for a name that is a literal it is decided by the compiler.
        if self.bytes().fold(false, |found, byte| found | needs_escape(byte)) {
            write_escaped(self.as_bytes(), out);
        } else {
            out.extend_from_slice(self.as_bytes());
        }
    }
}

fn needs_escape(byte: u8) -> bool {
    byte < 0x20 || byte == b'"' || byte == b'\\'
}

fn write_escaped(mut rest: &[u8], out: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    while let Some(at) = rest.iter().position(|&byte| needs_escape(byte)) {
        out.extend_from_slice(&rest[..at]);
        match rest[at] {
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            byte => {
                out.extend_from_slice(b"\\u00");
                out.extend_from_slice(&[HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 0xf)]]);
            }
        }
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
}

impl FieldValue for String {
    #[inline]
    fn write_to(&self, out: &mut Vec<u8>) {
        self.as_str().write_to(out);
    }
}

impl FieldValue for bool {
    fn write_to(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(if *self { b"true" } else { b"false" });
    }
}

impl FieldValue for fmt::Arguments<'_> {
    fn write_to(&self, out: &mut Vec<u8>) {
        struct Escaping<'a>(&'a mut Vec<u8>);

        impl fmt::Write for Escaping<'_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                text.write_to(self.0);
                Ok(())
            }
        }

        // Only a broken `Display` fails, and what it wrote until then is still valid JSON.
        let _ = Escaping(out).write_fmt(*self);
    }
}

macro_rules! integer_values {
    ($($type:ty $(=> $inner:tt)?),*) => {$(
        impl FieldValue for $type {
            fn write_to(&self, out: &mut Vec<u8>) {
                let value = *self;
                out.extend_from_slice(itoa::Buffer::new().format(value$(.$inner)?).as_bytes());
            }
        }
    )*};
}

integer_values!(i32, i64, u16, u32, u64, usize, Epoch => 0, LogOffset => 0, QueueOffset => 0, Perm => 0);
