//! REGISTER_BROKER and UNREGISTER_BROKER, header and body.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};

use serde::{Deserialize, Serialize};

use super::{DataVersion, TopicConfig, TopicConfigTable};
use crate::code::request;
use crate::fastjson::{self, JsonError};
use crate::{Command, Epoch, FieldError, Fields, MAX_FRAME_LEN, Perm};

const MAX_INFLATED_LEN: usize = 2 * MAX_FRAME_LEN;
/// A few kilobytes can inflate to that much, so what is kept of it has limits of its own.
const MAX_TOPICS: usize = 200_000;
const MAX_VERSION_LEN: usize = 1024;
/// For a topic's name, queues and permission. Its attributes follow them, and may be longer.
const MAX_TOPIC_LEN: usize = 1024;
/// No JSON starts with this byte.
const ZLIB_MAGIC: u8 = 0x78;

#[derive(Debug, thiserror::Error)]
pub enum RegistrationError {
    #[error(transparent)]
    Field(#[from] FieldError),
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("the body does not match its bodyCrc32")]
    Checksum,
    #[error("the compressed body cannot be inflated: {0}")]
    Inflate(#[from] io::Error),
    #[error("the compressed body inflates to more than {MAX_INFLATED_LEN} bytes")]
    TooLarge,
    #[error("the compressed body has {0} topics; the limit is {MAX_TOPICS}")]
    TooManyTopics(usize),
    #[error("the compressed body has a malformed {0}")]
    Malformed(&'static str),
}

/// Who a request to a nameserver is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerIdentity {
    pub cluster: String,
    pub broker_name: String,
    pub broker_id: u64,
    /// Where clients connect: `host:port`.
    pub address: String,
}

impl BrokerIdentity {
    pub fn parse(fields: &Fields<'_>) -> Result<Self, FieldError> {
        let text = |name| fields.required::<&str>(name).map(str::to_owned);
        Ok(Self {
            cluster: text("clusterName")?,
            broker_name: text("brokerName")?,
            broker_id: fields.required("brokerId")?,
            address: text("brokerAddr")?,
        })
    }

    /// A request with these fields, which is all that UNREGISTER_BROKER needs.
    pub fn request(&self, code: i32) -> Command {
        Command::request(code)
            .with_field("clusterName", &self.cluster)
            .with_field("brokerName", &self.broker_name)
            .with_field("brokerId", self.broker_id)
            .with_field("brokerAddr", &self.address)
    }
}

/// The election that a broker's role comes from. Epochs compare only within one Lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub lease_uid: String,
    pub epoch: Epoch,
}

/// A whole REGISTER_BROKER request. Apache's nameserver ignores the fields that Gantry adds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub broker: BrokerIdentity,
    /// Where slaves connect.
    pub replication_address: String,
    /// How long the broker may stay silent.
    pub heartbeat_timeout_millis: Option<u64>,
    /// Only from a Gantry broker with an elected role.
    pub term: Option<Term>,
    /// These are all of the broker's topics. Apache's broker also registers single ones, and does not say which it does.
    pub complete: bool,
    pub topics: TopicConfigTable,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<T> {
    topic_config_serialize_wrapper: T,
    #[serde(default)]
    filter_server_list: Vec<String>,
}

impl Registration {
    pub fn to_request(&self) -> Command {
        let body = fastjson::to_vec(&Body { topic_config_serialize_wrapper: &self.topics, filter_server_list: vec![] });
        let mut request = self
            .broker
            .request(request::REGISTER_BROKER)
            .with_field("haServerAddr", &self.replication_address)
            .with_field("compressed", false)
            .with_field("bodyCrc32", checksum(&body))
            .with_field("gantryComplete", self.complete);
        if let Some(millis) = self.heartbeat_timeout_millis {
            request = request.with_field("heartbeatTimeoutMillis", millis);
        }
        if let Some(term) = &self.term {
            request = request.with_field("gantryLeaseUid", &term.lease_uid).with_field("gantryEpoch", term.epoch);
        }
        request.with_body(body)
    }

