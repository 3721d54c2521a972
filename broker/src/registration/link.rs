//! The connection to one nameserver address.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::body::{BrokerIdentity, DataVersion, Registration, TopicConfigTable};
use gantry_protocol::code::request;
use gantry_protocol::{Client, ClientError, Command};
use gantry_transport::Stream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::resolver::{self, Addresses};
use super::{Context, KvKeeper, Listing, kv_sync};

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(1);
/// A nameserver that restarts serves nobody until it has heard from us, so the first retries come fast.
const FAST_RETRY: Duration = Duration::from_millis(100);
const FAST_RETRIES_FOR: Duration = Duration::from_secs(60);
pub(super) const SLOW_RETRY: Duration = Duration::from_secs(1);
/// A slave with a fixed role learns only from the answers that its master has moved.
const FIXED_SLAVE_PERIOD: Duration = Duration::from_secs(5);
const MIN_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// A nameserver that has left its name may still have clients. But its address may also have passed to a stranger.
const LINGER: Duration = Duration::from_secs(60);

pub(super) struct Link<K> {
    address: SocketAddr,
    context: Arc<Context<K>>,
    listing: watch::Receiver<Option<Arc<Listing>>>,
    /// The last accepted listing and its connection. That stays open until another has registered, because a
    /// nameserver that is only slow would take its close for this broker's death.
    accepted: Option<(Arc<Listing>, Client)>,
    failing_since: Option<Instant>,
}

impl<K: KvKeeper> Link<K> {
    pub(super) fn new(address: SocketAddr, context: Arc<Context<K>>) -> Self {
        Self { address, listing: context.listing.clone(), context, accepted: None, failing_since: None }
    }

    /// Runs until the broker stops, or the nameserver is gone from its name.
    pub(super) async fn dial(mut self, resolved: watch::Receiver<Addresses>) {
        let stop = self.context.stop.clone();
        let long_gone = resolver::absent_for(LINGER, self.address, resolved.clone());
        tokio::select! {
            () = self.keep_connected(&resolved) => {}
            () = long_gone => {}
            () = stop.cancelled() => self.unregister().await,
        }
        self.context.status.lost(self.address);
    }

    /// Registers over a connection that the nameserver made, until that ends.
    ///
    /// Only with an elected role. A slave with a fixed one replicates from wherever a nameserver tells it to.
    pub(super) async fn accept(mut self, stream: Stream) {
        let client = Client::over(stream);
        let is_elected = tokio::select! {
            listing = self.current_listing() => listing.term.is_some(),
            _ = client.closed() => false,
        };
        if is_elected {
            let Err(error) = self.register_over(&client).await;
            tracing::debug!(nameserver = %self.address, %error, "an invitation ended");
            self.context.status.lost(self.address);
        }
    }

    async fn keep_connected(&mut self, resolved: &watch::Receiver<Addresses>) {
        while resolved.borrow().contains(self.address) {
            let Err(error) = self.connect_and_register().await;
            self.context.status.lost(self.address);
            let fast = self.note_failure(&error).elapsed() < FAST_RETRIES_FOR;
            sleep(if fast { FAST_RETRY } else { SLOW_RETRY }).await;
        }
    }

    async fn connect_and_register(&mut self) -> Result<Infallible, ClientError> {
        self.current_listing().await;
        let client = self.context.config.transport.client(self.address, CONNECT_TIMEOUT).await?;
        self.register_over(&client).await
    }

    async fn register_over(&mut self, client: &Client) -> Result<Infallible, ClientError> {
        let context = Arc::clone(&self.context);
        // The KV config goes first: a nameserver that has heard from every set starts to serve routes.
        let shares_kv = kv_sync::offer(&context.kv, client).await?;
        // Before the listing is read, so that whoever changes it from now on waits for this nameserver too.
        context.status.holds(self.address, 0);
        tokio::select! {
            failure = self.keep_registered(client) => failure,
            failure = kv_sync::keep_in_step(&context, client), if shares_kv => failure,
            error = client.closed() => Err(error),
        }
    }

