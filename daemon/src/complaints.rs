//! Peers and clients retry for ever, and the log should not say so several times a second.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const REPEAT_AFTER: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 32;

/// Logs each warning once a minute at most, and only so many different ones.
#[derive(Default)]
pub struct Complaints {
    recent: Mutex<Vec<(String, Instant)>>,
}

impl Complaints {
    pub fn warn(&self, complaint: impl Display) {
        let (text, now) = (printable(&complaint.to_string()), Instant::now());
        let mut recent = self.recent.lock();
        recent.retain(|(_, at)| now < *at + REPEAT_AFTER);
        if recent.len() >= MAX_REMEMBERED || recent.iter().any(|(earlier, _)| *earlier == text) {
            tracing::debug!("{text}");
        } else {
            tracing::warn!("{text}");
            recent.push((text, now));
        }
    }

    /// Only what someone has to mend is worth a warning.
    pub fn connection_failed(&self, peer: SocketAddr, error: &io::Error) {
        match error.kind() {
            io::ErrorKind::InvalidData | io::ErrorKind::OutOfMemory => {
                self.warn(format_args!("closing a connection from {}: {error}", peer.ip()));
            }
            _ => tracing::debug!(%peer, %error, "a connection failed"),
        }
    }
}

/// Text from a peer or from the API server, with its control characters escaped.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
