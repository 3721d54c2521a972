//! The commands that show who is connected and how far each group has come.

use std::fs;

use gantry_tests::{Cluster, Driver, Message, Mode, Queue, Receipt, Sdk, Style, Subscription, bodies, numbered};

use super::console::Console;
use super::members::{IdleMember, leave_group_at, wait_for_offsets};

pub const COMMANDS: &str =
    "consumerProgress brokerConsumeStats consumerConnection consumerStatus producerConnection producer";

/// Three messages in queue 0 of `orders` with the tag `paid`, and one in queue 1 with `open`.
async fn send_orders(client: &mut Driver) -> Vec<Receipt> {
    let paid = numbered("paid", 0..3).into_iter().map(|body| Message::tagged(&body, "paid"));
    let receipts = client.send_as(Mode::Sync, "orders", Some(Queue::new(0)), paid).await;
    client.send_as(Mode::Sync, "orders", Some(Queue::new(1)), [Message::tagged("open", "open")]).await;
    receipts
}

/// Runs `queryMsgById` until it shows each group with this track type.
pub async fn wait_for_tracks(console: &mut Console, receipt: &Receipt, tracks: &[(&str, &str)]) {
    let line = |(group, kind): &(&str, &str)| format!("MessageTrack [consumerGroup={group}, trackType={kind},*");
    let lines: Vec<_> = tracks.iter().map(line).collect();
    let patterns: Vec<_> = lines.iter().map(String::as_str).collect();
    let printed = console.wait_for(&format!("queryMsgById -t orders -i {}", receipt.offset_id), &patterns).await;
    fs::remove_file(printed.lines().find_map(|line| line.strip_prefix("Message Body Path: ")).unwrap()).unwrap();
}

#[tokio::test]
async fn every_client_is_seen_with_its_progress_and_answers_the_tool_through_the_broker() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 2).await;
    let (admin, mut console) = (cluster.broker.admin(), Console::of(&cluster));
    let mut clients = Vec::new();
    for sdk in Sdk::ALL {
        // A client would take up to 30 s to see a retry topic that its own heartbeat made.
        cluster.create_topic(&format!("%RETRY%{}", sdk.name()), 1).await;
        clients.push(cluster.driver(sdk).await);
    }
    // A broker learns a producer's id from its heartbeats.
    clients[0].hurry().await;
    let receipts = send_orders(&mut clients[0]).await;
    for client in &mut clients {
        let (filter, count) = if client.sdk() == Sdk::Go { ("open", 1) } else { ("paid || open", 4) };
        client.subscribe(&Subscription::new(client.sdk().name(), "orders").filter(filter)).await;
        client.receive(count).await;
    }
    leave_group_at(&cluster.nameserver, &cluster.broker, "gone", "orders", &[2, 0]).await;
    leave_group_at(&cluster.nameserver, &cluster.broker, "stuck", "orders", &[1, 1]).await;
    let _stuck = IdleMember::join(&cluster.broker, "stuck", "orders", "CLUSTERING").await;
    for sdk in Sdk::ALL {
        wait_for_offsets(&admin, sdk.name(), "orders", &[3, 1]).await;
    }

    show_progress(&mut console).await;
    let tracks =
        [("java4", "CONSUMED"), ("go", "CONSUMED_BUT_FILTERED"), ("stuck", "NOT_CONSUME_YET"), ("gone", "NOT_ONLINE")];
    wait_for_tracks(&mut console, &receipts[1], &tracks).await;
    for client in &mut clients {
        let id = admin.members(client.sdk().name()).await.remove(0);
        question(&mut console, client, &id, &receipts[1]).await;
    }
    console.check_refused("consumerConnection -g gone", "*CODE: 206 *").await;
    console.check_refused("consumerStatus -g java5 -i nobody", "*CODE: 1 *nobody*").await;

    console.wait_for("producerConnection -g producers -t orders", &["0001 *@* 127.0.0.1:* JAVA V4_9_8"]).await;
    console.check("producer -b $broker", &["producer group (producers) instance : *127.0.0.1:*language=JAVA*"]).await;
    console.check_refused("producerConnection -g nobody -t orders", "*CODE: 1 *nobody*").await;
    console.assert_has_run(COMMANDS);
}

