//! How each kind of value is written. A server adds a kind of its own by implementing [`Syntax`].

use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// Finding repeats takes the square of this.
const MAX_LIST_ITEMS: usize = 4096;

pub trait Syntax<T> {
    /// The error says what is expected, and leaves out `text`, which the loader quotes safely.
    fn parse(&self, text: &str) -> Result<T, String>;

    /// Text that `parse` turns into the same value.
    fn print(&self, value: &T) -> String;
}

/// `true` or `false`, in any case. Java reads every other word as false; here that is an error.
pub struct Flag;

impl Syntax<bool> for Flag {
    fn parse(&self, text: &str) -> Result<bool, String> {
        text.to_ascii_lowercase().parse().map_err(|_| "expected true or false".to_owned())
    }

    fn print(&self, value: &bool) -> String {
        value.to_string()
    }
}

/// A whole number within a range.
pub struct Number<T>(pub RangeInclusive<T>);

impl<T: FromStr + Display + PartialOrd> Syntax<T> for Number<T> {
    fn parse(&self, text: &str) -> Result<T, String> {
        let number = text.parse().ok().filter(|number| self.0.contains(number));
        number.ok_or_else(|| format!("expected a whole number from {} to {}", self.0.start(), self.0.end()))
    }

    fn print(&self, value: &T) -> String {
        value.to_string()
    }
}

/// A number of bytes within a range, with an optional binary unit: `4096`, `4Ki`, `128MiB`.
pub struct ByteCount<T>(pub RangeInclusive<T>);

impl<T: TryFrom<u64> + Display + PartialOrd> Syntax<T> for ByteCount<T> {
    fn parse(&self, text: &str) -> Result<T, String> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit = unit.trim_start();
        let power =
            ["", "Ki", "Mi", "Gi", "Ti"].iter().position(|&name| name == unit.strip_suffix('B').unwrap_or(unit));
        power
            .and_then(|power| digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power)))
            .and_then(|bytes| T::try_from(bytes).ok())
            .filter(|bytes| self.0.contains(bytes))
            .ok_or_else(|| {
                format!(
                    "expected {} to {} bytes, as digits alone or with KiB, MiB or GiB",
                    self.0.start(),
                    self.0.end()
                )
            })
    }

    fn print(&self, value: &T) -> String {
        value.to_string()
    }
}

/// A duration, written as a whole number of some unit. Made by [`millis`], [`seconds`] or [`hours`].
pub struct Time {
    unit: Duration,
    unit_name: &'static str,
    range: RangeInclusive<u32>,
}

pub fn millis(range: RangeInclusive<u32>) -> Time {
    Time { unit: Duration::from_millis(1), unit_name: "milliseconds", range }
}

pub fn seconds(range: RangeInclusive<u32>) -> Time {
    Time { unit: Duration::from_secs(1), unit_name: "seconds", range }
}

pub fn hours(range: RangeInclusive<u32>) -> Time {
    Time { unit: Duration::from_hours(1), unit_name: "hours", range }
}

impl Syntax<Duration> for Time {
    fn parse(&self, text: &str) -> Result<Duration, String> {
        let count = Number(self.range.clone()).parse(text).map_err(|problem| format!("{problem} ({})", self.unit_name));
        Ok(self.unit * count?)
    }

    fn print(&self, value: &Duration) -> String {
        (value.as_millis() / self.unit.as_millis()).to_string()
    }
}

/// One of a few words, in any case.
pub struct OneOf<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Syntax<T> for OneOf<T> {
    fn parse(&self, text: &str) -> Result<T, String> {
        let found = self.0.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        found.map(|&(_, value)| value).ok_or_else(|| {
            format!("expected one of {}", self.0.iter().map(|&(word, _)| word).collect::<Vec<_>>().join(", "))
        })
    }

    fn print(&self, value: &T) -> String {
        self.0.iter().find(|(_, known)| known == value).map_or("", |&(word, _)| word).to_owned()
    }
}

/// Text on one line, as a `String` or a `PathBuf`.
pub struct Text;

impl Syntax<String> for Text {
    fn parse(&self, text: &str) -> Result<String, String> {
        if text.is_empty() {
            Err("expected a value; remove the line to use the default".to_owned())
        } else if text.contains(char::is_control) {
            Err(r"it holds a control character; write \\ for a backslash".to_owned())
        } else {
            Ok(text.to_owned())
        }
    }

    fn print(&self, value: &String) -> String {
        value.clone()
    }
}

impl Syntax<PathBuf> for Text {
    fn parse(&self, text: &str) -> Result<PathBuf, String> {
        if text.starts_with("~/") {
            return Err("~ is not expanded; write the whole path".to_owned());
        }
        Syntax::<String>::parse(self, text).map(PathBuf::from)
    }

    fn print(&self, value: &PathBuf) -> String {
        value.to_string_lossy().into_owned()
    }
}

/// An IPv4 or IPv6 address.
pub struct Ip;

impl Syntax<IpAddr> for Ip {
    fn parse(&self, text: &str) -> Result<IpAddr, String> {
        text.parse().map_err(|_| "expected an IP address, such as 0.0.0.0 or 127.0.0.1".to_owned())
    }

    fn print(&self, value: &IpAddr) -> String {
        value.to_string()
    }
}

/// Empty for `None`.
pub struct Optional<S>(pub S);

impl<T, S: Syntax<T>> Syntax<Option<T>> for Optional<S> {
    fn parse(&self, text: &str) -> Result<Option<T>, String> {
        if text.is_empty() { Ok(None) } else { self.0.parse(text).map(Some) }
    }

    fn print(&self, value: &Option<T>) -> String {
        value.as_ref().map(|value| self.0.print(value)).unwrap_or_default()
    }
}

/// Items between commas or semicolons; printed with the given one. Blanks, empty items and repeats are dropped.
pub struct List<S>(pub char, pub S);

impl<T: PartialEq, S: Syntax<T>> Syntax<Vec<T>> for List<S> {
    fn parse(&self, text: &str) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        for (count, item) in
            text.split([',', ';', '，', '；']).map(str::trim).filter(|item| !item.is_empty()).enumerate()
        {
            let item = self.1.parse(item)?;
            if count == MAX_LIST_ITEMS {
                return Err(format!("expected at most {MAX_LIST_ITEMS} items"));
            }
            if !items.contains(&item) {
                items.push(item);
            }
        }
        Ok(items)
    }

    fn print(&self, value: &Vec<T>) -> String {
        value.iter().map(|item| self.1.print(item)).collect::<Vec<_>>().join(&self.0.to_string())
    }
}
