//! JSON bodies of requests and responses, and Apache's config files.
//!
//! Read them with [`fastjson::from_slice`](crate::fastjson::from_slice) and write them with
//! [`fastjson::to_vec`](crate::fastjson::to_vec), unless the type has an `encode` of its own.

mod acl;
mod consumer;
mod group;
mod lenient;
mod registration;
mod route;
mod status;
mod topic;

pub use acl::{
    AclInfo, Action, Decision, Password, Policy, PolicyEntry, PolicyType, USER_SUBJECT, User, UserInfo, UserStatus,
    UserType,
};
pub use consumer::{
    CheckClientRequest, ConsumeFromWhere, ConsumeType, ConsumerData, ConsumerIdList, Heartbeat, LockRequest,
    LockResponse, MessageModel, MessageQueue, ProducerData, SubscriptionData, java_hash,
};
pub use group::{
    BloomBits, ConsumerFilter, ConsumerFilterTable, ConsumerOffsetTable, DelayOffsetTable, SubscriptionGroupConfig,
    SubscriptionGroupTable, TopicFilters,
};
pub use registration::{BrokerIdentity, Registration, RegistrationError, Term};
pub use route::{
    BrokerData, ClusterInfo, DIALLED, MASTER_ID, MemberGroupResponse, PORT_IS_MAPPED, QueueData, Route, TopicList,
};
pub use status::{
    ConsumeStats, ConsumerStatus, HaClientInfo, HaConnectionInfo, HaRuntimeInfo, KvTable, QueueProgress, TopicOffset,
    TopicStats,
};
pub use topic::{DataVersion, TopicConfig, TopicConfigTable, TopicFilterType};
