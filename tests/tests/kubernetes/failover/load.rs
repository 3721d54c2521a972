//! Senders that keep going through a fault, and the check of what they were promised.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gantry_protocol::Client;
use gantry_tests::{Admin, Driver, Mode, numbered, until};
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval};

use super::stage::{SET, Stage, TOPIC};

#[derive(Clone, Debug)]
pub struct Ack {
    pub set: String,
    pub offset: u64,
    pub body: String,
}

#[derive(Clone, Debug, Default)]
pub struct Outcomes {
    pub acks: Vec<Ack>,
    pub failures: Vec<String>,
}

/// Sends numbered messages to [`TOPIC`] until it is dropped.
pub struct Load {
    outcomes: Arc<Mutex<Outcomes>>,
    task: JoinHandle<()>,
}

impl Load {
    /// An official client, at up to 200 sends a second.
    pub fn through(mut client: Driver) -> Self {
        let outcomes = Arc::<Mutex<Outcomes>>::default();
        let noted = Arc::clone(&outcomes);
        let task = tokio::spawn(async move {
            let mut ticks = interval(Duration::from_millis(50));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            for first in (0..).step_by(10) {
                ticks.tick().await;
                let bodies = numbered("client", first..first + 10);
                let results = client.try_send(Mode::Sync, TOPIC, None, &bodies).await;
                let mut noted = noted.lock().unwrap();
                for (result, body) in results.into_iter().zip(bodies) {
                    match result {
                        Ok(sent) if sent.status == "SEND_OK" => {
                            noted.acks.push(Ack { set: sent.queue.broker, offset: sent.offset, body });
                        }
                        other => noted.failures.push(format!("{other:?}")),
                    }
                }
            }
        });
        Self { outcomes, task }
    }

    /// Bare requests to one replica of [`SET`], whatever the routes say.
    pub fn pinned_to(address: String) -> Self {
        let outcomes = Arc::<Mutex<Outcomes>>::default();
        let noted = Arc::clone(&outcomes);
        let task = tokio::spawn(async move {
            let (patience, mut ticks) = (Duration::from_secs(3), interval(Duration::from_millis(50)));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            for body in (0_u64..).map(|number| format!("{address}-{number}")) {
                ticks.tick().await;
                let request = Admin::send_request(TOPIC, 0, body.clone());
                let answer =
                    async { Client::connect(&address, patience).await?.call_ok(request, patience).await }.await;
                match answer.map(|answer| answer.fields.required("queueOffset").unwrap()) {
                    Ok(offset) => noted.lock().unwrap().acks.push(Ack { set: SET.to_owned(), offset, body }),
                    Err(error) => noted.lock().unwrap().failures.push(error.to_string()),
                }
            }
        });
        Self { outcomes, task }
    }

    pub fn outcomes(&self) -> Outcomes {
        assert!(!self.task.is_finished(), "the sender has died");
        self.outcomes.lock().unwrap().clone()
    }

    /// Waits until this set has acknowledged 20 more messages.
    pub async fn wait_for_acks(&self, set: &str) {
        let count = || self.outcomes().acks.iter().filter(|ack| ack.set == set).count();
        let wanted = count() + 20;
        until(&format!("acknowledgements from {set}"), async || count() >= wanted).await;
    }

    pub async fn wait_for_a_failure(&self) {
        let before = self.outcomes().failures.len();
        until("a send to fail", async || self.outcomes().failures.len() > before).await;
    }

    pub fn stop(self) -> Outcomes {
        self.outcomes()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Each acknowledged message must be at the queue offset it was given. That rules out loss, holes and shared offsets.
pub async fn assert_kept(stage: &Stage, acks: &[Ack]) {
    assert!(!acks.is_empty());
    let mut queues = BTreeMap::new();
    for ack in acks {
        if !queues.contains_key(&ack.set) {
            queues.insert(&ack.set, Admin::new(&stage.master(&ack.set).address()).read_queue(TOPIC, 0).await);
        }
        assert_eq!(queues[&ack.set].get(ack.offset as usize), Some(&ack.body), "{ack:?}");
    }
}
