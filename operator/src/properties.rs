//! Writes `.properties` files.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use gantry_daemon::config::escape;

/// Keys must be plain words. Values may be any text, and read back unchanged.
#[derive(Clone, Debug, Default)]
pub struct Properties(BTreeMap<String, String>);

impl Properties {
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        self.0.insert(key.to_owned(), value.to_string());
        self
    }

    #[must_use]
    pub fn with_any(self, key: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |properties, value| properties.with(key, value))
    }

    #[must_use]
    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(key, _)| is_kept(key)).map(|(key, value)| (key.clone(), value.clone())).collect())
    }
}

impl Display for Properties {
    fn fmt(&self, file: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(key, value)| writeln!(file, "{key}={}", escape(value)))
    }
}
