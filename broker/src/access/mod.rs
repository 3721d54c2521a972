//! Who may ask for what.

use std::convert::Infallible;

use crate::config::BrokerConfig;
use crate::node::Node;

#[derive(Debug, thiserror::Error)]
pub enum AccessError {}

pub struct Access;

impl Access {
    pub fn load(_config: &BrokerConfig) -> Result<Self, AccessError> {
        Ok(Self)
    }
}

impl Node {
    pub async fn keep_access(&self) -> Infallible {
        std::future::pending().await
    }
}
