//! Users and their policies, with ACL on at the broker and at the nameserver.

use gantry_protocol::code::response;
use gantry_tests::Admin;
use serde_json::json;

use super::console::Console;
use crate::acl::{Guarded, SECRET_MARK, credentials};

pub const COMMANDS: &str = "
    createUser updateUser deleteUser getUser listUser copyUser createAcl updateAcl deleteAcl getAcl listAcl copyAcl
";

/// Each command reads this file anew.
fn sign_in(console: &Console, user: &str) {
    let keys = json!({"accessKey": user, "secretKey": credentials(user).secret_key});
    std::fs::create_dir_all(console.home().join("conf")).unwrap();
    std::fs::write(console.home().join("conf/tools.yml"), keys.to_string()).unwrap();
}

#[tokio::test]
async fn an_admin_makes_users_and_gives_and_takes_rights() {
    let (cluster, other) = tokio::join!(Guarded::start(""), Guarded::start(""));
    let mut console = Console::start(&cluster.nameserver, &cluster.broker);
    let ann = cluster.admin("ann");
    let may_send = async |topic| ann.call(Admin::send_request(topic, 0, "m")).await.code == response::SUCCESS;
    let kv = "updateKvConfig -s space -k key -v value";
    console.check_refused("listUser -b $broker", "*give the client an access key*").await;
    console.check_refused(kv, "*give the client an access key*").await;

    sign_in(&console, "root");
    console.check(kv, &["*success*"]).await;
    // With -c, a set's master gets each command once through every replica.
    for _ in 0..2 {
        console.check("createUser -c $cluster -u ann -p ann-hunter2", &["create user to $broker success."]).await;
    }
    console.check_refused("createUser -b $broker -u ann -p other", "*User:ann exists already*").await;
    console.check_refused("createAcl -b $broker -s User:bob -r * -a Pub -d Allow", "*\"bob\" does not exist*").await;
    console.check_refused("createAcl -b $broker -s User:ann -r * -a Publish -d Allow", "*one of All, Pub, Sub*").await;
    assert!(!may_send("orders").await);
    let grant = "createAcl -b $broker -s User:ann -r Topic:or*,Topic:refunds -a pub,sub -i 127.0.0.0/8 -d Allow";
    console.check(grant, &["create acl to $broker success."]).await;
    assert!(may_send("orders").await && may_send("refunds").await);
    console.check("updateAcl -b $broker -s User:ann -r Topic:orders -a Pub -d Deny", &["*success."]).await;
    console.check("deleteAcl -b $broker -s User:ann -r Topic:refunds", &["*success."]).await;
    assert!(may_send("organs").await && !may_send("orders").await && !may_send("refunds").await);

    let entries =
        ["User:ann Custom Topic:or* [Pub, Sub] [127.0.0.0/8] Allow", "User:ann Custom Topic:orders [Pub] * Deny"];
    console.check("getAcl -b $broker -s User:ann", &entries).await;
    assert!(!console.check("listAcl -b $broker -r orders", &entries[1..]).await.contains("Allow"));
    let mut printed = console.check("getUser -b $broker -u ann", &["ann null Normal enable"]).await;
    printed += &console.check("listUser -c $cluster", &["ann null Normal enable", "root null Super enable"]).await;
    printed += &console.check("getBrokerConfig -b $broker", &["initAuthenticationUser = *root*"]).await;
    assert!(!printed.contains(SECRET_MARK), "{printed}");

    // No password leaves a broker, so a user has to exist where it is copied to.
    let there = other.broker.address();
    console.check_refused(&format!("copyUser -f $broker -t {there} -u ann"), "*needs a password*").await;
    console.check(&format!("createUser -b {there} -u ann -p ann-hunter2 -t super"), &["*success."]).await;
    console.check(&format!("copyUser -f $broker -t {there} -u ann"), &["*success."]).await;
    console.check(&format!("copyAcl -f $broker -t {there}"), &["*success."]).await;
    let sent = async |topic| other.admin("ann").send(topic, 0, "m").await.code;
    assert_eq!([sent("organs").await, sent("orders").await], [response::SUCCESS, response::NO_PERMISSION]);

    sign_in(&console, "ann");
    console.check_refused(kv, "*User:ann lacks Update on Cluster:$cluster*").await;
    sign_in(&console, "root");
    console.check("createAcl -b $broker -s User:ann -r Cluster:$cluster -a Update -d Allow", &["*success."]).await;
    sign_in(&console, "ann");
    console.check(kv, &["*success*"]).await;
    for command in ["updateUser -b $broker -u ann -t Super", "updateUser -b $broker -u root -p mine"] {
        console.check_refused(command, "*only a super user*").await;
    }

    sign_in(&console, "root");
    for (change, works) in
        [("-s disable", false), ("-s enable", true), ("-p new-hunter2", false), ("-p ann-hunter2", true)]
    {
        console.check(&format!("updateUser -b $broker -u ann {change}"), &["*success."]).await;
        assert_eq!(may_send("organs").await, works, "{change}");
    }
    console.check_refused("deleteUser -b $broker -u root", "*initAuthenticationUser would create*").await;
    console.check("deleteUser -c $cluster -u ann", &["*success."]).await;
    console.check("createUser -b $broker -u ann -p ann-hunter2", &["*success."]).await;
    assert!(!may_send("organs").await, "the policies have outlived their user");
    console.check("deleteTopic -c $cluster -t organs", &["*NameServer success."]).await;
    console.assert_has_run(COMMANDS);
    cluster.assert_logs_hold_no_secret();
}
