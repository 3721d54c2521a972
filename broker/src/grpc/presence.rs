//! Telemetry, Heartbeat and NotifyClientTermination.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::{BoxStream, StreamExt};
use gantry_acl::Kind;
use gantry_grpc::api::{HeartbeatRequest, Settings, StatusResponse, TelemetryCommand, TerminationRequest};
use gantry_grpc::settings::{self, Profile};
use gantry_grpc::{Code, Status, group_name};
use gantry_protocol::body::Action;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use super::bodies::book_unsent;
use super::call::Call;
use super::peer::Peer;
use crate::limits::{Quota, Share};
use crate::node::now_ms;

/// How soon the others get the messages that a consumer leaves behind. Its last acks may still be on their way.
const AFTER_LEAVING: Duration = Duration::from_secs(1);

type Item = Result<TelemetryCommand, tonic::Status>;

/// The stream on which a client can be asked.
pub struct Telemetry {
    /// Bounded by what a connection may leave unread, which each command is booked in.
    commands: mpsc::UnboundedSender<(Item, Option<Share>)>,
    stalled_bytes: Arc<Quota>,
    replaced: CancellationToken,
}

impl Telemetry {
    pub fn send(&self, command: TelemetryCommand) {
        let share = book_unsent(&self.stalled_bytes, size_of::<Item>() + command.encoded_len());
        let _ = self.commands.unbounded_send((Ok(command), Some(share)));
    }
}

/// On this stream the SDKs ignore a command's status, and report only gRPC's own.
pub fn ending(status: Status) -> tonic::Status {
    match status.code() {
        Code::Unauthorized => tonic::Status::permission_denied(status.message),
        Code::TooManyRequests => tonic::Status::resource_exhausted(status.message),
        _ => tonic::Status::invalid_argument(status.message),
    }
}

impl Call {
    pub fn telemetry(self, requests: Streaming<TelemetryCommand>) -> Result<BoxStream<'static, Item>, Status> {
        let (peer, front, (commands, to_send)) = (self.peer()?, self.front.clone(), mpsc::unbounded());
        let (stalled_bytes, replaced) = (front.stalled_bytes.clone(), CancellationToken::new());
        let telemetry = Arc::new(Telemetry { commands, stalled_bytes, replaced });
        if let Some(older) = peer.telemetry.lock().replace(telemetry.clone()) {
            older.replaced.cancel();
        }
        front.chores.spawn(async move {
            let result = tokio::select! {
                result = self.listen(&peer, requests, &telemetry) => result,
                () = telemetry.replaced.cancelled() => Ok(()),
                () = peer.gone.cancelled() => Ok(()),
                () = self.front.leaving.cancelled() => Ok(()),
            };
            peer.telemetry.lock().take_if(|current| Arc::ptr_eq(current, &telemetry));
            if let Err(status) = result {
                let _ = telemetry.commands.unbounded_send((Err(status), None));
            }
        });
        Ok(to_send.map(|(item, _)| item).boxed())
    }

    async fn listen(
        &self,
        peer: &Peer,
        mut requests: Streaming<TelemetryCommand>,
        telemetry: &Telemetry,
    ) -> Result<(), tonic::Status> {
        while let Some(asked) = requests.message().await?.map(|command| command.settings) {
            if let Some(asked) = asked {
                let settings = Some(self.settle(peer, asked).await.map_err(ending)?);
                telemetry.send(TelemetryCommand { status: Some(Status::ok()), settings, check: None });
            }
        }
        Ok(())
    }

    async fn settle(&self, peer: &Peer, asked: Settings) -> Result<Settings, Status> {
        let profile = Profile::of(&asked, now_ms())?;
        profile.group.iter().try_for_each(|group| self.require(Kind::Group, group, &[Action::Sub]))?;
        let group = self.group_config(profile.group.as_deref().unwrap_or_default());
        peer.profile.lock().update(profile);
        // An SDK that gets no settings does not start. What is wrong here, its next heartbeat is told.
        let _ = self.introduce(peer).await;
        Ok(settings::answer(asked, &group, self.node().live().config.max_message_size))
    }

    async fn introduce(&self, peer: &Peer) -> Result<(), Status> {
        let can_be_asked = peer.telemetry.lock().is_some();
        let heartbeat = peer.profile.lock().heartbeat(&self.client_id, can_be_asked);
        self.ask(peer, peer.in_own_language(heartbeat)).await.map(drop)
    }

    /// Unlike Apache's proxy, it needs no settings first: after a reconnect, some SDKs send none for minutes.
    pub async fn heartbeat(self, request: HeartbeatRequest) -> Result<StatusResponse, Status> {
        settings::check_client_type(request.client_type)?;
        let peer = self.peer()?;
        if request.group.as_ref().is_some_and(|group| !group.name.is_empty()) {
            let group = group_name(&request.group)?;
            self.require(Kind::Group, group, &[Action::Sub])?;
            peer.profile.lock().group = Some(group.to_owned());
        }
        self.introduce(&peer).await.map(|()| Status::ok().into())
    }

    pub async fn terminate(self, _: TerminationRequest) -> Result<StatusResponse, Status> {
        let Some(peer) = self.front.peers.lock().get(&self.client_id).cloned() else { return Ok(Status::ok().into()) };
        let _forgotten = peer.gone.drop_guard_ref();
        peer.change_all(Duration::ZERO, AFTER_LEAVING).await;
        let farewell = peer.profile.lock().farewell(&self.client_id);
        self.ask(&peer, farewell).await.map(|_| Status::ok().into())
    }
}
