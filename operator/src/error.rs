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

    /// Whether the object changed or went between the read and the write. That is routine, and not worth reporting.
    pub(crate) fn is_lost_race(&self) -> bool {
        matches!(self, Self::Api { source: kube::Error::Api(status), .. } if matches!(status.code, 404 | 409))
    }
}

/// An API error without the dump of its whole answer.
pub(crate) fn cause(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}
