//! Calls the brokers after a start, and has them register over those connections.
//!
//! Brokers find nameservers through DNS, and a cluster's DNS may hide a new one for 30 s.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::Command;
use gantry_protocol::code::request;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::state::State;
use crate::{NamesrvConfig, connection};

/// Well beyond any DNS cache. Connections that were made stay open afterwards.
const KEEP_CALLING_FOR: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(500);

pub async fn call_brokers(state: &Arc<State>, config_file: Option<&Path>) -> Infallible {
    let mut addresses = state.config.broker_addresses.clone();
    let mut called = BTreeSet::new();
    let mut calls = JoinSet::new();
    while state.started.elapsed() < KEEP_CALLING_FOR {
        for address in addresses.iter().filter(|&address| called.insert(address.clone())) {
            let (state, address) = (Arc::clone(state), address.clone());
            calls.spawn(async move {
                match invite(&address).await {
                    Ok(socket) => connection::serve(state, socket).await,
                    Err(error) => tracing::debug!(address, %error, "cannot call a broker"),
                }
                address
            });
        }
        sleep(RETRY).await;
        while let Some(Ok(ended)) = calls.try_join_next() {
            called.remove(&ended);
        }
        if let Some(Ok(loaded)) = config_file.map(NamesrvConfig::from_file) {
            addresses = loaded.config.broker_addresses;
        }
    }
    std::future::pending().await
}

async fn invite(address: &str) -> io::Result<TcpStream> {
    let mut socket = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    socket.write_all(&Command::request(request::INVITE_REGISTRATION).oneway().to_bytes()).await?;
    Ok(socket)
}
