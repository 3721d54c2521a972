//! Delay levels, timers and recall.

use gantry_tests::{Cluster, Driver, Message, Mode, Sdk, Subscription, bodies, now_ms, numbered};

use crate::scenes::{SHORT_RETENTION, expire_around, listen, with_body};

with_every_client!(a_delayed_message_arrives_when_it_is_due_and_an_impossible_delay_is_refused);

async fn a_delayed_message_arrives_when_it_is_due_and_an_impossible_delay_is_refused(sdk: Sdk) {
    let cluster = Cluster::start("messageDelayLevel=1s 2s 3s timerMaxDelaySec=600").await;
    cluster.create_topic("orders", 1).await;
    let (admin, mut client) = (cluster.broker.admin(), cluster.driver(sdk).await);
    listen(&admin, &mut client, &Subscription::new("billing", "orders")).await;
    impossible_delays_are_refused(&cluster, &mut client).await;

    let level = |body: &str, level: u32| Message::with(body, "DELAY", level);
    let delayed = [
        (level("over the top level", 99), 3000),
        (Message { keys: "k1".into(), tag: "paid".into(), flag: 7, ..level("level 2", 2) }, 2000),
        (level("level 0", 0), 0),
        (level("a level outranks a timer", 1).with_property("TIMER_DELAY_SEC", "500"), 1000),
        (Message::with("seconds", "TIMER_DELAY_SEC", 2), 2000),
        (Message::with("milliseconds", "TIMER_DELAY_MS", 1700), 1700),
        (Message::with(&"large ".repeat(2000), "TIMER_DELAY_MS", 1200), 1200),
        (Message::with("in the past", "TIMER_DELIVER_MS", now_ms() - 60_000), 0),
    ];
    let receipts = client.send("orders", delayed.iter().map(|(message, _)| message.clone())).await;
    // Late in its second, so that rounding down shows.
    let instant = now_ms() / 1000 * 1000 + 2950;
    let distant = Message::with("distant", "TIMER_DELAY_SEC", 590);
    client.send("orders", [Message::with("at an instant", "TIMER_DELIVER_MS", instant), distant]).await;
    let in_turn = numbered("in turn", 0..40);
    client.send("orders", in_turn.iter().map(|body| level(body, 1))).await;
    let mut deliveries = client.receive(delayed.len() + 1 + in_turn.len()).await;

    // Apache rounds a timer down to timerPrecisionMs.
    let rounding_ms = if cluster.is_apache() { 1000 } else { 0 };
    for ((message, delay_ms), receipt) in delayed.iter().zip(&receipts) {
        let [delivery] = with_body(&deliveries, &message.body)[..] else { panic!("not once: {:.50}", message.body) };
        let allowed_ms = if message.properties.contains_key("DELAY") { 0 } else { rounding_ms };
        assert!(delivery.arrival_time + allowed_ms >= delivery.born_time + delay_ms, "too early: {delivery:?}");
        assert_eq!((delivery.topic.as_str(), &delivery.id), ("orders", &receipt.id));
        assert_eq!((delivery.flag, delivery.retries), (message.flag, 0));
    }
    let labelled = &with_body(&deliveries, "level 2")[0].properties;
    assert_eq!([&labelled["TAGS"], &labelled["KEYS"]], ["paid", "k1"]);
    assert!(with_body(&deliveries, "at an instant")[0].arrival_time + rounding_ms >= instant);
    assert_eq!(admin.max_offset("orders", 0).await, 1 + deliveries.len() as u64);
    deliveries.retain(|message| in_turn.contains(&message.body));
    deliveries.sort_by_key(|message| message.offset);
    assert_eq!(deliveries.into_iter().map(|message| message.body).collect::<Vec<_>>(), in_turn);
}

async fn impossible_delays_are_refused(cluster: &Cluster, client: &mut Driver) {
    cluster.create_topic("refusals", 1).await;
    let too_late = (now_ms() + 700_000).to_string();
    for (name, value) in [("TIMER_DELAY_SEC", "700"), ("TIMER_DELIVER_MS", &too_late), ("TIMER_DELAY_MS", "soon")] {
        let outcome = client.try_send(Mode::Sync, "refusals", None, [Message::with("m", name, value)]).await.remove(0);
        let error = outcome.expect_err(name);
        assert!(error.contains("CODE: 13"), "{error}");
    }
    let mut undelayed = 0;
    for name in ["DELAY", "TIMER_DELAY_SEC"] {
        let batch = [Message::from("plain"), Message::with("delayed", name, 3)];
        match client.try_send(Mode::Batch, "refusals", None, batch).await.remove(0) {
            Err(error) => {
                assert!(error.contains("CODE: 13") || error.contains("not supported for batching"), "{error}")
            }
            // Apache leaves this check to the client, and delivers at once what gets past it.
            Ok(_) if cluster.is_apache() => undelayed += 2,
            Ok(receipt) => panic!("a batch with {name} was accepted: {receipt:?}"),
        }
    }
    assert_eq!(cluster.broker.admin().wait_for_stored("refusals", undelayed).await.len(), undelayed);
}

