//! RocketMQ's remoting protocol: frames, headers, bodies, message records and a small client.

mod position;
pub mod record;

pub use position::{Epoch, EpochStart, LogOffset, QueueOffset, RunId, VolumeId};
