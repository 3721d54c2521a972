//! Message trace: clients record their sends and deliveries in a topic that the broker provides.

use gantry_tests::{Admin, Cluster, Driver, Message, Receipt, Sdk, Subscription, eventually, until};

pub const TRACES: &str = "RMQ_SYS_TRACE_TOPIC";

/// Has a new client send a message to `topic` and consume it in a group of the same name, both traced.
pub async fn send_and_consume(client: &mut Driver, topic: &str) -> Receipt {
    client.trace().await;
    let receipt = client.send(topic, [Message::keyed("traced", &format!("key-{topic}"))]).await.remove(0);
    client.subscribe(&Subscription::new(topic, topic)).await;
    assert_eq!(client.receive(1).await[0].id, receipt.id);
    receipt
}

/// The fields of each record in a trace message that is about the message with this id.
fn records_about(id: &str, trace: &str) -> Vec<Vec<String>> {
    let records = trace.split('\x02').map(|record| record.split('\x01').map(str::to_owned).collect::<Vec<_>>());
    records.filter(|fields| fields.iter().any(|field| field == id)).collect()
}

/// Waits for the three records of what `send_and_consume` did.
pub async fn assert_traced(broker: &Admin, topic: &str, receipt: &Receipt) {
    let [sent, before, after] = eventually(&format!("the trace of {topic}"), async || {
        let traces = broker.stored(TRACES).await;
        let records: Vec<_> = traces.iter().flat_map(|trace| records_about(&receipt.id, &trace.body)).collect();
        let of_kind = |kind| records.iter().find(|fields| fields[0] == kind).cloned();
        Some([of_kind("Pub")?, of_kind("SubBefore")?, of_kind("SubAfter")?])
    })
    .await;
    assert_eq!(sent[2..5], ["DefaultRegion", "producers", topic]);
    assert!(sent.contains(&receipt.offset_id), "{sent:?}");
    assert_eq!(before[3], topic);
    assert_eq!(after[4], "true");
}

#[tokio::test]
async fn every_client_traces_its_sends_and_deliveries_and_the_traces_are_found_by_id_and_key() {
    let cluster = Cluster::start("traceTopicEnable=true autoCreateTopicEnable=false").await;
    eventually("a route for traces", async || cluster.nameserver.admin().route(TRACES).await).await;
    let (mut clients, mut receipts) = (Vec::new(), Vec::new());
    for sdk in Sdk::ALL {
        cluster.create_topic(sdk.name(), 1).await;
        let mut client = cluster.driver(sdk).await;
        receipts.push(send_and_consume(&mut client, sdk.name()).await);
        clients.push(client);
    }

    for (sdk, receipt) in Sdk::ALL.into_iter().zip(&receipts) {
        assert_traced(&cluster.broker.admin(), sdk.name(), receipt).await;
        for key in [receipt.id.clone(), format!("key-{}", sdk.name())] {
            until(&format!("three records under {key}"), async || {
                let traces = clients[1].find_by_key(TRACES, &key).await;
                traces.iter().flat_map(|trace| records_about(&receipt.id, &trace.body)).count() == 3
            })
            .await;
        }
    }
}
