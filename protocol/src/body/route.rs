//! What a nameserver tells clients.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Epoch, Perm, fastjson};

/// The broker id of a replica set's master.
pub const MASTER_ID: u64 = 0;

/// Gantry's own fields of GET_ROUTEINFO_BY_TOPIC, from a broker that asks for a gRPC client: the `host:port` which that
/// has connected to, and whether the port is another than the broker's own.
pub const DIALLED: &str = "dialled";
pub const PORT_IS_MAPPED: &str = "portIsMapped";

/// The answer to GET_ROUTEINFO_BY_TOPIC.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Route {
    pub broker_datas: Vec<BrokerData>,
    pub queue_datas: Vec<QueueData>,
    /// Always empty, but clients expect it.
    pub filter_server_table: BTreeMap<String, Vec<String>>,
    /// `brokerName:queues;...`, which replaces a producer's list of queues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_topic_conf: Option<String>,
    /// Gantry's own, in answer to [`DIALLED`]: the epoch of each elected set, by broker name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub epochs: BTreeMap<String, Epoch>,
}

impl Route {
    /// Strict and compact, because the Go client cuts `brokerAddrs` apart by hand.
    pub fn encode(&self) -> Vec<u8> {
        fastjson::to_strict_vec(self)
    }
}

/// One replica set's addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BrokerData {
    pub cluster: String,
    pub broker_name: String,
    /// By broker id.
    pub broker_addrs: BTreeMap<u64, String>,
}

/// One topic's queues on one replica set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueData {
    pub broker_name: String,
    pub read_queue_nums: u32,
    pub write_queue_nums: u32,
    pub perm: Perm,
    pub topic_sys_flag: i32,
}

/// The answer to GET_BROKER_CLUSTER_INFO.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterInfo {
    /// By broker name.
    pub broker_addr_table: BTreeMap<String, BrokerData>,
    /// Each cluster's broker names.
    pub cluster_addr_table: BTreeMap<String, BTreeSet<String>>,
}

/// The answer to every request for a list of topics.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicList {
    pub topic_list: BTreeSet<String>,
    /// With system topics: a broker to ask for more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker_addr: Option<String>,
}

/// The answer to GET_BROKER_MEMBER_GROUP.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberGroupResponse {
    pub broker_member_group: BrokerData,
}
