//! The store's background work: snapshots, retention and the exported files.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gantry_store::{RetentionPolicy, StoreError};
use tokio::time::{MissedTickBehavior, interval};

use crate::catalog::Catalog;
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
            _ = cleaning.tick() => expire(&node).await,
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

async fn expire(node: &Node) -> Result<(), StoreError> {
    let config = &node.config;
    let policy = RetentionPolicy {
        max_age: config.retention,
        max_log_bytes: Some(config.max_log_size).filter(|&limit| limit > 0),
        max_disk_percent: config.disk_max_used_percent,
        delete_unconsumed: config.delete_unconsumed,
    };
    if let Ok(term) = node.term() {
        let epoch = term.epoch;
        let expired =
            node.on_disk(move |store| store.expire(epoch, &policy, SystemTime::now(), Catalog::first_unconsumed));
        if let Some(end) = expired.await? {
            node.replica.appended(end);
            // If it commits later than this, the next round deletes its files.
            let _ = term.committed(end).await;
        }
    }
    node.on_disk(|store| store.delete_expired_files()).await
}
