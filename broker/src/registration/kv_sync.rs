//! Exchanges the KV config with one nameserver.
//!
//! Every request shows the committed table, which both restores it to a new nameserver and confirms a write. A
//! master's request is held until the nameserver has something that the table lacks.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, ClientError, Command, KvConfig, fastjson};
use tokio::time::sleep;

use super::link::{CALL_TIMEOUT, SLOW_RETRY};
use super::{Context, KvKeeper, Listing};

const HOLD: Duration = Duration::from_secs(20);

/// Shows the nameserver our table once, and says whether it takes part. Apache's does not.
pub(super) async fn offer(keeper: &impl KvKeeper, client: &Client) -> Result<bool, ClientError> {
    let table = Arc::clone(&keeper.committed().borrow());
    let show = || client.call(sync_request(&table, Duration::ZERO), CALL_TIMEOUT);
    let mut answer = show().await;
    if let Err(ClientError::Timeout(_)) = answer {
        // Apache's 4.x never answers a code that it does not know. One that is only slow misses both of these.
        let known = client.call(Command::request(request::GET_BROKER_CLUSTER_INFO), CALL_TIMEOUT / 2);
        answer = match tokio::join!(show(), known) {
            (Err(ClientError::Timeout(_)), Ok(_)) => return Ok(false),
            (again, _) => again,
        };
    }
    Ok(answer?.code != response::REQUEST_CODE_NOT_SUPPORTED)
}

pub(super) async fn keep_in_step(context: &Context<impl KvKeeper>, client: &Client) -> Result<Infallible, ClientError> {
    let is_master = |listing: &Option<Arc<Listing>>| listing.as_deref().is_some_and(Listing::is_master);
    let mut committed = context.kv.committed();
    let mut listing = context.listing.clone();
    loop {
        let table = Arc::clone(&committed.borrow_and_update());
        let master = is_master(&listing.borrow());
        let round = async {
            let hold = if master { HOLD } else { Duration::ZERO };
            let problem = match client.call_ok(sync_request(&table, hold), hold + CALL_TIMEOUT).await {
                // A slave cannot store news, so it only speaks up again when its table or role changes.
                Ok(_) if !master => std::future::pending().await,
                Ok(answer) => return Ok(answer.body),
                Err(refusal @ ClientError::Refused { .. }) => refusal,
                Err(error) => return Err(error),
            };
            tracing::warn!(%problem, "a nameserver does not take our KV config");
            sleep(HOLD).await;
            Ok(Default::default())
        };
        let news = tokio::select! {
            news = round => news?,
            Ok(()) = committed.changed() => continue,
            true = async { listing.wait_for(|listing| is_master(listing) != master).await.is_ok() } => continue,
        };
        if !news.is_empty()
            && let Err(problem) = store(context, &news).await
        {
            tracing::warn!(%problem, "cannot keep the nameservers' KV config");
            sleep(SLOW_RETRY).await;
        }
    }
}

async fn store(context: &Context<impl KvKeeper>, news: &[u8]) -> Result<(), String> {
    let news: KvConfig = fastjson::from_slice(news).map_err(|error| error.to_string())?;
    let _turn = context.storing_kv.lock().await;
    let mut table = KvConfig::clone(&context.kv.committed().borrow());
    if table.merge(&news).map_err(|error| error.to_string())? { context.kv.store(table).await } else { Ok(()) }
}

fn sync_request(table: &KvConfig, hold: Duration) -> Command {
    let request = Command::request(request::SYNC_KV_CONFIG).with_field("holdMillis", hold.as_millis());
    request.with_body(fastjson::to_strict_vec(table))
}
