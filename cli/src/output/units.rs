//! Amounts and times, as people read them.

use std::fmt::Display;

use k8s_openapi::jiff::Timestamp;

pub fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

/// `1 queue`, `2 queues`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Nothing for `None`.
pub fn maybe(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn bytes(amount: u64) -> String {
    match amount.checked_ilog(1024).unwrap_or(0).min(4) {
        0 => format!("{amount}B"),
        power => format!("{:.1}{}i", amount as f64 / 1024_f64.powi(power as i32), &"-KMGT"[power as usize..][..1]),
    }
}

/// In its two largest units.
pub fn span(ms: i64) -> String {
    match ms.max(0) / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// In UTC, as the servers log it.
pub fn time(ms: i64) -> String {
    Timestamp::from_millisecond(ms).map_or_else(|_| ms.to_string(), |time| format!("{time:.3}"))
}

pub fn ago(ms: Option<i64>) -> String {
    maybe(ms.map(|ms| format!("{} ago", span(now_ms().saturating_sub(ms)))))
}
