//! Logs go to standard error, filtered by `GANTRY_LOG`: a level, or a list like `info,gantry_store=debug`.
//! With `GANTRY_LOG_FORMAT=json`, each line is one JSON object.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The target of the line that says why a process ends. No filter hides it.
const FATAL: &str = "fatal";

/// Installs the process's logger. Later calls change nothing.
pub fn init() {
    let (wanted, format) = (std::env::var("GANTRY_LOG").unwrap_or_default(), format());
    let filter = parse_filter(&wanted);
    let understood = filter.is_some();
    let filter = filter.unwrap_or_else(usual).with_target(FATAL, LevelFilter::ERROR);
    // Reporting a failed write to a closed stderr would panic.
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = if format == "json" { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    if tracing_subscriber::registry().with(lines).with(filter).try_init().is_err() {
        return;
    }
    match format.as_str() {
        "json" => std::panic::set_hook(Box::new(log_panic)),
        "text" | "" => {}
        _ => tracing::warn!("GANTRY_LOG_FORMAT={format:?} is ignored: use text or json"),
    }
    if !understood {
        tracing::warn!("GANTRY_LOG={wanted:?} is ignored: use error, warn, info, debug, trace or module=level");
    }
}

/// Reports the error that ends a program, and returns its exit code.
pub fn fail(program: &str, error: impl Display) -> ExitCode {
    if format() == "json" {
        init();
        tracing::error!(target: FATAL, program, "{error}");
    } else {
        // Nobody is left to tell if this fails.
        let _ = writeln!(std::io::stderr(), "{program}: {error}");
    }
    ExitCode::FAILURE
}

fn format() -> String {
    std::env::var("GANTRY_LOG_FORMAT").unwrap_or_default().trim().to_ascii_lowercase()
}

fn log_panic(panic: &std::panic::PanicHookInfo<'_>) {
    let backtrace = std::backtrace::Backtrace::capture();
    let is_wanted = backtrace.status() == std::backtrace::BacktraceStatus::Captured;
    tracing::error!(
        target: FATAL,
        location = panic.location().map(tracing::field::display),
        backtrace = is_wanted.then(|| backtrace.to_string()),
        "panicked: {}",
        panic.payload_as_str().unwrap_or("no message"),
    );
}

/// The Kubernetes client logs every failed call. Its callers report those themselves, once for each series.
fn usual() -> Targets {
    Targets::new().with_default(LevelFilter::INFO).with_target("kube_client::client::builder", LevelFilter::OFF)
}

/// Stricter than `Targets::from_str`, which takes a misspelt level for a module name and then logs nothing.
fn parse_filter(text: &str) -> Option<Targets> {
    let mut filter = usual();
    for directive in text.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
        filter = match directive.split_once('=') {
            Some((module, level)) => filter.with_target(module, level.parse::<LevelFilter>().ok()?),
            None => filter.with_default(directive.parse::<LevelFilter>().ok()?),
        };
    }
    Some(filter)
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::parse_filter;

    #[test]
    fn a_module_can_be_louder_than_the_rest() {
        let filter = parse_filter("warn, gantry_store=debug").unwrap();
        assert!(filter.would_enable("gantry_store::log", &Level::DEBUG));
        assert!(!filter.would_enable("gantry_broker", &Level::INFO));
    }

    #[test]
    fn a_misspelt_level_is_not_taken_for_a_module() {
        assert!(parse_filter("degub").is_none());
    }

    /// It runs itself again, because a process has only one logger.
    #[test]
    fn a_panic_is_one_line_of_json_whatever_the_filter() {
        if std::env::var_os("PANIC_NOW").is_some() {
            super::init();
            panic!("two\nlines");
        }
        let child = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["a_panic_is_one_line_of_json", "--nocapture"])
            .envs([("PANIC_NOW", "1"), ("GANTRY_LOG", "off"), ("GANTRY_LOG_FORMAT", "json"), ("RUST_BACKTRACE", "0")])
            .output();
        let line: serde_json::Value = serde_json::from_slice(&child.unwrap().stderr).unwrap();
        assert_eq!([&line["level"], &line["message"]], ["ERROR", "panicked: two\nlines"]);
        assert!(line["location"].as_str().unwrap().contains("logging.rs:"));
    }
}
