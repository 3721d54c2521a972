//! Reads a stopped Apache RocketMQ store into a new Gantry store.
//!
//! One pass over the log of the `apache` store shows each record to `waiting` and to `messages`, which give the
//! `writer` what is to be kept. Then the new store is read back, and compared with the writer's `tally`. Memory grows
//! with the number of queues, open transactions and `retries` of pops, and not with the log.

mod apache;
mod error;
mod messages;
mod offsets;
mod report;
mod retries;
mod tally;
mod target;
mod waiting;
mod writer;

use std::path::PathBuf;

use gantry_broker::offline::{self, Import};

use crate::apache::Source;
use crate::apache::log::Ending;
use crate::apache::tables::Tables;
pub use crate::apache::transactions::CHECKER_GROUP;
pub use crate::error::{Flaw, ImportError, Result};
use crate::messages::Messages;
pub use crate::report::Report;
use crate::tally::Tally;
use crate::target::Target;
use crate::waiting::Waiting;
use crate::writer::Writer;

const LIGHT_QUEUE_PREFIX: &str = "%LMQ%";

pub struct Job {
    /// The Apache broker's `storePathRootDir`.
    pub source: PathBuf,
    /// Its `storePathCommitLog`, if that is set.
    pub log_dirs: Vec<PathBuf>,
    pub target: PathBuf,
    /// Whether to keep what lies before damage, rather than fail.
    pub stop_at_damage: bool,
    pub now_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Copying,
    Indexing,
    Checking,
}

impl Job {
    /// `progress` is given how many bytes of a step are done, and of about how many.
    pub fn run(&self, mut progress: impl FnMut(Step, u64, u64)) -> Result<Report> {
        let (source, mut report) = (Source::open(&self.source, &self.log_dirs)?, Report::default());
        let tables = Tables::read(&source.root, &mut report)?;
        let target = Target::claim(&self.target, self.log_dirs.iter().chain([&self.source]))?;
        target.require_room(source.log_bytes())?;
        let filled = self.copy(&source, &tables, &mut report, &mut progress).and_then(|written| {
            report.log_bytes = self.check(&written, |done| progress(Step::Checking, done, source.log_bytes()))?;
            Ok(())
        });
        match filled {
            Ok(()) => target.release().map(|()| report),
            Err(error) => {
                // The cause matters more than a failure to tidy up, which the next import repeats.
                let _ = target.clear();
                Err(error)
            }
        }
    }

    fn copy(
        &self,
        source: &Source,
        tables: &Tables,
        report: &mut Report,
        progress: &mut impl FnMut(Step, u64, u64),
    ) -> Result<Tally> {
        let import = &tables.import;
        (report.topics, report.groups) = (import.topics.len(), import.groups.len());
        let mut writer = Writer::create(&self.target, Import { offsets: Default::default(), ..import.clone() })?;
        let mut messages = Messages::new(source, import.topics.iter().map(|it| it.topic_name.clone()), &writer)?;
        let mut waiting = Waiting::new(source, tables, self.now_ms)?;
        let (start, total) = (source.log.start(), source.log_bytes());
        let mut read_to = start;
        let scanned = source.log.scan(|entry| {
            read_to = entry.record.placement.log_offset + entry.bytes.len() as u64;
            progress(Step::Copying, entry.record.placement.log_offset.since(start), total);
            if waiting.see(&entry, &mut writer)? { Ok(()) } else { messages.see(&entry, &mut writer) }
        });
        self.judge(source, scanned, &messages, report)?;
        describe(source, report);
        let (mut pops, mut offsets) = (waiting.finish(&mut writer, report)?, import.offsets.clone());
        retries::trace(source, read_to, &mut offsets, &mut pops, report)?;
        let ends = messages.finish(|topic| tables.known_topics.contains(topic), report);
        progress(Step::Indexing, total, total);
        writer.finish(offsets::fit(offsets, &ends, pops, report), &tables.modes)
    }

    /// Whether the import can go on from where the records have ended.
    fn judge(
        &self,
        source: &Source,
        scanned: Result<Ending>,
        messages: &Messages<'_>,
        report: &mut Report,
    ) -> Result<()> {
        let judged = scanned.and_then(|ending| source.judge(ending)).and_then(|torn| match messages.missing().min() {
            Some((at, missing)) => Err(ImportError::Damaged(source.log.flaw_at(at, format!("it lacks {missing}")))),
            None => Ok(torn),
        });
        match judged {
            Ok(None) => {}
            Ok(Some(Flaw { file, byte, reason })) => {
                report.leave(format_args!(
                    "the torn tail of {file:?} from byte {byte}, which Apache would cut too: {reason}"
                ));
            }
            Err(ImportError::Damaged(flaw)) if self.stop_at_damage => {
                report.leave(format_args!("all that follows this place: {flaw}"));
                report.leave_named("messages after that place", messages.missing().map(|(_, missing)| missing));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Returns the size of the new log.
    fn check(&self, written: &Tally, mut progress: impl FnMut(u64)) -> Result<u64> {
        let mut found = Tally::default();
        let verdict = offline::verify(&self.target, |record| {
            progress(record.placement.log_offset.0);
            found.add(record);
        })?;
        let damage = verdict.damage.first().map(ToString::to_string);
        match damage.or(verdict.blemishes.into_iter().next()).or_else(|| written.difference(&found)) {
            Some(problem) => Err(ImportError::Check(problem)),
            None => Ok(verdict.log.end.0),
        }
    }
}

fn describe(source: &Source, report: &mut Report) {
    let light = source.queues.0.keys().filter(|topic| topic.starts_with(LIGHT_QUEUE_PREFIX));
    report.leave_named("light queues (LMQ), whose messages stay in their parent topics", light);
    if source.root.join("kvStore").exists() {
        report.leave("pops in flight, if there were any: popConsumerKVServiceEnable keeps them in RocksDB");
    }
    if !source.was_stopped() {
        let warning = "the broker was not stopped in good order, so what it delivered in its last seconds comes again";
        report.warnings.push(warning.into());
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddrV4;

    use gantry_protocol::record::{Placement, Record};
    use gantry_protocol::{LogOffset, QueueOffset};

    pub fn record(topic: &'static str, at: u64, log_offset: u64, properties: &'static str) -> Record<'static> {
        let host = SocketAddrV4::new(0.into(), 0);
        Record {
            topic,
            queue_id: 0,
            placement: Placement { queue_offset: QueueOffset(at), log_offset: LogOffset(log_offset), stored_ms: 0 },
            flag: 0,
            sys_flag: 0,
            born_ms: 0,
            born_host: host,
            store_host: host,
            reconsume_times: 0,
            body: b"",
            properties: properties.as_bytes(),
        }
    }
}
