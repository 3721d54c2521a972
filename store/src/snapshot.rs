//! The state at one committed, synced offset, so that a start replays only what came after.

use gantry_protocol::VolumeId;
use serde::{Deserialize, Serialize};

use crate::disk::Dir;
use crate::envelope::{self, Magic};
use crate::state::{Machine, State};
use crate::{Result, StoreError};

/// Two copies, because once the log's beginning has expired nothing else can bring this state back.
pub(crate) const NAMES: [&str; 2] = ["snapshot", "snapshot.copy"];
const MAGIC: &Magic = b"GANTRYSN";

#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot<S> {
    pub volume: VolumeId,
    pub state: S,
}

pub(crate) fn encode<M: Machine>(volume: VolumeId, state: &State<M>) -> Result<Vec<u8>> {
    Ok(envelope::seal(MAGIC, &serde_json::to_vec(&Snapshot { volume, state })?))
}

/// `None` if the bytes are damaged.
pub(crate) fn decode<M: Machine>(bytes: &[u8], origin: &std::path::Path) -> Result<Option<Snapshot<State<M>>>> {
    let Some(payload) = envelope::open(MAGIC, bytes, origin)? else { return Ok(None) };
    let unreadable = |error| StoreError::DamagedFile {
        file: origin.to_owned(),
        reason: format!("this version of Gantry cannot read it: {error}"),
    };
    let snapshot: Snapshot<State<M>> = serde_json::from_slice(payload).map_err(unreadable)?;
    Ok(snapshot.state.is_possible().then_some(snapshot))
}

pub(crate) fn write(dir: &Dir, bytes: &[u8]) -> Result<()> {
    NAMES.iter().try_for_each(|name| dir.replace(name, bytes))
}

pub(crate) struct Found<M> {
    pub newest: Option<Snapshot<State<M>>>,
    /// How many of the copies exist, sound or not.
    pub files: usize,
    /// Whether both copies are sound and equal.
    pub intact: bool,
}

pub(crate) fn read<M: Machine>(dir: &Dir) -> Result<Found<M>> {
    let copies = [dir.read(NAMES[0])?, dir.read(NAMES[1])?];
    let mut found = Found { newest: None, files: copies.iter().flatten().count(), intact: copies[0] == copies[1] };
    // The first copy is always written first, so it is never the older.
    for (name, bytes) in NAMES.iter().zip(&copies) {
        let Some(bytes) = bytes else { continue };
        found.newest = decode(bytes, &dir.path_of(name))?;
        if found.newest.is_some() {
            return Ok(found);
        }
        tracing::warn!(file = ?dir.path_of(name), "a snapshot file is damaged");
    }
    found.intact = false;
    Ok(found)
}
