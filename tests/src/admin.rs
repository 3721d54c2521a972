use gantry_acl::Credentials;
use gantry_protocol::body::{
    ClusterInfo, ConsumerIdList, KvTable, Route, SubscriptionGroupConfig, SubscriptionGroupTable, TopicConfig,
    TopicConfigTable, User,
};
use gantry_protocol::code::{request, response};
use gantry_protocol::name::DEFAULT_TOPIC;
use gantry_protocol::record::Record;
use gantry_protocol::scaling::{Amendment, Edit, Stage, StageOrder, Survey};
use gantry_protocol::{Client, ClientError, Command, PullHeader, fastjson};
use gantry_transport::Transport;
use serde::de::DeserializeOwned;

use crate::PATIENCE;

/// Requests through Gantry's own client, to set a scene or look at a server. Only a `Driver` proves compatibility.
///
/// Each request has its own connection, so this outlasts a restart of the server.
#[derive(Clone)]
pub struct Admin {
    address: String,
    credentials: Option<Credentials>,
    member: Option<Transport>,
}

impl Admin {
    pub fn new(address: &str) -> Self {
        Self { address: address.to_owned(), credentials: None, member: None }
    }

    /// One for the same server that is no member, and signs every request.
    pub fn as_user(&self, credentials: &Credentials) -> Self {
        Self { credentials: Some(credentials.clone()), ..Self::new(&self.address) }
    }

    /// One for the same server that dials as a member of the cluster with this secret.
    pub fn as_member(&self, secret: &[u8]) -> Self {
        Self { member: Some(Transport::with_secret(secret)), ..Self::new(&self.address) }
    }

    async fn connect(&self) -> Result<Client, ClientError> {
        match &self.member {
            Some(transport) => transport.client(&self.address, PATIENCE).await,
            None => Client::connect(&self.address, PATIENCE).await,
        }
    }

    fn signed(&self, request: Command) -> Command {
        match &self.credentials {
            Some(credentials) => credentials.sign(request),
            None => request,
        }
    }

    pub async fn try_call(&self, request: Command) -> Result<Command, ClientError> {
        self.connect().await?.call(self.signed(request), PATIENCE).await
    }

    /// The response, whatever its code.
    pub async fn call(&self, request: Command) -> Command {
        let code = request.code;
        self.try_call(request).await.unwrap_or_else(|error| panic!("request {code} to {}: {error}", self.address))
    }

    pub async fn call_ok(&self, request: Command) -> Command {
        let code = request.code;
        succeeded(code, self.call(request).await)
    }

    /// The JSON body of a successful response.
    pub async fn fetch<T: DeserializeOwned>(&self, request: Command) -> T {
        decode(&self.call_ok(request).await)
    }

    /// From a nameserver; `None` if it knows no such topic.
    pub async fn route(&self, topic: &str) -> Option<Route> {
        let code = request::GET_ROUTEINFO_BY_TOPIC;
        let answer = self.call(Command::request(code).with_field("topic", topic)).await;
        (answer.code != response::TOPIC_NOT_EXIST).then(|| decode(&succeeded(code, answer)))
    }

    /// Waits until this nameserver routes the topic to that many sets. A broker answers before it has registered.
    pub async fn wait_for_route(&self, topic: &str, sets: usize) {
        let routed = async || self.route(topic).await.is_some_and(|route| route.queue_datas.len() == sets);
        crate::until("the topic's route", routed).await;
    }

    /// From a nameserver.
    pub async fn cluster_info(&self) -> ClusterInfo {
        self.fetch(Command::request(request::GET_BROKER_CLUSTER_INFO)).await
    }

    pub async fn create_topic(&self, topic: &str, queues: u32) {
        self.call_ok(Self::topic_request(&TopicConfig::new(topic, queues))).await;
    }

    pub fn topic_request(topic: &TopicConfig) -> Command {
        Command::request(request::UPDATE_AND_CREATE_TOPIC)
            .with_field("topic", &topic.topic_name)
            .with_field("defaultTopic", DEFAULT_TOPIC)
            .with_field("readQueueNums", topic.read_queue_nums)
            .with_field("writeQueueNums", topic.write_queue_nums)
            .with_field("perm", serde_json::json!(topic.perm))
            .with_field("topicFilterType", "SINGLE_TAG")
            .with_field("topicSysFlag", topic.topic_sys_flag)
            .with_field("order", topic.order)
    }

