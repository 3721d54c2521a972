//! Connections with or without TLS, and those between the members of a cluster.
//!
//! Clients see the user's `certificates`. Members (brokers, nameservers and the operator) dial each other by pod
//! address, which no certificate names, so their TLS is `sealed` with a key that follows from the cluster's secret.
//! `stalls` bounds the memory that slow peers hold up.

mod certificates;
mod files;
mod sealed;
mod settings;
mod stalls;
mod stream;
mod transport;
mod turn_away;

pub use files::LoadError;
pub use sealed::provider;
pub use settings::{CLIENT_AUTHS, ClientAuth, Settings, TLS_MODES, TlsMode};
pub use stalls::{Stall, Stalls};
pub use stream::Stream;
pub use transport::{Accepted, CertificateStatus, Transport};
pub use turn_away::turn_away;
