//! Pop consumption, request by request. `tools::modes` has the official client.

mod deliveries;
mod failover;
mod groups;

use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_protocol::code::{request, response};
use gantry_protocol::pop::{AckRequest, ChangeInvisibleRequest, PopRequest, Popped, ReceiptHandle};
use gantry_protocol::record::Record;
use gantry_protocol::{Command, fastjson};
use gantry_tests::{Admin, BROKER, Server};

const TOPIC: &str = "orders";
const GROUP: &str = "billing";
/// Longer than any test.
const HOUR_MS: u64 = 3_600_000;

#[derive(Clone, Debug)]
pub struct Got {
    pub body: String,
    pub retries: i32,
    pub handle: String,
}

impl Got {
    fn handle(&self) -> ReceiptHandle<'_> {
        ReceiptHandle::parse(&self.handle).unwrap()
    }

    pub fn ack(&self) -> Command {
        AckRequest { group: GROUP, topic: TOPIC, handle: self.handle() }.to_command()
    }

    pub fn hide(&self, invisible_ms: u64) -> Command {
        ChangeInvisibleRequest { group: GROUP, topic: TOPIC, handle: self.handle(), invisible_ms }.to_command()
    }
}

pub fn at_once() -> PopRequest<'static> {
    PopRequest { invisible_ms: HOUR_MS, ..PopRequest::new(GROUP, TOPIC) }
}

fn held() -> PopRequest<'static> {
    PopRequest { poll_ms: 60_000, ..at_once() }
}

fn messages_in(answer: &Command) -> Vec<Got> {
    assert!([response::SUCCESS, response::POLLING_TIMEOUT].contains(&answer.code), "{answer:?}");
    let popped = Popped::parse(&answer.fields).unwrap();
    let got = |record: Record<'_>| Got {
        body: String::from_utf8_lossy(record.body).into_owned(),
        retries: record.reconsume_times,
        handle: popped.handle(BROKER, &record).to_string(),
    };
    Record::read_all(&answer.body).unwrap().into_iter().map(got).collect()
}

pub async fn pop(broker: &Admin, request: PopRequest<'_>) -> Vec<Got> {
    messages_in(&broker.call(request.to_command()).await)
}

/// Each body, with its retries after a colon.
pub fn told(messages: &[Got]) -> String {
    messages.iter().map(|it| format!("{}:{}", it.body, it.retries)).collect::<Vec<_>>().join(" ")
}

/// `bodies` are separated by spaces.
async fn send(broker: &Admin, queue: u32, bodies: &str) {
    for body in bodies.split(' ') {
        broker.call_ok(Admin::send_request(TOPIC, queue, body)).await;
    }
}

async fn broker_with_topic(settings: &str, queues: u32) -> (Server, Admin) {
    let broker = Server::broker("", settings).await;
    let admin = broker.admin();
    admin.create_topic(TOPIC, queues).await;
    (broker, admin)
}

async fn allow_retries(broker: &Admin, retry_max_times: i32) {
    let body = fastjson::to_vec(&SubscriptionGroupConfig { retry_max_times, ..SubscriptionGroupConfig::new(GROUP) });
    broker.call_ok(Command::request(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP).with_body(body)).await;
}

async fn assert_refused(broker: &Admin, request: Command, code: i32, cause: &str) {
    let answer = broker.call(request).await;
    assert!(answer.code == code && answer.remark.as_ref().is_some_and(|it| it.contains(cause)), "{cause}: {answer:?}");
}

/// The lag and the messages in flight of the topic's first queue, as tools work them out.
async fn progress(broker: &Admin) -> (u64, u64) {
    let ask =
        Command::request(request::GET_CONSUME_STATS).with_field("consumerGroup", GROUP).with_field("topic", TOPIC);
    let stats = String::from_utf8(broker.call_ok(ask).await.body.into()).unwrap();
    let offset =
        |name| stats.split(['"', ':', ',', '}']).skip_while(|word| *word != name).find_map(|it| it.parse().ok());
    let [end, consumed, given]: [u64; 3] =
        ["brokerOffset", "consumerOffset", "pullOffset"].map(|it| offset(it).unwrap());
    (end - consumed, given - consumed)
}
