//! The ways in which one user could come by another's messages or signature without asking for them.

use gantry_protocol::body::Action::{All, Get, Pub, Sub};
use gantry_protocol::body::{PolicyEntry, User, UserStatus};
use gantry_protocol::code::{request, response};
use gantry_protocol::pop::PopRequest;
use gantry_protocol::scaling::{Amendment, Edit, Inventory};
use gantry_protocol::{Command, PullHeader, record};
use gantry_tests::{Admin, Keys, Message, Server, TRANSACTORS, until};

use super::{Guarded, Line, SECRET_MARK, application, assert_denied, credentials, heartbeat, user};
use crate::transactions::GIVEN_UP;

fn id_in(receipt: &Command) -> &str {
    receipt.fields.get("msgId").unwrap_or_else(|| panic!("{receipt:?}"))
}

fn view(receipt: &Command) -> Command {
    Command::request(request::VIEW_MESSAGE_BY_ID).with_field("offset", record::offset_in_id(id_in(receipt)).unwrap())
}

#[tokio::test]
async fn a_message_reaches_only_those_with_a_right_on_its_own_topic() {
    let cluster = Guarded::start("transactionTimeOut=0 transactionCheckInterval=20 transactionCheckMax=2").await;
    cluster.create_topics(&["vault", "orders"]).await;
    let nosy = [PolicyEntry::allow("Topic:*", &[Pub, Sub]), PolicyEntry::allow("Group:*", &[Sub])];
    let nosy =
        user("nosy", nosy.into_iter().chain(["Topic:vault", "Group:audit"].map(|it| PolicyEntry::deny(it, &[All]))));
    cluster.member.put_users([application("bank", "vault", "audit"), nosy]).await;
    let (bank, nosy) = (Line::open(&cluster.broker, "bank").await, Line::open(&cluster.broker, "nosy").await);

    // The group that it may join is not held up by the one that it may not.
    assert_denied(&nosy.call(heartbeat("nosy@1", &[("spies", "vault"), ("readers", "orders")])).await, "Topic:vault");
    assert_eq!(cluster.member.members("readers").await, ["nosy@1"]);
    assert_eq!(Vec::from_iter(cluster.member.groups().await.subscription_group_table.into_keys()), ["readers"]);

    let half = Message::with("half", "TRAN_MSG", true).with_property("PGROUP", TRANSACTORS);
    let mut receipts = Vec::new();
    for message in [Message::from("plain"), Message::with("timer", "TIMER_DELAY_SEC", 600), half] {
        let receipt = bank.call(Admin::message_request("vault", &message)).await;
        assert_eq!(bank.call(view(&receipt)).await.code, response::SUCCESS);
        assert_denied(&nosy.call(view(&receipt).with_field("topic", "orders")).await, "Topic:vault");
        receipts.push(receipt);
    }
    // Checks go to the producers of a group in turn, and both have claimed to be in it.
    for _ in 0..2 {
        bank.asked(request::CHECK_TRANSACTION_STATE).await;
    }
    cluster.member.wait_for_stored(GIVEN_UP, 1).await;
    assert_denied(&nosy.call(Admin::pull_request(GIVEN_UP, 0, 0)).await, "lacks Get on Cluster");
    assert_denied(&nosy.call(Admin::send_request("%RETRY%audit", 0, "forged")).await, "Topic:%RETRY%audit");

    let about_nosy =
        |code| Command::request(code).with_field("consumerGroup", "readers").with_field("clientId", "nosy@1");
    let directly = about_nosy(request::CONSUME_MESSAGE_DIRECTLY).with_field("msgId", id_in(&receipts[0]));
    assert_denied(&cluster.admin("root").call(directly).await, "the consumer's user lacks Sub on Topic:vault");
    let root = cluster.admin("root");
    tokio::join!(root.call_ok(about_nosy(request::GET_CONSUMER_RUNNING_INFO)), async {
        let question = nosy.asked(request::GET_CONSUMER_RUNNING_INFO).await;
        assert_eq!(Vec::from_iter(question.fields.iter().map(|(name, _)| name)), ["consumerGroup", "clientId"]);
        nosy.client.send(Command::success().with_opaque(question.opaque)).await.unwrap();
    });

    let held = Admin::pull_request("vault", 0, 1).with_field("consumerGroup", "audit").with_field("commitOffset", 1);
    let flags = PullHeader::COMMIT_FLAG | PullHeader::SUSPEND_FLAG | PullHeader::SUBSCRIPTION_FLAG;
    let held = held.with_field("sysFlag", flags).with_field("suspendTimeoutMillis", 60_000);
    let (answer, ()) = tokio::join!(bank.call(held), async {
        until("the pull", async || cluster.member.consumer_offset("audit", "vault", 0).await.is_some()).await;
        cluster
            .member
            .put_users([User { user_status: UserStatus::Disabled, ..application("bank", "vault", "audit") }])
            .await;
        cluster.member.call_ok(Admin::send_request("vault", 0, "too late")).await;
    });
    assert_denied(&answer, "User:bank is disabled");
}

#[tokio::test]
async fn users_are_bounded_outlast_a_restart_and_are_shown_whole_only_to_members() {
    let keys = Keys::generate();
    let nameserver = Server::nameserver("").await;
    let mut broker =
        Server::broker(&nameserver.address(), &format!("haSecretFile={}", keys.path("secret").display())).await;
    let (member, list) = (broker.admin().as_member(Keys::SECRET), Command::request(request::GET_INVENTORY));
    let users: Vec<_> =
        (0..10_000).map(|number| user(&format!("u{number:04}"), [PolicyEntry::allow("*", &[Get])])).collect();
    member.put_users(users.clone()).await;
    let one_more = member.call(Amendment(vec![Edit::PutUser(user("extra", []))]).to_requests().remove(0)).await;
    assert!(one_more.remark.is_some_and(|remark| remark.contains("at most 10000 users")));
    // ACL is still off.
    assert!(!String::from_utf8_lossy(&broker.admin().call_ok(list.clone()).await.body).contains(SECRET_MARK));

    broker.set("aclEnable", true);
    broker.restart().await;
    let (mut listed, mut after, mut pages) = (Vec::new(), Some(String::new()), 0);
    while let Some(last) = after {
        let page: Inventory = member.fetch(list.clone().with_field("after", last)).await;
        listed.extend(page.users.into_values());
        (after, pages) = (page.next, pages + 1);
    }
    assert!(listed == users && pages > 1, "{} users in {pages} pages", listed.len());
    member.as_user(&credentials("u9999")).topics().await;
}

#[tokio::test]
async fn the_topic_of_pop_retries_that_java_adds_keeps_no_member_out_and_opens_no_other_groups_retries() {
    const OTHERS: &str = "%RETRY%billing_orders";
    let cluster = Guarded::start("").await;
    cluster.create_topics(&["orders", OTHERS]).await;
    cluster.member.put_users([application("shop", "orders", "billing")]).await;
    let shop = Line::open(&cluster.broker, "shop").await;
    let answer = shop.call(heartbeat("shop@1", &[("billing", "orders"), ("billing", OTHERS)])).await;
    assert_eq!(answer.code, response::SUCCESS, "{answer:?}");
    let pull = Admin::pull_request(OTHERS, 0, 0).with_field("consumerGroup", "billing");
    for request in [pull, PopRequest::new("billing", OTHERS).to_command()] {
        assert_denied(&shop.call(request).await, OTHERS);
    }
}