    pub async fn delete_topic(&self, topic: &str) {
        self.call_ok(Command::request(request::DELETE_TOPIC_IN_BROKER).with_field("topic", topic)).await;
    }

    pub async fn topics(&self) -> TopicConfigTable {
        self.fetch(Command::request(request::GET_ALL_TOPIC_CONFIG)).await
    }

    pub async fn create_group(&self, group: &str) {
        let body = fastjson::to_vec(&SubscriptionGroupConfig::new(group));
        self.call_ok(Command::request(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP).with_body(body)).await;
    }

    pub async fn groups(&self) -> SubscriptionGroupTable {
        self.fetch(Command::request(request::GET_ALL_SUBSCRIPTIONGROUP_CONFIG)).await
    }

    /// The client ids of a group's members.
    pub async fn members(&self, group: &str) -> Vec<String> {
        let request = Command::request(request::GET_CONSUMER_LIST_BY_GROUP).with_field("consumerGroup", group);
        let answer = self.call(request).await;
        // An error code is how a broker says that it knows no member.
        if answer.code == response::SUCCESS { decode::<ConsumerIdList>(&answer).consumer_id_list } else { Vec::new() }
    }

    /// Whether a producer of this group is connected.
    pub async fn has_producers(&self, group: &str) -> bool {
        let request = Command::request(request::GET_PRODUCER_CONNECTION_LIST).with_field("producerGroup", group);
        self.call(request).await.code == response::SUCCESS
    }

    /// Creates topics of one queue, many to a request.
    pub async fn create_topics(&self, names: &[String]) {
        let put = |name| Edit::PutTopic { config: TopicConfig::new(name, 1), readers: Default::default() };
        for request in Amendment(names.iter().map(put).collect()).to_requests() {
            self.call_ok(request).await;
        }
    }

    /// The same in a way that Apache takes too, with any number of queues.
    pub async fn create_topic_list(&self, names: &[String], queues: u32) {
        for names in names.chunks(2500) {
            let list: Vec<_> = names.iter().map(|name| TopicConfig::new(name, queues)).collect();
            let body = serde_json::json!({"topicConfigList": list}).to_string();
            self.call_ok(Command::request(request::UPDATE_AND_CREATE_TOPIC_LIST).with_body(body)).await;
        }
    }

    /// Creates or replaces users, with their policies.
    pub async fn put_users(&self, users: impl IntoIterator<Item = User>) {
        for request in Amendment(users.into_iter().map(Edit::PutUser).collect()).to_requests() {
            self.call_ok(request).await;
        }
    }

    pub async fn survey(&self) -> Survey {
        self.fetch(Command::request(request::SURVEY_SET)).await
    }

    pub async fn enter(&self, stage: Stage, heir: Option<String>) {
        self.call_ok(StageOrder { stage, heir }.to_request()).await;
    }

    /// One entry of the runtime info.
    pub async fn fact(&self, key: &str) -> String {
        self.fetch::<KvTable>(Command::request(request::GET_BROKER_RUNTIME_INFO)).await.table[key].clone()
    }

    pub async fn commit_offset(&self, group: &str, topic: &str, queue: u32, offset: u64) {
        let request = on_queue(request::UPDATE_CONSUMER_OFFSET, topic, queue).with_field("consumerGroup", group);
        self.call_ok(request.with_field("commitOffset", offset)).await;
    }

    /// What a group has committed, if anything.
    pub async fn consumer_offset(&self, group: &str, topic: &str, queue: u32) -> Option<u64> {
        let code = request::QUERY_CONSUMER_OFFSET;
        let request = on_queue(code, topic, queue).with_field("consumerGroup", group);
        let answer = self.call(request.with_field("setZeroIfNotFound", false)).await;
        (answer.code != response::QUERY_NOT_FOUND).then(|| number(&succeeded(code, answer), "offset"))
    }

    pub async fn min_offset(&self, topic: &str, queue: u32) -> u64 {
        number(&self.call_ok(on_queue(request::GET_MIN_OFFSET, topic, queue)).await, "offset")
    }

    pub async fn max_offset(&self, topic: &str, queue: u32) -> u64 {
        number(&self.call_ok(on_queue(request::GET_MAX_OFFSET, topic, queue)).await, "offset")
    }

