//! One step of a client's path, and how it went.

use std::fmt::Display;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Clients get by.
    Warning,
    Problem,
}

impl Level {
    pub fn mark(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "note",
            Self::Problem => "FAIL",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub level: Level,
    /// A clause that can follow "because".
    pub fact: String,
    /// What clients make of it, in the Java client's words.
    pub symptom: Option<String>,
    pub advice: Option<String>,
}

impl Finding {
    pub fn ok(fact: impl Display) -> Self {
        Self { level: Level::Ok, fact: fact.to_string(), symptom: None, advice: None }
    }

    pub fn warning(fact: impl Display) -> Self {
        Self { level: Level::Warning, ..Self::ok(fact) }
    }

    pub fn problem(symptom: impl Display, fact: impl Display) -> Self {
        Self { level: Level::Problem, symptom: Some(symptom.to_string()), ..Self::ok(fact) }
    }

    pub fn advise(self, advice: impl Display) -> Self {
        Self { advice: Some(advice.to_string()), ..self }
    }

    pub fn verdict(&self) -> String {
        let Self { fact, symptom, advice, .. } = self;
        let (symptom, advice) = (symptom.as_deref().unwrap_or_default(), advice.as_deref().unwrap_or_default());
        format!("{symptom}, because {fact}. {advice}").trim_end().to_owned()
    }
}
