//! Requests to one broker or nameserver.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use gantry_acl::Credentials;
use gantry_protocol::body::{KvTable, Route};
use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, Command, FromField, fastjson};
use serde::de::DeserializeOwned;

use crate::exit::Exit;
use crate::output::safe;

/// Longer than a held pull.
pub const CALL_PATIENCE: Duration = Duration::from_secs(30);
/// How many requests a command keeps open on one connection.
pub const AT_ONCE: usize = 32;

/// A request that names a topic.
pub fn about(code: i32, topic: &str) -> Command {
    Command::request(code).with_field("topic", topic)
}

/// A connection. Clones share it.
#[derive(Clone)]
pub struct Server {
    pub address: Arc<str>,
    client: Client,
    credentials: Option<Credentials>,
}

impl Server {
    pub(super) fn new(address: &str, client: Client, credentials: Option<Credentials>) -> Self {
        Self { address: address.into(), client, credentials }
    }

    /// The response, whatever its code.
    pub async fn call(&self, request: Command) -> Result<Command> {
        let request = match &self.credentials {
            Some(credentials) => credentials.sign(request),
            None => request,
        };
        let answer = self.client.call(request, CALL_PATIENCE).await;
        answer.with_context(|| format!("a request to {} failed", self.address))
    }

    pub async fn call_ok(&self, request: Command) -> Result<Command> {
        let answer = self.call(request).await?;
        if answer.code == response::SUCCESS { Ok(answer) } else { Err(self.refusal(&answer)) }
    }

    /// `None` if the answer has the code `absent`.
    pub async fn call_unless(&self, absent: i32, request: Command) -> Result<Option<Command>> {
        match self.call(request).await? {
            answer if answer.code == response::SUCCESS => Ok(Some(answer)),
            answer if answer.code == absent => Ok(None),
            answer => Err(self.refusal(&answer)),
        }
    }

    /// The body of the answer.
    pub async fn fetch<T: DeserializeOwned>(&self, request: Command) -> Result<T> {
        self.body(&self.call_ok(request).await?)
    }

    pub async fn fetch_unless<T: DeserializeOwned>(&self, absent: i32, request: Command) -> Result<Option<T>> {
        self.call_unless(absent, request).await?.map(|answer| self.body(&answer)).transpose()
    }

    /// Of a nameserver.
    pub async fn route(&self, topic: &str) -> Result<Option<Route>> {
        self.fetch_unless(response::TOPIC_NOT_EXIST, about(request::GET_ROUTEINFO_BY_TOPIC, topic)).await
    }

    /// Of a broker: its runtime info.
    pub async fn facts(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.fetch::<KvTable>(Command::request(request::GET_BROKER_RUNTIME_INFO)).await?.table)
    }

    /// Of a broker: one key of its config.
    pub async fn setting(&self, key: &str) -> Result<Option<String>> {
        let config = self.call_ok(Command::request(request::GET_BROKER_CONFIG)).await?.body;
        let config = String::from_utf8_lossy(&config);
        Ok(config.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).map(str::to_owned))
    }

    pub fn field<'a, T: FromField<'a>>(&self, answer: &'a Command, name: &'static str) -> Result<T> {
        answer.fields.required(name).with_context(|| self.unreadable())
    }

    pub fn refusal(&self, answer: &Command) -> anyhow::Error {
        let (address, code, remark) = (&self.address, answer.code, answer.remark.as_deref().unwrap_or_default());
        Exit::of_refusal(code).because(format_args!(
            "{address} refused with code {code}: {}{}",
            safe(remark),
            hint(remark)
        ))
    }

    pub fn body<T: DeserializeOwned>(&self, answer: &Command) -> Result<T> {
        fastjson::from_slice(&answer.body).with_context(|| self.unreadable())
    }

    fn unreadable(&self) -> String {
        format!("the answer of {} cannot be read", self.address)
    }
}

/// Servers speak of clients' settings, which have other names here.
fn hint(remark: &str) -> &'static str {
    match remark {
        _ if remark.contains("give the client an access key") => " (use --access-key or --cluster-key)",
        _ if remark.contains("takes only TLS") => " (use --tls-ca or --cluster-key)",
        _ => "",
    }
}
