//! Runs the futures of one connection inside its own task.
//!
//! A call passes through four of them. As tasks they would wake other threads at each step, which costs more than the
//! call itself, and their responses would not share a write.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::task::AtomicWaker;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;

/// Each for the connection and for its chores. Beyond them, other tasks have their turn first.
const ROUNDS: usize = 16;
const RUNNING: u8 = 1;
const WOKEN: u8 = 2;

/// Adds to the [`Chores`] that it came from.
#[derive(Clone, Default)]
pub struct Spawner(Arc<Shared>);

#[derive(Default)]
struct Shared {
    new: Mutex<Vec<BoxFuture<'static, ()>>>,
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.fetch_or(WOKEN, SeqCst) & RUNNING == 0 {
            self.task.wake();
        }
    }
}

impl Spawner {
    pub fn spawn(&self, chore: impl Future<Output = ()> + Send + 'static) {
        self.0.new.lock().push(Box::pin(chore));
        self.0.wake_by_ref();
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, call: F) {
        // A call does little and ends. Counted, a burst of them would use up the budget that the socket needs.
        self.spawn(tokio::task::coop::unconstrained(call));
    }
}

#[derive(Default)]
pub struct Chores {
    pub spawner: Spawner,
    running: FuturesUnordered<BoxFuture<'static, ()>>,
}

impl Chores {
    /// Polls `main`, and the chores whenever that waits.
    pub fn poll_beside<F: Future + Unpin>(&mut self, main: &mut F, context: &Context<'_>) -> Poll<F::Output> {
        let shared = self.spawner.0.clone();
        shared.task.register(context.waker());
        let waker = Waker::from(shared.clone());
        let mut context = Context::from_waker(&waker);
        // A wake does not say whom it is for, so both are polled after each.
        let mut is_settled = false;
        for _ in 0..ROUNDS {
            is_settled &= shared.state.swap(RUNNING, SeqCst) & WOKEN == 0;
            if let Poll::Ready(outcome) = main.poll_unpin(&mut context) {
                shared.state.store(0, SeqCst);
                return Poll::Ready(outcome);
            }
            if is_settled && shared.state.compare_exchange(RUNNING, 0, SeqCst, SeqCst).is_ok() {
                return Poll::Pending;
            }
            is_settled = self.settle(&mut context);
        }
        shared.state.store(0, SeqCst);
        shared.task.wake();
        Poll::Pending
    }

    /// Polls until none can go on, so that all their responses leave together. Returns whether it has come to that.
    fn settle(&mut self, context: &mut Context<'_>) -> bool {
        let shared = &self.spawner.0;
        (0..ROUNDS).any(|_| {
            shared.state.store(RUNNING, SeqCst);
            self.running.extend(shared.new.lock().drain(..));
            while let Poll::Ready(Some(())) = self.running.poll_next_unpin(context) {}
            shared.state.load(SeqCst) & WOKEN == 0
        })
    }

    /// Runs those that are left to their end.
    pub async fn finish(mut self) {
        let shared = self.spawner.0.clone();
        std::future::poll_fn(|context| {
            shared.task.register(context.waker());
            loop {
                self.running.extend(shared.new.lock().drain(..));
                match self.running.poll_next_unpin(context) {
                    Poll::Ready(None) if shared.new.lock().is_empty() => return Poll::Ready(()),
                    Poll::Ready(_) => {}
                    Poll::Pending => return Poll::Pending,
                }
            }
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::sync::{mpsc, oneshot};

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn no_wake_is_lost_from_inside_or_from_another_thread_and_late_chores_are_finished() {
        let mut chores = Chores::default();
        let (spawner, (numbers, mut to_echo)) =
            (chores.spawner.clone(), mpsc::channel::<(u32, oneshot::Sender<u32>)>(1));
        tokio::spawn(async move {
            while let Some((number, echo)) = to_echo.recv().await {
                echo.send(number).unwrap();
            }
        });
        let mut main = Box::pin(async {
            let (echoes, mut heard) = mpsc::channel(1);
            for number in 0..5000 {
                let (numbers, echoes, (echo, answer)) = (numbers.clone(), echoes.clone(), oneshot::channel());
                spawner.spawn(async move {
                    numbers.send((number, echo)).await.unwrap();
                    echoes.send(answer.await.unwrap()).await.unwrap();
                });
                assert_eq!(heard.recv().await, Some(number));
            }
        });
        poll_fn(|context| chores.poll_beside(&mut main, context)).await;

        let ((done, mut is_done), inner) = (oneshot::channel(), spawner.clone());
        spawner.spawn(async move { inner.spawn(async { done.send(()).unwrap() }) });
        chores.finish().await;
        assert_eq!(is_done.try_recv(), Ok(()));
    }
}
