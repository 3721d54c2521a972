use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Returns a token that the first SIGTERM or SIGINT cancels. A later SIGINT ends the process at once.
///
/// Call it first thing inside the runtime: as PID 1 of a container, a process without a handler ignores SIGTERM.
pub fn stop_on_signal() -> io::Result<CancellationToken> {
    const EXIT_INTERRUPTED: i32 = 130;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        let name = tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        };
        tracing::info!("stopping on {name}");
        trigger.cancel();
        // Supervisors may repeat SIGTERM, so only a person's second Ctrl-C cuts a clean stop short.
        if interrupt.recv().await.is_some() {
            std::process::exit(EXIT_INTERRUPTED);
        }
    });
    Ok(stop)
}
