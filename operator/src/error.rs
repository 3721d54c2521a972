//! Why a reconciliation failed. The text goes into the cluster's status.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {verb} {object}: {}", cause(source))]
    Api { verb: &'static str, object: String, source: kube::Error },
    #[error("{0} exists and belongs to someone else; delete it, or give the cluster another name")]
    NameTaken(String),
    #[error("the master of {set} did not {verb}: {source}")]
    Master { set: String, verb: &'static str, source: gantry_protocol::ClientError },
    #[error("the system gave no random numbers for a key")]
    NoRandomness,
    #[error("the API server did not answer in time")]
    Timeout,
}

impl Error {
    pub(crate) fn api(verb: &'static str, object: impl ToString) -> impl FnOnce(kube::Error) -> Self {
        move |source| Self::Api { verb, object: object.to_string(), source }
    }

    /// Whether the object changed or went between the read and the write, or its namespace is going. That is routine,
    /// and not worth reporting.
    pub(crate) fn is_lost_race(&self) -> bool {
        matches!(self, Self::Api { source, .. } if is_lost_race(source))
    }
}

/// An API error without the dump of its whole answer.
pub(crate) fn cause(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

pub(crate) fn is_lost_race(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    matches!(status.code, 404 | 409) || causes.any(|cause| cause.reason == "NamespaceTerminating")
}

pub(crate) fn note_watch_failure(error: &kube::runtime::watcher::Error) {
    tracing::warn!(cause = ?error.to_string(), "a watch failed, and will be resumed");
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn forbidden(details: Value) -> Error {
        let status = json!({"status": "Failure", "reason": "Forbidden", "code": 403, "details": details});
        Error::api("create", "Service demo")(kube::Error::Api(serde_json::from_value(status).unwrap()))
    }

    #[test]
    fn a_namespace_that_is_being_deleted_is_routine_and_a_missing_right_is_not() {
        let terminating = json!({"causes": [{"reason": "NamespaceTerminating", "field": "metadata.namespace"}]});
        assert!(forbidden(terminating).is_lost_race());
        assert!(!forbidden(json!({"kind": "services"})).is_lost_race());
    }
}
