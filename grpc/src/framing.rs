//! What must be known of gRPC's own framing before tonic has decoded a message.

use std::time::Duration;

/// A flag and a length come before each message.
const PREFIX_LEN: usize = 5;

/// Follows a stream of messages, without keeping any.
#[derive(Default)]
pub struct Framing {
    /// In the current message, with its prefix.
    position: usize,
    /// The last four bytes of its prefix so far.
    declared: u32,
    largest: usize,
    has_ended_one: bool,
}

impl Framing {
    pub fn note(&mut self, mut chunk: &[u8]) {
        while let Some(&first) = chunk.first() {
            let step = match self.position.checked_sub(PREFIX_LEN) {
                None => {
                    self.declared = self.declared << 8 | u32::from(first);
                    1
                }
                Some(seen) => chunk.len().min(self.declared as usize - seen),
            };
            (self.position, chunk) = (self.position + step, &chunk[step..]);
            if self.position >= PREFIX_LEN {
                self.largest = self.largest.max(self.declared as usize);
                if self.position - PREFIX_LEN == self.declared as usize {
                    (self.position, self.has_ended_one) = (0, true);
                }
            }
        }
    }

    /// The greatest length that a message has declared.
    pub fn largest(&self) -> usize {
        self.largest
    }

    pub fn has_ended_one(&self) -> bool {
        self.has_ended_one
    }
}

/// Reads the header `grpc-timeout`.
pub fn timeout(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_found_however_the_stream_is_cut() {
        let stream = [&[0, 0, 0, 0, 2, 9, 9][..], &[0; 5], &[1, 0, 1, 0, 0, 9]].concat();
        for size in 1..stream.len() {
            let (mut framing, mut seen) = (Framing::default(), 0);
            for chunk in stream.chunks(size) {
                framing.note(chunk);
                seen += chunk.len();
                let largest = [(17, 65_536), (5, 2), (0, 0)].into_iter().find(|(from, _)| seen >= *from).unwrap().1;
                assert_eq!((framing.largest(), framing.has_ended_one()), (largest, seen >= 7), "after {seen} bytes");
            }
        }
    }

    #[test]
    fn a_timeout_has_a_number_and_a_unit() {
        assert_eq!(timeout("2999m"), Some(Duration::from_millis(2999)));
        assert_eq!(["", "S", "-1S", "1é", "1x"].map(timeout), [None; 5]);
    }
}
