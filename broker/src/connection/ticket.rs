//! A request that is not answered yet, and how each kind is treated away from the master.

use std::time::{Duration, Instant};

use bytes::Bytes;
use gantry_protocol::code::request;
use gantry_protocol::{Frame, Language};

use crate::handlers::send;

/// Clients wait 3 s for most answers, and 1 s for a lock. Java closes its connection when one is late.
const HOLD: Duration = Duration::from_millis(2500);
const LOCK_HOLD: Duration = Duration::from_millis(800);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It asks about this very replica.
    Local,
    /// Every replica notes who its consumers are, so that it knows them the moment it leads.
    Presence,
    /// Any replica can serve it from what is committed, so it is never held for an election.
    Pull,
    /// It is meant to wait, like a pull, but only the master can serve it.
    Pop,
    /// Any replica can answer it, but the master's answer is newer.
    Read,
    Write,
}

impl Kind {
    pub fn of(code: i32) -> Self {
        match code {
            request::GET_BROKER_CONFIG
            | request::GET_BROKER_RUNTIME_INFO
            | request::GET_BROKER_HA_STATUS
            | request::VIEW_BROKER_STATS_DATA
            | request::CLEAN_EXPIRED_CONSUMEQUEUE
            | request::CLEAN_UNUSED_TOPIC => Self::Local,
            request::HEART_BEAT | request::UNREGISTER_CLIENT => Self::Presence,
            request::PULL_MESSAGE | request::LITE_PULL_MESSAGE => Self::Pull,
            request::POP_MESSAGE | request::NOTIFICATION => Self::Pop,
            request::QUERY_CONSUMER_OFFSET
            | request::GET_CONSUMER_LIST_BY_GROUP
            | request::GET_MAX_OFFSET
            | request::GET_MIN_OFFSET
            | request::SEARCH_OFFSET_BY_TIMESTAMP
            | request::GET_EARLIEST_MSG_STORETIME
            | request::GET_TOPIC_STATS_INFO
            | request::GET_TOPIC_CONFIG
            | request::GET_ALL_TOPIC_CONFIG
            | request::GET_SUBSCRIPTIONGROUP_CONFIG
            | request::GET_ALL_SUBSCRIPTIONGROUP_CONFIG
            | request::QUERY_MESSAGE
            | request::VIEW_MESSAGE_BY_ID
            | request::GET_CONSUME_STATS
            | request::GET_ALL_CONSUMER_OFFSET => Self::Read,
            _ => Self::Write,
        }
    }
}

/// Keeps a request's own bytes, so that it can be handled again or passed on untouched.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub frame: Bytes,
    pub code: i32,
    pub opaque: i32,
    /// Nobody wants its response.
    pub oneway: bool,
    pub arrived: Instant,
}

impl Ticket {
    /// `raw` is the part of `buffer` that `frame` was parsed from.
    pub fn new(buffer: &Bytes, raw: &[u8], frame: &Frame<'_>, arrived: Instant) -> Self {
        // Others are copied, or a held pull would keep a whole read buffer alive.
        let bytes = if send::is_send(frame.code) { buffer.slice_ref(raw) } else { Bytes::copy_from_slice(raw) };
        Self { frame: bytes, code: frame.code, opaque: frame.opaque, oneway: frame.is_oneway(), arrived }
    }

    pub fn kind(&self) -> Kind {
        Kind::of(self.code)
    }

    /// Go 2.1.2 takes any response to a send-back for success, and drops the message.
    pub fn mistakes_errors_for_success(&self) -> bool {
        self.code == request::CONSUMER_SEND_MSG_BACK
            && Frame::parse(&self.frame).is_ok_and(|frame| frame.language == Language::GO)
    }

    /// Until when it may wait for a master.
    pub fn deadline(&self) -> Instant {
        self.arrived + if self.code == request::LOCK_BATCH_MQ { LOCK_HOLD } else { HOLD }
    }
}
