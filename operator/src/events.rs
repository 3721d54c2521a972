//! Tells people what the operator did, as Events on the cluster and in the log.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{self, EventType, Recorder, Reporter};

use crate::cluster::Cluster;
use crate::error::{cause, is_lost_race};
use crate::names::OPERATOR;

/// The API's limit on an Event's note, in bytes.
const NOTE_LIMIT: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: EventType,
    pub reason: String,
    pub note: String,
}

impl Event {
    pub fn normal(reason: &str, note: String) -> Self {
        Self { kind: EventType::Normal, reason: reason.to_owned(), note }
    }

    pub fn warning(reason: &str, note: String) -> Self {
        Self { kind: EventType::Warning, ..Self::normal(reason, note) }
    }
}

pub struct Events {
    client: Client,
    reporter: Reporter,
}

impl Events {
    pub fn new(client: Client, instance: &str) -> Self {
        Self { client, reporter: Reporter { controller: OPERATOR.to_owned(), instance: Some(instance.to_owned()) } }
    }

    /// An Event that cannot be written is only logged.
    pub async fn publish(&self, cluster: &Cluster, event: Event) {
        tracing::info!(note = ?event.note, "{}", event.reason);
        let regarding = ObjectReference {
            api_version: Some(cluster.owner.api_version.clone()),
            kind: Some(cluster.owner.kind.clone()),
            name: Some(cluster.name.clone()),
            namespace: Some(cluster.namespace.clone()),
            uid: Some(cluster.owner.uid.clone()),
            ..Default::default()
        };
        let event = events::Event {
            type_: event.kind,
            reason: event.reason,
            note: Some(printable(&event.note, NOTE_LIMIT)),
            action: "Reconcile".to_owned(),
            secondary: None,
        };
        // A Recorder that is kept folds Events of one reason into the first, whatever their notes say.
        let recorder = Recorder::new(self.client.clone(), self.reporter.clone());
        if let Err(error) = recorder.publish(&event, &regarding).await
            && !is_lost_race(&error)
        {
            tracing::warn!(namespace = cluster.namespace, cluster = cluster.name, cause = ?cause(&error), "Event lost");
        }
    }
}

/// Text from a pod or the API, made safe for a terminal and cut to `limit` bytes.
pub fn printable(text: &str, limit: usize) -> String {
    let mut text = gantry_daemon::printable(text);
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit - '…'.len_utf8()));
        text.push('…');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_escaped_and_then_cut_between_characters() {
        assert_eq!(printable("a\u{1b}[2J\n订", 64), "a\\u{1b}[2J\\n订");
        assert_eq!(printable("订单订单", 11), "订单…");
    }
}
