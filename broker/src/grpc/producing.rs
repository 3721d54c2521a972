//! SendMessage, EndTransaction and RecallMessage.

use gantry_grpc::api::{
    EndTransactionRequest, RecallMessageRequest, RecallMessageResponse, SendMessageRequest, SendMessageResponse,
    StatusResponse,
};
use gantry_grpc::sending::{Limits, Outgoing};
use gantry_grpc::{Code, Status, routes, topic_name, transactions};
use gantry_protocol::Command;
use gantry_protocol::body::Action;
use gantry_protocol::code::request;
use gantry_protocol::name::DEFAULT_TOPIC;

use super::call::Call;
use super::peer::{PATIENCE, signed};
use crate::handlers::recall;
use crate::node::now_ms;

impl Call {
    pub async fn send(mut self, request: SendMessageRequest) -> Result<SendMessageResponse, Status> {
        let (live, peer) = (self.node().live(), self.peer()?);
        let limits = Limits { body_bytes: live.config.max_message_size, delay: live.config.timer_max_delay };
        let outgoing = Outgoing::read(request, limits, now_ms())?;
        self.require_topic(&outgoing.topic, &[Action::Pub])?;
        self.hold(outgoing.bytes())?;
        let queue_id = {
            let catalog = self.node().store().machine();
            let (topic, model) = (live.topic(&catalog, &outgoing.topic), live.built_in_topics.get(DEFAULT_TOPIC));
            outgoing.queue(topic, model, self.language)?
        };
        if outgoing.is_transaction() {
            peer.profile.lock().publishes(&outgoing.topic);
        }
        let (command, pending) = outgoing.into_command(queue_id);
        pending.response(&self.ask(&peer, command).await?, self.set())
    }

    pub async fn end_transaction(self, request: EndTransactionRequest) -> Result<StatusResponse, Status> {
        self.require_topic(topic_name(&request.topic)?, &[Action::Pub])?;
        self.ask(&*self.peer()?, transactions::end(&request, self.set())?).await.map(|_| Status::ok().into())
    }

    /// SDKs send this one to the endpoint that they were configured with, so it may be for another set.
    pub async fn recall(self, request: RecallMessageRequest) -> Result<RecallMessageResponse, Status> {
        let topic = topic_name(&request.topic)?;
        self.require_topic(topic, &[Action::Pub])?;
        let set = recall::set_in(&request.recall_handle);
        let set = set.ok_or_else(|| Code::BadRequest.because("this is not a recall handle"))?;
        let command = Command::request(request::RECALL_MESSAGE)
            .with_field("topic", topic)
            .with_field("recallHandle", &request.recall_handle);
        let recalled = match set == self.set() {
            true => self.ask(&*self.peer()?, command).await?,
            false => self.recall_elsewhere(topic, &set, signed(self.account.as_deref(), command)).await?,
        };
        Ok(RecallMessageResponse {
            status: Some(Status::ok()),
            message_id: recalled.fields.required::<&str>("msgId")?.into(),
        })
    }

    async fn recall_elsewhere(&self, topic: &str, set: &str, command: Command) -> Result<Command, Status> {
        let (directory, _turn) = (&self.node().directory, self.front.lookups.acquire().await);
        let route = directory.route(topic).await?;
        let mut outcome = Err(Code::BadRequest.because(format_args!("{set:.200?} has no master for topic {topic}")));
        let own = routes::master_address(&route, set);
        // A set that has been removed has left its timers to one of the others.
        let heirs = route.broker_datas.iter().filter_map(|other| routes::master_address(&route, &other.broker_name));
        for address in own.into_iter().chain(heirs.filter(|_| own.is_none())) {
            outcome = directory.call(address, &command, PATIENCE).await.map_err(Status::from).and_then(Status::check);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}
