//! The commands that send, print and find messages.

use std::fs;

use gantry_tests::{Cluster, Message, Mode, Queue, Receipt, Sdk, Subscription, bodies, eventually};

use super::console::Console;
use super::members::moment;

pub const COMMANDS: &str = "sendMessage sendMsgStatus checkMsgSendRT clusterRT topicStatus printMsg printMsgByQueue \
    consumeMessage queryCq queryMsgById queryMsgByUniqueKey queryMsgByKey queryMsgByOffset queryMsgTraceById";
/// Java's `"paid".hashCode()`.
const PAID: i32 = 3_433_164;

#[tokio::test]
async fn messages_are_sent_printed_found_and_traced() {
    let cluster = Cluster::start("traceTopicEnable=true").await;
    cluster.create_topic("orders", 2).await;
    let (mut console, mut client) = (Console::of(&cluster), cluster.driver(Sdk::Java5).await);
    client.trace().await;
    let order = |body: &str, tag| Message { keys: format!("key-{body} shop"), ..Message::tagged(body, tag) };
    let early = [order("first", "paid"), order("second", "open")];
    let mut receipts = client.send_as(Mode::Sync, "orders", Some(Queue::new(0)), early).await;
    let between = moment().await;
    receipts.extend(client.send_as(Mode::Sync, "orders", Some(Queue::new(0)), [order("third", "paid")]).await);
    client.subscribe(&Subscription::new("billing", "orders").filter("paid")).await;
    assert_eq!(bodies(&client.receive(2).await), ["first", "third"]);

    print(&mut console, &receipts, between).await;
    find(&mut console, &receipts, between).await;
    let trace = format!("queryMsgTraceById -i {}", receipts[0].id);
    console.wait_for(&trace, &["Pub producers * success", "Sub billing * success"]).await;
    send(&mut console, &cluster, &receipts[0]).await;
    console.assert_has_run(COMMANDS);
}

async fn print(console: &mut Console, receipts: &[Receipt], between: i64) {
    console.check("topicStatus -t orders", &["broker-a 0 0 3 2*", "broker-a 1 0 0", "Topic Put TPS: *"]).await;
    for (command, expected) in [
        ("printMsg -t orders".to_owned(), &["first", "second", "third"][..]),
        ("printMsg -t orders -s open".to_owned(), &["second"]),
        (format!("printMsg -t orders -b {between}"), &["third"]),
        ("printMsgByQueue -t orders -a broker-a -i 0 -s paid -p true -d true".to_owned(), &["first", "third"]),
        ("consumeMessage -t orders -b broker-a -i 0 -o 1 -c 1".to_owned(), &["second"]),
    ] {
        let printed = console.check(&command, &[]).await;
        let bodies: Vec<_> = printed.lines().filter_map(|line| Some(line.split_once(" BODY: ")?.1)).collect();
        assert_eq!(bodies, expected, "{command}: {printed}");
    }
    let tags = ["Tag: paid Count: 2", "Tag: open Count: 1"];
    console.check("printMsgByQueue -t orders -a broker-a -i 0 -f true", &tags).await;

    let entry = format!("*physicOffset={}, physicSize=*, tagsCode={PAID},*", receipts[2].log_offset());
    let expected = ["max: 3, min: 0", "\"subString\":\"paid\",", "idx: 2", &entry];
    let entries = console.check("queryCq -t orders -q 0 -i 1 -c 2 -g billing", &expected).await;
    assert_eq!(entries.matches("physicOffset").count(), 2, "{entries}");
}

async fn find(console: &mut Console, receipts: &[Receipt], between: i64) {
    let second = &receipts[1];
    let place = format!("CommitLog Offset: {}", second.log_offset());
    let details =
        ["Topic: orders", "Tags: [open]", "Keys: [key-second shop]", "Queue Offset: 1", "Store Host: $broker", &place];
    for query in [
        format!("queryMsgById -t orders -i {}", second.offset_id),
        format!("queryMsgById -t orders -i {}", second.id),
        format!("queryMsgByUniqueKey -t orders -i {}", second.id),
        "queryMsgByOffset -t orders -b broker-a -i 0 -o 1".to_owned(),
    ] {
        let printed = console.check(&query, &details).await;
        // The tool saves the body in a place of its own choice, outside the console's directory.
        let file = printed.lines().find_map(|line| line.strip_prefix("Message Body Path: ")).unwrap();
        assert_eq!(fs::read_to_string(file).unwrap(), "second");
        fs::remove_file(file).unwrap();
    }

    let mut offsets_of = async |options: &str| {
        let printed = console.check(&format!("queryMsgByKey -t orders {options}"), &[]).await;
        let is_listed = |receipt: &&Receipt| printed.contains(&format!("\n{} 0 {} ", receipt.id, receipt.offset));
        receipts.iter().filter(is_listed).map(|receipt| receipt.offset).collect::<Vec<_>>()
    };
    assert_eq!(offsets_of("-k key-second").await, [1]);
    assert_eq!(offsets_of("-k shop").await, [0, 1, 2]);
    assert_eq!(offsets_of("-k shop -m 1").await, [2]);
    assert_eq!(offsets_of("-k paid -p T").await, [0, 2]);
    console.check_refused("queryMsgByKey -t orders -k absent", "*CODE: 208 *").await;
    let too_early = format!("queryMsgByKey -t orders -k shop -e {}", between - 3_600_000);
    console.check_refused(&too_early, "*CODE: 208 *").await;
}

async fn send(console: &mut Console, cluster: &Cluster, first: &Receipt) {
    let admin = cluster.broker.admin();
    let send = "sendMessage -t orders -p typed -k key-typed -c paid -b broker-a -i 1";
    console.check(send, &["broker-a 1 SEND_OK *"]).await;
    console.wait_for("queryMsgByKey -t orders -k key-typed", &["* 1 0 *"]).await;
    console.check(&format!("queryMsgById -t orders -i {} -s true", first.offset_id), &["*SEND_OK*"]).await;
    eventually("the copy", async || {
        let all = [admin.read_queue("orders", 0).await, admin.read_queue("orders", 1).await].concat();
        (all.iter().filter(|body| *body == "first").count() == 2).then_some(())
    })
    .await;

    cluster.create_topic("probes", 1).await;
    console.check("checkMsgSendRT -t probes -a 3", &["broker-a 0 true *", "Avg RT: *"]).await;
    // These two send to the topic that has the broker's name, the first with one message to warm up.
    console.check("sendMsgStatus -b broker-a -c 2", &["rt=*SEND_OK*queueOffset=2*"]).await;
    console.check_first_lines("clusterRT -a 3 -i 3600", &["#Cluster Name *", "$cluster broker-a * 3 0"]).await;
    console.wait_for("topicStatus -t broker-a", &["broker-a 0 0 6 *"]).await;
    console.check("topicStatus -t probes", &["broker-a 0 0 3 *"]).await;
}
