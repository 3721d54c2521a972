use std::process::Command;

use gantry_protocol::body::Action::Pub;
use gantry_protocol::body::{PolicyEntry, User};
use gantry_tests::{Credentials, Gantry, Keys, Server};

use super::{DENIED, NOT_FOUND, UNHEALTHY, USAGE};

#[tokio::test]
async fn tls_users_and_the_clusters_key_each_open_what_they_should() {
    let keys = Keys::generate();
    let settings = format!("{} aclEnable=true", keys.settings("enforcing"));
    let nameserver = Server::nameserver(&settings).await;
    let broker = Server::broker(&nameserver.address(), &settings).await;
    broker
        .admin()
        .put_users([User::new("shop", "pw").with_entries([PolicyEntry::allow("Topic:orders", &[Pub])])])
        .await;
    let plain = Gantry::at(&nameserver.address());
    let (member, stranger) =
        (plain.clone().with("--cluster-key", keys.path("secret")), plain.clone().with("--tls-ca", keys.path("ca.crt")));
    let shop = stranger.as_user(&Credentials::new("shop", "pw"));

    member.ok("topic create orders").await;
    member.ok("topic create payroll").await;
    plain.expect("status", DENIED, "use --tls-ca").await;
    plain.expect("doctor orders", UNHEALTHY, "takes only TLS").await;
    stranger.expect("send orders m", DENIED, "use --access-key").await;
    shop.ok("send orders m").await;
    shop.ok("doctor orders").await;
    shop.expect("send payroll m", DENIED, "lacks Pub on Topic:payroll").await;
    shop.expect("doctor payroll", UNHEALTHY, "Producers see \"CODE: 16\"").await;
    shop.expect("doctor orders --group billing", UNHEALTHY, "lacks Sub").await;
    shop.expect("status", DENIED, "lacks Get").await;
    member.expect("doctor payroll", 0, "no user's rights were checked").await;
    member.expect("status --cluster other", NOT_FOUND, "only DefaultCluster").await;
    assert_eq!(member.json("topic show orders").await["messages"], 1, "the doctor has stored something");
}

#[tokio::test]
async fn without_a_cluster_it_says_how_to_name_one_and_its_completion_works_in_bash() {
    let gantry = Gantry::default();
    gantry.expect("status", USAGE, "-n HOST:PORT, or choose a kube context").await;
    gantry.expect("tail orders -n 5", USAGE, "--last").await;
    gantry.expect("status -n localhost", USAGE, "localhost is taken for a namespace").await;
    gantry.expect("-n 127.0.0.1:1 switchover", USAGE, "needs a kube context").await;
    gantry.expect("-n 127.0.0.1:1 --context x status", USAGE, "either").await;
    let ask = "COMP_WORDS=(gantry group res); COMP_CWORD=2; _gantry gantry res group; echo \"${COMPREPLY[@]}\"";
    let script = gantry.ok("completion bash").await + ask;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    assert_eq!(Command::new("bash").arg(file.path()).output().unwrap().stdout, b"reset\n");
}
