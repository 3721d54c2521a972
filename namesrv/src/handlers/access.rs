//! Who may ask for what, with `aclEnable`.
//!
//! A nameserver keeps no users. It shows a client's signed request to a broker, which does.

use std::net::IpAddr;
use std::time::Duration;

use gantry_protocol::code::request;
use gantry_protocol::{Client, ClientError, Command};
use tokio::time::timeout;

use super::{Caller, Failure};
use crate::state::State;

/// Admin tools wait for 5 s, and the write itself needs time too.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_WITH_ONE: Duration = Duration::from_secs(1);
/// The KV config holds no more.
const MAX_SHOWN_BYTES: usize = 1 << 20;

pub(super) async fn check(state: &State, caller: &Caller<'_>, request: &Command) -> Result<(), Failure> {
    if !state.config.acl || caller.is_member {
        return Ok(());
    }
    match request.code {
        // The Go and C++ clients do not sign what they send to a nameserver.
        request::GET_ROUTEINFO_BY_TOPIC
        | request::GET_BROKER_CLUSTER_INFO
        | request::GET_BROKER_MEMBER_GROUP
        | request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER
        | request::GET_TOPICS_BY_CLUSTER
        | request::GET_SYSTEM_TOPIC_LIST_FROM_NS
        | request::GET_UNIT_TOPIC_LIST
        | request::GET_HAS_UNIT_SUB_TOPIC_LIST
        | request::GET_HAS_UNIT_SUB_UNUNIT_TOPIC_LIST
        | request::GET_KV_CONFIG
        | request::GET_KVLIST_BY_NAMESPACE
        | request::GET_NAMESRV_CONFIG => Ok(()),
        request::REGISTER_TOPIC_IN_NAMESRV
        | request::DELETE_TOPIC_IN_NAMESRV
        | request::PUT_KV_CONFIG
        | request::DELETE_KV_CONFIG
        | request::WIPE_WRITE_PERM_OF_BROKER
        | request::ADD_WRITE_PERM_OF_BROKER => {
            let asked = timeout(PATIENCE, ask_a_broker(state, caller.ip, request)).await;
            asked.unwrap_or(Err(Failure::NobodyToAsk))
        }
        _ => Err(Failure::Forbidden("with aclEnable, this request is only for those who have the cluster's secret")),
    }
}

async fn ask_a_broker(state: &State, ip: IpAddr, request: &Command) -> Result<(), Failure> {
    if request.body.len() > MAX_SHOWN_BYTES {
        return Err(Failure::Forbidden("with aclEnable, a client's request may have a body of 1 MiB at most"));
    }
    let _turn = state.inquiries.acquire().await;
    let inquiry = Command::request(request::AUTHORIZE).with_field("sourceIp", ip).with_body(request.to_bytes());
    let masters: Vec<_> = state.routes.lock().masters().map(str::to_owned).collect();
    for address in &masters {
        let ask = async {
            let stream = state.transport.dial(address.as_str()).await.ok().filter(|stream| stream.is_member())?;
            Some(Client::over(stream).call_ok(inquiry.clone(), PATIENCE).await)
        };
        match timeout(PATIENCE_WITH_ONE, ask).await {
            Ok(Some(Ok(_))) => return Ok(()),
            Ok(Some(Err(ClientError::Refused { code, remark }))) => return Err(Failure::Denied { code, remark }),
            _ => tracing::debug!(address, "a broker did not say whether a client may write"),
        }
    }
    Err(Failure::NobodyToAsk)
}
