//! What the HTTP port says of this nameserver.

use std::sync::Arc;

use gantry_daemon::Probes;
use tokio_util::sync::CancellationToken;

use crate::state::State;

#[derive(Default)]
pub struct Metrics;

impl Metrics {
    pub fn answered(&self, _request_code: i32, _response_code: i32) {}
}

pub async fn serve(probes: Probes, state: Arc<State>, stop: CancellationToken) {
    probes.serve(move || state.warmth.borrow().readiness(), stop).await;
}
