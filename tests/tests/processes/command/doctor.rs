//! Each verdict is held against what the Java client really says.

use gantry_tests::{Driver, Gantry, Mode, Queue, Sdk, Server, until};

use super::{UNHEALTHY, start};

const NO_ROUTE: &str = "No route info of this topic";

/// Java's error has these words, and the verdict quotes them and gives this cause.
async fn assert_both_say(
    gantry: &Gantry,
    java: &mut Driver,
    topic: &str,
    queue: Option<Queue>,
    words: &str,
    cause: &str,
) {
    let error = java.try_send(Mode::Sync, topic, queue, ["m"]).await.remove(0).unwrap_err();
    assert!(error.contains(words), "{error}");
    let outcome = gantry.expect(&format!("doctor {topic}"), UNHEALTHY, words).await;
    let verdict = outcome.out.lines().last().unwrap();
    assert!(verdict.contains(words) && verdict.contains(cause), "{verdict}");
}

#[tokio::test]
async fn the_doctor_names_the_error_that_java_gets_and_its_cause() {
    let (mut cluster, gantry) = start("autoCreateTopicEnable=false brokerRole=ASYNC_MASTER").await;
    let nameserver = cluster.nameserver.address();
    // Java keeps a route, so each case has a topic of its own.
    for topic in ["orders", "closed --access read-only", "headless", "headless-too"] {
        gantry.ok(&format!("topic create {topic}")).await;
    }
    let mut java = cluster.driver(Sdk::Java5).await;
    java.send("orders", ["m"]).await;
    assert_eq!(gantry.json("doctor orders").await["healthy"], true);
    assert_both_say(&gantry, &mut java, "odrers", None, NO_ROUTE, "Did you mean orders?").await;
    assert_both_say(&gantry, &mut java, "closed", None, NO_ROUTE, "no queue in its route is writable").await;

    let full =
        Server::broker(&nameserver, "brokerName=full diskReservedBytes=1000TiB autoCreateTopicEnable=false").await;
    full.admin().create_topic("crammed", 1).await;
    let queue = Queue { broker: "full".to_owned(), id: 0 };
    assert_both_say(&gantry, &mut java, "crammed", Some(queue), "CODE: 14", "the disk of full is full").await;

    let lost = Server::broker(&nameserver, "brokerName=lost brokerIP1=127.0.0.2 autoCreateTopicEnable=false").await;
    lost.admin().create_topic("unreachable", 1).await;
    let queue = Queue { broker: "lost".to_owned(), id: 0 };
    let failed = format!("connect to 127.0.0.2:{} failed", lost.ports().main());
    assert_both_say(&gantry, &mut java, "unreachable", Some(queue), &failed, "brokerIP1").await;

    let forgotten = Server::nameserver("").await;
    Gantry::at(&forgotten.address()).expect("doctor orders", UNHEALTHY, "no broker has registered").await;
    let both = Gantry::at(&format!("{nameserver};{}", forgotten.address()));
    both.expect("doctor orders", UNHEALTHY, &format!("{} has no route to it", forgotten.address())).await;

    let settings = format!("brokerId=1 brokerRole=SLAVE haMasterAddress={}", cluster.broker.replication_address());
    let _slave = Server::broker(&nameserver, &format!("{settings} autoCreateTopicEnable=false")).await;
    cluster.broker.stop().await;
    until("the master to leave", async || gantry.run("doctor headless").await.out.contains("has no master")).await;
    let (queue, cause) = (Some(Queue::new(0)), "broker-a has no master");
    assert_both_say(&gantry, &mut java, "headless", None, NO_ROUTE, cause).await;
    assert_both_say(&gantry, &mut java, "headless-too", queue, "The broker[broker-a] not exist", cause).await;
}
