//! Reads `aclFile`, and follows its edits.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gantry_acl::PlainAcl;
use gantry_daemon::files::{Edits, read_at_most};

use crate::node::{Node, blocking};

const POLL: Duration = Duration::from_millis(500);
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use the aclFile {path:?}: {problem}")]
pub struct AccessError {
    path: PathBuf,
    problem: String,
}

pub(super) fn load(path: &Path) -> Result<PlainAcl, AccessError> {
    parse(path, &read(path)?)
}

fn read(path: &Path) -> Result<Vec<u8>, AccessError> {
    read_at_most(path, MAX_FILE_BYTES)
        .map_err(|error| AccessError { path: path.to_owned(), problem: error.to_string() })
}

fn parse(path: &Path, bytes: &[u8]) -> Result<PlainAcl, AccessError> {
    PlainAcl::parse(bytes).map_err(|error| AccessError { path: path.to_owned(), problem: error.to_string() })
}

impl Node {
    pub async fn keep_access(&self) -> Infallible {
        let Some(path) = &self.config.acl_file else { return std::future::pending().await };
        announce(&self.access.file());
        let mut edits = Edits::default();
        loop {
            tokio::time::sleep(POLL).await;
            let own_path = path.clone();
            let content = blocking(move || read(&own_path)).await;
            // Half of a file that is being written could lack a denial.
            let Some(content) = edits.settled(content) else { continue };
            let own_path = path.clone();
            match blocking(move || parse(&own_path, &content?)).await {
                Ok(acl) if acl == *self.access.file() => {}
                Ok(acl) => {
                    announce(&acl);
                    *self.access.file.write() = Arc::new(acl);
                }
                Err(error) => tracing::warn!("{error}; the accounts stay as they were, but the next start would fail"),
            }
        }
    }
}

fn announce(acl: &PlainAcl) {
    tracing::info!(accounts = acl.accounts().len(), "aclFile loaded");
    if acl.has_white_addresses() {
        tracing::warn!("aclFile lets clients at some addresses in without a signature");
    }
}
