//! QueryRoute and QueryAssignment, from what a nameserver says.

use gantry_grpc::api::{
    Endpoints, QueryAssignmentRequest, QueryAssignmentResponse, QueryRouteRequest, QueryRouteResponse,
};
use gantry_grpc::{Code, Status, group_name, routes, topic_name};
use gantry_protocol::Language;
use gantry_protocol::body::{Action, MASTER_ID, Route};
use gantry_protocol::code::response;
use gantry_protocol::name::DEFAULT_TOPIC;

use super::call::Call;
use crate::refusal::Refusal;
use crate::registration::Dialled;

impl Call {
    pub async fn route(self, request: QueryRouteRequest) -> Result<QueryRouteResponse, Status> {
        let topic = topic_name(&request.topic)?;
        self.require_topic(topic, &[Action::Pub, Action::Sub])?;
        let route = self.reachable_route(topic, &request.endpoints).await?;
        let types = routes::accepted_types(self.node().store().machine().topics.get(topic).map(|topic| &topic.config));
        Ok(QueryRouteResponse { status: Some(Status::ok()), queues: routes::queues(&route, &request.topic, types) })
    }

    pub async fn assignment(self, request: QueryAssignmentRequest) -> Result<QueryAssignmentResponse, Status> {
        let (topic, group) = (topic_name(&request.topic)?, group_name(&request.group)?);
        self.require_consumer(group, topic)?;
        let route = self.reachable_route(topic, &request.endpoints).await?;
        let assignments = routes::assignments(&route, &request.topic, self.group_config(group).consume_message_orderly);
        if assignments.is_empty() {
            return Err(Code::Forbidden.because(format_args!("topic {topic} has no readable queue")));
        }
        Ok(QueryAssignmentResponse { status: Some(Status::ok()), assignments })
    }

    /// With the addresses that work from where the client is, as told by the `endpoints` that it has dialled.
    async fn reachable_route(&self, topic: &str, endpoints: &Option<Endpoints>) -> Result<Route, Status> {
        let _turn = self.front.lookups.acquire().await;
        let (node, address) = (self.node(), routes::dialled(endpoints));
        let own_ports = [Some(node.config.listen_port), node.config.grpc_port()];
        let dialled = address.as_deref().map(|address| Dialled {
            address,
            port_is_mapped: !own_ports.iter().flatten().any(|port| address.ends_with(&format!(":{port}"))),
        });
        let mut route = match node.directory.route_for(topic, dialled).await {
            Err(missing @ Refusal::Error(response::TOPIC_NOT_EXIST, _)) if node.live().config.auto_create_topics => {
                routes::of_new_topic(node.directory.route_for(DEFAULT_TOPIC, dialled).await.map_err(|_| missing)?)
            }
            route => route?,
        };
        // Whatever has led the client to a cluster's only broker will do so again: a published port, or a tunnel.
        if let (Some(address), [set]) = (address, &mut route.broker_datas[..])
            && !node.is_elected()
            && set.broker_addrs.values().eq([&node.config.client_address()])
            && node.directory.count_brokers().await? == 1
        {
            set.broker_addrs.values_mut().for_each(|own| own.clone_from(&address));
        }
        // Java tries addresses in order, so when a master dies, an elected slave holds its calls for the next one.
        // Other SDKs may spread their calls over all of them.
        if self.language != Language::JAVA || !node.is_elected() {
            route.broker_datas.iter_mut().for_each(|set| set.broker_addrs.retain(|&id, _| id == MASTER_ID));
            route.epochs.clear();
        }
        Ok(route)
    }
}
