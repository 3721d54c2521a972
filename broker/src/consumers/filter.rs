//! Subscription expressions.

use gantry_protocol::body::SubscriptionData;
use gantry_store::TagHash;

/// The tags that a subscription names, or `None` if it takes every message.
pub type Tags = Option<Vec<TagHash>>;

pub fn parse(language: &str, expression: &str) -> Result<Tags, String> {
    if !language.is_empty() && language != SubscriptionData::TAG {
        return Err(format!("filters of type {language:?} are not supported; subscribe by tag"));
    }
    let tags = || expression.split("||").map(str::trim).filter(|tag| !tag.is_empty());
    if tags().next().is_none() || expression.trim() == "*" {
        return Ok(None);
    }
    Ok(Some(tags().map(|tag| TagHash::of(tag.as_bytes())).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_split_at_double_bars_and_trimmed() {
        assert_eq!(parse("TAG", " a||标签 || "), Ok(Some(vec![TagHash::of(b"a"), TagHash::of("标签".as_bytes())])));
        for everything in ["*", " * ", "", "||"] {
            assert_eq!(parse("", everything), Ok(None));
        }
    }

    #[test]
    fn sql_is_refused_rather_than_ignored() {
        assert!(parse("SQL92", "a > 1").unwrap_err().contains("SQL92"));
    }
}
