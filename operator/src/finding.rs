//! The reason and message of a condition.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub reason: &'static str,
    pub message: String,
}

impl Finding {
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    /// The reason of the first, and the messages of all.
    pub fn joined(findings: &[Self]) -> Option<Self> {
        let messages: Vec<_> = findings.iter().map(|finding| finding.message.trim_end_matches('.')).collect();
        Some(Self::new(findings.first()?.reason, messages.join("; ")))
    }
}

/// A count with one significant digit, so that a status does not change with every message.
pub fn roughly(count: u64) -> String {
    let unit = 10_u64.pow(count.max(1).ilog10());
    if unit == 1 { count.to_string() } else { format!("{} or more", count / unit * unit) }
}
