//! Who may ask for what: [`identity`] finds out who is asking, and [`rights`] says what each request needs.

mod caller;
mod file;
mod identity;
mod rights;

use std::net::IpAddr;
use std::sync::Arc;

use gantry_acl::{Kind, PlainAcl, Resource};
use gantry_daemon::Complaints;
use gantry_protocol::body::Action;
use gantry_protocol::code::request as code;
use gantry_protocol::record::Record;
use gantry_protocol::{Command, Language};
use parking_lot::RwLock;

pub use self::caller::Caller;
pub use self::file::AccessError;
use self::rights::{Need, Right, Whom};
use crate::config::BrokerConfig;
use crate::connection::Session;
use crate::node::Node;
use crate::refusal::Refusal;
use crate::{held, topics, transactions};

const JAVA_5_0_0: i32 = 413;

pub struct Access {
    is_on: bool,
    /// The last sound content of `aclFile`.
    file: RwLock<Arc<PlainAcl>>,
    reply_topic: String,
    complaints: Complaints,
}

/// Leave to handle one request. What it names by offset or in a heartbeat is still to be checked.
#[derive(Clone)]
pub struct Permit {
    pub caller: Caller,
    /// One of these is needed on the topic of a message that the request names by its offset.
    on_message: &'static [Action],
}

impl Access {
    pub fn load(config: &BrokerConfig) -> Result<Self, AccessError> {
        let file = config.acl_file.as_deref().map(file::load).transpose()?.unwrap_or_default();
        Ok(Self {
            is_on: config.checks_signatures(),
            file: RwLock::new(Arc::new(file)),
            reply_topic: topics::reply_topic(config),
            complaints: Complaints::default(),
        })
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn file(&self) -> Arc<PlainAcl> {
        self.file.read().clone()
    }

    fn refuse(&self, address: IpAddr, remark: impl ToString) -> Refusal {
        let remark = remark.to_string();
        self.complaints.warn(format_args!("refusing a client at {address}: {remark}"));
        Refusal::denied(remark)
    }
}

impl Node {
    /// For every request but a send.
    pub fn permit(&self, session: &Session, request: &Command) -> Result<Permit, Refusal> {
        if !self.access.is_on || session.origin.is_member {
            return Ok(Permit { caller: Caller::Trusted, on_message: &[] });
        }
        let address = session.origin.address.ip().to_canonical();
        self.judge(request, address, rights::at_broker(request.code))
    }

    /// For a request that a nameserver has had. It is judged even while this broker itself lets everyone in.
    pub fn permit_at_nameserver(&self, request: &Command, address: IpAddr) -> Result<(), Refusal> {
        self.judge(request, address.to_canonical(), rights::at_nameserver(request.code)).map(drop)
    }

    fn judge(&self, request: &Command, address: IpAddr, right: Option<Right>) -> Result<Permit, Refusal> {
        let (caller, code) = (self.identify(request.into(), address)?, request.code);
        let (needs, on_message) = match right {
            Some(Right::User { needs, on_message }) => (needs, on_message),
            Some(Right::Member) => {
                return Err(self
                    .access
                    .refuse(address, format_args!("request {code} is for the cluster's own servers")));
            }
            None => return Err(self.access.refuse(address, format_args!("request {code} is not supported"))),
        };
        if !caller.is_super() {
            needs.iter().try_for_each(|need| self.meet(&caller, need, request))?;
        }
        Ok(Permit { caller, on_message })
    }

    fn meet(&self, caller: &Caller, &Need(whom, actions): &Need, request: &Command) -> Result<(), Refusal> {
        let require = |kind: Kind, name: &str| self.require(caller, kind.named(name), actions);
        match whom {
            Whom::Cluster => require(Kind::Cluster, &self.config.cluster_name),
            Whom::Every(kind) => self.require(caller, kind.all(), actions),
            Whom::Field(kind, field) => require(kind, request.fields.required(field)?),
            Whom::List(kind, field) => match request.fields.get(field).filter(|names| !names.trim().is_empty()) {
                Some(names) => names.split(';').try_for_each(|name| require(kind, name)),
                None => Ok(()),
            },
            Whom::Read(names) => names(request)?.iter().try_for_each(|(kind, name)| require(*kind, name)),
        }
    }

    /// One of the actions is enough.
    pub fn require(&self, caller: &Caller, resource: Resource<'_>, actions: &[Action]) -> Result<(), Refusal> {
        let Caller::User { account, address } = caller else { return Ok(()) };
        if !self.allows(caller, resource, actions) {
            let (user, actions) = (account.name(), Vec::from_iter(actions.iter().map(|it| it.name())).join(" or "));
            return Err(self.access.refuse(*address, format_args!("User:{user} lacks {actions} on {resource}")));
        }
        // These hold the messages of every topic.
        if resource.kind == Kind::Topic && holds_messages_of_others(resource.name) && actions != [Action::Pub] {
            return self.require(caller, Kind::Cluster.named(&self.config.cluster_name), &[Action::Get]);
        }
        Ok(())
    }

    fn allows(&self, caller: &Caller, resource: Resource<'_>, actions: &[Action]) -> bool {
        // Clients send to these by themselves, beside the topics that their users know of.
        let is_byproduct = |topic| topic == self.config.trace_topic || topic == self.access.reply_topic;
        let is_implied = |action| action == Action::Pub && resource.kind == Kind::Topic && is_byproduct(resource.name);
        actions.iter().any(|&action| caller.decide(resource, action).unwrap_or_else(|| is_implied(action)))
    }

    pub fn require_message(&self, permit: &Permit, message: &Record<'_>) -> Result<(), Refusal> {
        let destination = held::destination(message.properties).filter(|_| holds_messages_of_others(message.topic));
        let topic = destination.map_or(message.topic, |(topic, _)| topic);
        self.require(&permit.caller, Kind::Topic.named(topic), permit.on_message)
    }

    /// Whether the broker may show something to a client, by the user that it last introduced itself as.
    pub fn client_may(&self, session: &Session, resource: Resource<'_>, action: Action) -> bool {
        if !self.access.is_on {
            return true;
        }
        let caller = self.clients.lock().get(session.id).and_then(|client| client.caller.clone());
        caller
            .and_then(|caller| self.as_of_now(&caller))
            .is_some_and(|caller| self.allows(&caller, resource, &[action]))
    }
}

/// Says nothing to a client that would take a refusal of this request for an answer, and lose messages by it.
pub fn as_bearable(refusal: Refusal, request: &Command) -> Refusal {
    match (request.code, request.language) {
        (code::CONSUMER_SEND_MSG_BACK, Language::GO) => Refusal::Silence,
        (code::QUERY_CONSUMER_OFFSET, Language::JAVA) if request.version < JAVA_5_0_0 => Refusal::Silence,
        _ => refusal,
    }
}

fn holds_messages_of_others(topic: &str) -> bool {
    held::is_held(topic) || topic == transactions::ABANDONED_TOPIC
}
