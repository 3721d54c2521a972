//! The loop of one connection: read, dispatch, write.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use gantry_protocol::{Command, next_frame};
use gantry_transport::{Stall, Stream};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep_until;

use super::dispatch::Dispatcher;
use super::input::Input;
use super::output::Output;
use super::relay::{Event, Relay};

/// After so much work a connection yields. While its thread works, it may be that none looks for other clients' requests.
const TURN: Duration = Duration::from_micros(300);

pub enum Traffic {
    Wrote,
    Read,
    End,
}

/// Waits until some of `output` is written, or something is read. It may be cancelled at any point.
pub async fn traffic(stream: &mut Stream, output: &mut Output, mut input: Option<&mut Input>) -> io::Result<Traffic> {
    poll_fn(|context| match &mut input {
        _ if output.write_to(stream, context)? => Poll::Ready(Ok(Traffic::Wrote)),
        Some(input) => {
            input.poll_read(stream, context).map_ok(|read| if read == 0 { Traffic::End } else { Traffic::Read })
        }
        None => Poll::Pending,
    })
    .await
}

/// Returns once the session is closing and all that it had read is answered.
pub async fn run(
    stream: &mut Stream,
    mut input: Input,
    dispatcher: &mut Dispatcher,
    mut notices: mpsc::Receiver<Command>,
) -> io::Result<()> {
    let (node, session) = (dispatcher.context.node.clone(), dispatcher.context.session.clone());
    let (mut reading, mut rerouting, mut moved, mut last_traffic) = (true, false, false, Instant::now());
    let mut stall = Stall::new(node.limits.stalls.clone());
    let mut eviction = pin!(stall.eviction());
    let mut idle = pin!(tokio::time::sleep(node.config.idle_timeout));
    let mut closing = pin!(session.closing.cancelled());
    let mut master_change = pin!(next_change(node.master_changes.subscribe()));
    let mut worked = Duration::ZERO;
    loop {
        let (now, unused) = (Instant::now(), input.bytes.len());
        let dispatched = dispatcher.dispatch(&mut input.bytes, now);
        moved |= input.bytes.len() < unused;
        if std::mem::take(&mut rerouting) || dispatcher.itinerary.has_waiting() {
            dispatcher.reroute();
        }
        if poll_fn(|context| Poll::Ready(dispatcher.output.write_to(stream, context))).await? {
            (moved, last_traffic) = (true, now);
        }
        dispatched.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        input.shed();
        let has_frames = dispatcher.has_backlog() || next_frame(&input.bytes) != Ok(None);
        let (whole, partial) = if has_frames { (input.memory(), 0) } else { (0, input.memory()) };
        let stalled_bytes = partial + dispatcher.settle_accounts(whole);
        worked += now.elapsed();
        if worked > TURN {
            worked = Duration::ZERO;
            tokio::task::yield_now().await;
        }
        if has_frames && dispatcher.has_room() {
            continue;
        }
        if !reading && dispatcher.is_idle() {
            return Ok(());
        }
        stall.hold(stalled_bytes, std::mem::take(&mut moved));
        let (can_read, can_answer) = (reading && dispatcher.has_room(), dispatcher.can_answer());
        let deadline = dispatcher.itinerary.next_deadline();
        let finished = !reading && !has_frames && deadline.is_none();
        tokio::select! {
            traffic = traffic(stream, &mut dispatcher.output, can_read.then_some(&mut input)) => {
                last_traffic = Instant::now();
                match traffic? {
                    Traffic::Wrote => moved = true,
                    Traffic::Read => {}
                    Traffic::End => session.closing.cancel(),
                }
                reading = !session.closing.is_cancelled();
            }
            Some(first) = dispatcher.open.next(), if can_answer => {
                dispatcher.complete(first);
                // One write for all that a commit has released.
                while dispatcher.can_answer()
                    && let Some(Some(finished)) = dispatcher.open.next().now_or_never()
                {
                    dispatcher.complete(finished);
                }
            }
            Some(notice) = notices.recv(), if can_answer => notice.encode(&mut dispatcher.output.buffer),
            Some(event) = relay_event(&mut dispatcher.relay, finished), if can_answer => dispatcher.relay_event(event),
            () = async { sleep_until(deadline.unwrap_or(now).into()).await }, if deadline.is_some() => {}
            changes = &mut master_change => {
                master_change.set(next_change(changes));
                rerouting = true;
            }
            () = &mut closing, if reading => reading = false,
            error = &mut eviction => return Err(error),
            () = &mut idle => {
                let due = last_traffic + node.config.idle_timeout;
                if Instant::now() >= due {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                idle.as_mut().reset(due.into());
            }
        }
    }
}

async fn relay_event(relay: &mut Option<Relay>, finished: bool) -> Option<io::Result<Event>> {
    Some(relay.as_mut()?.next(finished).await)
}

/// Owns its receiver, so that it stays registered from one turn of the loop to the next.
async fn next_change<T>(mut changes: watch::Receiver<T>) -> watch::Receiver<T> {
    if changes.changed().await.is_err() {
        std::future::pending::<()>().await;
    }
    changes
}
