//! From a request to its answer.

mod access;
mod brokers;
mod kv;
mod topics;

use std::net::IpAddr;
use std::time::Duration;

use gantry_daemon::config::Keys;
use gantry_protocol::body::{DIALLED, PORT_IS_MAPPED, RegistrationError};
use gantry_protocol::code::{request, response};
use gantry_protocol::fastjson::JsonError;
use gantry_protocol::{Command, FieldError, KvError};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::kv::WriteError;
use crate::listeners::View;
use crate::routes::{ConnectionId, Refusal};
use crate::state::State;
use crate::warm_up::Warmth;

/// How long a cold nameserver holds a client's request. Clients wait for at least 3 s.
const COLD_HOLD: Duration = Duration::from_secs(2);

pub enum Outcome {
    Answer(Command),
    Silence,
    Close,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Field(#[from] FieldError),
    #[error(transparent)]
    Body(#[from] JsonError),
    #[error(transparent)]
    Registration(#[from] RegistrationError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Kv(#[from] KvError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("No topic route info in name server for the topic: {}", .0.escape_debug())]
    NoTopic(String),
    #[error("no KV config {0}")]
    NoKv(String),
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("{remark}")]
    Denied { code: i32, remark: String },
    #[error("no master answers, and with aclEnable only a broker can tell whether this client may write")]
    NobodyToAsk,
    #[error("no broker of the topic {} has an address on this listener (advertisedAddresses)", .0.escape_debug())]
    Unreachable(String),
    #[error("request code {0} is not supported by this nameserver")]
    Unsupported(i32),
    #[error("this nameserver has just started, and is waiting for brokers to register")]
    Cold,
}

impl Failure {
    fn code(&self) -> i32 {
        match self {
            Self::NoTopic(_) | Self::Unreachable(_) => response::TOPIC_NOT_EXIST,
            Self::NoKv(_) => response::QUERY_NOT_FOUND,
            Self::Forbidden(_) => response::NO_PERMISSION,
            Self::Denied { code, .. } => *code,
            Self::Unsupported(_) => response::REQUEST_CODE_NOT_SUPPORTED,
            _ => response::SYSTEM_ERROR,
        }
    }
}

type Answer = Result<Command, Failure>;

pub struct Caller<'a> {
    pub ip: IpAddr,
    /// It has proved the cluster's secret.
    pub is_member: bool,
    /// `None` on the main port.
    pub listener: Option<&'a str>,
}

/// One connection's view of the nameserver.
pub struct Session<'a> {
    pub state: &'a State,
    connection: ConnectionId,
    caller: Caller<'a>,
    /// Ends this connection's held KV exchange when the next one arrives.
    next_kv_sync: Notify,
}

impl<'a> Session<'a> {
    pub fn new(state: &'a State, connection: ConnectionId, caller: Caller<'a>) -> Self {
        Self { state, connection, caller, next_kv_sync: Notify::new() }
    }

    pub async fn handle(&self, request: Command) -> Outcome {
        if request.is_response() {
            return Outcome::Silence;
        }
        match self.answer(&request).await {
            // No client tries another nameserver after an error code. A broker's connection is its sign of life.
            Err(Failure::Cold) if !self.state.routes.lock().uses(self.connection) => Outcome::Close,
            _ if request.is_oneway() => Outcome::Silence,
            answer => {
                let answer = answer.unwrap_or_else(|failure| Command::response(failure.code()).with_remark(failure));
                self.state.metrics.answered(request.code, answer.code);
                Outcome::Answer(answer.with_opaque(request.opaque))
            }
        }
    }

    async fn answer(&self, request: &Command) -> Answer {
        let state = self.state;
        access::check(state, &self.caller, request).await.inspect_err(|failure| {
            state.complaints.warn(format_args!("refused request {} from {}: {failure}", request.code, self.caller.ip));
        })?;
        match request.code {
            request::REGISTER_BROKER => brokers::register(state, request, self.connection).inspect_err(|failure| {
                let address = request.fields.get("brokerAddr").unwrap_or_default();
                tracing::warn!(address, %failure, "refused a registration");
            }),
            request::UNREGISTER_BROKER => brokers::unregister(state, request),
            request::BROKER_HEARTBEAT => brokers::heartbeat(state, request),
            request::QUERY_DATA_VERSION => brokers::compare_version(state, request),
            request::REGISTER_TOPIC_IN_NAMESRV => topics::add(state, request),
            request::SYNC_KV_CONFIG => kv::sync(state, request, &self.next_kv_sync).await,
            request::GET_NAMESRV_CONFIG => Ok(Command::success().with_body(state.config.to_properties())),
            request::UPDATE_NAMESRV_CONFIG => {
                Err(Failure::Forbidden("a running nameserver cannot be reconfigured; edit its file and restart it"))
            }
            _ => {
                let mut warmth = state.warmth.subscribe();
                timeout(COLD_HOLD, warmth.wait_for(Warmth::is_serving)).await.map(drop).map_err(|_| Failure::Cold)?;
                self.answer_client(request).await
            }
        }
    }

    async fn answer_client(&self, request: &Command) -> Answer {
        use topics::{UNIT_FLAG, UNIT_SUB_FLAG};
        let (state, live) = (self.state, self.state.live());
        let view = self.caller.listener.map(|name| live.view(name));
        match request.code {
            request::GET_ROUTEINFO_BY_TOPIC => {
                let port_is_mapped = request.fields.get(PORT_IS_MAPPED) == Some("true");
                let of_grpc_client = || View::of_grpc_client(&live.views, request.fields.get(DIALLED)?, port_is_mapped);
                topics::route(state, request, view.or_else(of_grpc_client))
            }
            request::GET_BROKER_CLUSTER_INFO => brokers::clusters(state, view),
            request::GET_BROKER_MEMBER_GROUP => brokers::members(state, request, view),
            request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER => topics::with_flags(state, 0, 0),
            request::GET_TOPICS_BY_CLUSTER => topics::of_cluster(state, request),
            request::GET_SYSTEM_TOPIC_LIST_FROM_NS => topics::of_the_system(state, view),
            request::GET_UNIT_TOPIC_LIST => topics::with_flags(state, UNIT_FLAG, 0),
            request::GET_HAS_UNIT_SUB_TOPIC_LIST => topics::with_flags(state, UNIT_SUB_FLAG, 0),
            request::GET_HAS_UNIT_SUB_UNUNIT_TOPIC_LIST => topics::with_flags(state, UNIT_SUB_FLAG, UNIT_FLAG),
            request::DELETE_TOPIC_IN_NAMESRV => topics::delete(state, request),
            request::GET_KV_CONFIG => kv::get(state, request),
            request::GET_KVLIST_BY_NAMESPACE => kv::list(state, request),
            request::PUT_KV_CONFIG => kv::set(state, request, Some(request.fields.required("value")?)).await,
            request::DELETE_KV_CONFIG => kv::set(state, request, None).await,
            request::WIPE_WRITE_PERM_OF_BROKER => kv::switch_writes(state, request, false).await,
            request::ADD_WRITE_PERM_OF_BROKER => kv::switch_writes(state, request, true).await,
            code => Err(Failure::Unsupported(code)),
        }
    }
}

/// Strict JSON, which every client reads.
fn json(body: &impl serde::Serialize) -> Command {
    Command::success().with_body(gantry_protocol::fastjson::to_strict_vec(body))
}
