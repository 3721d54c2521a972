//! The certificates and users of remoting.

use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_tests::grpc::{GrpcDriver, Letter, from_the_start};
use gantry_tests::{Credentials, Driver, Keys, Sdk, Server, Style, Subscription, until};

use super::{assert_mentions, bodies};
use crate::acl::{SECRET_MARK, application, credentials};

with_both_sdks!(only_a_known_user_on_tls_gets_in_and_only_to_its_own_topics);

async fn only_a_known_user_on_tls_gets_in_and_only_to_its_own_topics(sdk: Sdk) {
    let keys = Keys::generate();
    let settings = format!("{} aclEnable=true", keys.settings("enforcing"));
    let nameserver = Server::nameserver(&settings).await;
    let mut broker = Server::broker(&nameserver.address(), &format!("{settings} transactionTimeOut=0")).await;
    let (member, endpoint) = (broker.admin(), broker.grpc_endpoint());
    member.create_topics(&["orders".into(), "wages".into()]).await;
    member.put_users([application("shop", "orders", "billing")]).await;
    let own = from_the_start(&member, SubscriptionGroupConfig::new("billing"), "orders", 1).await;
    // Python would not talk to a server with another certificate than this authority's.
    let trusted = format!("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH={}", keys.path("ca.crt").display());
    let mut client = GrpcDriver(Driver::start_with(sdk, &endpoint, &[&trusted]).await);
    let order = Letter::new("orders", "paid");

    client.connect(&endpoint, Some(false), Some(&credentials("shop"))).await;
    assert_mentions(&client.send_in_vain(&order).await, &["only TLS"]);
    for (user, cause) in [(None, "ACL is on"), (Some(Credentials::new("shop", "a guess")), "secret key is wrong")] {
        client.connect(&endpoint, Some(true), user.as_ref()).await;
        assert_mentions(&client.send_in_vain(&order).await, &["40100", cause]);
    }

    client.connect(&endpoint, Some(true), Some(&credentials("shop"))).await;
    assert_mentions(&client.send_in_vain(&Letter::new("wages", "more")).await, &["40100", "Topic:wages"]);
    client.send(&order).await;
    client
        .send(&Letter { transaction: Some("open".into()), ..Letter::new("orders", "asked").with("verdict", "COMMIT") })
        .await;
    client.subscribe(&own.style(Style::Lite)).await;
    let deliveries = client.receive(2).await;
    assert_eq!(bodies(&deliveries), ["asked", "paid"]);
    client.settle(&deliveries[0], None).await.unwrap();

    // Rights are those of the moment, also on a connection that is open.
    member.put_users([application("shop", "orders", "another")]).await;
    assert_mentions(&client.settle(&deliveries[1], None).await.unwrap_err(), &["40100", "Group:billing"]);
    assert_mentions(&client.received().await.unwrap_err(), &["40100", "Group:billing"]);
    client.subscribe(&Subscription::new("another", "orders")).await;
    until("the other group to have a member", async || member.members("another").await.len() == 1).await;
    assert!(!broker.log().contains(SECRET_MARK));

    // Neither SDK can show a certificate of its own.
    broker.set("tls.server.need.client.auth", "require");
    broker.restart().await;
    client.connect(&endpoint, Some(true), Some(&credentials("shop"))).await;
    client.send_in_vain(&order).await;
    until("the broker to say why", async || broker.log().contains("peer sent no certificates")).await;
}
