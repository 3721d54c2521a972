//! What this broker asks of the cluster's other servers: routes of a nameserver, and the odd request of another set.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gantry_protocol::body::{ClusterInfo, DIALLED, PORT_IS_MAPPED, Route};
use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, ClientError, Command, fastjson};
use gantry_transport::Transport;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::resolver::Addresses;
use crate::refusal::{Answer, Refusal};

/// A client waits 3 s for a route, and in that time two nameservers can be tried.
const PATIENCE: Duration = Duration::from_millis(1300);
const MAX_CONNECTIONS: usize = 256;

pub struct Directory {
    pub(super) nameservers: watch::Sender<Addresses>,
    /// Which of them is asked first. It moves on when one fails.
    turn: AtomicUsize,
    transport: Transport,
    connections: Mutex<HashMap<String, Client>>,
}

/// Where a gRPC client says that it has connected to. The nameserver tells its listener by that.
#[derive(Clone, Copy)]
pub struct Dialled<'a> {
    pub address: &'a str,
    /// It is not a port that this broker listens on.
    pub port_is_mapped: bool,
}

impl Directory {
    pub fn new(transport: Transport) -> Self {
        let turn = usize::from(fastrand::u8(..)).into();
        Self { nameservers: watch::Sender::default(), turn, transport, connections: Mutex::default() }
    }

    pub async fn route(&self, topic: &str) -> Result<Route, Refusal> {
        self.route_for(topic, None).await
    }

    pub async fn route_for(&self, topic: &str, dialled: Option<Dialled<'_>>) -> Result<Route, Refusal> {
        let mut request = Command::request(request::GET_ROUTEINFO_BY_TOPIC).with_field("topic", topic);
        if let Some(Dialled { address, port_is_mapped }) = dialled {
            request = request.with_field(DIALLED, address).with_field(PORT_IS_MAPPED, port_is_mapped);
        }
        fastjson::from_slice(&self.ask(&request).await?.body).map_err(Refusal::failed)
    }

    pub async fn count_brokers(&self) -> Result<usize, Refusal> {
        let answer = self.ask(&Command::request(request::GET_BROKER_CLUSTER_INFO)).await?;
        let info: ClusterInfo = fastjson::from_slice(&answer.body).map_err(Refusal::failed)?;
        Ok(info.broker_addr_table.values().map(|set| set.broker_addrs.len()).sum())
    }

    async fn ask(&self, request: &Command) -> Answer {
        let nameservers = Vec::from_iter(self.nameservers.borrow().all().map(|address| address.to_string()));
        let (first, mut failure) = (self.turn.load(Relaxed), "this broker knows of none".to_owned());
        for turn in first..first + nameservers.len() {
            failure = match self.call(&nameservers[turn % nameservers.len()], request, PATIENCE).await {
                Ok(answer) if answer.code == response::SUCCESS => return Ok(answer),
                Ok(Command { code: code @ response::TOPIC_NOT_EXIST, remark, .. }) => {
                    return Err(Refusal::new(code, remark.unwrap_or_default()));
                }
                Ok(refusal) => refusal.remark.unwrap_or_default(),
                Err(error) => error.to_string(),
            };
            self.turn.store(turn + 1, Relaxed);
        }
        Err(Refusal::unavailable(format_args!("no nameserver answers: {failure}")))
    }

    /// As a member. It is repeated if a connection that was kept turns out to be closed.
    pub async fn call(&self, address: &str, request: &Command, patience: Duration) -> Result<Command, ClientError> {
        let kept = self.connections.lock().get(address).cloned();
        if let Some(client) = kept {
            match client
                .call(request.clone(), patience)
                .await
                .inspect_err(|_| _ = self.connections.lock().remove(address))
            {
                Err(ClientError::Closed(_)) => {}
                outcome => return outcome,
            }
        }
        let client = self.transport.client(address, PATIENCE).await?;
        let answer = client.call(request.clone(), patience).await?;
        let mut connections = self.connections.lock();
        if connections.len() >= MAX_CONNECTIONS {
            connections.clear();
        }
        connections.insert(address.to_owned(), client);
        Ok(answer)
    }
}
