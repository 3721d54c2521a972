//! Carries over the messages that still wait: for a delay level, for a timer, or for their transaction to end.
//!
//! Gantry keeps them in hidden topics of the same names, but knows in other ways which are done.

use gantry_broker::BrokerConfig;
use gantry_broker::offline::{self, HALF_TOPIC, LEVEL_TOPIC, Lane, TIMER_TOPIC};
use gantry_protocol::property;
use gantry_protocol::record::{MAX_PROPERTIES_BYTES, NewMessage, Record};

use crate::apache::Source;
use crate::apache::log::Entry;
use crate::apache::pops::{self, Pops};
use crate::apache::tables::Tables;
use crate::apache::timers::Timers;
use crate::apache::transactions::{self, Transactions};
use crate::error::Result;
use crate::report::Report;
use crate::writer::Writer;

pub struct Waiting<'a> {
    source: &'a Source,
    tables: &'a Tables,
    timers: Timers,
    transactions: Transactions,
    pops: Pops,
    counts: Counts,
    now_ms: i64,
}

#[derive(Default)]
struct Counts {
    delays: u64,
    timers: u64,
    /// Delays whose due time was worked out from the default levels.
    guessed: u64,
    /// Those without a due time or a destination, or with no room for another property.
    unfit: u64,
}

impl<'a> Waiting<'a> {
    pub fn new(source: &'a Source, tables: &'a Tables, now_ms: i64) -> Result<Self> {
        let transactions =
            Transactions::new(tables.progress(HALF_TOPIC, transactions::CHECKER_GROUP, 0).unwrap_or_default());
        let timers = Timers::read(&source.root)?;
        Ok(Self { source, tables, timers, transactions, pops: Pops::default(), counts: Counts::default(), now_ms })
    }

    /// Returns whether the record is in a topic that only Apache's broker reads.
    pub fn see(&mut self, Entry { record, bytes }: &Entry<'_>, writer: &mut Writer) -> Result<bool> {
        match record.topic {
            LEVEL_TOPIC => self.see_delay(record, writer)?,
            TIMER_TOPIC => self.see_timer(record, writer)?,
            HALF_TOPIC => self.transactions.see_half(record, bytes.len()),
            transactions::ENDS_TOPIC => self.transactions.see_ends(record),
            topic if topic.starts_with(pops::NOTES_PREFIX) => {
                if Some(record.placement.queue_offset)
                    > self.tables.progress(topic, pops::REVIVER_GROUP, record.queue_id)
                {
                    self.pops.see_note(record);
                }
            }
            _ => {
                self.transactions.see_message(record);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn see_delay(&mut self, record: &Record<'_>, writer: &mut Writer) -> Result<()> {
        if record.placement.queue_offset < self.tables.first_delayed(record.queue_id) {
            return Ok(());
        }
        let due_ms = self.due_by_level(record)?.to_string();
        let edits = [(property::TIMER_DUE_MS, Some(&due_ms[..]))];
        let lane = Lane::Level(record.queue_id).queue();
        self.counts.delays += self.counts.hold(record, lane, &edits, record.placement.stored_ms, writer)?;
        Ok(())
    }

    /// The store does not have the broker's levels, but the queue has what came of them.
    fn due_by_level(&mut self, record: &Record<'_>) -> Result<i64> {
        let (at, stored_ms) = (record.placement.queue_offset, record.placement.stored_ms);
        let queue = self.source.queues.get(LEVEL_TOPIC, record.queue_id).filter(|queue| queue.range.contains(&at));
        if let Some(pointer) = queue.map(|queue| queue.pointer(at)).transpose()?.filter(|it| it.code >= stored_ms) {
            return Ok(pointer.code);
        }
        self.counts.guessed += 1;
        let levels = BrokerConfig::default().delay_levels;
        let delay = levels.get(record.queue_id as usize).or(levels.last()).copied().unwrap_or_default();
        Ok(stored_ms.saturating_add(delay.as_millis() as i64))
    }

    fn see_timer(&mut self, record: &Record<'_>, writer: &mut Writer) -> Result<()> {
        let Some(due_ms) = property::number::<i64>(record.properties, property::TIMER_DUE_MS) else {
            self.counts.unfit += 1;
            return Ok(());
        };
        if !self.timers.is_pending(record.placement, due_ms)? {
            return Ok(());
        }
        if offline::destination(record.properties).is_some_and(|(topic, _)| topic.starts_with(pops::NOTES_PREFIX)) {
            self.pops.see_note(record);
        } else {
            let lane = Lane::for_delay(due_ms.saturating_sub(self.now_ms)).queue();
            self.counts.timers += self.counts.hold(record, lane, &[], record.placement.stored_ms, writer)?;
        }
        Ok(())
    }

    /// Only now is it known which transactions are open.
    pub fn finish(mut self, writer: &mut Writer, report: &mut Report) -> Result<Pops> {
        // Their checks and their age start anew, or they could be given up before a producer has connected.
        let edits = [(property::TRANSACTION_CHECKS, None), (transactions::FIRST_OFFSET, None)];
        let mut buffer = Vec::new();
        for half in self.transactions.into_open() {
            let half = self.source.log.entry_at(half.offset, half.size, &mut buffer)?.record;
            report.open_transactions += self.counts.hold(&half, (HALF_TOPIC, 0), &edits, self.now_ms, writer)?;
        }
        let Counts { delays, timers, guessed, unfit } = self.counts;
        (report.delays, report.timers) = (delays, timers);
        if guessed > 0 {
            report
                .warnings
                .push(format!("{guessed} delays have no due time in the store, and get the default levels'"));
        }
        if let overdue @ 1.. = self.timers.overdue {
            let why = "with timerRocksDBEnable, Apache has fired them already";
            report.warnings.push(format!("overdue timers that the wheel has not seen fire at once ({why}): {overdue}"));
        }
        if unfit > 0 {
            report.leave(format_args!("{unfit} waiting messages whose properties are malformed or too long"));
        }
        Ok(self.pops)
    }
}

impl Counts {
    /// Returns how many messages that has added.
    fn hold(
        &mut self,
        record: &Record<'_>,
        (topic, queue_id): (&str, u32),
        edits: &[(&str, Option<&str>)],
        stored_ms: i64,
        writer: &mut Writer,
    ) -> Result<u64> {
        let properties = &property::edited(record.properties, edits);
        if properties.len() > MAX_PROPERTIES_BYTES || offline::destination(properties).is_none() {
            self.unfit += 1;
            return Ok(0);
        }
        writer.hold(NewMessage { topic, queue_id, properties, ..record.as_new() }, stored_ms).map(|()| 1)
    }
}
