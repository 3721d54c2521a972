//! How a command reaches a cluster: its nameservers, TLS and credentials.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use gantry_acl::Credentials;
use gantry_protocol::{Client, Command};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// Longer than a held pull.
pub const CALL_PATIENCE: Duration = Duration::from_secs(30);

pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Nameservers, as host:port separated by semicolons
    #[arg(short, long, value_name = "ADDRESSES", env = "NAMESRV_ADDR", global = true)]
    namesrv: Option<String>,
    /// Speak TLS, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE", global = true)]
    tls_ca: Option<PathBuf>,
    /// Sign requests as this user. The password is read from GANTRY_SECRET_KEY
    #[arg(long, value_name = "USER", env = "GANTRY_ACCESS_KEY", global = true)]
    access_key: Option<String>,
}

#[derive(Clone)]
pub struct Reach {
    nameservers: String,
    tls: Option<TlsConnector>,
    pub credentials: Option<Credentials>,
}

impl Reach {
    pub fn new(Arguments { namesrv, tls_ca, access_key }: Arguments) -> Result<Self> {
        let password = || std::env::var("GANTRY_SECRET_KEY").context("--access-key needs GANTRY_SECRET_KEY");
        let trust = |path: PathBuf| trusting(&path).with_context(|| format!("cannot use {path:?} (--tls-ca)"));
        Ok(Self {
            nameservers: namesrv.unwrap_or_default(),
            tls: tls_ca.map(trust).transpose()?,
            credentials: access_key.map(|user| password().map(|it| Credentials::new(user, it))).transpose()?,
        })
    }

    pub async fn dial(&self, address: &str) -> Result<Stream> {
        let dial = async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            let Some(tls) = &self.tls else { return anyhow::Ok(Either::Left(socket)) };
            let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
            Ok(Either::Right(tls.connect(ServerName::try_from(host.to_owned())?, socket).await?.into()))
        };
        let dialled = tokio::time::timeout(CONNECT_PATIENCE, dial).await.map_err(anyhow::Error::from).flatten();
        dialled.with_context(|| format!("cannot connect to {address:?}"))
    }

    pub async fn server(&self, address: &str) -> Result<Server> {
        let client = Client::over(self.dial(address).await?);
        Ok(Server { address: address.into(), client, credentials: self.credentials.clone() })
    }

    /// The first that takes a connection.
    pub async fn nameserver(&self) -> Result<Server> {
        let mut outcome = Err(anyhow!("no nameserver is given; use -n HOST:PORT, or set NAMESRV_ADDR"));
        for address in self.nameservers.split([';', ',']).map(str::trim).filter(|address| !address.is_empty()) {
            outcome = self.server(address).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

/// A connection to a broker or a nameserver. Clones share it.
#[derive(Clone)]
pub struct Server {
    address: Arc<str>,
    client: Client,
    credentials: Option<Credentials>,
}

impl Server {
    /// The response, whatever its code.
    pub async fn call(&self, request: Command) -> Result<Command> {
        let answer = self.client.call(self.signed(request), CALL_PATIENCE).await;
        answer.with_context(|| self.failure())
    }

    pub async fn call_ok(&self, request: Command) -> Result<Command> {
        let answer = self.client.call_ok(self.signed(request), CALL_PATIENCE).await;
        answer.with_context(|| self.failure())
    }

    fn signed(&self, request: Command) -> Command {
        match &self.credentials {
            Some(credentials) => credentials.sign(request),
            None => request,
        }
    }

    fn failure(&self) -> String {
        format!("a request to {:?} failed", self.address)
    }
}

fn trusting(path: &PathBuf) -> Result<TlsConnector> {
    let (pem, mut roots) = (std::fs::read_to_string(path)?, RootCertStore::empty());
    for authority in CertificateDer::pem_slice_iter(pem.trim_start_matches('\u{feff}').as_bytes()) {
        roots.add(authority?)?;
    }
    ensure!(!roots.is_empty(), "it holds no certificate in PEM form");
    #[expect(deprecated, reason = "the servers have this provider too")]
    let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Ok(Arc::new(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
        .into())
}
