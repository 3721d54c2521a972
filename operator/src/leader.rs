//! Chooses the one operator replica that reconciles.
//!
//! Expiry is timed on each replica's own monotonic clock, so clocks need not agree. Two leaders for a moment would only
//! repeat each other's writes: no broker's safety rests on this Lease.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{sleep, timeout};

use crate::error::cause;

/// How long a Lease must stay unchanged before another replica takes it.
const EXPIRY: Duration = Duration::from_secs(15);
/// How long a leader goes on without a renewal. With a try under way, that is still less than [`EXPIRY`].
const GIVE_UP: Duration = Duration::from_secs(9);
const TRY_PERIOD: Duration = Duration::from_secs(2);
const TRY_DEADLINE: Duration = Duration::from_secs(3);

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    watch: Stillness,
}

impl Election {
    /// The Lease is in the client's own namespace.
    pub fn new(client: Client, name: &str, identity: &str) -> Self {
        let api = Api::default_namespaced(client);
        Self { api, name: name.to_owned(), identity: identity.to_owned(), watch: Stillness::default() }
    }

    /// Returns once this replica leads. `reached` is told after each try whether the API answered.
    pub async fn win(&mut self, reached: impl Fn(bool)) {
        loop {
            let leads = self.try_to_lead().await;
            reached(leads.is_some());
            if leads == Some(true) {
                return;
            }
            sleep(TRY_PERIOD).await;
        }
    }

    /// Renews the Lease, and returns once this replica must stop acting.
    pub async fn hold(&mut self) {
        let mut renewed = Instant::now();
        while renewed.elapsed() < GIVE_UP {
            sleep(TRY_PERIOD).await;
            let asked = Instant::now();
            match self.try_to_lead().await {
                Some(true) => renewed = asked,
                Some(false) => return,
                None => {}
            }
        }
    }

    /// Lets another replica take over at once. If that fails, it does so when the Lease expires.
    pub async fn resign(&self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            Ok::<(), kube::Error>(())
        };
        if !matches!(timeout(TRY_DEADLINE, release).await, Ok(Ok(()))) {
            tracing::warn!(lease = self.name, "could not release the leader Lease");
        }
    }

    /// `None` if it is not known.
    async fn try_to_lead(&mut self) -> Option<bool> {
        let cause = match timeout(TRY_DEADLINE, self.swap()).await {
            Ok(Ok(leads)) => return Some(leads),
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => return None,
            Ok(Err(error)) => cause(&error),
            Err(_) => "no answer".to_owned(),
        };
        tracing::warn!(lease = self.name, ?cause, "cannot reach the leader Lease");
        None
    }

    async fn swap(&mut self) -> kube::Result<bool> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: i32::try_from(EXPIRY.as_secs()).ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..Default::default()
        });
        match self.api.get_opt(&self.name).await? {
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
                self.api.create(&PostParams::default(), &Lease { metadata, spec }).await?;
            }
            Some(lease) if self.watch.may_take(&lease, &self.identity, Instant::now()) => {
                self.api.replace(&self.name, &PostParams::default(), &Lease { spec, ..lease }).await?;
            }
            Some(_) => return Ok(false),
        }
        Ok(true)
    }
}

/// The Lease's resourceVersion, and since when this replica has seen it.
#[derive(Debug, Default)]
struct Stillness(Option<(Option<String>, Instant)>);

impl Stillness {
    fn may_take(&mut self, lease: &Lease, identity: &str, now: Instant) -> bool {
        let version = &lease.metadata.resource_version;
        self.0.take_if(|(seen, _)| seen != version);
        let (_, since) = self.0.get_or_insert_with(|| (version.clone(), now));
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default();
        holder.is_empty() || holder == identity || now.duration_since(*since) >= EXPIRY
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(version: &str, holder: Option<&str>) -> Lease {
        serde_json::from_value(json!({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": holder}}))
            .unwrap()
    }

    #[test]
    fn a_lease_is_taken_from_another_only_after_it_has_been_seen_unchanged_for_the_whole_expiry() {
        let (mut watch, start) = (Stillness::default(), Instant::now());
        assert!(!watch.may_take(&lease("1", Some("other")), "me", start));
        assert!(!watch.may_take(&lease("2", Some("other")), "me", start + EXPIRY));
        assert!(!watch.may_take(&lease("2", Some("other")), "me", start + 2 * EXPIRY - TRY_PERIOD));
        assert!(watch.may_take(&lease("2", Some("other")), "me", start + 2 * EXPIRY));
    }

    #[test]
    fn a_released_lease_or_ones_own_is_taken_at_once() {
        assert!(Stillness::default().may_take(&lease("1", None), "me", Instant::now()));
        assert!(Stillness::default().may_take(&lease("1", Some("me")), "me", Instant::now()));
    }
}
