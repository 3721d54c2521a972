//! What the HTTP port says of this nameserver.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gantry_daemon::Probes;
use gantry_daemon::metrics::{self, OTHER, Page, Usage};
use gantry_protocol::code::response;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::state::State;

/// Clients choose the request codes, so only this many pairs of codes get a series.
const MAX_SERIES: usize = 200;

#[derive(Default)]
pub struct Metrics {
    /// By request code and response code. `None` stands for any other request.
    answers: Mutex<BTreeMap<(Option<i32>, i32), u64>>,
    surplus_connections: AtomicU64,
}

impl Metrics {
    pub fn connection_was_surplus(&self) {
        self.surplus_connections.fetch_add(1, Ordering::Relaxed);
    }

    pub fn answered(&self, request_code: i32, response_code: i32) {
        let (mut answers, pair) = (self.answers.lock(), (Some(request_code), response_code));
        let has_room = answers.len() < MAX_SERIES || answers.contains_key(&pair);
        let is_named = has_room && response_code != response::REQUEST_CODE_NOT_SUPPORTED;
        *answers.entry(if is_named { pair } else { (None, response_code) }).or_default() += 1;
    }
}

pub async fn serve(probes: Probes, state: Arc<State>, stop: CancellationToken) {
    let scraped = state.clone();
    let probes = probes.with_metrics(move || {
        let state = scraped.clone();
        metrics::render(&[("node_type", "namesrv")], move |page| write(page, &state))
    });
    probes.serve(move || state.warmth.borrow().readiness(), stop).await;
}

fn write(page: &mut Page<'_>, state: &State) -> fmt::Result {
    let is_ready = state.warmth.borrow().is_serving();
    page.gauge("gantry_namesrv_ready", "1 while /readyz says so", is_ready)?;
    let connections = state.open_connections.load(Ordering::Relaxed);
    page.gauge("gantry_connections", "Connections that clients have to this server", connections)?;
    let (stalls, refusals) = (&state.stalls, state.metrics.surplus_connections.load(Ordering::Relaxed));
    page.limits(&[
        Usage { name: "connections", used: connections as usize, limit: state.max_connections, refusals },
        Usage { name: "stalled_bytes", used: stalls.bytes(), limit: stalls.limit(), refusals: stalls.evictions() },
    ])?;
    write_routes(page, state)?;

    let answers = state.metrics.answers.lock().clone();
    let text = |(request, response): (Option<i32>, i32)| {
        (request.map_or(OTHER.to_owned(), |code| code.to_string()), response.to_string())
    };
    let answers: Vec<_> = answers.into_iter().map(|(codes, count)| (text(codes), count)).collect();
    let series = answers
        .iter()
        .map(|((request, response), count)| ([("request_code", &request[..]), ("response_code", response)], *count));
    page.counters("gantry_namesrv_requests", "Requests answered", series)?;
    state.transport.certificate_status().map_or(Ok(()), |it| page.certificate(it.expires, it.renewal_is_bad))
}

fn write_routes(page: &mut Page<'_>, state: &State) -> fmt::Result {
    let routes = state.routes.lock();
    let sets = routes.broker_names();
    let masters = sets.iter().filter(|set| routes.master_addresses(set).is_some()).count();
    let topics: usize = sets.iter().filter_map(|set| routes.topic_count(set)).sum();
    drop(routes);
    page.gauge("gantry_namesrv_sets", "Replica sets in the routes", sets.len())?;
    page.gauge("gantry_namesrv_masters", "Those of them with a live master", masters)?;
    page.gauge("gantry_namesrv_routes", "Topics, counted once for each set that holds them", topics)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_tries_every_code_makes_few_series_and_is_counted_all_the_same() {
        let metrics = Metrics::default();
        (0..10_000).for_each(|code| metrics.answered(code, response::NO_PERMISSION));
        let answers = metrics.answers.lock();
        assert_eq!((answers.len(), answers.values().sum::<u64>()), (MAX_SERIES + 1, 10_000));
    }
}
