//! Decides which segments may go, and when the disk is too full for more messages.

use std::time::{Duration, SystemTime};

use gantry_protocol::LogOffset;

use crate::Space;

#[derive(Clone, Copy, Debug)]
pub struct RetentionPolicy {
    /// A segment goes once its last write is this old, consumed or not.
    pub max_age: Duration,
    /// Above either of these limits, consumed segments go early.
    pub max_log_bytes: Option<u64>,
    pub max_disk_percent: u8,
    /// Lets the size limits take unconsumed segments too.
    pub delete_unconsumed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SealedSegment {
    pub end: LogOffset,
    pub bytes: u64,
    pub modified: SystemTime,
}

/// Where the log should start by each rule.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    pub by_age: LogOffset,
    pub by_size: LogOffset,
}

impl RetentionPolicy {
    pub(crate) fn limits(&self, segments: &[SealedSegment], log_bytes: u64, space: Space, now: SystemTime) -> Limits {
        let expired =
            |segment: &&SealedSegment| now.duration_since(segment.modified).is_ok_and(|age| age >= self.max_age);
        let by_age = segments.iter().take_while(expired).last().map_or(LogOffset(0), |segment| segment.end);

        let allowed_use = space.total / 100 * u64::from(self.max_disk_percent);
        let over_disk = space.total.saturating_sub(space.free).saturating_sub(allowed_use);
        let mut excess = over_disk.max(log_bytes.saturating_sub(self.max_log_bytes.unwrap_or(u64::MAX)));
        let mut by_size = LogOffset(0);
        for segment in segments {
            if excess == 0 {
                break;
            }
            excess = excess.saturating_sub(segment.bytes);
            by_size = segment.end;
        }
        Limits { by_age, by_size }
    }
}

impl Limits {
    /// The new start of the log, given the offset of the oldest message that must not go for size.
    pub fn start(&self, segments: &[SealedSegment], protected_from: LogOffset) -> LogOffset {
        let bound = self.by_size.min(protected_from);
        let by_size = segments.iter().map(|segment| segment.end).take_while(|&end| end <= bound).last();
        self.by_age.max(by_size.unwrap_or_default())
    }
}

/// Stops messages before the disk is really full, so that offsets, epochs and snapshots still fit.
#[derive(Debug, Default)]
pub(crate) struct SpaceGuard {
    reserve: Option<u64>,
    full: bool,
    measured_ms: i64,
    written_since: u64,
}

impl SpaceGuard {
    const MEASURE_EVERY_MS: u64 = 100;
    const MEASURE_EVERY_BYTES: u64 = 1 << 20;

    pub fn new(reserve: Option<u64>) -> Self {
        Self { reserve, ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    pub fn wrote(&mut self, bytes: u64) {
        self.written_since += bytes;
    }

    pub fn is_stale(&self, now_ms: i64) -> bool {
        now_ms.abs_diff(self.measured_ms) >= Self::MEASURE_EVERY_MS || self.written_since >= Self::MEASURE_EVERY_BYTES
    }

    pub fn measured(&mut self, space: Space, now_ms: i64) {
        let reserve = space.reserve(self.reserve);
        // Resuming takes more room than stopping did, so that sends do not flap.
        self.full = space.free < if self.full { reserve.saturating_add(reserve / 4) } else { reserve };
        (self.measured_ms, self.written_since) = (now_ms, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const ROOMY: Space = Space { total: 10_000, free: 9_000 };
    const POLICY: RetentionPolicy = RetentionPolicy {
        max_age: Duration::from_secs(72 * 3600),
        max_log_bytes: None,
        max_disk_percent: 75,
        delete_unconsumed: false,
    };

    /// Segments of 100 bytes with these ages in hours, and 50 bytes in the active one.
    fn start(policy: RetentionPolicy, ages: &[u32], space: Space, protected_from: u64) -> u64 {
        let now = SystemTime::UNIX_EPOCH + 1000 * HOUR;
        let segment =
            |(n, &age): (u64, &u32)| SealedSegment { end: LogOffset(100 * n), bytes: 100, modified: now - age * HOUR };
        let segments: Vec<_> = (1..).zip(ages).map(segment).collect();
        let limits = policy.limits(&segments, 100 * ages.len() as u64 + 50, space, now);
        limits.start(&segments, LogOffset(protected_from)).0
    }

    #[test]
    fn old_segments_go_even_if_unconsumed_but_only_from_the_front() {
        assert_eq!(start(POLICY, &[80, 72, 71, 80], ROOMY, 0), 200);
        assert_eq!(start(POLICY, &[71, 80], ROOMY, 0), 0);
    }

    #[test]
    fn consumed_segments_stay_while_there_is_room() {
        assert_eq!(start(POLICY, &[1, 1, 1], ROOMY, u64::MAX), 0);
    }

    #[test]
    fn size_limits_take_only_as_much_as_they_need() {
        let small = RetentionPolicy { max_log_bytes: Some(250), ..POLICY };
        assert_eq!(start(small, &[1, 1, 1, 1], ROOMY, u64::MAX), 200);
        assert_eq!(start(POLICY, &[1, 1, 1, 1], Space { total: 10_000, free: 2_250 }, u64::MAX), 300);
    }

    #[test]
    fn size_limits_stop_before_the_segment_with_the_first_unconsumed_message() {
        assert_eq!(start(POLICY, &[1, 1, 1, 1], Space { total: 10_000, free: 0 }, 299), 200);
    }

    #[test]
    fn sends_resume_at_a_higher_mark_than_the_one_that_stopped_them() {
        let mut guard = SpaceGuard::new(Some(100));
        let verdicts = [100, 99, 124, 125, 100].map(|free| {
            guard.measured(Space { total: 1000, free }, 0);
            guard.is_full()
        });
        assert_eq!(verdicts, [false, true, true, false, false]);
    }
}