#[tokio::test]
async fn a_timer_is_recalled_by_its_handle_until_it_is_due() {
    let mut cluster = Cluster::start("recallMessageEnable=true").await;
    for topic in ["orders", "other"] {
        cluster.create_topic(topic, 1).await;
    }
    let (admin, mut client) = (cluster.broker.admin(), cluster.driver(Sdk::Java5).await);
    let untimed = client.send("other", [Message::from("plain"), Message::with("level", "DELAY", 1)]).await;
    assert!(untimed.iter().all(|receipt| receipt.recall_handle.is_none()), "{untimed:?}");

    let due = now_ms() + 5000;
    let timers = [("recalled", due), ("kept", due), ("last", due + 1000)];
    let receipts = client.send("orders", timers.map(|(body, due)| Message::with(body, "TIMER_DELIVER_MS", due))).await;
    for _ in 0..2 {
        assert_eq!(client.recall("orders", &receipts[0]).await.unwrap(), receipts[0].id);
    }
    let wrong_topic = client.recall("other", &receipts[1]).await.unwrap_err();
    assert!(wrong_topic.contains("CODE: 604"), "{wrong_topic}");
    assert_eq!(admin.bodies_once_stored("orders", "last").await, ["kept", "last"]);
    let too_late = client.recall("orders", &receipts[1]).await.unwrap_err();
    assert!(too_late.contains("CODE: 604"), "{too_late}");

    let distant = client.send("orders", [Message::with("distant", "TIMER_DELAY_SEC", 600)]).await;
    cluster.broker.set("recallMessageEnable", false);
    cluster.broker.restart().await;
    let forbidden = client.recall("orders", &distant[0]).await.unwrap_err();
    assert!(forbidden.contains("CODE: 16"), "{forbidden}");
}

/// A message at a level and one with a timer, both due after `seconds` if level n lasts n seconds.
fn one_of_each(name: &str, seconds: u32) -> [Message; 2] {
    [("level", "DELAY"), ("timer", "TIMER_DELAY_SEC")]
        .map(|(kind, property)| Message::with(&format!("{name} {kind}"), property, seconds))
}

const LEVELS: &str = "messageDelayLevel=1s 2s 3s 4s 5s 6s";

#[tokio::test]
async fn after_a_restart_pending_delays_fire_and_fired_ones_do_not_fire_again() {
    let mut cluster = Cluster::start(LEVELS).await;
    cluster.create_topic("orders", 1).await;
    let (admin, mut expected) = (cluster.broker.admin(), Vec::new());
    // Apache saves its progress now and then, so after a crash it does fire some again.
    let endings: &[_] = if cluster.is_apache() { &["stopped"] } else { &["stopped", "killed"] };
    for &ending in endings {
        let sent = [one_of_each(&format!("{ending} fired"), 1), one_of_each(&format!("{ending} pending"), 4)].concat();
        cluster.driver(Sdk::Go).await.send("orders", sent.clone()).await;
        admin.wait_for_stored("orders", expected.len() + 2).await;
        if ending == "killed" {
            cluster.broker.kill().await;
        } else {
            cluster.broker.stop().await;
        }
        cluster.broker.start().await;
        expected.extend(sent.iter().map(|message| message.body.clone()));
        expected.sort();
        admin.bodies_once_stored("orders", &sent[2].body).await;
        assert_eq!(admin.bodies_once_stored("orders", &sent[3].body).await, expected);
    }
}

#[tokio::test]
async fn a_pending_delay_is_kept_past_retention() {
    let mut cluster = Cluster::start(&format!("{LEVELS} {SHORT_RETENTION}")).await;
    cluster.create_topic("orders", 1).await;
    let mut client = cluster.driver(Sdk::Go).await;
    expire_around(&cluster, client.send("orders", one_of_each("old", 6))).await;
    cluster.broker.kill().await;
    cluster.broker.start().await;

    let mut consumer = cluster.driver(Sdk::Go).await;
    consumer.subscribe(&Subscription::new("billing", "orders")).await;
    let deliveries = consumer.receive(2).await;
    assert_eq!(bodies(&deliveries), ["old level", "old timer"]);
    assert!(deliveries.iter().all(|message| message.arrival_time >= message.born_time + 6000), "{deliveries:?}");
    assert_eq!(cluster.broker.admin().max_offset("orders", 0).await, 2);
}
