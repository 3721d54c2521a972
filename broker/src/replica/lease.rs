//! Reads and swaps the election record. It needs `get`, `watch` and `update` on one Lease, and nothing more.

use std::convert::Infallible;
use std::time::Duration;

use futures::TryStreamExt;
use gantry_replication::{RECORD_ANNOTATION, Record, RecordError};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{Api, PostParams, WatchEvent, WatchParams};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::driver::Driver;
use super::{ReplicaError, new_run};
use crate::config::LeaseName;

const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// A watch can die without a sign, so each is short. The read between two also keeps a connection warm.
const WATCH_SECONDS: u32 = 15;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Tries in a row when something else, such as a new label, has changed the Lease but not the record.
const SWAP_ATTEMPTS: usize = 3;

#[derive(Debug, thiserror::Error)]
enum LeaseError {
    #[error("the Kubernetes API did not answer within {CALL_TIMEOUT:?}")]
    Late,
    #[error("someone else changed it first")]
    Conflict,
    #[error("{0}")]
    Api(String),
    #[error(transparent)]
    Record(#[from] RecordError),
}

impl From<kube::Error> for LeaseError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) => Self::Api(status.message),
            other => Self::Api(other.to_string()),
        }
    }
}

pub(super) struct LeaseClient {
    api: Api<Lease>,
    name: String,
    /// The Lease that holds the newest record seen. Swaps are built on it.
    latest: Mutex<Option<(Lease, Record)>>,
    /// Reads take turns, or a slow answer could bring back a Lease that a later one showed to be replaced.
    reading: tokio::sync::Mutex<()>,
}

impl LeaseClient {
    pub async fn new(lease: &LeaseName) -> Result<Self, ReplicaError> {
        let mut config = kube::Config::infer().await.map_err(|error| ReplicaError::Kubernetes(error.to_string()))?;
        // The machine resends swaps by itself, and sooner.
        config.default_retry = false;
        let client = kube::Client::try_from(config).map_err(|error| ReplicaError::Kubernetes(error.to_string()))?;
        let api = Api::namespaced(client, &lease.namespace);
        Ok(Self { api, name: lease.name.clone(), latest: Mutex::default(), reading: tokio::sync::Mutex::default() })
    }

    /// Reads the record without beginning a run.
    pub async fn peek(&self) -> Result<Record, String> {
        let read = in_time(self.api.get(&self.name)).await.and_then(|lease| Ok(record_in(&lease)?));
        read.map_err(|error| error.to_string().escape_debug().to_string())
    }

    pub async fn run(&self, driver: &Driver, swaps: watch::Receiver<Option<Record>>) -> Infallible {
        tokio::select! {
            never = self.follow(driver) => never,
            never = self.send_swaps(driver, swaps) => never,
        }
    }

