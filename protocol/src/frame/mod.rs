//! Frames: finding them in a byte stream, reading them without copying, and writing them.
//!
//! A frame is, big-endian: the length of the rest (4 bytes), the header's type (1) and length (3),
//! the header, and the body.

mod binary_header;
mod codec;
mod command;
mod fields;
mod header_limit;
mod json_header;
mod writer;

use std::borrow::Cow;

pub use codec::Codec;
pub use command::Command;
pub use fields::{FieldError, Fields, FromField};
pub use header_limit::{HeaderLimit, MAX_HEADER_LEN, next_request};
pub use writer::{FieldValue, FrameWriter};

/// The longest frame that Java clients and Apache's servers read, with its length prefix.
pub const MAX_FRAME_LEN: usize = 16 * 1024 * 1024;

/// The `version` of every frame written here: the ordinal of Apache RocketMQ 5.5.0. Peers switch features by it.
pub const VERSION: i32 = 513;
pub const VERSION_NAME: &str = "V5_5_0";

const PREFIX_LEN: usize = 8;
const JSON_HEADER: u8 = 0;
const BINARY_HEADER: u8 = 1;
const RESPONSE_FLAG: i32 = 1;
const ONEWAY_FLAG: i32 = 2;
const TLS_HANDSHAKE: u8 = 0x16;

/// Bytes that are no frame. Nothing after them on the connection can be trusted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME_LEN}: is the peer a RocketMQ client?")]
    TooLong(u64),
    #[error("the peer began a TLS handshake, but this port speaks plain text")]
    Tls,
    #[error("a frame of {0} bytes is too short to hold a header")]
    TooShort(usize),
    #[error("a frame declares {declared} bytes but has {actual}")]
    WrongLength { declared: usize, actual: usize },
    #[error("header type {0} is neither JSON (0) nor ROCKETMQ (1)")]
    UnknownHeaderType(u8),
    #[error("a header of {header} bytes does not fit in its frame of {frame}")]
    HeaderTooLong { header: usize, frame: usize },
    #[error("a header of {0} bytes is over the limit of {MAX_HEADER_LEN}; shorten the properties or the filter")]
    HeaderOverLimit(usize),
    #[error("malformed header at byte {at}: expected {expected}")]
    MalformedHeader { at: usize, expected: &'static str },
}

/// The whole length of the frame that starts `buffer`, once its first four bytes are there.
/// It is at most [`MAX_FRAME_LEN`].
pub fn frame_len(buffer: &[u8]) -> Result<Option<usize>, FrameError> {
    let Some(prefix) = buffer.first_chunk::<4>() else { return Ok(None) };
    let declared = u64::from(u32::from_be_bytes(*prefix)) + 4;
    match usize::try_from(declared) {
        Ok(len @ PREFIX_LEN..=MAX_FRAME_LEN) => Ok(Some(len)),
        Ok(len @ ..PREFIX_LEN) => Err(FrameError::TooShort(len)),
        _ if prefix[0] == TLS_HANDSHAKE => Err(FrameError::Tls),
        _ => Err(FrameError::TooLong(declared)),
    }
}

/// The bytes of the frame that starts `buffer`, or `None` while some are still to come.
pub fn next_frame(buffer: &[u8]) -> Result<Option<&[u8]>, FrameError> {
    Ok(frame_len(buffer)?.and_then(|len| buffer.get(..len)))
}

/// A request or response that borrows from its bytes. Only text with JSON escapes is copied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame<'a> {
    pub code: i32,
    pub language: Language,
    pub version: i32,
    /// Chosen by the requester, and repeated in the response.
    pub opaque: i32,
    pub flags: i32,
    pub remark: Option<Cow<'a, str>>,
    pub fields: Fields<'a>,
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Reads exactly one frame, as [`next_frame`] finds it.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, FrameError> {
        let mut frame = Self::default();
        frame.fill(bytes).map(|()| frame)
    }

    /// [`Self::parse`] into a default frame, where it lies. A frame is large enough for moving it to show in a profile.
    pub fn fill(&mut self, bytes: &'a [u8]) -> Result<(), FrameError> {
        let (Some(declared), Some((prefix, rest))) = (frame_len(bytes)?, bytes.split_first_chunk::<PREFIX_LEN>())
        else {
            return Err(FrameError::TooShort(bytes.len()));
        };
        if declared != bytes.len() {
            return Err(FrameError::WrongLength { declared, actual: bytes.len() });
        }
        let header_len = u32::from_be_bytes([0, prefix[5], prefix[6], prefix[7]]) as usize;
        let Some((header, body)) = rest.split_at_checked(header_len) else {
            return Err(FrameError::HeaderTooLong { header: header_len, frame: declared });
        };
        self.body = body;
        match prefix[4] {
            JSON_HEADER => json_header::read(header, self),
            BINARY_HEADER => binary_header::read(header, self),
            other => Err(FrameError::UnknownHeaderType(other)),
        }
    }

    pub fn is_response(&self) -> bool {
        self.flags & RESPONSE_FLAG != 0
    }

    /// Whether the sender wants no response. Go and C++ clients never say so, and drop the response instead.
    pub fn is_oneway(&self) -> bool {
        self.flags & ONEWAY_FLAG != 0
    }

    /// The same header, owning its text, with another body.
    fn detach(self, body: &[u8]) -> Frame<'_> {
        let Self { code, language, version, opaque, flags, remark, fields, body: _ } = self;
        let remark = remark.map(|remark| Cow::Owned(remark.into_owned()));
        Frame { code, language, version, opaque, flags, remark, fields: fields.into_owned(), body }
    }
}

/// The language of the client library that wrote a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Language(u8);

impl Language {
    pub const JAVA: Self = Self(0);
    pub const CPP: Self = Self(1);
    pub const OTHER: Self = Self(7);
    pub const GO: Self = Self(9);

    const NAMES: [&str; 14] = [
        "JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST",
        "NODE_JS",
    ];

    fn from_code(code: u8) -> Self {
        if usize::from(code) < Self::NAMES.len() { Self(code) } else { Self::OTHER }
    }

    pub fn from_name(name: &str) -> Self {
        (0..).zip(Self::NAMES).find(|(_, known)| *known == name).map_or(Self::OTHER, |(code, _)| Self(code))
    }

    pub fn name(self) -> &'static str {
        Self::NAMES.get(usize::from(self.0)).unwrap_or(&"OTHER")
    }
}

impl Default for Language {
    /// What we call ourselves, because every release of every client knows this name.
    fn default() -> Self {
        Self::OTHER
    }
}