    pub fn parse(fields: &Fields<'_>, body: &[u8]) -> Result<Self, RegistrationError> {
        if fields.optional::<u32>("bodyCrc32")?.is_some_and(|sum| sum != 0 && sum != checksum(body)) {
            return Err(RegistrationError::Checksum);
        }
        let term = match fields.optional::<&str>("gantryLeaseUid")? {
            Some(uid) => Some(Term { lease_uid: uid.to_owned(), epoch: fields.required("gantryEpoch")? }),
            None => None,
        };
        let topics = if body.is_empty() {
            TopicConfigTable::default()
        } else if body.starts_with(&[ZLIB_MAGIC]) {
            // Not by the field `compressed`, which Apache's broker always sets to false.
            read_compressed(body)?
        } else {
            fastjson::from_slice::<Body<_>>(body)?.topic_config_serialize_wrapper
        };
        Ok(Self {
            broker: BrokerIdentity::parse(fields)?,
            replication_address: fields.get("haServerAddr").unwrap_or_default().to_owned(),
            heartbeat_timeout_millis: fields.optional("heartbeatTimeoutMillis")?,
            term,
            complete: fields.optional("gantryComplete")?.unwrap_or(false),
            topics,
        })
    }
}

fn checksum(body: &[u8]) -> u32 {
    crc32fast::hash(body) & 0x7fff_ffff
}

/// Apache's `compressedRegister` form is a zlib stream of: the data version, a count, and that many topics, then
/// filter servers and static topics, which are not read.
fn read_compressed(body: &[u8]) -> Result<TopicConfigTable, RegistrationError> {
    let mut inflated = BufReader::new(flate2::bufread::ZlibDecoder::new(body)).take(MAX_INFLATED_LEN as u64 + 1);
    // Reading to the end verifies the stream's checksum.
    let table = read_table(&mut inflated).and_then(|table| Ok((table, io::copy(&mut inflated, &mut io::sink())?)));
    if inflated.limit() == 0 { Err(RegistrationError::TooLarge) } else { Ok(table?.0) }
}

fn read_table(inflated: &mut impl Read) -> Result<TopicConfigTable, RegistrationError> {
    let data_version: DataVersion = fastjson::from_slice(&read_item(inflated, MAX_VERSION_LEN, "data version")?)?;
    let count = read_count(inflated, "topic count")?;
    if count > MAX_TOPICS {
        return Err(RegistrationError::TooManyTopics(count));
    }
    let mut topic_config_table = BTreeMap::new();
    for _ in 0..count {
        let line = read_item(inflated, MAX_TOPIC_LEN, "topic")?;
        let topic = parse_topic(&line).ok_or(RegistrationError::Malformed("topic"))?;
        topic_config_table.insert(topic.topic_name.clone(), topic);
    }
    Ok(TopicConfigTable { data_version, topic_config_table })
}

/// Reads `name readQueues writeQueues perm`, and ignores the rest, which no route carries.
fn parse_topic(line: &[u8]) -> Option<TopicConfig> {
    let mut words = line.split(|&byte| byte == b' ').map(|word| str::from_utf8(word).ok());
    let name = words.next()??;
    let mut number = || words.next()??.parse().ok();
    let (read_queue_nums, write_queue_nums, perm) = (number()?, number()?, Perm(number()?));
    Some(TopicConfig { read_queue_nums, write_queue_nums, perm, ..TopicConfig::new(name, 0) })
}

fn read_count(inflated: &mut impl Read, what: &'static str) -> Result<usize, RegistrationError> {
    let mut bytes = [0; 4];
    inflated.read_exact(&mut bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => RegistrationError::Malformed(what),
        _ => error.into(),
    })?;
    Ok(u32::from_be_bytes(bytes) as usize)
}

/// Reads a length and that many bytes, and returns the first `kept` of them.
fn read_item(inflated: &mut impl Read, kept: usize, what: &'static str) -> Result<Vec<u8>, RegistrationError> {
    let len = read_count(inflated, what)?;
    let (mut item, mut start) = (inflated.take(len as u64), Vec::with_capacity(len.min(kept)));
    (&mut item).take(kept as u64).read_to_end(&mut start)?;
    io::copy(&mut item, &mut io::sink())?;
    if item.limit() == 0 { Ok(start) } else { Err(RegistrationError::Malformed(what)) }
}
