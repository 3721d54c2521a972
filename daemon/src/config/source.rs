//! From files and overrides to a checked config, with messages that say where each thing was written.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::{Config, Foreign, properties};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Apache's broker has about 600 keys.
const MAX_SETTINGS: usize = 4096;
const MAX_QUOTED_CHARS: usize = 120;

/// Why a server cannot start with its config. Users' text is escaped.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {path:?}: {reason}")]
    Unreadable { path: PathBuf, reason: io::Error },
    /// Every bad setting, one to a line, so that one edit can fix them all.
    #[error("{}", .0.join("\n"))]
    Invalid(Vec<String>),
}

#[derive(Debug)]
pub struct Loaded<C> {
    pub config: C,
    pub warnings: Vec<String>,
}

impl<C> Loaded<C> {
    /// Logs the warnings and gives up the config.
    pub fn log_warnings(self) -> C {
        for warning in &self.warnings {
            tracing::warn!("{warning}");
        }
        self.config
    }
}

/// Settings from files, flags and the environment. For each key the last one added wins.
#[derive(Debug, Default)]
pub struct Source {
    settings: Vec<Setting>,
}

#[derive(Debug)]
struct Setting {
    /// A file, a flag or a variable.
    origin: String,
    line: Option<usize>,
    key: String,
    value: Result<String, &'static str>,
}

impl Setting {
    fn place(&self) -> String {
        self.line.map_or_else(|| self.origin.clone(), |line| format!("{}:{line}", self.origin))
    }

    fn error(&self, problem: &str) -> String {
        format!("{}: {}: {problem}", self.place(), self.key)
    }
}

impl Source {
    pub fn add_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let bytes = read(path).map_err(|reason| ConfigError::Unreadable { path: path.to_owned(), reason })?;
        self.add_bytes(&path.to_string_lossy(), &bytes)
    }

    /// Adds the content of a file; `name` is for messages.
    pub fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<(), ConfigError> {
        let origin = name.escape_debug().to_string();
        let too_large = |why: &str| Err(ConfigError::Unreadable { path: name.into(), reason: io::Error::other(why) });
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return too_large("it is over 1 MiB, too large for a config file");
        }
        let entries = properties::parse(bytes, MAX_SETTINGS + 1);
        if entries.len() > MAX_SETTINGS {
            return too_large(&format!("it has more than {MAX_SETTINGS} settings, too many for a config file"));
        }
        for properties::Entry { line, key, value } in entries {
            if key.contains('\0') {
                return Err(ConfigError::Invalid(vec![format!("{origin}:{line}: this is binary data, not text")]));
            }
            self.settings.push(Setting { origin: origin.clone(), line: Some(line), key, value });
        }
        Ok(())
    }

    /// Adds one setting from a flag or an environment variable, which `origin` names.
    pub fn add_value(&mut self, origin: &str, key: &str, value: &str) {
        let value = Ok(value.trim().to_owned());
        self.settings.push(Setting { origin: origin.to_owned(), line: None, key: key.to_owned(), value });
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.settings.iter().map(|setting| setting.key.as_str())
    }

    pub fn load<C: Config>(&self) -> Result<Loaded<C>, ConfigError> {
        self.load_over(C::default())
    }

    /// Keys that are not set here keep their values in `config`.
    pub fn load_over<C: Config>(&self, config: C) -> Result<Loaded<C>, ConfigError> {
        let mut loaded = Loaded { config, warnings: Vec::new() };
        let mut errors = Vec::new();
        let winners: HashMap<_, _> = self.settings.iter().map(|setting| (setting.key.as_str(), setting)).collect();
        for setting in &self.settings {
            let winner = winners[setting.key.as_str()];
            if !std::ptr::eq(setting, winner) {
                loaded.warnings.extend(repeated::<C>(setting, winner));
                continue;
            }
            match apply(&mut loaded.config, setting) {
                Ok(warning) => loaded.warnings.extend(warning),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty()
            && let Err(conflict) = loaded.config.finish()
        {
            errors.push(match winners.get(conflict.key) {
                Some(setting) => setting.error(&conflict.problem),
                None => format!("{}: {}", conflict.key, conflict.problem),
            });
        }
        if errors.is_empty() { Ok(loaded) } else { Err(ConfigError::Invalid(errors)) }
    }
}

/// Overriding a file from outside is deliberate; two different values inside one rarely are.
fn repeated<C: Config>(earlier: &Setting, later: &Setting) -> Option<String> {
    let line = later.line.filter(|_| earlier.origin == later.origin && earlier.value != later.value)?;
    let known = C::NAMES.contains(&earlier.key.as_str());
    known.then(|| format!("{}: {} is set again on line {line}, which wins", earlier.place(), earlier.key))
}

/// Applies one setting, which may earn a warning.
fn apply<C: Config>(config: &mut C, setting: &Setting) -> Result<Option<String>, String> {
    let (place, key) = (setting.place(), setting.key.as_str());
    if C::NAMES.contains(&key) {
        let text = setting.value.as_ref().map_err(|problem| setting.error(problem))?;
        let quoted = text.starts_with(['"', '\'', '“', '‘']);
        let outcome = if quoted { Err("write it without quotes".to_owned()) } else { config.set(key, text) };
        let shown = if C::SECRET.contains(&key) { String::new() } else { format!(" {}", quote(text)) };
        outcome.map_err(|problem| setting.error(&format!("bad value{shown}: {problem}")))?;
        return Ok(text.contains("${").then(|| format!("{place}: {key}: ${{...}} is not expanded")));
    }
    let Some(group) = C::FOREIGN.iter().find(|group| group.keys().any(|known| known == key)) else {
        let hint = closest::<C>(key).map(|name| format!("; did you mean {name}?")).unwrap_or_default();
        return Ok(Some(format!("{place}: unknown key {} is ignored{hint}", quote(key))));
    };
    let off = setting.value.as_ref().is_ok_and(|text| text.is_empty() || text.eq_ignore_ascii_case("false"));
    if group.refused_when_on && !off {
        return Err(setting.error(&format!("{}; remove this key to run without it", group.reason)));
    }
    Ok(Some(format!("{place}: {key} is ignored: {}", group.reason)))
}

/// The known key that is fewest slips of the finger away, if any is near.
fn closest<C: Config>(key: &str) -> Option<&'static str> {
    let fold = |name: &str| name.replace(['_', '-', '.'], "").to_lowercase();
    let key = fold(key);
    let allowed = (key.len() / 4).clamp(1, 4);
    let names = C::NAMES.iter().copied().chain(C::FOREIGN.iter().flat_map(Foreign::keys));
    names
        .filter(|name| name.len().abs_diff(key.len()) <= allowed)
        .map(|name| (strsim::osa_distance(&key, &fold(name)), name))
        .filter(|&(distance, _)| distance <= allowed)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, name)| name)
}

/// A config file as it is, for [`Source::add_bytes`].
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    crate::files::read_at_most(path, MAX_FILE_BYTES)
}

fn quote(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
