//! Reads a store's files as they are: it takes no lock and writes nothing, so a broker may be running on them.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gantry_protocol::record::Record;
use gantry_protocol::{LogOffset, QueueOffset};

use crate::checkpoint::{self, Checkpoint};
use crate::disk::{Dir, RealDisk};
use crate::entry::{self, Decoder};
use crate::log::Log;
use crate::log::frame::{Frame, kind};
use crate::queue::{ByQueue, Pointer, Queue, QueueFiles};
use crate::recovery::{self, SEEDING};
use crate::state::{Machine, State};
use crate::{Result, StoreError, snapshot};

const POINTERS_PER_READ: u64 = 1 << 14;

pub struct Inspection {
    root: Dir,
}

/// What one frame of the log holds.
pub enum Content<'a> {
    Message(Record<'a>),
    /// Each of these is JSON.
    Epoch(&'a [u8]),
    Expiry(&'a [u8]),
    Change(&'a [u8]),
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// What is retained, up to a torn tail.
    pub log: Range<LogOffset>,
    pub messages: u64,
    pub queues: usize,
    /// What has cost data, or keeps a broker from starting.
    pub damage: Vec<StoreError>,
    /// What a broker mends by itself.
    pub blemishes: Vec<String>,
}

/// What the log holds of one queue.
#[derive(Default)]
struct Found {
    messages: u64,
    /// Of the pointers that should be in the queue's files.
    filed: crc32fast::Hasher,
}

impl Inspection {
    pub fn of(root: &Path) -> Result<Self> {
        Self::on(Dir::new(Arc::new(RealDisk::READ_ONLY), root.to_owned())?)
    }

    pub(crate) fn on(root: Dir) -> Result<Self> {
        let has_snapshot = root.list()?.iter().any(|name| snapshot::NAMES.contains(&name.as_str()));
        if !has_snapshot && Checkpoint::read(&root)?.is_none() {
            return Err(StoreError::NoStore(root.path().to_owned()));
        }
        Ok(Self { root })
    }

    /// Lends `visit` each frame from `from` on until it returns `false`. Returns the damage that had to be skipped.
    ///
    /// It needs nothing but the log, and also shows what is not committed.
    pub fn read(
        &self,
        from: LogOffset,
        mut visit: impl FnMut(LogOffset, Content<'_>) -> bool,
    ) -> Result<Vec<StoreError>> {
        let log = self.log()?;
        let start = log.segment_base(from).or(log.first_segment()).unwrap_or_default();
        scan_past_damage(&log, start..log.end(), |entry| {
            for frame in entry.iter().filter(|frame| frame.offset >= from) {
                let content = match frame.kind {
                    kind::EPOCH => Content::Epoch(frame.payload),
                    kind::EXPIRY => Content::Expiry(frame.payload),
                    kind::CHANGE => Content::Change(frame.payload),
                    _ => Content::Message(entry::record_in(frame)?),
                };
                if !visit(frame.offset, content) {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    /// Does what a start would, and then reads all that is retained. `visit` gets each message that a queue holds.
    pub fn verify<M: Machine>(&self, mut visit: impl FnMut(&Record<'_>)) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        if self.root.open(SEEDING)?.is_some() {
            let reason = "the store is a copy of a master's that has not finished, and a start empties it".into();
            verdict.damage.push(StoreError::DamagedFile { file: self.root.path_of(SEEDING), reason });
            return Ok(verdict);
        }
        let (log, state) = match self.recover::<M>(&mut verdict) {
            Ok(recovered) => recovered,
            Err(error @ (StoreError::Io { .. } | StoreError::NewerFormat { .. })) => return Err(error),
            Err(damage) => return Ok(Verdict { damage: vec![damage], ..verdict }),
        };
        let (mut found, mut decoder, mut decoded) = (ByQueue::<Found>::default(), Decoder::default(), Vec::new());
        let mut damage = scan_past_damage(&log, verdict.log.clone(), |entry| {
            decoded.clear();
            decoder.decode::<M::Change>(entry, &mut decoded)?;
            for frame in entry.iter().filter(|frame| frame.kind == kind::MESSAGE && frame.offset < state.applied) {
                let (record, pointer) = entry::message_in(frame)?;
                let Some((topic, queues)) = state.queues.get_key_value(record.topic) else { continue };
                let at = record.placement.queue_offset;
                // A deleted topic of the same name has left messages too.
                let holds = |queue: &&Queue| frame.offset >= queue.birth.0 && queue.range().contains(&at);
                let Some(queue) = queues.get(&record.queue_id).filter(holds) else { continue };
                let found = found.entry(topic.clone()).or_default().entry(record.queue_id).or_default();
                found.messages += 1;
                if queue.filed().contains(&at) {
                    fold(&mut found.filed, &pointer);
                }
                verdict.messages += 1;
                visit(&record);
            }
            Ok(true)
        })?;
        // The replay has reported its own place already.
        damage.retain(|new| verdict.damage.iter().all(|known| known.to_string() != new.to_string()));
        verdict.damage.splice(..0, damage);
        self.verify_queues(&state, found, &mut verdict)?;
        Ok(verdict)
    }

    fn recover<M: Machine>(&self, verdict: &mut Verdict) -> Result<(Log, State<M>)> {
        // In this order, none of them is ahead of the next, whatever a broker writes meanwhile.
        let (snapshots, marks) = (snapshot::read::<M>(&self.root)?, Checkpoint::read(&self.root)?);
        let log = self.log()?;
        let mut replayed = recovery::replay(&self.root, &log, snapshots, marks.unwrap_or_default())?;
        let mut end = replayed.end;
        match replayed.has_torn_tail(&self.root, &log, marks) {
            Ok(false) => {}
            Ok(true) => {
                verdict.blemishes.push(format!("the log has a torn tail from offset {end}, which a start cuts"))
            }
            Err(damage) => {
                verdict.damage.push(damage);
                end = log.end();
            }
        }
        if !replayed.saved.intact {
            verdict.blemishes.push("a copy of the snapshot is missing, old or damaged, and is written anew".into());
        }
        if marks.is_none() {
            verdict.blemishes.push(format!("the {} is missing or damaged, and is written anew", checkpoint::NAME));
        }
        verdict.log = replayed.state.start..end;
        Ok((log, replayed.state))
    }

    fn verify_queues<M: Machine>(
        &self,
        state: &State<M>,
        mut found: ByQueue<Found>,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let (files, is_log_sound) = (QueueFiles::new(self.root.subdir("consumequeue")?), verdict.damage.is_empty());
        for (topic, queue_id, queue) in state.all_queues() {
            verdict.queues += 1;
            let found = found.get_mut(topic).and_then(|queues| queues.remove(&queue_id)).unwrap_or_default();
            let (expected, name) = (queue.max.since(queue.min), format!("queue {queue_id} of topic {topic}"));
            if found.messages != expected {
                // Damage explains it, and would be repeated for every queue.
                let reason = format!("it holds {} messages of {name}, which has {expected}", found.messages);
                let file = self.root.path_of("commitlog");
                verdict.damage.extend(is_log_sound.then_some(StoreError::DamagedFile { file, reason }));
                continue;
            }
            match fold_files(&files, queue) {
                Ok(sum) if sum == found.filed.finalize() => {}
                Ok(_) => {
                    let reason = format!("the files of {name} disagree with the log; remove it while no broker runs");
                    verdict.damage.push(StoreError::DamagedFile { file: self.root.path_of("consumequeue"), reason });
                }
                Err(flaw @ StoreError::DamagedFile { .. }) => {
                    verdict.blemishes.push(format!("{name} is rebuilt from the log when it is read: {flaw}"));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn log(&self) -> Result<Log> {
        Log::open(self.root.subdir("commitlog")?, 0)
    }
}

/// Goes on with the next segment after damage, and returns each place. It ends early if `visit` returns `false`.
fn scan_past_damage(
    log: &Log,
    Range { start: mut from, end }: Range<LogOffset>,
    mut visit: impl FnMut(&[Frame<'_>]) -> Result<bool>,
) -> Result<Vec<StoreError>> {
    let (mut damage, mut is_wanted) = (Vec::new(), true);
    while from < end && is_wanted {
        let until = log.next_segment_base(from).map_or(end, |next| next.min(end));
        let scanned = log.scan(from, until, |entry| {
            is_wanted = is_wanted && visit(entry)?;
            Ok(())
        });
        match scanned {
            Err(flaw @ (StoreError::Damaged { .. } | StoreError::UnknownEntry { .. })) => {
                damage.extend(is_wanted.then_some(flaw));
            }
            other => other?,
        }
        from = until;
    }
    Ok(damage)
}

fn fold_files(files: &QueueFiles, queue: &Queue) -> Result<u32> {
    let (mut sum, filed) = (crc32fast::Hasher::new(), queue.filed());
    for first in (filed.start.0..filed.end.0).step_by(POINTERS_PER_READ as usize).map(QueueOffset) {
        let pointers = files.read(queue.birth, first..filed.end.min(first + POINTERS_PER_READ))?;
        pointers.iter().for_each(|pointer| fold(&mut sum, pointer));
    }
    Ok(sum.finalize())
}

/// Each pointer's own checksum covers the rest.
fn fold(sum: &mut crc32fast::Hasher, pointer: &Pointer) {
    sum.update([pointer.offset.0, pointer.stored_ms as u64].map(u64::to_be_bytes).as_flattened());
}
