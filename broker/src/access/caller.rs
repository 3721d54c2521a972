//! Who has sent a request.

use std::net::IpAddr;
use std::sync::Arc;

use gantry_acl::{Account, Resource};
use gantry_protocol::body::{Action, Decision};

#[derive(Clone, Debug)]
pub enum Caller {
    /// A member of the cluster, a client at a white address, or anyone whose rights the broker does not check.
    Trusted,
    User {
        account: Arc<Account>,
        address: IpAddr,
    },
}

impl Caller {
    pub fn is_super(&self) -> bool {
        match self {
            Self::Trusted => true,
            Self::User { account, .. } => account.is_super(),
        }
    }

    /// For the log.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Trusted => None,
            Self::User { account, .. } => Some(account.name()),
        }
    }

    /// `None` if no policy says.
    pub(super) fn decide(&self, resource: Resource<'_>, action: Action) -> Option<bool> {
        match self {
            Self::Trusted => Some(true),
            Self::User { account, address } => {
                account.decide(resource, action, *address).map(|it| it == Decision::Allow)
            }
        }
    }
}
