//! Brokers with ACL on. The user and ACL commands of `mqadmin` are in `tools`.

mod clients;
mod codes;
mod failover;
mod file;
mod leaks;
mod nameserver;

use gantry_protocol::body::Action::{Pub, Sub};
use gantry_protocol::body::{PolicyEntry, User};
use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, Command};
use gantry_tests::{Admin, Credentials, Driver, Keys, PATIENCE, Sdk, Server, eventually};
use serde_json::json;

/// Every password in these tests ends in this, so that one search finds any of them.
pub const SECRET_MARK: &str = "-hunter2";

/// A nameserver and a broker with ACL on, and the super user `root`.
pub struct Guarded {
    pub broker: Server,
    pub nameserver: Server,
    /// Dials the broker as a member of the cluster.
    pub member: Admin,
    _keys: Keys,
}

impl Guarded {
    pub async fn start(settings: &str) -> Self {
        let keys = Keys::generate();
        let nameserver = Server::nameserver(&acl_settings(&keys)).await;
        let root = json!({"username": "root", "password": credentials("root").secret_key});
        let settings = format!("{} initAuthenticationUser={root} {settings}", acl_settings(&keys));
        let broker = Server::broker(&nameserver.address(), &settings).await;
        Self { member: broker.admin().as_member(Keys::SECRET), broker, nameserver, _keys: keys }
    }

    /// Of one queue each.
    pub async fn create_topics(&self, topics: &[&str]) {
        for topic in topics {
            self.member.create_topic(topic, 1).await;
            self.wait_for_route(topic).await;
        }
    }

    async fn wait_for_route(&self, topic: &str) {
        eventually(&format!("a route to {topic}"), async || self.nameserver.admin().route(topic).await).await;
    }

    pub fn admin(&self, user: &str) -> Admin {
        self.member.as_user(&credentials(user))
    }

    pub async fn driver(&self, sdk: Sdk, user: &str) -> Driver {
        Driver::start(sdk, &self.nameserver.address()).await.signing(&credentials(user)).await
    }

    pub fn assert_logs_hold_no_secret(&self) {
        assert!(![&self.broker, &self.nameserver].iter().any(|server| server.log().contains(SECRET_MARK)));
    }
}

/// One connection of a user's, for what the broker remembers by connection.
struct Line {
    client: Client,
    credentials: Credentials,
}

impl Line {
    async fn open(broker: &Server, user: &str) -> Self {
        Self { client: Client::connect(broker.address(), PATIENCE).await.unwrap(), credentials: credentials(user) }
    }

    async fn call(&self, request: Command) -> Command {
        self.client.call(self.credentials.sign(request), PATIENCE).await.unwrap()
    }

    /// The next request from the broker that has this code.
    async fn asked(&self, code: i32) -> Command {
        loop {
            let request = tokio::time::timeout(PATIENCE, self.client.next_request()).await.unwrap().unwrap();
            if request.code == code {
                return request;
            }
        }
    }
}

fn acl_settings(keys: &Keys) -> String {
    format!("aclEnable=true haSecretFile={}", keys.path("secret").display())
}

pub fn credentials(user: &str) -> Credentials {
    Credentials::new(user, format!("{user}{SECRET_MARK}"))
}

fn user(name: &str, entries: impl IntoIterator<Item = PolicyEntry>) -> User {
    User::new(name, credentials(name).secret_key.reveal()).with_entries(entries)
}

/// It may send to one topic, and consume that in one group.
pub fn application(name: &str, topic: &str, group: &str) -> User {
    user(
        name,
        [
            PolicyEntry::allow(format!("Topic:{topic}"), &[Pub, Sub]),
            PolicyEntry::allow(format!("Group:{group}"), &[Sub]),
        ],
    )
}

/// Of a producer of transactions that is also in these groups, each with its topic.
fn heartbeat(client: &str, subscriptions: &[(&str, &str)]) -> Command {
    let consumer = |(group, topic): &(&str, &str)| {
        let subscription = json!({"topic": topic, "subString": "*"});
        json!({"groupName": group, "subscriptionDataSet": [subscription]})
    };
    let consumers: Vec<_> = subscriptions.iter().map(consumer).collect();
    let producers = [json!({"groupName": gantry_tests::TRANSACTORS})];
    let body = json!({"clientID": client, "producerDataSet": producers, "consumerDataSet": consumers});
    Command::request(request::HEART_BEAT).with_body(body.to_string())
}

#[track_caller]
fn assert_denied(answer: &Command, cause: &str) {
    let names_cause = answer.remark.as_ref().is_some_and(|remark| remark.contains(cause));
    assert!(answer.code == response::NO_PERMISSION && names_cause, "not refused for {cause:?}: {answer:?}");
}
