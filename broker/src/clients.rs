//! Who is behind each connection, and the requests that the broker makes of them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use gantry_acl::Kind;
use gantry_protocol::body::Action;
use gantry_protocol::code::response;
use gantry_protocol::{Command, Language};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::access::Caller;
use crate::connection::Session;
use crate::consumers::ConnectionId;
use crate::node::Node;
use crate::refusal::{Answer, Refusal};

const MAX_PRODUCER_GROUPS: usize = 1024;
const MAX_NAME_BYTES: usize = 512;
const MAX_OPEN_CALLS: usize = 16_384;
const CALL_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Client {
    /// Empty until a heartbeat or a request has told it.
    pub id: String,
    pub language: Language,
    pub version: i32,
    pub producer_groups: BTreeSet<String>,
    /// When its last heartbeat came, or 0.
    pub heard_ms: i64,
    /// Who has signed its last heartbeat or half message.
    pub caller: Option<Caller>,
}

/// Most clients send no heartbeat on a new connection for up to 30 s, so what their sends reveal counts too.
#[derive(Default)]
pub struct Clients {
    by_connection: HashMap<ConnectionId, Client>,
    by_id: BTreeSet<(String, ConnectionId)>,
}

impl Clients {
    pub fn heard(&mut self, on: ConnectionId, client: Client) {
        let Client { id, language, version, producer_groups, heard_ms, caller } = client;
        self.identify(on, &id);
        let known = self.by_connection.entry(on).or_default();
        (known.language, known.version, known.heard_ms, known.caller) = (language, version, heard_ms, caller);
        known.producer_groups.clear();
        producer_groups.iter().for_each(|group| self.produces(on, group));
    }

    /// A request names its sender, but so does a copy that a consumer passes on.
    pub fn claims_to_be(&mut self, on: ConnectionId, id: &str) {
        if self.get(on).is_none_or(|client| client.id.is_empty()) {
            self.identify(on, id);
        }
    }

    fn identify(&mut self, on: ConnectionId, id: &str) {
        let known = self.by_connection.entry(on).or_default();
        if known.id != id && id.len() <= MAX_NAME_BYTES {
            self.by_id.remove(&(std::mem::replace(&mut known.id, id.to_owned()), on));
            self.by_id.insert((id.to_owned(), on));
        }
    }

    pub fn produces(&mut self, on: ConnectionId, group: &str) {
        let groups = &mut self.by_connection.entry(on).or_default().producer_groups;
        if !groups.contains(group) && groups.len() < MAX_PRODUCER_GROUPS && group.len() <= MAX_NAME_BYTES {
            groups.insert(group.to_owned());
        }
    }

    pub fn signs_as(&mut self, on: ConnectionId, caller: &Caller) {
        self.by_connection.entry(on).or_default().caller = Some(caller.clone());
    }

    pub fn stops_producing(&mut self, on: ConnectionId, group: &str) {
        if let Some(client) = self.by_connection.get_mut(&on) {
            client.producer_groups.remove(group);
        }
    }

    pub fn disconnected(&mut self, on: ConnectionId) {
        if let Some(client) = self.by_connection.remove(&on) {
            self.by_id.remove(&(client.id, on));
        }
    }

    pub fn get(&self, on: ConnectionId) -> Option<&Client> {
        self.by_connection.get(&on)
    }

    pub fn all(&self) -> impl Iterator<Item = (ConnectionId, &Client)> {
        self.by_connection.iter().map(|(&on, client)| (on, client))
    }

    /// The newest with a heartbeat, because an older one may be dead. Or else the first that has claimed the id.
    pub fn connection_of(&self, id: &str) -> Option<ConnectionId> {
        let connections = self.by_id.range((id.to_owned(), ConnectionId(0))..=(id.to_owned(), ConnectionId(u64::MAX)));
        let mut connections = connections.map(|&(_, on)| on);
        let heard = connections.clone().rfind(|&on| self.get(on).is_some_and(|client| client.heard_ms > 0));
        heard.or_else(|| connections.next())
    }
}

