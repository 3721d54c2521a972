//! The result that every response carries.

use gantry_protocol::code::response;
use gantry_protocol::{ClientError, Command, FieldError};

/// Those that this server gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Code {
    Unspecified = 0,
    Ok = 20000,
    MultipleResults = 30000,
    BadRequest = 40000,
    IllegalTopic = 40002,
    IllegalConsumerGroup = 40003,
    IllegalMessageTag = 40004,
    IllegalMessageKey = 40005,
    IllegalMessageGroup = 40006,
    IllegalMessagePropertyKey = 40007,
    InvalidTransactionId = 40008,
    IllegalMessageId = 40009,
    IllegalInvisibleTime = 40011,
    IllegalDeliveryTime = 40012,
    InvalidReceiptHandle = 40013,
    MessagePropertyConflictWithType = 40014,
    UnrecognizedClientType = 40015,
    MessageCorrupted = 40016,
    ClientIdRequired = 40017,
    Unauthorized = 40100,
    Forbidden = 40300,
    MessageNotFound = 40401,
    TopicNotFound = 40402,
    ConsumerGroupNotFound = 40403,
    PayloadTooLarge = 41300,
    MessageBodyTooLarge = 41301,
    MessageBodyEmpty = 41302,
    TooManyRequests = 42900,
    MessagePropertiesTooLarge = 43101,
    InternalServerError = 50001,
    HaNotAvailable = 50002,
    NotImplemented = 50100,
    ProxyTimeout = 50400,
    MasterPersistenceTimeout = 50401,
    SlavePersistenceTimeout = 50402,
    Unsupported = 50500,
}

#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Status {
    #[prost(enumeration = "Code", tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
}

impl Code {
    pub fn because(self, message: impl ToString) -> Status {
        Status { code: self.into(), message: message.to_string() }
    }
}

impl Status {
    pub fn ok() -> Self {
        Code::Ok.because("OK")
    }

    /// Passes on a remoting response that is a success.
    pub fn check(response: Command) -> Result<Command, Self> {
        match response.code {
            response::SUCCESS => Ok(response),
            code => Err(Self::of_remoting(code, response.remark.unwrap_or_default())),
        }
    }

    /// As in Apache's proxy, most refusals have no code of their own, and only their text tells the cause.
    pub fn of_remoting(code: i32, remark: String) -> Self {
        let (code, meaning) = match code {
            response::SYSTEM_BUSY | response::POLLING_FULL => (Code::TooManyRequests, "the broker is busy"),
            response::REQUEST_CODE_NOT_SUPPORTED => (Code::NotImplemented, "the broker does not do this"),
            response::FLUSH_DISK_TIMEOUT => (Code::MasterPersistenceTimeout, "stored, but not on disk in time"),
            response::FLUSH_SLAVE_TIMEOUT => (Code::SlavePersistenceTimeout, "stored, but not on a slave in time"),
            response::SLAVE_NOT_AVAILABLE => (Code::HaNotAvailable, "stored, but no slave is there to copy it"),
            response::TOPIC_NOT_EXIST => (Code::TopicNotFound, "the topic does not exist"),
            response::SUBSCRIPTION_GROUP_NOT_EXIST => (Code::ConsumerGroupNotFound, "the group does not exist"),
            response::NO_MESSAGE => (Code::InvalidReceiptHandle, "the message has been delivered again since"),
            response::POLLING_TIMEOUT => (Code::MessageNotFound, "no new message"),
            _ => (Code::InternalServerError, "the broker has failed"),
        };
        if remark.is_empty() { code.because(meaning) } else { code.because(remark) }
    }

    /// For a response with several results.
    pub fn summing_up<'a>(mut all: impl Iterator<Item = &'a Self>) -> Self {
        let first = all.next().cloned().unwrap_or_else(Self::ok);
        if all.all(|other| other.code == first.code) { first } else { Code::MultipleResults.because("see each entry") }
    }
}

impl From<ClientError> for Status {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Refused { code, remark } => Self::of_remoting(code, remark),
            ClientError::Timeout(_) => Code::ProxyTimeout.because(error),
            ClientError::Frame(_) => Code::PayloadTooLarge.because(error),
            ClientError::Connect(_) | ClientError::Closed(_) => Code::InternalServerError.because(error),
        }
    }
}

/// In a response of the broker's.
impl From<FieldError> for Status {
    fn from(error: FieldError) -> Self {
        Code::InternalServerError.because(error)
    }
}

impl From<prost::DecodeError> for Status {
    fn from(error: prost::DecodeError) -> Self {
        Code::BadRequest.because(error)
    }
}
