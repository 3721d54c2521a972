use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Credentials, Driver, PATIENCE, Sdk, Subscription, until};

/// What is sent, and what a consumer sees of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Letter {
    pub topic: String,
    pub body: String,
    pub tag: Option<String>,
    pub keys: Vec<String>,
    /// The drivers act on `failures`, `work_ms` and, when asked about a transaction, `verdict`.
    pub properties: BTreeMap<String, String>,
    pub group: Option<String>,
    /// Python takes only whole seconds.
    pub deliver_ms: Option<i64>,
    /// `commit`, `rollback` or `open`.
    pub transaction: Option<String>,
}

impl Letter {
    pub fn new(topic: &str, body: impl ToString) -> Self {
        Self { topic: topic.to_owned(), body: body.to_string(), ..Self::default() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.properties.insert(name.to_owned(), value.to_string());
        self
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Posted {
    pub id: String,
    pub recall_handle: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Delivery {
    pub id: String,
    pub attempt: u32,
    pub arrival_ms: i64,
    #[serde(flatten)]
    pub letter: Letter,
}

/// A producer, and one consumer at a time. A subscription of any style but `Push` makes a simple consumer.
pub struct GrpcDriver(pub Driver);

impl GrpcDriver {
    /// With the SDK's own choice of TLS: on in Java, off in Python.
    pub async fn start(sdk: Sdk, endpoint: &str) -> Self {
        let mut driver = Self(Driver::start(sdk, endpoint).await);
        driver.connect(endpoint, None, None).await;
        driver
    }

    /// From now on it uses new clients. Their timeout is not the default of 3 s, which a busy machine can exceed.
    pub async fn connect(&mut self, endpoint: &str, tls: Option<bool>, user: Option<&Credentials>) {
        let (access_key, secret_key) = user.map(|user| (&user.access_key, &user.secret_key)).unzip();
        let request = json!({"endpoint": endpoint, "tls": tls, "access_key": access_key, "secret_key": secret_key, "timeout_s": 20});
        self.0.ask_ok::<bool>("connect", request).await;
    }

    /// From now on it uses a producer that names this topic when it starts.
    pub async fn declare(&mut self, topic: &str) {
        self.0.ask_ok::<bool>("declare", json!({"topic": topic})).await;
    }

    pub async fn send(&mut self, letter: &Letter) -> Posted {
        self.0.ask_ok("send", json!(letter)).await
    }

    /// The text of the SDK's error.
    pub async fn send_in_vain(&mut self, letter: &Letter) -> String {
        self.0.ask::<Posted>("send", json!(letter)).await.expect_err("the send is refused")
    }

    /// Returns the message's id.
    pub async fn recall(&mut self, topic: &str, posted: &Posted) -> String {
        self.0.ask_ok("recall", json!({"topic": topic, "handle": posted.recall_handle})).await
    }

    pub async fn subscribe(&mut self, subscription: &Subscription) {
        self.0.ask_ok::<bool>("subscribe", json!(subscription)).await;
    }

    /// Begins a clean shutdown of the consumer.
    pub async fn unsubscribe(&mut self) {
        self.0.ask_ok::<bool>("unsubscribe", json!({})).await;
    }

    /// What a push consumer has had since the last call, or one receive of a simple one, invisible for 10 minutes.
    pub async fn received(&mut self) -> Result<Vec<Delivery>, String> {
        self.0.ask("received", json!({})).await
    }

    /// Waits for at least `count` deliveries.
    pub async fn receive(&mut self, count: usize) -> Vec<Delivery> {
        let (began, mut all) = (Instant::now(), Vec::new());
        until("deliveries", async || {
            assert!(began.elapsed() < PATIENCE / 10 * 9, "fewer than {count} came: {:.3000}", format!("{all:?}"));
            match self.received().await {
                // Python's first receive can overtake its settings, which Apache's proxy answers with this exception.
                Err(error) if error.contains("apache.rocketmq.v2.Settings.getClientType()") => {}
                received => all.extend(received.expect("a receive succeeds")),
            }
            all.len() >= count
        })
        .await;
        all
    }

    /// Acknowledges a simple consumer's delivery, or gives it a new invisible time.
    pub async fn settle(&mut self, delivery: &Delivery, invisible_s: Option<u32>) -> Result<(), String> {
        let request = json!({"id": delivery.id, "attempt": delivery.attempt, "invisible_s": invisible_s});
        self.0.ask::<bool>("settle", request).await.map(drop)
    }

    /// The benchmark's verbs, which only Java has.
    pub async fn load<T: serde::de::DeserializeOwned>(&mut self, verb: &str, request: Value) -> T {
        self.0.ask_ok(verb, request).await
    }
}