/// Requests that await a client's response, by opaque. The C++ client may answer on another connection.
#[derive(Default)]
pub struct Calls(Mutex<HashMap<i32, oneshot::Sender<Command>>>);

impl Calls {
    pub fn answered(&self, response: Command) {
        if let Some(caller) = self.0.lock().remove(&response.opaque) {
            let _ = caller.send(response);
        }
    }

    /// Opaques are random, so that a late response to the last master matches nothing here.
    fn open(&self) -> Option<(OpenCall<'_>, oneshot::Receiver<Command>)> {
        let (mut calls, (sender, receiver)) = (self.0.lock(), oneshot::channel());
        if calls.len() >= MAX_OPEN_CALLS {
            return None;
        }
        let opaque = std::iter::repeat_with(|| fastrand::i32(1..)).find(|opaque| !calls.contains_key(opaque))?;
        calls.insert(opaque, sender);
        Some((OpenCall { calls: self, opaque }, receiver))
    }
}

struct OpenCall<'a> {
    calls: &'a Calls,
    opaque: i32,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        self.calls.0.lock().remove(&self.opaque);
    }
}

impl Node {
    pub fn session(&self, id: ConnectionId) -> Option<Arc<Session>> {
        self.sessions.lock().get(&id).cloned()
    }

    pub fn session_of(&self, client_id: &str) -> Option<Arc<Session>> {
        let connection = self.clients.lock().connection_of(client_id);
        self.session(connection?)
    }

    /// Oldest first. Anyone can claim a producer group, so only those count that may send to the topic.
    pub fn producers(&self, group: &str, topic: &str) -> Vec<Arc<Session>> {
        let connections: BTreeSet<_> = self
            .clients
            .lock()
            .all()
            .filter(|(_, client)| client.producer_groups.contains(group))
            .map(|(on, _)| on)
            .collect();
        let sessions = connections.into_iter().filter_map(|on| self.session(on));
        sessions.filter(|session| self.client_may(session, Kind::Topic.named(topic), Action::Pub)).collect()
    }

    /// Returns the client's response, whatever its code.
    pub async fn call(&self, client: &Session, request: Command) -> Answer {
        let busy =
            || Refusal::new(response::SYSTEM_BUSY, format_args!("{MAX_OPEN_CALLS} requests to clients are open"));
        let (call, response) = self.calls.open().ok_or_else(busy)?;
        let exchange = async {
            let sent = client.send(request.with_opaque(call.opaque), CALL_PATIENCE).await;
            if sent { response.await.ok() } else { None }
        };
        let address = client.origin.address;
        match tokio::time::timeout(CALL_PATIENCE, client.closing.run_until_cancelled(exchange)).await {
            Ok(Some(Some(response))) => Ok(response),
            Ok(_) => Err(Refusal::failed(format_args!("the client at {address} has disconnected"))),
            Err(_) => Err(Refusal::new(
                response::CONSUME_MSG_TIMEOUT,
                format_args!("the client at {address} did not answer in {CALL_PATIENCE:?}"),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_is_reached_where_it_was_last_heard_and_a_claim_is_only_a_last_resort() {
        let (mut clients, [old, new, forwarder]) = (Clients::default(), [1, 2, 3].map(ConnectionId));
        [old, new]
            .into_iter()
            .for_each(|on| clients.heard(on, Client { id: "c".into(), heard_ms: 1, ..Client::default() }));
        clients.claims_to_be(forwarder, "c");
        clients.claims_to_be(old, "other");
        assert_eq!(clients.connection_of("other"), None);
        for expected in [new, old, forwarder] {
            assert_eq!(clients.connection_of("c"), Some(expected));
            clients.disconnected(expected);
        }
        assert_eq!(clients.connection_of("c"), None);
    }
}
