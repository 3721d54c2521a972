//! Scaling, and everything under load. These tests mostly wait for clients' timers, and they cordon a node and restart
//! the operator. So they run together, after the others, and none relies on which replica leads.

mod autoscalers;
mod declared;
mod draining;
mod growing;
mod secured;
mod under_load;

use gantry_protocol::Command;
use gantry_protocol::code::request::GET_BROKER_CLUSTER_INFO;
use gantry_tests::Admin;

use crate::support::{Namespace, text};

impl Namespace {
    /// Only the lab reaches Services.
    fn service(&self, name: &str, port: u16) -> String {
        format!("{}:{port}", text(&self.get(&format!("service/{name}"))["spec"]["clusterIP"]))
    }

    /// The set's first replica, which passes requests on if it does not lead.
    fn set(&self, index: u32) -> Admin {
        Admin::new(&format!("{}:10911", text(&self.get(&format!("pod/demo-broker-{index}-0"))["status"]["podIP"])))
    }

    /// The nameservers' address, once it is routed.
    async fn nameserver_address(&self) -> String {
        let (address, ask) = (self.service("demo-namesrv", 9876), Command::request(GET_BROKER_CLUSTER_INFO));
        gantry_tests::until("the Service to work", async || Admin::new(&address).try_call(ask.clone()).await.is_ok())
            .await;
        address
    }
}
