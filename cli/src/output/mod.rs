//! What commands print: text for people or JSON for scripts, and never a raw control character.

mod table;
pub mod units;

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use serde::Serialize;

pub use self::table::Table;
use crate::exit::Exit;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Output {
    /// Text for people, or JSON for scripts
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text", global = true)]
    output: Format,
}

impl Output {
    pub fn is_json(self) -> bool {
        self.output == Format::Json
    }

    /// Prints `value` as one line of JSON, or else the text.
    pub fn print<T: Display>(self, value: &impl Serialize, text: impl FnOnce() -> T) -> Result<()> {
        let shown = match self.output {
            Format::Json => safe_json(&serde_json::to_string(value)?),
            Format::Text => safe_lines(text().to_string().trim_end()),
        };
        print_raw((shown + "\n").as_bytes())
    }
}

/// Ends the program if the reader has gone, as `head` does.
pub fn print_raw(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// A line for the person, on standard error, so that it stays out of what a script reads.
pub fn note(text: impl Display) {
    // Nobody is left to tell if this fails.
    let _ = writeln!(io::stderr(), "{}", safe_lines(&text.to_string()));
}

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Consent {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    pub fn is_given(self) -> bool {
        self.yes
    }

    /// Says what is about to happen, and fails unless the answer is `word`.
    pub fn ask(self, warning: impl Display, word: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        note(warning);
        let _ = write!(io::stderr(), "Type {} to go on: ", safe(word));
        let mut answer = String::new();
        io::BufRead::read_line(&mut io::Read::take(io::stdin().lock(), 1024), &mut answer)?;
        if !io::stdin().is_terminal() || answer.is_empty() {
            note("");
        }
        match answer.trim() {
            answer if answer == word => Ok(()),
            "" => Err(Exit::Failed.because("no answer, so nothing was changed; --yes skips the question")),
            _ => Err(Exit::Failed.because("nothing was changed")),
        }
    }
}

/// Whether a terminal would obey it, or reorder the text around it.
fn is_command(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Someone else's text, as one harmless line.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_command(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub fn safe_lines(text: &str) -> String {
    text.split('\n').map(safe).collect::<Vec<_>>().join("\n")
}

/// JSON itself escapes only the first 32 characters. The others can stand nowhere but in strings.
pub fn safe_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        if is_command(character) && character != '\n' {
            let _ = write!(shown, "\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}
