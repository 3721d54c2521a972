//! How a command reaches a cluster: straight to its nameservers, or through the Kubernetes API server.

mod kubernetes;
mod options;
mod server;
mod sets;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gantry_acl::Credentials;
use gantry_operator::fetch::Kind;
use gantry_protocol::Client;
use gantry_protocol::code::request;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

pub use self::kubernetes::{Kubernetes, api_failure};
pub use self::options::{Arguments, Target};
pub use self::server::{AT_ONCE, CALL_PATIENCE, Server, about};
pub use self::sets::Master;
use self::tls::Tls;
use crate::exit::Exit;

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// After this, the next nameserver is asked as well.
const HEAD_START: Duration = Duration::from_millis(500);

pub type Stream<S = TcpStream> = Either<S, Box<TlsStream<S>>>;

#[derive(Clone)]
pub struct Reach {
    nameservers: Vec<String>,
    kubernetes: Option<Arc<Kubernetes>>,
    /// The RocketMQ cluster, where nameservers know several.
    cluster: Option<String>,
    tls: Tls,
    pub credentials: Option<Credentials>,
}

impl Reach {
    /// For a command that never goes through Kubernetes.
    pub fn new(arguments: Arguments) -> Result<Self> {
        let (nameservers, credentials) = (arguments.nameservers(), arguments.credentials()?);
        let tls = arguments.tls_ca.as_deref().map(|file| Tls::trusting_file(file, &arguments)).transpose()?;
        Ok(Self { nameservers, kubernetes: None, cluster: None, tls: tls.unwrap_or(Tls::Off), credentials })
    }

    pub async fn open(target: Target) -> Result<Self> {
        let mut reach = Self { cluster: target.cluster.clone(), ..Self::new(target.direct.clone())? };
        if let Some(file) = &target.cluster_key {
            reach.tls = Tls::member(&std::fs::read(file).with_context(|| format!("cannot read {file:?}"))?);
        }
        if target.is_in_kubernetes()? {
            let kubernetes = Kubernetes::find(&target).await?;
            if let Tls::Off = reach.tls {
                reach.tls = kubernetes.tls(&target.direct).await?;
            }
            reach.kubernetes = Some(kubernetes.into());
        }
        Ok(reach)
    }

    /// Says so if the operator will undo a change to this topic or group.
    pub async fn warn_if_declared<K: Kind + serde::Serialize>(&self, name: &str) {
        let Some(kubernetes) = self.kubernetes() else { return };
        if let Some(resource) = kubernetes.declaring::<K>(name).await {
            let kind = K::kind(&());
            crate::output::note(format_args!(
                "The operator will undo this unless you also change the {kind} {resource}."
            ));
        }
    }

    pub fn kubernetes(&self) -> Option<&Kubernetes> {
        self.kubernetes.as_deref()
    }

    /// Whether servers take this command for one of their own, whom no ACL limits.
    pub fn is_member(&self) -> bool {
        matches!(self.tls, Tls::Member(_))
    }

    /// A connection that does not go through Kubernetes.
    pub async fn dial(&self, address: &str) -> Result<Stream> {
        let dial = async {
            anyhow::ensure!(address.contains(':'), "it lacks a port, such as :9876");
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            self.secure(socket, host_of(address)).await
        };
        in_time(address, dial).await
    }

    /// In Kubernetes, the host is a pod's name or an address from a route.
    pub async fn server(&self, address: &str) -> Result<Server> {
        let client = match &self.kubernetes {
            None => Client::over(self.dial(address).await?),
            Some(kubernetes) => {
                let dial = async { self.secure(kubernetes.forward(address).await?, &kubernetes.tls_name()).await };
                Client::over(in_time(address, dial).await?)
            }
        };
        Ok(Server::new(address, client, self.credentials.clone()))
    }

    async fn secure<S: AsyncRead + AsyncWrite + Unpin>(&self, socket: S, host: &str) -> Result<Stream<S>> {
        let secured = match &self.tls {
            Tls::Off => return Ok(Either::Left(socket)),
            Tls::Client(connector) => connector.connect(host.to_owned().try_into()?, socket).await,
            Tls::Member(transport) => transport.seal_stream(socket).await,
        };
        Ok(Either::Right(secured.context("the TLS handshake failed")?.into()))
    }

    /// The address of each.
    pub async fn nameservers(&self) -> Result<Vec<String>> {
        match &self.kubernetes {
            Some(kubernetes) => kubernetes.nameservers().await,
            None => Ok(self.nameservers.clone()),
        }
    }

    /// The first that answers.
    pub async fn nameserver(&self) -> Result<Server> {
        let attempt = async |address: String| {
            let server = self.server(&address).await?;
            server.call_ok(gantry_protocol::Command::request(request::GET_BROKER_CLUSTER_INFO)).await?;
            anyhow::Ok(server)
        };
        let mut failure = match self.kubernetes {
            Some(_) => Exit::Unreachable.because("no nameserver pod is running"),
            None => Exit::Usage.because("no nameserver is given; use -n HOST:PORT, or set NAMESRV_ADDR"),
        };
        let (mut untried, mut attempts) = (self.nameservers().await?.into_iter(), FuturesUnordered::new());
        loop {
            attempts.extend(untried.next().map(&attempt));
            match tokio::time::timeout(HEAD_START, attempts.next()).await {
                Ok(Some(Ok(server))) => return Ok(server),
                Ok(Some(Err(error))) => failure = error,
                Ok(None) => return Err(failure),
                Err(_) => {}
            }
        }
    }
}

fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

async fn in_time<T>(address: &str, dial: impl Future<Output = Result<T>>) -> Result<T> {
    let dialled = tokio::time::timeout(CONNECT_PATIENCE, dial).await;
    dialled.unwrap_or_else(|_| Err(anyhow::anyhow!("no answer within {CONNECT_PATIENCE:?}"))).map_err(|error| {
        let exit = if Exit::of(&error) == Exit::Denied { Exit::Denied } else { Exit::Unreachable };
        exit.because(format_args!("cannot connect to {address}: {error:#}"))
    })
}

/// For a look at one server among many, where one that is silent must not hold up the others.
pub async fn promptly<T>(look: impl Future<Output = Result<T>>) -> Result<T> {
    const PATIENCE: Duration = Duration::from_secs(8);
    let silence = |_| Exit::Unreachable.because(format_args!("silent for {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, look).await.map_err(silence)?
}