    async fn keep_registered(&mut self, client: &Client) -> Result<Infallible, ClientError> {
        loop {
            let listing = self.current_listing().await;
            let pause = match self.register(client, &listing).await {
                Ok(answer) => self.note_success(client, listing, &answer),
                Err(error @ (ClientError::Refused { .. } | ClientError::Frame(_))) => {
                    self.note_failure(&error);
                    SLOW_RETRY
                }
                Err(error) => return Err(error),
            };
            tokio::select! {
                Ok(()) = self.listing.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    async fn current_listing(&mut self) -> Arc<Listing> {
        let listing = self.listing.wait_for(Option::is_some).await.ok().and_then(|listing| listing.clone());
        match listing {
            Some(listing) => listing,
            None => std::future::pending().await,
        }
    }

    async fn register(&self, client: &Client, listing: &Listing) -> Result<Command, ClientError> {
        let mut registration = self.registration(listing);
        let request = registration.to_request();
        match client.call_ok(request.clone(), CALL_TIMEOUT).await {
            // Apache's nameserver takes a lone topic for an update, and refuses that from a broker it does not know.
            Err(ClientError::Refused { .. }) if listing.topics.len() == 1 => {
                (registration.topics, registration.complete) = (TopicConfigTable::default(), false);
                client.call_ok(registration.to_request(), CALL_TIMEOUT).await?;
                client.call_ok(request, CALL_TIMEOUT).await
            }
            outcome => outcome,
        }
    }

    fn registration(&self, listing: &Listing) -> Registration {
        let data_version = DataVersion {
            counter: listing.version,
            // Makes Apache's nameserver, too, prefer the master of the later epoch.
            state_version: listing.term.as_ref().map_or(0, |term| term.epoch.0 as i64),
            timestamp: self.context.started_millis,
        };
        let heartbeat_timeout = (4 * self.context.config.period).max(MIN_HEARTBEAT_TIMEOUT);
        Registration {
            broker: self.identity(listing),
            replication_address: listing.replication_address.clone(),
            heartbeat_timeout_millis: Some(heartbeat_timeout.as_millis() as u64),
            term: listing.term.clone(),
            complete: true,
            topics: TopicConfigTable { data_version, topic_config_table: listing.topics.clone() },
        }
    }

    fn identity(&self, listing: &Listing) -> BrokerIdentity {
        BrokerIdentity {
            cluster: self.context.config.cluster.clone(),
            broker_name: self.context.config.broker_name.clone(),
            broker_id: listing.broker_id,
            address: listing.client_address.clone(),
        }
    }

    /// Returns how long to wait before registering again.
    fn note_success(&mut self, client: &Client, listing: Arc<Listing>, answer: &Command) -> Duration {
        if self.failing_since.take().is_some() || self.accepted.is_none() {
            tracing::info!(nameserver = %self.address, broker_id = listing.broker_id, "registered");
        }
        let master = answer.fields.get("haServerAddr").filter(|address| !address.is_empty());
        if let Some(address) = master {
            self.context.status.master_replicates_at(address);
        }
        self.context.status.holds(self.address, listing.version);
        let is_fixed_slave = listing.term.is_none() && !listing.is_master();
        self.accepted = Some((listing, client.clone()));
        match (is_fixed_slave, master) {
            (true, None) => self.context.config.period.min(SLOW_RETRY),
            (true, Some(_)) => self.context.config.period.min(FIXED_SLAVE_PERIOD),
            (false, _) => self.context.config.period,
        }
    }

    /// Logs the first failure of a series, and returns when that was.
    fn note_failure(&mut self, error: &ClientError) -> Instant {
        *self.failing_since.get_or_insert_with(|| {
            tracing::warn!(nameserver = %self.address, %error, "cannot register; still trying");
            Instant::now()
        })
    }

    async fn unregister(&self) {
        let Some((listing, client)) = self.accepted.as_ref().filter(|(listing, _)| listing.term.is_none()) else {
            return;
        };
        let request = self.identity(listing).request(request::UNREGISTER_BROKER);
        if let Err(error) = client.call_ok(request, UNREGISTER_TIMEOUT).await {
            tracing::debug!(nameserver = %self.address, %error, "cannot unregister; the close will say the same");
        }
    }
}