    async fn follow(&self, driver: &Driver) -> Infallible {
        loop {
            let read = self.read(driver).await;
            if let Err(error) = &read {
                let reason = format!("cannot read the Lease {}: {error}", self.name);
                driver.complaints.warn(&reason);
                driver.explain_missing_record(reason);
            }
            if matches!(read, Ok(()) | Err(LeaseError::Record(_))) {
                let limit = Duration::from_secs(WATCH_SECONDS.into()) + CALL_TIMEOUT;
                if let Ok(Err(error)) = tokio::time::timeout(limit, self.watch(driver)).await {
                    driver.complaints.warn(format_args!("cannot watch the Lease {}: {error}", self.name));
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// A consistent read. Only this may begin a run (rules 1 and 10).
    async fn read(&self, driver: &Driver) -> Result<(), LeaseError> {
        let _turn = self.reading.lock().await;
        let lease = in_time(self.api.get(&self.name)).await?;
        let record = record_in(&lease)?;
        if !self.take_in(driver, &lease, &record) {
            tracing::info!(lease = self.name, uid = ?record.lease_uid, "beginning a run under this Lease");
            *self.latest.lock() = Some((lease, record.clone()));
            driver.step(|machine, now| machine.handle_new_lease(now, new_run(), record));
        }
        Ok(())
    }

    async fn watch(&self, driver: &Driver) -> Result<(), LeaseError> {
        // RBAC can limit a watch to one name only if the request selects that name.
        let params = WatchParams::default().fields(&format!("metadata.name={}", self.name)).timeout(WATCH_SECONDS);
        // With bookmarks, Kubernetes 1.34 takes a watch from "0" for a streaming list, which an older etcd cannot serve.
        let params = params.disable_bookmarks();
        // "0" begins with the Lease as the API server has it cached.
        let mut events = std::pin::pin!(in_time(self.api.watch(&params, "0")).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(lease) | WatchEvent::Modified(lease) => {
                    if record_in(&lease).is_ok_and(|record| !self.take_in(driver, &lease, &record)) {
                        self.read(driver).await?;
                    }
                }
                WatchEvent::Error(status) => return Err(LeaseError::Api(status.message)),
                WatchEvent::Deleted(_) | WatchEvent::Bookmark(_) => {}
            }
        }
        Ok(())
    }

    /// Passes on a record of the present run's Lease. Returns `false` if it is another Lease's.
    fn take_in(&self, driver: &Driver, lease: &Lease, record: &Record) -> bool {
        let mut latest = self.latest.lock();
        let Some((_, known)) = latest.as_ref().filter(|(_, known)| known.lease_uid == record.lease_uid) else {
            return false;
        };
        if (record.epoch, &record.in_sync) != (known.epoch, &known.in_sync) && record.seq > known.seq {
            let members: Vec<_> = record.in_sync.iter().map(|member| member.replica.0).collect();
            tracing::info!(epoch = %record.epoch, master = record.master.map(|id| id.0), ?members, "the record has changed");
        }
        if record.seq >= known.seq {
            *latest = Some((lease.clone(), record.clone()));
            driver.step(|machine, now| machine.handle_record(now, record.clone()));
        }
        true
    }

    async fn send_swaps(&self, driver: &Driver, mut swaps: watch::Receiver<Option<Record>>) -> Infallible {
        while swaps.changed().await.is_ok() {
            let Some(asked) = swaps.borrow_and_update().clone() else { continue };
            if let Err(error) = self.swap(driver, &asked).await {
                driver.complaints.warn(format_args!("cannot update the Lease {}: {error}", self.name));
            }
        }
        std::future::pending().await
    }

    async fn swap(&self, driver: &Driver, asked: &Record) -> Result<(), LeaseError> {
        for _ in 0..SWAP_ATTEMPTS {
            let Some(lease) = self.lease_with(asked) else { return Ok(()) };
            match in_time(self.api.replace(&self.name, &PostParams::default(), &lease)).await {
                Ok(written) => {
                    self.take_in(driver, &written, &record_in(&written)?);
                    return Ok(());
                }
                Err(LeaseError::Conflict) => self.read(driver).await?,
                Err(error) => return Err(error),
            }
        }
        Err(LeaseError::Conflict)
    }

    /// The Lease to write for a swap, or `None` if the record that it builds on has been replaced.
    ///
    /// It keeps the resourceVersion, which makes the write a compare-and-swap, and the UID, without which the write
    /// could create a Lease.
    fn lease_with(&self, asked: &Record) -> Option<Lease> {
        let latest = self.latest.lock();
        let (lease, _) =
            latest.as_ref().filter(|(_, known)| known.lease_uid == asked.lease_uid && known.seq + 1 == asked.seq)?;
        let mut lease = lease.clone();
        lease.annotations_mut().insert(RECORD_ANNOTATION.to_owned(), asked.to_annotation());
        lease.spec.get_or_insert_default().holder_identity = asked.holder_identity(&self.name);
        Some(lease)
    }
}

fn record_in(lease: &Lease) -> Result<Record, RecordError> {
    let uid = lease.metadata.uid.as_deref().ok_or_else(|| RecordError::Damaged("the Lease has no UID".to_owned()))?;
    Record::from_annotation(lease.annotations().get(RECORD_ANNOTATION).map(String::as_str), uid)
}

async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, LeaseError> {
    Ok(tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(|_| LeaseError::Late)??)
}
