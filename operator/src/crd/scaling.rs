//! What lets a cluster grow by itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// The fewest sets.
    #[serde(default = "number::<1>")]
    #[schemars(with = "i32")]
    pub min_sets: u32,
    /// The most sets.
    #[schemars(with = "i32")]
    pub max_sets: u32,
    /// The sent messages that one set should take.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>", range(min = 1))]
    pub target_messages_per_second: Option<u64>,
    /// The sent bytes that one set should take. With both targets, the one that needs more sets counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>", range(min = 1))]
    pub target_bytes_per_second: Option<u64>,
    /// How long the load must need more sets before they are added.
    #[serde(default = "number::<60>")]
    #[schemars(with = "i32", range(min = 0, max = 3600))]
    pub scale_out_window_seconds: u32,
    /// How long the load must fit fewer sets before some are drained.
    #[serde(default = "number::<600>")]
    #[schemars(with = "i32", range(min = 0, max = 86_400))]
    pub scale_in_window_seconds: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoGrow {
    /// The largest size, such as 500Gi.
    #[schemars(length(max = 32))]
    pub limit: String,
    /// A set's volumes grow by half when this much of its master's is used.
    #[serde(default = "number::<60>")]
    #[schemars(with = "i32", range(min = 1, max = 95))]
    pub at_percent: u32,
}

fn number<const VALUE: u32>() -> u32 {
    VALUE
}
