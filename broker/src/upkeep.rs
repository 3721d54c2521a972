//! The store's background work: snapshots, retention, the key index and the exported files.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use gantry_store::StoreError;
use tokio::time::{MissedTickBehavior, interval};

use crate::catalog::files::Export;
use crate::node::Node;

/// A start after a crash replays this much of the log.
const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(5);

/// Returns only with an error that must end the process.
pub async fn run(node: Arc<Node>) -> StoreError {
    let [mut snapshots, mut cleaning] = [SNAPSHOT_INTERVAL, node.config.clean_interval].map(interval);
    snapshots.set_missed_tick_behavior(MissedTickBehavior::Delay);
    cleaning.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut exported, mut last_complaint) = (None, String::new());
    loop {
        let result = tokio::select! {
            () = node.journal.flush_wanted() => node.on_disk(|store| store.flush_queues()).await,
            _ = snapshots.tick() => save(&node, &mut exported).await,
            _ = cleaning.tick() => node.expire().await,
        };
        match result {
            Ok(()) | Err(StoreError::NotLeading) => {}
            Err(error) if error.is_fatal() => return error,
            Err(error) => {
                let complaint = error.to_string();
                if complaint != last_complaint {
                    tracing::warn!("background work on the store failed and will be tried again: {complaint}");
                }
                last_complaint = complaint;
                // Commits keep asking for a flush that has just failed.
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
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

/// Runs beside [`run`], so that indexing a long log delays no snapshot.
pub async fn index_keys(node: &Node) -> Infallible {
    let mut last_complaint = None;
    loop {
        let indexed = node.on_disk(|store| store.index_keys()).await;
        let complaint = indexed.as_ref().err().map(StoreError::to_string);
        if let Some(complaint) = complaint.as_ref().filter(|_| complaint != last_complaint) {
            tracing::warn!("indexing keys failed and will be tried again: {complaint}");
        }
        last_complaint = complaint;
        if !matches!(indexed, Ok(true)) {
            tokio::time::sleep(SNAPSHOT_INTERVAL).await;
        }
    }
}
