//! RocketMQ's remoting protocol: frames, headers, bodies, message records and a small client.

pub mod body;
mod client;
pub mod code;
pub mod compression;
pub mod fastjson;
mod frame;
mod header;
mod kv_config;
pub mod name;
mod perm;
pub mod pop;
mod position;
pub mod property;
pub mod record;
pub mod scaling;

pub use client::{Client, ClientError};
pub use frame::{
    Codec, Command, FieldError, FieldValue, Fields, Frame, FrameError, FrameWriter, FromField, HeaderLimit, Language,
    MAX_FRAME_LEN, MAX_HEADER_LEN, VERSION, VERSION_NAME, frame_len, next_frame, next_request,
};
pub use header::{PullHeader, SendHeader};
pub use kv_config::{KvConfig, KvError};
pub use perm::Perm;
pub use position::{Epoch, EpochStart, LogOffset, QueueOffset, RunId, VolumeId};
