//! ReceiveMessage, and the calls that quote a receipt handle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use gantry_acl::Kind;
use gantry_grpc::api::{
    AckMessageRequest, AckMessageResponse, AckResult, ChangeInvisibleDurationRequest, ChangeInvisibleDurationResponse,
    ForwardToDeadLettersRequest, ReceiveMessageRequest, ReceiveMessageResponse, Resource, StatusResponse,
};
use gantry_grpc::delivery::{self, Courier};
use gantry_grpc::receiving::{self, Terms};
use gantry_grpc::renewals::Source;
use gantry_grpc::{Code, Status, group_name, topic_name};
use gantry_protocol::Command;
use gantry_protocol::body::Action;
use gantry_protocol::pop::{AckRequest, ChangeInvisibleRequest, PopRequest, Popped, ReceiptHandle, Renewed};
use gantry_protocol::record::Record;
use tokio::sync::oneshot;

use super::call::Call;
use super::peer::{PATIENCE, Peer};
use crate::node::{blocking, now_ms};

const MAX_ACKS: usize = 1024;
/// How long a consumer waits for a topic that a first send is yet to create.
const NO_TOPIC_PAUSE: Duration = Duration::from_secs(1);

type Received = Result<Vec<ReceiveMessageResponse>, Status>;

impl Call {
    pub fn require_consumer(&self, group: &str, topic: &str) -> Result<(), Status> {
        self.require(Kind::Group, group, &[Action::Sub])?;
        self.require_topic(topic, &[Action::Sub])
    }

    /// It goes on if the call is cancelled, to give back what its pop still gets.
    pub fn receive(self, request: ReceiveMessageRequest) -> Result<oneshot::Receiver<Received>, Status> {
        let (front, (caller, received)) = (self.front.clone(), oneshot::channel());
        let full = || Code::TooManyRequests.because("this connection has too many receives open");
        let share = front.receives.take(1).ok_or_else(full)?;
        front.chores.spawn(async move {
            let (_share, outcome) = (share, self.receive_for(&caller, request).await);
            let _ = caller.send(outcome);
        });
        Ok(received)
    }

    async fn receive_for(&self, caller: &oneshot::Sender<Received>, request: ReceiveMessageRequest) -> Received {
        let node = self.node();
        let time_left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let group = group_name(&request.group)?;
        let is_ordered = node.store().machine().groups.get(group).is_some_and(|it| it.config.consume_message_orderly);
        let terms = Terms { set: self.set(), time_left, lease: node.config.renewed_invisible_time, is_ordered };
        let pop = receiving::pop(&request, &terms)?;
        let topic = pop.topic;
        self.require_consumer(group, topic)?;
        let peer = self.peer()?;
        if request.auto_renew && peer.renewals.lock().is_full() {
            return Err(Code::TooManyRequests.because("this consumer has too many messages that it has not settled"));
        }

        let response = self.pop(&peer, &pop).await?;
        let (popped, records) = (Popped::parse(&response.fields)?, read_records(&response.body)?);
        let handles = Vec::from_iter(records.iter().map(|record| popped.handle(self.set(), record)));
        let texts = Vec::from_iter(handles.iter().map(ReceiptHandle::to_string));
        let renewed = request.auto_renew.then(|| texts.clone());
        let responses = self.deliveries(&response.body, &records, texts).await?;
        // Nothing waits from here on, or messages that nobody has got would be renewed for hours.
        if caller.is_closed() {
            // A push consumer in order asks again with the same attempt id, and gets the same.
            if !(request.auto_renew && pop.ordered && pop.attempt_id.is_some()) {
                let give_back = |handle| ChangeInvisibleRequest { group, topic, handle, invisible_ms: 0 }.to_command();
                join_all(Vec::from_iter(handles.into_iter().map(|handle| self.ask(&peer, give_back(handle))))).await;
            }
            return Err(Code::MessageNotFound.because("the call was cancelled"));
        }
        if let Some(handles) = renewed {
            peer.receiver.lock().clone_from(&self.account);
            let source = Source { group: group.to_owned(), topic: topic.to_owned() };
            peer.renewals.lock().begin(source, handles, Instant::now());
        }
        Ok(responses)
    }

