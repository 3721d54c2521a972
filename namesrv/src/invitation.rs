//! Calls the brokers after a start, and has them register over those connections.
//!
//! Brokers find nameservers through DNS, and a cluster's DNS may hide a new one for 30 s.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::Command;
use gantry_protocol::code::request;
use gantry_transport::Stream;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::connection;
use crate::state::State;

/// Well beyond any DNS cache. Connections that were made stay open afterwards.
const KEEP_CALLING_FOR: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(500);

pub async fn call_brokers(state: &Arc<State>) -> Infallible {
    let mut called = BTreeSet::new();
    let mut calls = JoinSet::new();
    while state.started.elapsed() < KEEP_CALLING_FOR {
        for address in state.live().broker_addresses.iter().filter(|&address| called.insert(address.clone())) {
            let (state, address) = (Arc::clone(state), address.clone());
            calls.spawn(async move {
                match invite(&state, &address).await {
                    Ok(stream) => connection::serve(&state, stream, None).await,
                    Err(error) => tracing::debug!(address, %error, "cannot call a broker"),
                }
                address
            });
        }
        sleep(RETRY).await;
        while let Some(Ok(ended)) = calls.try_join_next() {
            called.remove(&ended);
        }
    }
    std::future::pending().await
}

async fn invite(state: &State, address: &str) -> io::Result<Stream> {
    let mut stream = timeout(CONNECT_TIMEOUT, state.transport.dial(address)).await??;
    stream.write_all(&Command::request(request::INVITE_REGISTRATION).oneway().to_bytes()).await?;
    stream.flush().await?;
    Ok(stream)
}
