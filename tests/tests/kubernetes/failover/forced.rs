//! A set whose only member is gone, and a person who decides not to wait for it, and says so with `kubectl gantry`.

use gantry_tests::{Admin, Sdk, Subscription, bodies, numbered, until};
use serde_json::json;

use super::stage::{SET, Stage, TOPIC};
use crate::support::{condition, text};

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_forced_promotion_reports_its_loss_and_no_consumer_skips_what_comes_after() {
    let Some(stage) = Stage::new("forced", 1, 2).await else { return };
    let [old, behind] = stage.replicas();
    let mut running = stage.client(Sdk::Java5).await;
    running.send(TOPIC, numbered("m", 0..80)).await;
    stage.wait_whole(SET).await;
    assert_the_command_reaches(&stage, &old.name);
    behind.cut_from(&old.ip);
    running.send(TOPIC, numbered("m", 80..100)).await;
    running.subscribe(&Subscription::new("running", TOPIC)).await;
    running.receive(100).await;
    let old_master = Admin::new(&old.address());
    old_master.commit_offset("stopped", TOPIC, 0, 100).await;
    until("the offset", async || old_master.consumer_offset("running", TOPIC, 0).await == Some(100)).await;

    old.crash();
    let waiting = stage.namespace.wait_reason("demo", "Ready", "NoSafeCandidate");
    let advice = text(&condition(&waiting, "Ready")["message"]);
    assert!(advice.contains(&old.name) && advice.contains(&behind.name), "{advice}");
    let refusal = |arguments, answer| stage.namespace.try_gantry(arguments, answer).unwrap_err();
    assert!(refusal("status", "").contains("problems"));
    assert!(refusal("promote", "").contains(&format!("Only {} can know", old.name)));
    assert!(refusal("promote --force", "yes\n").contains("nothing was changed"));
    assert_ne!(stage.record(SET).holder_identity(SET).as_ref(), Some(&behind.name));
    let promoted = stage.namespace.try_gantry("promote --force", &behind.name).unwrap();
    assert!(promoted.starts_with(&format!("{} is the master", behind.name)), "{promoted}");
    let master = stage.wait_master(&behind).await;
    assert_eq!(master.max_offset(TOPIC, 0).await, 80);
    stage.namespace.wait("rmq/demo", "to report the loss", |cluster| {
        let loss = &cluster["status"]["sets"][0]["forcedPromotion"];
        loss["replica"] == behind.name && loss["passedOver"] == json!([old.name])
    });

    let new = numbered("new", 0..30);
    for body in &new {
        master.call_ok(Admin::send_request(TOPIC, 0, body.as_str())).await;
    }
    let everything = [numbered("m", 0..80), new.clone()].concat();
    // The group's offset of 100 was lost with the messages, so it reads some again and skips none.
    let mut restarted = stage.client(Sdk::Go).await;
    restarted.subscribe(&Subscription::new("stopped", TOPIC)).await;
    assert_eq!(bodies(&restarted.receive(everything.len()).await), everything);
    assert_eq!(bodies(&running.receive(new.len()).await), new);

    old.heal();
    behind.heal();
    stage.wait_whole(SET).await;
    stage.namespace.ready();
    assert_eq!(stage.namespace.gantry("switchover")["master"], old.name);
    assert_eq!(stage.wait_master(&old).await.read_queue(TOPIC, 0).await, everything);
}

fn assert_the_command_reaches(stage: &Stage, master: &str) {
    let namespace = &stage.namespace;
    let status = namespace.gantry("status");
    let replicas = status["sets"][0]["replicas"].as_array().unwrap();
    assert!(
        replicas.iter().all(|it| it["inSync"] == true && (it["name"] == master) == (it["role"] == "master")),
        "{status}"
    );
    assert_eq!((replicas.len(), status["nameservers"].as_array().unwrap().len()), (2, 2));
    assert_eq!(namespace.gantry(&format!("doctor {TOPIC}"))["healthy"], true);
    assert_eq!(namespace.gantry(&format!("tail {TOPIC} --last 1"))["body"], "m-0079");
    assert!(namespace.gantry("backup -")["sets"][SET]["topics"][TOPIC].is_object());
    assert!(namespace.try_gantry("promote --force --yes", "").unwrap_err().contains("no force is needed"));
}
