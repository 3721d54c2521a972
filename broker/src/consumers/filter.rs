//! Subscription expressions: tags, or SQL-92.

use std::sync::Arc;

use gantry_protocol::body::SubscriptionData;
use gantry_protocol::property;
use gantry_protocol::record::Record;
use gantry_selector::Selector;
use gantry_store::{Pointer, TagHash};

use super::bitmap::Probe;

#[derive(Clone, Debug)]
pub enum Filter {
    Tags(Vec<TagHash>),
    Sql(Arc<Selector>, Option<Probe>),
}

/// `None` takes every message.
pub fn parse(language: &str, expression: &str) -> Result<Option<Filter>, String> {
    match language {
        "" | SubscriptionData::TAG => {
            let hashes: Vec<_> = tags(expression).map(|tag| TagHash::of(tag.as_bytes())).collect();
            Ok((!hashes.is_empty()).then_some(Filter::Tags(hashes)))
        }
        SubscriptionData::SQL => {
            let selector = Selector::parse(expression).map_err(|error| error.to_string())?;
            Ok(Some(Filter::Sql(Arc::new(selector), None)))
        }
        _ => Err(format!("filters of type {language:.40?} are not supported; use TAG or SQL92")),
    }
}

/// None for an expression that takes every message.
pub fn tags(expression: &str) -> impl Iterator<Item = &str> {
    let is_all = expression.trim() == "*";
    expression.split("||").map(str::trim).filter(move |tag| !tag.is_empty() && !is_all)
}

/// As in a client's map of them, the last property of a name counts, and an empty one is none.
pub fn selects(selector: &Selector, properties: &[&[u8]]) -> bool {
    selector.matches_among(properties.iter().flat_map(|encoded| property::properties(encoded)))
}

impl gantry_store::Filter for Filter {
    fn may_match(&self, pointer: &Pointer) -> bool {
        match self {
            Self::Tags(tags) => tags.contains(&pointer.tag),
            Self::Sql(_, probe) => probe.is_none_or(|probe| probe.may_match(pointer.mark)),
        }
    }

    /// Clients check tags again themselves, but not SQL.
    fn needs_records(&self) -> bool {
        matches!(self, Self::Sql(..))
    }

    fn matches(&self, record: &Record<'_>) -> bool {
        match self {
            Self::Tags(tags) => {
                tags.contains(&TagHash::of(property::property(record.properties, property::TAGS).unwrap_or_default()))
            }
            Self::Sql(selector, _) => selects(selector, &[record.properties]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_split_at_double_bars_and_trimmed() {
        let Ok(Some(Filter::Tags(tags))) = parse("TAG", " a||标签 || ") else { panic!("these are tags") };
        assert_eq!(tags, [TagHash::of(b"a"), TagHash::of("标签".as_bytes())]);
        for everything in ["*", " * ", "", "||"] {
            assert!(parse("", everything).unwrap().is_none());
        }
    }

    #[test]
    fn a_filter_that_cannot_be_applied_is_refused_rather_than_ignored() {
        assert!(parse("SQL92", "a >").is_err());
        assert!(parse("XPATH", "a").unwrap_err().contains("XPATH"));
    }
}