    pub fn send_request(topic: &str, queue: u32, body: impl Into<Vec<u8>>) -> Command {
        on_queue(request::SEND_MESSAGE, topic, queue)
            .with_field("producerGroup", "admin")
            .with_field("defaultTopic", DEFAULT_TOPIC)
            .with_field("defaultTopicQueueNums", 4)
            .with_field("sysFlag", 0)
            .with_field("bornTimestamp", 0)
            .with_field("flag", 0)
            .with_field("properties", "")
            .with_body(body.into())
    }

    /// Sends one message and returns the response, whatever its code.
    pub async fn send(&self, topic: &str, queue: u32, body: impl Into<Vec<u8>>) -> Command {
        self.call(Self::send_request(topic, queue, body)).await
    }

    /// A pull for every tag, which is not held and commits nothing.
    pub fn pull_request(topic: &str, queue: u32, offset: u64) -> Command {
        Self::filtered_pull_request(topic, queue, offset, "*")
    }

    pub fn filtered_pull_request(topic: &str, queue: u32, offset: u64, tags: &str) -> Command {
        Self::pull_as("TOOLS_CONSUMER", on_queue(request::PULL_MESSAGE, topic, queue), offset, tags, 0)
    }

    /// One that may be held for a minute.
    pub fn held_pull_request(group: &str, topic: &str, queue: u32, offset: u64) -> Command {
        Self::pull_as(group, on_queue(request::PULL_MESSAGE, topic, queue), offset, "*", 60_000)
    }

    fn pull_as(group: &str, pull: Command, offset: u64, tags: &str, hold_millis: u32) -> Command {
        let may_be_held = if hold_millis > 0 { PullHeader::SUSPEND_FLAG } else { 0 };
        pull.with_field("consumerGroup", group)
            .with_field("queueOffset", offset)
            .with_field("maxMsgNums", 32)
            .with_field("sysFlag", PullHeader::SUBSCRIPTION_FLAG | may_be_held)
            .with_field("commitOffset", 0)
            .with_field("suspendTimeoutMillis", hold_millis)
            .with_field("subscription", tags)
            .with_field("subVersion", 0)
            .with_field("expressionType", "TAG")
    }

    /// The body of every message that a queue still holds, in order and as stored.
    pub async fn read_queue(&self, topic: &str, queue: u32) -> Vec<String> {
        let messages = self.read_queue_from(topic, queue, self.min_offset(topic, queue).await).await;
        messages.into_iter().map(|(_, body)| body).collect()
    }

    /// Offsets and bodies, up to the queue's end.
    pub async fn read_queue_from(&self, topic: &str, queue: u32, mut offset: u64) -> Vec<(u64, String)> {
        let connection = self.connect().await.expect("the broker is up");
        let mut messages = Vec::new();
        loop {
            let pull = self.signed(Self::pull_request(topic, queue, offset));
            let answer = connection.call(pull, PATIENCE).await.expect("an answer");
            if [response::PULL_NOT_FOUND, response::PULL_OFFSET_MOVED].contains(&answer.code) {
                let next = number(&answer, "nextBeginOffset");
                if next <= std::mem::replace(&mut offset, next) {
                    return messages;
                }
                continue;
            }
            let answer = succeeded(request::PULL_MESSAGE, answer);
            let records = Record::read_all(&answer.body).expect("well-formed records");
            let text = |record: &Record<'_>| String::from_utf8_lossy(record.body).into_owned();
            messages.extend(records.iter().map(|record| (record.placement.queue_offset.0, text(record))));
            offset = number(&answer, "nextBeginOffset");
        }
    }
}

fn on_queue(code: i32, topic: &str, queue: u32) -> Command {
    Command::request(code).with_field("topic", topic).with_field("queueId", queue)
}

fn succeeded(request: i32, answer: Command) -> Command {
    assert_eq!(answer.code, response::SUCCESS, "request {request} was refused: {:?}", answer.remark);
    answer
}

fn number(answer: &Command, field: &'static str) -> u64 {
    answer.fields.required(field).unwrap_or_else(|error| panic!("{error}: {answer:?}"))
}

fn decode<T: DeserializeOwned>(answer: &Command) -> T {
    fastjson::from_slice(&answer.body).unwrap_or_else(|error| panic!("{error}: {answer:?}"))
}
