//! Requests that are made without an SDK.

use std::io::Write;

use bytes::Bytes;
use gantry_grpc::Code;
use gantry_grpc::api::{
    Encoding, Message, MessageQueue, ReceiveMessageRequest, Resource, SendMessageRequest, StatusResponse,
    SystemProperties, Time,
};
use gantry_tests::grpc::Line;
use prost::Message as _;

pub async fn code(line: &Line, method: &str, body: Vec<u8>) -> Code {
    line.exchange::<StatusResponse>(method, body).await.unwrap().remove(0).status.unwrap().code()
}

pub async fn failure(line: &Line, method: &str, body: Vec<u8>) -> String {
    line.exchange::<StatusResponse>(method, body).await.unwrap_err()
}

pub fn message(body: impl Into<Bytes>, edit: impl FnOnce(&mut SystemProperties)) -> Message {
    let mut system = SystemProperties { message_id: "id".into(), ..SystemProperties::default() };
    edit(&mut system);
    Message { topic: Resource::named("orders"), system: Some(system), body: body.into(), ..Message::default() }
}

pub fn send(messages: &[Message]) -> SendMessageRequest {
    SendMessageRequest { messages: messages.iter().map(|message| message.encode_to_vec().into()).collect() }
}

pub fn gzipped(body: &[u8]) -> Message {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(body).unwrap();
    message(encoder.finish().unwrap(), |it| it.set_body_encoding(Encoding::Gzip))
}

pub fn receive(invisible_ms: i64) -> ReceiveMessageRequest {
    ReceiveMessageRequest {
        group: Resource::named("billing"),
        queue: Some(MessageQueue { topic: Resource::named("orders"), id: -1, ..MessageQueue::default() }),
        batch_size: 32,
        invisible_for: Some(Time::from_ms(invisible_ms)),
        wait_for: Some(Time::from_ms(20_000)),
        ..ReceiveMessageRequest::default()
    }
}
