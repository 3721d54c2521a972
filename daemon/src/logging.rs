//! Logs go to standard error, filtered by `GANTRY_LOG`: a level, or a list like `info,gantry_store=debug`.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Installs the process's logger. Later calls change nothing.
pub fn init() {
    let wanted = std::env::var("GANTRY_LOG").unwrap_or_default();
    let filter = parse_filter(&wanted);
    let understood = filter.is_some();
    let filter = filter.unwrap_or_else(usual);
    // Reporting a failed write to a closed stderr would panic.
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    if tracing_subscriber::registry().with(lines).with(filter).try_init().is_ok() && !understood {
        tracing::warn!("GANTRY_LOG={wanted:?} is ignored: use error, warn, info, debug, trace or module=level");
    }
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
}