    /// The `records` lie in `body`.
    async fn deliveries(&self, body: &Bytes, records: &[Record<'_>], handles: Vec<String>) -> Received {
        let courier = Courier::new(self.language);
        if !records.iter().any(Courier::is_laborious) {
            return Ok(delivery::responses(courier, body, records, handles, now_ms()));
        }
        // One at a time, since each can expand to much more than was booked for it.
        let (_turn, body) = (self.front.expansions.lock().await, body.clone());
        let work = move || Ok(delivery::responses(courier, &body, &read_records(&body)?, handles, now_ms()));
        blocking(work).await
    }

    async fn pop(&self, peer: &Peer, pop: &PopRequest<'_>) -> Result<Command, Status> {
        let wait = Duration::from_millis(pop.poll_ms);
        match peer.ask(self.account.as_deref(), pop.to_command(), wait + PATIENCE).await {
            Err(status) if status.code() == Code::TopicNotFound && self.node().live().config.auto_create_topics => {
                tokio::time::sleep(wait.min(NO_TOPIC_PAUSE)).await;
                Err(Code::MessageNotFound.because(status.message))
            }
            other => other,
        }
    }

    pub async fn ack(self, request: AckMessageRequest) -> Result<AckMessageResponse, Status> {
        let (group, topic, peer) = self.consumer(&request.group, &request.topic)?;
        if !(1..=MAX_ACKS).contains(&request.entries.len()) {
            return Err(Code::BadRequest.because(format_args!("an ack must have 1 to {MAX_ACKS} entries")));
        }
        let acks = request.entries.iter().map(|entry| self.ack_one(&peer, group, topic, &entry.receipt_handle));
        let statuses = Vec::from_iter(join_all(acks).await.into_iter().map(|it| it.err().unwrap_or_else(Status::ok)));
        let status = Some(Status::summing_up(statuses.iter()));
        let entries = request.entries.into_iter().zip(statuses).map(|(entry, status)| AckResult {
            message_id: entry.message_id,
            receipt_handle: entry.receipt_handle,
            status: Some(status),
        });
        Ok(AckMessageResponse { status, entries: entries.collect() })
    }

    async fn ack_one(&self, peer: &Peer, group: &str, topic: &str, handle: &str) -> Result<(), Status> {
        let handle = self.settling(peer, handle)?;
        self.ask(peer, AckRequest { group, topic, handle }.to_command()).await.map(drop)
    }

    pub async fn change_invisible(
        self,
        request: ChangeInvisibleDurationRequest,
    ) -> Result<ChangeInvisibleDurationResponse, Status> {
        let (group, topic, peer) = self.consumer(&request.group, &request.topic)?;
        let invisible_ms = receiving::invisible_ms(request.invisible_for, 0)?;
        let handle = self.settling(&peer, &request.receipt_handle)?;
        let change = ChangeInvisibleRequest { group, topic, handle, invisible_ms };
        let (status, receipt_handle) = match self.ask(&peer, change.to_command()).await {
            Ok(changed) => (Status::ok(), Renewed::parse(&changed.fields)?.handle(handle).to_string()),
            // Java keeps the handle of any response, and would lose its own to an empty one.
            Err(status) => (status, request.receipt_handle.clone()),
        };
        Ok(ChangeInvisibleDurationResponse { status: Some(status), receipt_handle })
    }

    pub async fn dead_letter(self, request: ForwardToDeadLettersRequest) -> Result<StatusResponse, Status> {
        let (group, topic, peer) = self.consumer(&request.group, &request.topic)?;
        let handle = receiving::handle(&request.receipt_handle, self.set())?;
        self.ask(&peer, receiving::dead_letter(group, &handle)).await?;
        match self.ack_one(&peer, group, topic, &request.receipt_handle).await {
            // Java repeats this call until it succeeds, and each time would make another dead letter.
            Err(status) if status.code() == Code::InvalidReceiptHandle => Ok(Status::ok().into()),
            other => other.map(|()| Status::ok().into()),
        }
    }

    fn consumer<'r>(
        &self,
        group: &'r Option<Resource>,
        topic: &'r Option<Resource>,
    ) -> Result<(&'r str, &'r str, Arc<Peer>), Status> {
        let (group, topic) = (group_name(group)?, topic_name(topic)?);
        self.require_consumer(group, topic)?;
        Ok((group, topic, self.peer()?))
    }

    /// From now on the client itself decides what becomes of this message.
    fn settling<'h>(&self, peer: &Peer, handle: &'h str) -> Result<ReceiptHandle<'h>, Status> {
        peer.renewals.lock().end(handle);
        receiving::handle(handle, self.set())
    }
}

fn read_records(body: &Bytes) -> Result<Vec<Record<'_>>, Status> {
    Record::read_all(body)
        .map_err(|error| Code::InternalServerError.because(format_args!("a record is damaged: {error}")))
}
