use std::convert::Infallible;

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use gantry_grpc::api::{QueryRouteRequest, QueryRouteResponse, Resource, SERVICE_PATH};
use gantry_grpc::routes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpStream;

const HEADERS: [(&str, &str); 5] = [
    ("content-type", "application/grpc"),
    ("te", "trailers"),
    ("grpc-timeout", "60S"),
    ("x-mq-client-id", "by-hand"),
    ("x-mq-language", "JAVA"),
];

/// One HTTP/2 connection without TLS, for calls that no SDK makes.
pub struct Line(SendRequest<UnsyncBoxBody<Bytes, Infallible>>);

pub fn framed(message: &impl Message) -> Vec<u8> {
    [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat()
}

impl Line {
    pub async fn open(endpoint: &str) -> Self {
        let socket = TcpStream::connect(endpoint).await.expect("the endpoint is open");
        let (requests, connection) = handshake(TokioExecutor::new(), TokioIo::new(socket)).await.expect("HTTP/2");
        tokio::spawn(connection);
        Self(requests)
    }

    /// The call is under way at once, and is cancelled by dropping it. Unless it `ends`, its request is left open.
    pub fn begin(
        &self,
        method: &str,
        body: Vec<u8>,
        ends: bool,
    ) -> impl Future<Output = hyper::Result<Response<Incoming>>> + use<> {
        let chunks = stream::iter([Ok(Frame::data(Bytes::from(body)))]).chain(stream::pending().take((!ends).into()));
        let request = Request::post(format!("http://broker{SERVICE_PATH}{method}"));
        let request = HEADERS.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        self.0.clone().send_request(request.body(StreamBody::new(chunks).boxed_unsync()).expect("a sound request"))
    }

    /// The messages of the response, or gRPC's own status and its text.
    pub async fn exchange<R: Message + Default>(&self, method: &str, body: Vec<u8>) -> Result<Vec<R>, String> {
        let (head, body) = self.begin(method, body, true).await.map_err(|error| error.to_string())?.into_parts();
        if let Some(status) = head.headers.get("grpc-status") {
            return Err(format!("{status:?} {:?}", head.headers["grpc-message"]).replace("%20", " "));
        }
        let mut input = body.collect().await.expect("a whole response").to_bytes();
        let next = || {
            input.try_get_u8().ok()?;
            let len = input.get_u32() as usize;
            Some(R::decode(input.split_to(len)).expect("the method's response"))
        };
        Ok(std::iter::from_fn(next).collect())
    }

    pub async fn call<R: Message + Default>(&self, method: &str, request: &impl Message) -> R {
        self.exchange(method, framed(request)).await.expect("gRPC's own status is OK").remove(0)
    }
}

/// The endpoint of each queue, as the broker at `endpoint` tells a client which says that it has `dialled` this.
pub async fn route_endpoints(endpoint: &str, dialled: &str, topic: &str) -> Vec<String> {
    let request = QueryRouteRequest { topic: Resource::named(topic), endpoints: routes::endpoints(dialled) };
    let route: QueryRouteResponse = Line::open(endpoint).await.call("QueryRoute", &request).await;
    route.queues.into_iter().filter_map(|queue| routes::dialled(&queue.broker?.endpoints)).collect()
}
