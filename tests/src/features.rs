//! What a driver does beyond sending and consuming: transactions, recall, queries, request-reply and trace.

use std::ops::RangeInclusive;

use serde_json::json;

use crate::{Driver, Message, Mode, Receipt, Received};

/// The producer group of every driver's transactions.
pub const TRANSACTORS: &str = "transactors";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Commit,
    Rollback,
}

impl Driver {
    /// Producers and push consumers that start after this record message traces.
    pub async fn trace(&mut self) {
        self.ask_ok::<bool>("settings", json!({"traced": true})).await;
    }

    /// Java clients that start after this poll routes and send heartbeats twice a second. Go has no such setting.
    pub async fn hurry(&mut self) {
        self.ask_ok::<bool>("settings", json!({"hurried": true})).await;
    }

    /// Settles the local transaction of the message with this body. The broker hears of it at the send or next check.
    pub async fn decide(&mut self, body: &str, verdict: Verdict) {
        self.ask_ok::<bool>("decide", json!({"body": body, "commit": verdict == Verdict::Commit})).await;
    }

    /// Sends each message in a transaction, which stays open unless it has been decided.
    pub async fn transact(&mut self, topic: &str, messages: impl IntoIterator<Item: Into<Message>>) -> Vec<Receipt> {
        self.send_as(Mode::Transaction, topic, None, messages).await
    }

    /// The messages that the broker has asked about since the last call.
    pub async fn checks(&mut self) -> Vec<Received> {
        self.ask_ok("checks", json!({})).await
    }

    /// Java 5 only. Returns the id of the recalled message.
    pub async fn recall(&mut self, topic: &str, receipt: &Receipt) -> Result<String, String> {
        let handle = receipt.recall_handle.as_ref().expect("the receipt has a recall handle");
        self.ask("recall", json!({"topic": topic, "handle": handle})).await
    }

    /// Sends a request and waits for the reply of a `Style::Replying` consumer.
    pub async fn request(&mut self, topic: &str, body: &str) -> Result<Message, String> {
        self.ask("request", json!({"topic": topic, "messages": [Message::from(body)]})).await
    }

    /// Java only, like the other queries.
    pub async fn find_by_key(&mut self, topic: &str, key: &str) -> Vec<Received> {
        self.find_by_key_within(topic, key, 0..=i64::MAX, 32).await
    }

    /// At most `limit` messages whose store time is within `times`.
    pub async fn find_by_key_within(
        &mut self,
        topic: &str,
        key: &str,
        times: RangeInclusive<i64>,
        limit: u32,
    ) -> Vec<Received> {
        let (begin, end) = times.into_inner();
        let query = json!({"by": "key", "topic": topic, "key": key, "begin": begin, "end": end, "limit": limit});
        self.ask_ok("find", query).await
    }

    pub async fn find_by_id(&mut self, topic: &str, id: &str) -> Option<Received> {
        self.ask_ok::<Vec<_>>("find", json!({"by": "id", "topic": topic, "key": id})).await.pop()
    }

    /// The client asks the address that is in the id, whatever the route says.
    pub async fn find_by_offset_id(&mut self, topic: &str, offset_id: &str) -> Option<Received> {
        self.ask_ok::<Vec<_>>("find", json!({"by": "offset_id", "topic": topic, "key": offset_id})).await.pop()
    }
}
