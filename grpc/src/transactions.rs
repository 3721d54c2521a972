//! Ending a transaction, and asking about one. Producers have no group here, so the topic stands in for it.

use std::fmt;

use gantry_protocol::code::request;
use gantry_protocol::record::{Record, sys_flag};
use gantry_protocol::{Command, LogOffset};

use crate::api::{EndTransactionRequest, Resolution, TelemetryCommand, TransactionCheck};
use crate::delivery::Courier;
use crate::{Code, Status, topic_name};

/// Where the half message is. Any replica of the set can thus end it, also after a failover.
pub(crate) struct TransactionId<'a> {
    pub set: &'a str,
    pub queue_offset: i64,
    pub log_offset: LogOffset,
}

impl<'a> TransactionId<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (rest, log_offset) = text.rsplit_once(':')?;
        let (set, queue_offset) = rest.rsplit_once(':')?;
        Some(Self { set, queue_offset: queue_offset.parse().ok()?, log_offset: LogOffset(log_offset.parse().ok()?) })
    }
}

impl fmt::Display for TransactionId<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}", self.set, self.queue_offset, self.log_offset)
    }
}

pub fn end(request: &EndTransactionRequest, set: &str) -> Result<Command, Status> {
    let topic = topic_name(&request.topic)?;
    let Some(id) = TransactionId::parse(&request.transaction_id).filter(|id| id.set == set) else {
        return Err(Code::InvalidTransactionId.because(format_args!("{set} has not given out this transaction id")));
    };
    let outcome = match request.resolution() {
        Resolution::Commit => sys_flag::TRANSACTION_COMMIT,
        Resolution::Rollback => sys_flag::TRANSACTION_ROLLBACK,
        Resolution::Unspecified => 0,
    };
    Ok(Command::request(request::END_TRANSACTION)
        .with_field("producerGroup", topic)
        .with_field("tranStateTableOffset", id.queue_offset)
        .with_field("commitLogOffset", id.log_offset)
        .with_field("commitOrRollback", outcome))
}

/// The broker's CHECK_TRANSACTION_STATE, for the telemetry stream.
pub fn check(question: &Command, set: &str, mut courier: Courier) -> Option<TelemetryCommand> {
    let half = Record::read(&mut &question.body[..]).ok()?;
    let (queue_offset, log_offset) = (half.placement.queue_offset.0 as i64, half.placement.log_offset);
    let check = TransactionCheck {
        message: Some(courier.message(&question.body, &half, None)),
        transaction_id: TransactionId { set, queue_offset, log_offset }.to_string(),
    };
    Some(TelemetryCommand { status: Some(Status::ok()), settings: None, check: Some(check) })
}
