//! One call, and who makes it.

use std::sync::Arc;
use std::time::Instant;

use gantry_acl::{Account, GrpcSignature, Kind};
use gantry_grpc::{Code, Status, framing};
use gantry_protocol::body::{Action, SubscriptionGroupConfig};
use gantry_protocol::code::response;
use gantry_protocol::{Command, Language};
use hyper::HeaderMap;

use super::connection::Front;
use super::peer::{PATIENCE, Peer};
use crate::access::Caller;
use crate::handlers::members::check_client_id;
use crate::limits::Share;
use crate::node::Node;
use crate::refusal::Refusal;
use crate::topics;

/// A request up to this size is never refused for want of memory.
const TINY_REQUEST_BYTES: usize = 1 << 10;
/// An entry of a list can be two bytes on the wire, and so many times more once decoded.
const MOST_GROWTH: usize = 16;

pub struct Call {
    pub front: Arc<Front>,
    pub client_id: String,
    pub language: Language,
    pub deadline: Option<Instant>,
    caller: Caller,
    /// What it asks of the broker is signed as this user, and so checked like any remoting request.
    pub account: Option<Arc<Account>>,
    /// Of its connection's memory, and of the broker's.
    shares: [Share; 2],
}

impl Call {
    pub fn recognise(front: &Arc<Front>, headers: &HeaderMap) -> Result<Self, Status> {
        let node = &*front.node;
        let header = |name: &str| headers.get(name).and_then(|it| str::from_utf8(it.as_bytes()).ok()).unwrap_or("");
        let (caller, account) = if node.access.is_on() {
            let signature = GrpcSignature::parse(header("authorization"), header("x-mq-date-time"));
            node.identify_grpc(&signature, front.origin.address.ip().to_canonical()).map_err(unauthorized)?
        } else {
            (Caller::Trusted, None)
        };
        let client_id = header("x-mq-client-id");
        check_client_id(client_id).map_err(|refusal| Code::ClientIdRequired.because(Status::from(refusal).message))?;
        let language = match header("x-mq-language") {
            "GOLANG" => Language::GO,
            other => Language::from_name(other),
        };
        let deadline = framing::timeout(header("grpc-timeout")).and_then(|time| Instant::now().checked_add(time));
        let shares = [&front.request_bytes, &node.limits.unanswered].map(Share::empty);
        Ok(Self { front: front.clone(), client_id: client_id.to_owned(), language, deadline, caller, account, shares })
    }

    /// Books the most that a request can have been decoded to.
    pub fn holding(mut self, request: &impl prost::Message) -> Result<Self, Status> {
        let bytes = request.encoded_len();
        self.hold(bytes + MOST_GROWTH * bytes.saturating_sub(TINY_REQUEST_BYTES)).map(|()| self)
    }

    /// Books so much from now on, unless too much is open already.
    pub fn hold(&mut self, bytes: usize) -> Result<(), Status> {
        self.shares.iter_mut().for_each(|share| share.set(0));
        let (own, all) = (&self.front.request_bytes, &self.front.node.limits.unanswered);
        if bytes > TINY_REQUEST_BYTES && (own.used() >= own.limit() || all.used() >= all.limit()) {
            all.note_refusal();
            return Err(Code::TooManyRequests.because("too many bytes of requests are open (maxBufferedBytes)"));
        }
        self.shares.iter_mut().for_each(|share| share.set(bytes));
        Ok(())
    }

    pub fn node(&self) -> &Arc<Node> {
        &self.front.node
    }

    pub fn set(&self) -> &str {
        &self.node().config.broker_name
    }

    /// One of the actions is enough. The broker would refuse as well, but with the code of a read-only topic.
    pub fn require(&self, kind: Kind, name: &str, actions: &[Action]) -> Result<(), Status> {
        self.node().require(&self.caller, kind.named(name), actions).map_err(unauthorized)
    }

    pub fn require_topic(&self, topic: &str, actions: &[Action]) -> Result<(), Status> {
        if topics::is_reserved(topic) {
            return Err(Code::IllegalTopic.because(format_args!("topic {topic} is the broker's own")));
        }
        self.require(Kind::Topic, topic, actions)
    }

    /// Asks the broker, and passes on only a success.
    pub async fn ask(&self, peer: &Peer, request: Command) -> Result<Command, Status> {
        peer.ask(self.account.as_deref(), request, PATIENCE).await
    }

    /// That of a group which does not exist yet is the one that it will get.
    pub fn group_config(&self, name: &str) -> SubscriptionGroupConfig {
        self.node().store().machine().groups.get(name).map(|group| group.config.clone()).unwrap_or_default()
    }
}

fn unauthorized(refusal: Refusal) -> Status {
    Code::Unauthorized.because(Status::from(refusal).message)
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Error(code, remark) => Self::of_remoting(code, remark),
            _ => Self::of_remoting(response::SERVICE_NOT_AVAILABLE, String::new()),
        }
    }
}
