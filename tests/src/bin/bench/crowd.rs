//! The memory that many connections and topics take.

use std::time::Duration;

use futures::{StreamExt, stream};
use gantry_protocol::Client;
use gantry_protocol::code::response::SUCCESS;
use gantry_tests::{Admin, Maker, PATIENCE, numbered};

use crate::servers::{cluster, cost_of};
use crate::table::{Figure, figures};

const COUNT: usize = 10_000;

/// Each connection sends to a topic of its own, and then leaves a pull waiting there.
pub async fn measure(maker: Maker) -> Vec<Figure> {
    gantry_daemon::allowance::open_files();
    // The default would follow this machine's limit on open files.
    let (mut cluster, topics) = (cluster(maker, "maxConnections=11000", "probe").await, numbered("topic", 0..COUNT));
    let (process, address, admin) = (cluster.broker.process().id(), cluster.broker.address(), cluster.broker.admin());
    let join = async |topic: &String| {
        let client = Client::connect(&address, PATIENCE).await.expect("a connection");
        // Apache sheds load while it is cold.
        while client.call(Admin::send_request(topic, 0, vec![b'x'; 1024]), PATIENCE).await.expect("an answer").code
            != SUCCESS
        {}
        client.send(Admin::held_pull_request("crowd", topic, 0, 1)).await.expect("an open connection");
        client
    };
    let work = async {
        admin.create_topic_list(&topics, 8).await;
        admin.create_group("crowd").await;
        let clients: Vec<_> = stream::iter(&topics).map(join).buffer_unordered(32).collect().await;
        // Long enough for a snapshot and a registration.
        tokio::time::sleep(Duration::from_secs(8)).await;
        clients
    };
    let (clients, cost) = cost_of(&[process], work).await;
    let open = clients.iter().filter(|client| futures::FutureExt::now_or_never(client.closed()).is_none()).count();
    assert_eq!(open, COUNT, "connections were closed");
    figures("10,000 connections, topics and held pulls", [("most anonymous MiB", cost.most_anonymous_mib)])
}