async fn show_progress(console: &mut Console) {
    let everyone = [
        "java4 1 V4_9_8 PUSH CLUSTERING * 0",
        "java5 1 V5_5_0 PUSH CLUSTERING * 0",
        "go 1 V4_5_2 PUSH CLUSTERING * 0",
        "stuck 1 * PUSH CLUSTERING 0 2",
        "gone 0 OFFLINE 0 2",
    ];
    console.wait_for("consumerProgress", &everyone).await;
    let gone = ["orders broker-a 0 3 2 1 0 2*", "orders broker-a 1 1 0 1 0 N/A", "Consume Diff Total: 2"];
    console.check("consumerProgress -g gone", &gone).await;
    console.check("consumerProgress -g gone -t orders", &gone).await;
    let with_owners = ["orders broker-a 0 3 3 *.* 0 0 2*", "%RETRY%java5 broker-a 0 0 0 *", "Consume Diff Total: 0"];
    console.wait_for("consumerProgress -g java5 -s true", &with_owners).await;

    let rows = ["orders java4 broker-a 0 3 3 0 2*", "orders stuck broker-a 0 3 1 2 2*", "Diff Total: 4"];
    console.check("brokerConsumeStats -b $broker", &rows).await;
    console.check("brokerConsumeStats -b $broker -o true", &["Diff Total: 0"]).await;
}

async fn question(console: &mut Console, client: &mut Driver, id: &str, message: &Receipt) {
    let group = client.sdk().name();
    let (library, filter) = match client.sdk() {
        Sdk::Java4 => ("JAVA V4_9_8", "paid || open"),
        Sdk::Java5 => ("JAVA V5_5_0", "paid || open"),
        Sdk::Go => ("GO V4_5_2", "open"),
        other => panic!("{other:?} cannot be questioned"),
    };
    let connection = [
        &format!("{id} 127.0.0.1:* {library}"),
        &format!("orders {filter}"),
        "ConsumeType: CONSUME_PASSIVELY",
        "MessageModel: CLUSTERING",
        "ConsumeFromWhere: CONSUME_FROM_FIRST_OFFSET",
    ];
    console.check(&format!("consumerConnection -g {group}"), &connection).await;
    let inside = ["PROP_CONSUME_TYPE*: CONSUME_PASSIVELY", "orders broker-a 0 3", "orders broker-a 1 1"];
    for (option, lines) in [(String::new(), &[&*format!("1 {id} *")][..]), (format!("-i {id}"), &inside)] {
        let command = format!("consumerStatus -g {group} {option}");
        match client.sdk() {
            // From its first sample of statistics to its second, 10 s later, it divides by zero and fails on the NaN.
            Sdk::Go => console.wait_for(&command, lines).await,
            _ => console.check(&command, lines).await,
        };
    }

    for (command, message_id) in [("queryMsgById", &message.offset_id), ("queryMsgByUniqueKey", &message.id)] {
        let push = format!("{command} -t orders -i {message_id} -g {group} -d {id}");
        console.check(&push, &["*consumeResult=CR_SUCCESS*"]).await;
        assert_eq!(bodies(&client.receive(1).await), ["paid-0001"]);
    }
}

#[tokio::test]
async fn a_broadcast_group_shows_the_progress_of_its_slowest_member() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 2).await;
    let (mut console, mut client) = (Console::of(&cluster), cluster.driver(Sdk::Java5).await);
    let read = send_orders(&mut client).await;
    client.subscribe(&Subscription::new("screens", "orders").style(Style::Broadcast)).await;
    client.receive(4).await;
    console.wait_for("consumerConnection -g screens", &["MessageModel: BROADCASTING"]).await;
    if cluster.is_apache() {
        console.check_refused("consumerProgress -g screens", "*CODE: 213 *").await;
        console.check("consumerProgress -g screens -t orders", &["Consume Diff Total: 4"]).await;
        return wait_for_tracks(&mut console, &read[2], &[]).await;
    }
    let caught_up = ["orders broker-a 0 3 3 0 0 2*", "orders broker-a 1 1 1 0 0 2*", "Consume Diff Total: 0"];
    console.wait_for("consumerProgress -g screens", &caught_up).await;
    console.check("consumerProgress -g screens -t orders", &caught_up).await;
    wait_for_tracks(&mut console, &read[2], &[("screens", "CONSUMED")]).await;

    let slow = IdleMember::join(&cluster.broker, "screens", "orders", "BROADCASTING").await;
    slow.pull_at_end(0, 3).await;
    slow.pull_at_end(1, 1).await;
    let unread = send_orders(&mut client).await;
    client.receive(4).await;
    console.wait_for("consumerProgress -g screens", &["orders broker-a 0 6 3 3 *", "Consume Diff Total: 4"]).await;
    console.check("consumerProgress", &["screens 2 * PUSH BROADCASTING * 4"]).await;
    wait_for_tracks(&mut console, &unread[0], &[("screens", "NOT_CONSUME_YET")]).await;

    drop(slow);
    console.wait_for("consumerProgress -g screens", &["orders broker-a 0 6 6 0 *", "Consume Diff Total: 0"]).await;
}
