//! The request of gRPC's SendMessage.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use gantry_grpc::api::{Message, MessageType, Resource, SendMessageRequest, SystemProperties, Time};
use gantry_grpc::sending::{Limits, Outgoing};
use gantry_protocol::{Frame, property};
use prost::Message as _;

const LIMITS: Limits = Limits { body_bytes: 1000, delay: Duration::from_secs(100) };

pub fn seeds() -> Vec<Vec<u8>> {
    let plain = SystemProperties {
        message_id: "01AB".into(),
        tag: Some("eu".into()),
        keys: vec!["k1".into(), "k2".into()],
        ..SystemProperties::default()
    };
    let kinds = [
        SystemProperties { message_group: Some("order-1".into()), ..plain.clone() },
        SystemProperties { deliver_at: Some(Time::from_ms(5000)), ..plain.clone() },
        SystemProperties { message_type: MessageType::Transaction.into(), ..plain.clone() },
        plain,
    ];
    let requests = kinds.into_iter().flat_map(|system| {
        let (topic, user_properties) = (Resource::named("orders"), [("colour".into(), "grün".into())].into());
        let message = Message { topic, user_properties, system: Some(system), body: "paid".into() };
        [1, 2].map(|count| SendMessageRequest { messages: vec![message.encode_to_vec().into(); count] })
    });
    requests.map(|request| request.encode_to_vec()).collect()
}

pub fn check(input: &[u8]) -> bool {
    let Ok(request) = SendMessageRequest::decode(Bytes::copy_from_slice(input)) else { return false };
    let Ok(outgoing) = Outgoing::read(request.clone(), LIMITS, 0) else { return false };
    let bytes = outgoing.into_command(0).0.to_bytes();
    let frame = Frame::parse(&bytes).unwrap();
    assert!((1..=LIMITS.body_bytes).contains(&frame.body.len()));
    if let [only] = &request.messages[..] {
        let message = Message::decode(only.clone()).unwrap();
        let (system, encoded) = (message.system.unwrap(), frame.fields.get("i").unwrap().as_bytes());
        let stored = BTreeMap::from_iter(property::properties(encoded));
        assert_eq!(stored.len(), property::properties(encoded).count(), "a name comes twice");
        let own = [(property::UNIQUE_KEY, system.message_id.as_str()), (property::TAGS, system.tag())];
        let users = message.user_properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in users.chain(own).chain([(property::DELAY_LEVEL, "")]) {
            assert_eq!(stored.get(name.as_bytes()).copied().unwrap_or_default(), value.as_bytes(), "{name:?}");
        }
    }
    true
}
