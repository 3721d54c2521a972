//! What TLS, ACL and a relay add to a send.

use gantry_protocol::body::{Action, PolicyEntry, User};
use gantry_tests::fake_api::FakeApi;
use gantry_tests::{Keys, Maker, Server, until};

use crate::generator::{PASSWORD, Run, generate};
use crate::servers::broker;
use crate::table::Figure;

const TOPIC: &str = "gantry-bench";

pub async fn measure(seconds: u64) -> Vec<Figure> {
    let (keys, mut all) = (Keys::generate(), Vec::new());
    let nameserver = Server::nameserver(&keys.settings("disabled")).await;
    let send = async |processes: &[u32], to: &Server, options: &str| {
        let arguments = format!("send --broker {} --seconds {seconds} {options}", to.address());
        let run = Run::of(processes, generate(&arguments)).await;
        assert!(run.report.failed == 0.0, "sends failed");
        run
    };
    for (subject, settings, options) in [
        ("One broker", keys.settings("disabled"), String::new()),
        ("With TLS", keys.settings("enforcing"), format!("--tls-ca {}", keys.path("ca.crt").display())),
        ("With ACL", keys.settings("disabled") + " aclEnable=true", "--access-key bench".to_owned()),
    ] {
        let mut broker = broker(Maker::Gantry, &nameserver, &settings).started().await;
        let (admin, right) =
            (broker.admin().as_member(Keys::SECRET), PolicyEntry::allow(format!("Topic:{TOPIC}"), &[Action::Pub]));
        admin.create_topic(TOPIC, 8).await;
        admin.put_users([User::new("bench", PASSWORD).with_entries([right])]).await;
        all.extend(send(&[broker.process().id()], &broker, &options).await.figures(subject));
    }

    let api = FakeApi::start(2).await;
    let mut replicas = [0, 1].map(|id| {
        let mut replica = broker(Maker::Gantry, &nameserver, "");
        api.enlist(&mut replica, id);
        replica.spawn();
        replica
    });
    until("both replicas to be in sync", async || api.record().in_sync_replicas().len() == 2).await;
    let (master, processes) =
        (api.record().master.expect("a master").0 as usize, replicas.each_mut().map(|it| it.process().id()));
    replicas[master].admin().create_topic(TOPIC, 8).await;
    for (subject, replica) in [("Two elected replicas", master), ("The same, relayed by the slave", 1 - master)] {
        all.extend(send(&processes, &replicas[replica], "").await.figures(subject));
    }
    all
}
