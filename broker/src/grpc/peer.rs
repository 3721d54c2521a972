//! What is kept for one client while its connection lasts.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use gantry_acl::Account;
use gantry_grpc::delivery::Courier;
use gantry_grpc::renewals::{Renewals, Source};
use gantry_grpc::settings::Profile;
use gantry_grpc::{Code, Status, transactions};
use gantry_protocol::code::{request, response};
use gantry_protocol::pop::{ChangeInvisibleRequest, ReceiptHandle};
use gantry_protocol::{Client, Command, Language};
use gantry_transport::Stream;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::call::Call;
use super::connection::Front;
use super::presence::Telemetry;
use crate::connection;
use crate::limits::Share;

/// Longer than the broker takes over any request but a held one. The client's own deadline comes first.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// Each way. A pipe keeps the most that it has ever held.
const PIPE_BYTES: usize = 64 << 10;
/// More than the checks of transactions that a master sends at once.
const WAITING_REQUESTS: usize = 2048;
const CONCURRENT_RENEWALS: usize = 256;

pub struct Peer {
    broker: Client,
    language: Language,
    pub profile: Mutex<Profile>,
    pub renewals: Mutex<Renewals>,
    /// Whom its last receive was signed by, and so its renewals are.
    pub receiver: Mutex<Option<Arc<Account>>>,
    pub telemetry: Mutex<Option<Arc<Telemetry>>>,
    /// Cancel it to forget the client. What the broker holds for it is still answered.
    pub gone: CancellationToken,
    seat: Option<Share>,
}

impl Call {
    pub fn peer(&self) -> Result<Arc<Peer>, Status> {
        let (front, mut peers) = (&self.front, self.front.peers.lock());
        if let Some(peer) = peers.get(&self.client_id).filter(|peer| !peer.gone.is_cancelled()) {
            return Ok(peer.clone());
        }
        // The first has the seat of the connection itself.
        let seat = if peers.values().all(|other| other.seat.is_some()) { None } else { Some(self.take_seat()?) };
        let (ours, brokers) = Stream::pipe(PIPE_BYTES);
        let ((broker, exchange), gone) = (Client::undriven(ours, WAITING_REQUESTS), front.draining.child_token());
        let (reading, closing) = (gone.child_token(), front.closing.clone());
        front.chores.spawn(connection::serve_in_memory(front.node.clone(), brokers, front.origin, reading, closing));
        front.chores.spawn(exchange);
        let peer = Arc::new(Peer {
            broker,
            language: self.language,
            profile: Mutex::default(),
            renewals: Mutex::default(),
            receiver: Mutex::default(),
            telemetry: Mutex::default(),
            gone,
            seat,
        });
        front.chores.spawn(peer.clone().attend(front.clone(), self.client_id.clone()));
        peers.insert(self.client_id.clone(), peer.clone());
        Ok(peer)
    }

    fn take_seat(&self) -> Result<Share, Status> {
        let connections = &self.node().limits.connections;
        connections.take(1).ok_or_else(|| {
            connections.note_refusal();
            let most = connections.limit();
            Code::TooManyRequests.because(format_args!("this broker has {most} clients (maxConnections)"))
        })
    }
}

impl Peer {
    /// Passes on only a success.
    pub async fn ask(&self, user: Option<&Account>, request: Command, patience: Duration) -> Result<Command, Status> {
        Status::check(self.broker.call(signed(user, request), patience).await?)
    }

    /// For those who list a group's members. Other requests must not have it, or they get the quirks of remoting Go.
    pub fn in_own_language(&self, heartbeat: Command) -> Command {
        Command { language: self.language, ..heartbeat }
    }

    async fn attend(self: Arc<Self>, front: Arc<Front>, client_id: String) {
        tokio::select! {
            () = self.gone.cancelled() => {}
            () = self.pass_on_questions(&front.node.config.broker_name) => {}
            never = self.keep_invisible(front.node.config.renewed_invisible_time) => match never {},
        }
        self.gone.cancel();
        let mut peers = front.peers.lock();
        if peers.get(&client_id).is_some_and(|known| Arc::ptr_eq(known, &self)) {
            peers.remove(&client_id);
        }
    }

    /// Until the broker closes the connection.
    async fn pass_on_questions(&self, set: &str) {
        while let Some(question) = self.broker.next_request().await {
            if question.code == request::CHECK_TRANSACTION_STATE {
                let telemetry = self.telemetry.lock().clone();
                if let Some((telemetry, check)) =
                    telemetry.zip(transactions::check(&question, set, Courier::new(self.language)))
                {
                    telemetry.send(check);
                }
            } else if !question.is_oneway() {
                let refusal = Command::response(response::REQUEST_CODE_NOT_SUPPORTED).with_opaque(question.opaque);
                let _ = self.broker.send(refusal.with_remark("a gRPC client cannot be asked this")).await;
            }
        }
    }

    /// From a third of the lease on, which leaves time to try again through an election.
    async fn keep_invisible(&self, lease: Duration) -> Infallible {
        loop {
            tokio::time::sleep(lease / 6).await;
            self.change_all(lease / 3, lease).await;
        }
    }

    /// Gives a new invisible time to the messages whose last one began at least `age` ago.
    pub async fn change_all(&self, age: Duration, invisible: Duration) {
        let due = self.renewals.lock().due(age, Instant::now());
        let changes = due.into_iter().map(|(handle, source)| self.change(handle, source, invisible));
        futures::stream::iter(Vec::from_iter(changes)).buffer_unordered(CONCURRENT_RENEWALS).count().await;
    }

    async fn change(&self, text: String, source: Arc<Source>, invisible: Duration) {
        // The client may have said meanwhile when it wants the message again, and that must stand.
        let Some(handle) = ReceiptHandle::parse(&text).filter(|_| self.renewals.lock().has(&text)) else { return };
        let (Source { group, topic }, invisible_ms) = (&*source, invisible.as_millis() as u64);
        let (user, began) = (self.receiver.lock().clone(), Instant::now());
        let request = ChangeInvisibleRequest { group, topic, handle, invisible_ms }.to_command();
        match self.ask(user.as_deref(), request, PATIENCE).await.map_err(|status| status.code()) {
            Ok(_) => self.renewals.lock().note_renewed(&text, began),
            Err(Code::InternalServerError | Code::ProxyTimeout | Code::TooManyRequests) => {}
            Err(_) => self.renewals.lock().end(&text),
        }
    }
}

pub fn signed(user: Option<&Account>, request: Command) -> Command {
    match user {
        Some(user) => user.sign(request),
        None => request,
    }
}
