//! Dials a cluster's servers as one of its members, whom neither TLS settings nor ACL keep out.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use gantry_protocol::{Client, ClientError};
use gantry_transport::Transport;
use k8s_openapi::api::core::v1::Secret;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::plan::SECRET_KEY;
use crate::secrets;

/// A server on a dead node looks ready for a while, and the rest of the cluster's work waits for its answer.
const CONNECT_PATIENCE: Duration = Duration::from_secs(1);
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(3);

pub struct Member(Option<Transport>);

impl Member {
    pub fn new(replication_secret: Option<&Secret>) -> Self {
        Self(replication_secret.and_then(|secret| secrets::bytes(secret, SECRET_KEY)).map(Transport::with_secret))
    }

    /// Only a server that has the cluster's key is ever sent a request. So neither a reused address nor a forged
    /// status can turn the operator on another cluster.
    pub async fn dial(&self, ip: Option<&str>, port: i32) -> Result<Client, ClientError> {
        let closed = |why: &str| ClientError::Closed(why.into());
        let ip: IpAddr = ip.and_then(|ip| ip.parse().ok()).ok_or_else(|| closed("it is not ready"))?;
        let transport = self.0.as_ref().ok_or_else(|| closed("the cluster has no replication key"))?;
        let socket = within(CONNECT_PATIENCE, TcpStream::connect(SocketAddr::new(ip, port as u16))).await?;
        socket.set_nodelay(true).map_err(ClientError::Connect)?;
        Ok(Client::over(within(HANDSHAKE_PATIENCE, transport.seal_connection(socket)).await?))
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = std::io::Result<T>>) -> Result<T, ClientError> {
    timeout(limit, work).await.map_err(|_| ClientError::Timeout(limit))?.map_err(ClientError::Connect)
}
