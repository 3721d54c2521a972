//! The store's background work: snapshots, retention, the key index and the exported files.

use std::sync::Arc;
use std::time::Duration;

use gantry_store::StoreError;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::catalog::files::Export;
use crate::node::Node;

/// A start after a crash replays this much of the log at most.
const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(5);

/// Returns only with an error that must end the process.
///
/// Each chore has its own loop, because carrying timers forward or indexing a long log must not delay a snapshot.
pub async fn run(node: Arc<Node>) -> StoreError {
    tokio::select! {
        fatal = keep_saving(&node) => fatal,
        fatal = keep_expiring(&node) => fatal,
        fatal = keep_indexing(&node), if node.config.index_keys => fatal,
    }
}

async fn keep_saving(node: &Node) -> StoreError {
    let (mut snapshots, mut exported, mut chore) =
        (interval(SNAPSHOT_INTERVAL), None, Chore::named("saving the store"));
    snapshots.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let result = tokio::select! {
            () = node.journal.flush_wanted() => flush(node).await,
            _ = snapshots.tick() => save(node, &mut exported).await,
        };
        if let Some(fatal) = chore.ended(result).await {
            return fatal;
        }
    }
}

async fn flush(node: &Node) -> Result<(), StoreError> {
    node.on_disk(|store| if store.wants_snapshot() { store.snapshot() } else { store.flush_queues() }).await
}

async fn keep_expiring(node: &Node) -> StoreError {
    let mut chore = Chore::named("retention");
    loop {
        if let Some(fatal) = chore.ended(node.expire().await).await {
            return fatal;
        }
        sleep(node.config.clean_interval).await;
    }
}

async fn keep_indexing(node: &Node) -> StoreError {
    let mut chore = Chore::named("indexing keys");
    loop {
        let index_one = async || node.on_disk(|store| store.index_keys()).await;
        let mut result = index_one().await;
        while matches!(result, Ok(true)) {
            result = index_one().await;
        }
        if let Some(fatal) = chore.ended(result.map(drop)).await {
            return fatal;
        }
        sleep(SNAPSHOT_INTERVAL).await;
    }
}

struct Chore {
    name: &'static str,
    last_complaint: String,
}

impl Chore {
    fn named(name: &'static str) -> Self {
        Self { name, last_complaint: String::new() }
    }

    /// Reports a failure once, and returns one that is fatal.
    async fn ended(&mut self, result: Result<(), StoreError>) -> Option<StoreError> {
        let error = result.err().filter(|error| !matches!(error, StoreError::NotLeading))?;
        if error.is_fatal() {
            return Some(error);
        }
        let complaint = error.to_string();
        if complaint != self.last_complaint {
            tracing::warn!("{} failed and will be tried again: {complaint}", self.name);
        }
        self.last_complaint = complaint;
        // Commits keep asking for a flush that has just failed.
        sleep(Duration::from_millis(200)).await;
        None
    }
}

/// Takes a snapshot, and exports the catalog unless its version is the `exported` one.
pub async fn save(node: &Node, exported: &mut Option<u64>) -> Result<(), StoreError> {
    let (dir, known) = (node.config.store_dir.join("config"), *exported);
    *exported = node
        .on_disk(move |store| {
            // Deleting comes first too, because on a full disk that is what makes room for the snapshot.
            store.delete_expired_files()?;
            store.snapshot()?;
            store.delete_expired_files()?;
            let catalog = store.machine();
            // Until the catalog is initialised, the files there are the user's.
            if !catalog.initialised || known == Some(catalog.version) {
                return Ok(known);
            }
            let (version, export) = (catalog.version, Export::of(&catalog));
            drop(catalog);
            export.write(&dir).map_err(|cause| StoreError::Io { action: "export to", path: dir, cause })?;
            Ok(Some(version))
        })
        .await?;
    Ok(())
}
