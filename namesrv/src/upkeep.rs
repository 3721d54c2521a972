//! The work that no request asks for: warming up, dropping silent brokers, and keeping the files current.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use crate::files::Files;
use crate::state::State;
use crate::warm_up::Warmth;

const COLD_TICK: Duration = Duration::from_millis(50);
const WARM_TICK: Duration = Duration::from_secs(1);

pub async fn watch_brokers(state: &State, files: Option<&Files>) -> Infallible {
    let mut remembered = state.remembered.clone();
    loop {
        let (now, expected) = (Instant::now(), state.live().expected_broker_names.clone());
        let is_cold = !state.warmth.borrow().is_serving();
        if is_cold {
            warm_up(state, &expected, now);
        }
        let names = drop_the_gone(state, &expected, now);
        if let Some(files) = files
            && state.warmth.borrow().is_serving()
            && names != remembered
        {
            if let Err(error) = files.save_broker_names(&names).await {
                tracing::warn!(%error, "after a restart this nameserver will not know which brokers to wait for");
            }
            remembered = names;
        }
        let _ = timeout(if is_cold { COLD_TICK } else { WARM_TICK }, state.brokers_changed.notified()).await;
    }
}

fn warm_up(state: &State, expected: &[String], now: Instant) {
    let expected = if expected.is_empty() { Vec::from_iter(state.remembered.clone()) } else { expected.to_vec() };
    let warmth = Warmth::judge(&state.routes.lock(), &expected, state.started, state.config.warm_up_timeout, now);
    match &warmth {
        Warmth::Cold(missing) if warmth != *state.warmth.borrow() => {
            tracing::info!(?missing, at_most = ?state.config.warm_up_timeout, "clients wait for brokers to register");
        }
        Warmth::Cold(_) => {}
        Warmth::Warm => tracing::info!("serving clients"),
        Warmth::GaveUp(missing) => {
            tracing::warn!(?missing, "serving clients, although some brokers have not registered")
        }
    }
    state.warmth.send_replace(warmth);
}

/// Returns the names of the sets that remain.
fn drop_the_gone(state: &State, expected: &[String], now: Instant) -> BTreeSet<String> {
    let mut routes = state.routes.lock();
    let before = routes.cluster_info();
    routes.expire(now);
    if !expected.is_empty() {
        routes.retire_all_but(expected, now);
    }
    for (name, listed) in before.broker_addr_table {
        let remaining = routes.broker_data(&name).unwrap_or_default().broker_addrs;
        if remaining != listed.broker_addrs {
            tracing::warn!(broker = ?name, ?remaining, "dropped a broker that is silent or no longer expected");
        }
    }
    routes.broker_names()
}

pub async fn save_kv_on_change(state: &State) -> Infallible {
    let mut table = state.kv.subscribe();
    loop {
        if let Err(error) = state.kv.save().await {
            tracing::warn!(%error, "the KV config is not saved on this nameserver");
        }
        // The sender lives in `state`, so this cannot fail.
        let _ = table.changed().await;
    }
}
