//! Apache's `.properties` config files.
//!
//! A server lists its keys once, in [`config_keys!`](crate::config_keys), and gets a struct with defaults that can be
//! read from a [`Source`] and printed back.
//!
//! ```
//! use gantry_daemon::config::{Config, Keys, Source, syntax::Number};
//!
//! gantry_daemon::config_keys! {
//!     pub struct Example {
//!         ["Ports"]
//!         /// The port for clients.
//!         "listenPort" => listen_port: u16 = 9876, Number(1..=65535);
//!     }
//! }
//! impl Config for Example {}
//!
//! let mut source = Source::default();
//! source.add_bytes("example.conf", b"listenPort: 9000 \r\n")?;
//! assert_eq!(source.load::<Example>()?.config.to_properties(), "listenPort=9000\n");
//! # Ok::<(), gantry_daemon::config::ConfigError>(())
//! ```

mod properties;
mod source;
pub mod syntax;

pub use properties::{decode, escape};
pub use source::{ConfigError, Loaded, Source, read};

/// A struct's keys. [`config_keys!`](crate::config_keys) implements it.
pub trait Keys: Default {
    const NAMES: &'static [&'static str];
    /// For each name, the section that it begins or else "", and its doc comment. `make docs` makes tables of them.
    const DOCS: &'static [(&'static str, &'static str)];

    /// Sets one key from its text, or says what the text should be.
    fn set(&mut self, key: &str, text: &str) -> Result<(), String>;

    /// Every key with its value, unescaped, in the order of declaration.
    fn entries(&self) -> Vec<(&'static str, String)>;

    /// A file that reads back to the same config.
    fn to_properties(&self) -> String {
        self.entries().iter().map(|(key, value)| format!("{key}={}\n", escape(value))).collect()
    }
}

/// What a server knows about its config beyond single keys.
pub trait Config: Keys {
    /// Apache's keys that have no effect here. The first group that lists a key speaks for it.
    const FOREIGN: &'static [Foreign] = &[];
    /// Keys whose values no message may quote. Their [`syntax`] must print them masked.
    const SECRET: &'static [&'static str] = &[];

    /// Fills in defaults that depend on other keys, and checks keys against each other.
    fn finish(&mut self) -> Result<(), Conflict> {
        Ok(())
    }
}

/// A group of Apache's keys that have no effect here, for one reason.
#[derive(Debug)]
pub struct Foreign {
    /// Separated by white space.
    keys: &'static str,
    reason: &'static str,
    refused_when_on: bool,
}

impl Foreign {
    /// Keys that get a warning. `keys` are separated by white space.
    pub const fn ignored(reason: &'static str, keys: &'static str) -> Self {
        Self { keys, reason, refused_when_on: false }
    }

    /// Keys that tune the JVM, Netty or Apache's thread pools.
    pub const fn jvm_only(keys: &'static str) -> Self {
        Self::ignored("it only tunes Apache's Java server", keys)
    }

    /// Keys of features that Gantry lacks.
    pub const fn unsupported(keys: &'static str) -> Self {
        Self::ignored("Gantry does not support this Apache setting", keys)
    }

    /// Switches that it would be unsafe to ignore: anything but `false` is an error.
    pub const fn refused_when_on(reason: &'static str, keys: &'static str) -> Self {
        Self { keys, reason, refused_when_on: true }
    }

    pub fn keys(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.keys.split_whitespace()
    }
}

/// A key whose value does not fit the others. The loader adds where it was set.
#[derive(Debug)]
pub struct Conflict {
    key: &'static str,
    problem: String,
}

impl Conflict {
    pub fn new(key: &'static str, problem: impl Into<String>) -> Self {
        Self { key, problem: problem.into() }
    }
}

/// Declares a config struct: one `"key" => field: Type = default, syntax;` per public field.
///
/// `["Section"]` begins a table of the manual, in which a key's doc comment is its row. The comment may end in the
/// lines `Default: ...`, where that is no constant, and `Not in Apache.`
///
/// See the [`config`](crate::config) module for an example, and [`syntax`] for the syntaxes.
#[macro_export]
macro_rules! config_keys {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident {
            $(
                $([$section:literal])?
                $(#[doc = $doc:literal])*
                $key:literal => $field:ident: $type:ty = $default:expr, $syntax:expr;
            )*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        $visibility struct $name {
            $($(#[doc = $doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $crate::config::Keys for $name {
            const NAMES: &'static [&'static str] = &[$($key),*];
            const DOCS: &'static [(&'static str, &'static str)] =
                &[$((concat!($($section)?), concat!($($doc, "\n"),*))),*];

            fn set(&mut self, key: &str, text: &str) -> ::std::result::Result<(), String> {
                match key {
                    $($key => self.$field = $crate::config::syntax::Syntax::<$type>::parse(&$syntax, text)?,)*
                    _ => return Err("there is no such key".to_owned()),
                }
                Ok(())
            }

            fn entries(&self) -> Vec<(&'static str, String)> {
                vec![$(($key, $crate::config::syntax::Syntax::<$type>::print(&$syntax, &self.$field))),*]
            }
        }
    };
}
