//! `apache.rocketmq.v2.MessagingService`: from a request's path to its method.

use std::convert::Infallible;
use std::future::ready;
use std::marker::PhantomData;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, stream};
use gantry_grpc::api::{ReceiveMessageRequest, SERVICE_PATH};
use gantry_grpc::{Code, Status};
use hyper::body::Incoming;
use hyper::{Request, Response};
use prost::Message;
use tonic::codec::{BufferSettings, Codec};
use tonic::server::{Grpc, ServerStreamingService, StreamingService, UnaryService};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

use super::bodies::{Requests, Responses};
use super::call::Call;
use super::connection::Front;
use super::presence;

/// The most that a request may have beside the body of a message.
const SMALL_REQUEST_BYTES: usize = 256 << 10;

type Answer = BoxFuture<'static, Result<Response<Responses>, Infallible>>;

pub fn answer(front: Arc<Front>, request: Request<Incoming>) -> Answer {
    const SMALL: usize = SMALL_REQUEST_BYTES;
    match request.uri().path().strip_prefix(SERVICE_PATH).unwrap_or_default() {
        "SendMessage" => {
            let limit = SMALL + front.node.live().config.max_message_size;
            unary(front, request, limit, Call::send)
        }
        "AckMessage" => unary(front, request, SMALL, Call::ack),
        "ReceiveMessage" => receive(front, request),
        "ChangeInvisibleDuration" => unary(front, request, SMALL, Call::change_invisible),
        "ForwardMessageToDeadLetterQueue" => unary(front, request, SMALL, Call::dead_letter),
        "EndTransaction" => unary(front, request, SMALL, Call::end_transaction),
        "RecallMessage" => unary(front, request, SMALL, Call::recall),
        "QueryRoute" => unary(front, request, SMALL, Call::route),
        "QueryAssignment" => unary(front, request, SMALL, Call::assignment),
        "Heartbeat" => unary(front, request, SMALL, Call::heartbeat),
        "NotifyClientTermination" => unary(front, request, SMALL, Call::terminate),
        "Telemetry" => telemetry(front, request),
        _ => {
            let refusal = format!("{:.200} is not served by this broker", request.uri().path());
            ready(booked(&front, tonic::Status::unimplemented(refusal).into_http())).boxed()
        }
    }
}

/// A failure is a response too, with nothing but its status.
fn unary<Q, R, F>(front: Arc<Front>, request: Request<Incoming>, limit: usize, method: fn(Call, Q) -> F) -> Answer
where
    Q: Message + Default + 'static,
    R: Message + From<Status> + 'static,
    F: Future<Output = Result<R, Status>> + Send + 'static,
{
    Box::pin(async move {
        let request = request.map(|body| Requests::one(body, &front, limit));
        let method = Method(|request: tonic::Request<Q>| {
            let call = Call::recognise(&front, request.metadata().as_ref());
            let request = request.into_inner();
            // A send is taken apart before it waits, and books what that comes to.
            let call = if limit > SMALL_REQUEST_BYTES { call } else { call.and_then(|call| call.holding(&request)) };
            async move {
                let response = async { method(call?, request).await }.await;
                Ok(tonic::Response::new(response.unwrap_or_else(R::from)))
            }
        });
        let response = server(limit).unary(method, request).await;
        booked(&front, response)
    })
}

fn receive(front: Arc<Front>, request: Request<Incoming>) -> Answer {
    Box::pin(async move {
        let request = request.map(|body| Requests::one(body, &front, SMALL_REQUEST_BYTES));
        let method = Method(|request: tonic::Request<ReceiveMessageRequest>| {
            let call = Call::recognise(&front, request.metadata().as_ref());
            let receiving = call.and_then(|call| call.holding(request.get_ref())?.receive(request.into_inner()));
            async move {
                let ended = |_| Code::InternalServerError.because("the connection is closing");
                let responses = async { receiving?.await.map_err(ended)? }.await;
                let responses = responses.unwrap_or_else(|status| vec![status.into()]);
                Ok(tonic::Response::new(stream::iter(Vec::from_iter(responses.into_iter().map(Ok)))))
            }
        });
        let response = server(SMALL_REQUEST_BYTES).server_streaming(method, request).await;
        booked(&front, response)
    })
}

fn telemetry(front: Arc<Front>, request: Request<Incoming>) -> Answer {
    Box::pin(async move {
        let request = request.map(|body| Requests::stream(body, &front, SMALL_REQUEST_BYTES));
        let method = Method(|request: tonic::Request<_>| {
            let call = Call::recognise(&front, request.metadata().as_ref());
            let commands = call.and_then(|call| call.telemetry(request.into_inner()));
            ready(commands.map(tonic::Response::new).map_err(presence::ending))
        });
        let response = server(SMALL_REQUEST_BYTES).streaming(method, request).await;
        booked(&front, response)
    })
}

fn booked(front: &Front, response: Response<tonic::body::Body>) -> Result<Response<Responses>, Infallible> {
    Ok(response.map(|body| Responses { body, stalled_bytes: front.stalled_bytes.clone() }))
}

fn server<R: Message + 'static, Q: Message + Default + 'static>(limit: usize) -> Grpc<Protobuf<R, Q>> {
    Grpc::new(Protobuf(PhantomData)).max_decoding_message_size(limit)
}

/// tonic's codec without its two buffers of 8 KiB for each call.
struct Protobuf<R, Q>(PhantomData<(R, Q)>);

impl<R: Message + 'static, Q: Message + Default + 'static> Codec for Protobuf<R, Q> {
    type Encode = R;
    type Decode = Q;
    type Encoder = ProstEncoder<R>;
    type Decoder = ProstDecoder<Q>;

    fn encoder(&mut self) -> Self::Encoder {
        // All of a receive's messages go into one chunk, and so are booked from the start.
        ProstCodec::<R, Q>::raw_encoder(BufferSettings::new(256, usize::MAX))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstCodec::<R, Q>::raw_decoder(BufferSettings::new(0, usize::MAX))
    }
}

/// A closure as any of tonic's kinds of service.
struct Method<F>(F);

type Outcome<T> = Result<tonic::Response<T>, tonic::Status>;

impl<Q, R, F: FnMut(tonic::Request<Q>) -> W, W: Future<Output = Outcome<R>>> UnaryService<Q> for Method<F> {
    type Response = R;
    type Future = W;

    fn call(&mut self, request: tonic::Request<Q>) -> W {
        self.0(request)
    }
}

impl<Q, R, S, F, W> ServerStreamingService<Q> for Method<F>
where
    F: FnMut(tonic::Request<Q>) -> W,
    W: Future<Output = Outcome<S>>,
    S: futures::Stream<Item = Result<R, tonic::Status>>,
{
    type Response = R;
    type ResponseStream = S;
    type Future = W;

    fn call(&mut self, request: tonic::Request<Q>) -> W {
        self.0(request)
    }
}

impl<Q, R, S, F, W> StreamingService<Q> for Method<F>
where
    F: FnMut(tonic::Request<tonic::Streaming<Q>>) -> W,
    W: Future<Output = Outcome<S>>,
    S: futures::Stream<Item = Result<R, tonic::Status>>,
{
    type Response = R;
    type ResponseStream = S;
    type Future = W;

    fn call(&mut self, request: tonic::Request<tonic::Streaming<Q>>) -> W {
        self.0(request)
    }
}
