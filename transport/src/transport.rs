//! Accepts and dials connections with the keys that are in effect.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use gantry_protocol::code::response;
use gantry_protocol::{Client, ClientError};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{LazyConfigAcceptor, TlsAcceptor, TlsConnector};

use crate::certificates::{Certificates, HTTP2, PemFiles, self_signed};
use crate::files::{Follower, KeyFile, LoadError, Outcome, trimmed};
use crate::sealed::{MEMBER_NAME, Seal};
use crate::{Settings, Stream, TlsMode, turn_away};

/// The first byte of a TLS handshake. As that of a frame it would declare more than a frame may hold.
const TLS_HANDSHAKE: u8 = 0x16;
/// The first byte of HTTP/2 without TLS, which no frame has either.
const HTTP2_PREFACE: u8 = b'P';
const ONLY_TLS: &str = "this server takes only TLS connections (tls.server.mode=enforcing)";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Clones share their keys.
#[derive(Clone)]
pub struct Transport(Arc<Shared>);

struct Shared {
    settings: Settings,
    /// What was read at the start.
    first_files: (Option<KeyFile>, Option<PemFiles>),
    keys: RwLock<Keys>,
}

struct Keys {
    seal: Arc<Seal>,
    certificates: Option<Certificates>,
    renewal_is_bad: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CertificateStatus {
    /// Of the certificate in use, in seconds since 1970.
    pub expires: i64,
    /// The files hold something else, which cannot be used.
    pub renewal_is_bad: bool,
}

/// A connection, by what its client speaks.
pub enum Accepted {
    Remoting(Stream),
    Http2(Stream),
    /// It must be told this reason, and nothing else.
    RefusedHttp2(Stream, &'static str),
}

impl Default for Transport {
    /// No TLS and no secret.
    fn default() -> Self {
        Self::with_secret(b"")
    }
}

impl Transport {
    pub fn load(settings: Settings) -> Result<Self, LoadError> {
        let (secret, pem) = (read_secret(&settings)?, PemFiles::read(&settings)?);
        let keys = Keys {
            seal: seal_of(&secret),
            certificates: pem.as_ref().map(|pem| pem.load(settings.client_auth)).transpose()?,
            renewal_is_bad: false,
        };
        Ok(Self(Arc::new(Shared { settings, first_files: (secret, pem), keys: RwLock::new(keys) })))
    }

    /// For a member that only dials. `secret` is the content of the others' `haSecretFile`.
    pub fn with_secret(secret: &[u8]) -> Self {
        let keys = Keys { seal: Arc::new(Seal::new(trimmed(secret))), certificates: None, renewal_is_bad: false };
        Self(Arc::new(Shared { settings: Settings::default(), first_files: (None, None), keys: RwLock::new(keys) }))
    }

    pub fn mode(&self) -> TlsMode {
        self.0.settings.mode
    }

    /// Empty if there is none.
    pub fn secret(&self) -> Vec<u8> {
        self.seal().secret.clone()
    }

    pub fn certificate_status(&self) -> Option<CertificateStatus> {
        let keys = self.0.keys.read();
        Some(CertificateStatus { expires: keys.certificates.as_ref()?.expires, renewal_is_bad: keys.renewal_is_bad })
    }

    /// Takes a connection to a port for clients. It waits for the first byte for as long as the caller does.
    ///
    /// An error of the kind `InvalidData` is worth a line in the log.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<Stream> {
        match self.accept_any(socket, false).await? {
            Accepted::Remoting(stream) => Ok(stream),
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, "it speaks gRPC, which is not served here")),
        }
    }

    /// Like [`Self::accept`], and with `http2` also for clients of that.
    pub async fn accept_any(&self, socket: TcpStream, http2: bool) -> io::Result<Accepted> {
        socket.set_nodelay(true)?;
        let mut first = [0];
        if socket.peek(&mut first).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match (first, self.mode()) {
            // Boxed, or every plain connection's task would carry room for a handshake.
            ([TLS_HANDSHAKE], _) => timeout(HANDSHAKE_TIMEOUT, Box::pin(self.shake_hands(socket, http2))).await?,
            ([HTTP2_PREFACE], TlsMode::Enforcing) if http2 => Ok(Accepted::RefusedHttp2(socket.into(), ONLY_TLS)),
            ([HTTP2_PREFACE], _) if http2 => Ok(Accepted::Http2(socket.into())),
            (_, TlsMode::Enforcing) => {
                Box::pin(turn_away(socket.into(), response::NO_PERMISSION, ONLY_TLS)).await;
                Err(io::Error::new(io::ErrorKind::InvalidData, ONLY_TLS))
            }
            _ => Ok(Accepted::Remoting(socket.into())),
        }
    }

    /// The other end of [`Self::seal_connection`], where nothing else will do.
    pub async fn accept_sealed(&self, socket: TcpStream) -> io::Result<Stream> {
        let seal = self.seal();
        let stream = Box::pin(TlsAcceptor::from(seal.server.clone()).accept(socket)).await;
        Ok(Stream::tls(stream.map_err(explain_handshake)?, !seal.secret.is_empty()))
    }

    async fn shake_hands(&self, socket: TcpStream, http2: bool) -> io::Result<Accepted> {
        static SELF_SIGNED: LazyLock<Option<Arc<ServerConfig>>> = LazyLock::new(self_signed);
        let start = LazyConfigAcceptor::new(Default::default(), socket).await.map_err(explain_handshake)?;
        let is_http2 = http2 && start.client_hello().alpn().is_some_and(|mut offers| offers.any(|it| it == HTTP2));
        let (config, is_member) = if start.client_hello().server_name() == Some(MEMBER_NAME) {
            let seal = self.seal();
            (Some(seal.server.clone()), !seal.secret.is_empty())
        } else if is_http2 {
            let own = self.0.keys.read().certificates.as_ref().map(|it| it.for_http2.clone());
            (own.or_else(|| SELF_SIGNED.clone()), false)
        } else {
            (self.0.keys.read().certificates.as_ref().map(|it| it.server.clone()), false)
        };
        let disabled =
            || io::Error::new(io::ErrorKind::InvalidData, "it asks for TLS, and tls.server.mode is disabled");
        let stream = start.into_stream(config.ok_or_else(disabled)?).await.map_err(explain_handshake)?;
        let stream = Stream::tls(stream, is_member);
        Ok(if is_http2 { Accepted::Http2(stream) } else { Accepted::Remoting(stream) })
    }

    /// Starts TLS with another member, on a connection that this side has dialled.
    pub async fn seal_connection(&self, socket: TcpStream) -> io::Result<Stream> {
        let is_member = !self.seal().secret.is_empty();
        Ok(Stream::tls(self.seal_stream(socket).await?, is_member))
    }

    /// The same over any stream, such as a port that Kubernetes forwards.
    pub async fn seal_stream<S: AsyncRead + AsyncWrite + Unpin>(&self, stream: S) -> io::Result<TlsStream<S>> {
        let name = ServerName::try_from(MEMBER_NAME).map_err(io::Error::other)?;
        Box::pin(TlsConnector::from(self.seal().client.clone()).connect(name, stream)).await.map_err(|error| {
            io::Error::new(error.kind(), format!("no TLS with the peer; has it the same haSecretFile? ({error})"))
        })
    }

    /// Dials another member's port for clients.
    ///
    /// With a secret, that is sealed whatever the TLS mode, so that TLS and ACL can be turned on one server at a time.
    /// Unless TLS is enforced, a peer that cannot answer so, as Apache's cannot, is dialled again without.
    pub async fn dial(&self, address: impl ToSocketAddrs + Copy) -> io::Result<Stream> {
        let connect = async || {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true).map(|()| socket)
        };
        if self.mode() != TlsMode::Disabled || !self.seal().secret.is_empty() {
            match self.seal_connection(connect().await?).await {
                Err(error) if self.mode() != TlsMode::Enforcing => tracing::debug!(%error, "dialling without TLS"),
                sealed => return sealed,
            }
        }
        Ok(connect().await?.into())
    }

    /// [Dials](Self::dial) within `limit`, for requests.
    pub async fn client(&self, address: impl ToSocketAddrs + Copy, limit: Duration) -> Result<Client, ClientError> {
        let dialled = timeout(limit, self.dial(address)).await.map_err(|_| ClientError::Timeout(limit))?;
        Ok(Client::over(dialled.map_err(ClientError::Connect)?))
    }

    /// Keeps the keys as their files have them. Open connections are not touched.
    pub async fn follow_files(&self) -> Infallible {
        let (secret, pem) = self.0.first_files.clone();
        if secret.is_none() && pem.is_none() {
            return std::future::pending().await;
        }
        let (mut secret, mut pem) = (Follower::new(secret), Follower::new(pem));
        loop {
            tokio::time::sleep(self.0.settings.reload_period).await;
            let shared = self.0.clone();
            let read = move || (read_secret(&shared.settings), PemFiles::read(&shared.settings));
            let Ok((secret_now, pem_now)) = tokio::task::spawn_blocking(read).await else { continue };
            self.take_secret(secret.see(secret_now, |file| Ok(seal_of(file))));
            let client_auth = self.0.settings.client_auth;
            self.take_certificates(pem.see(pem_now, |pem| pem.as_ref().map(|it| it.load(client_auth)).transpose()));
        }
    }

    fn take_secret(&self, outcome: Outcome<Arc<Seal>>) {
        match outcome {
            Outcome::Same => {}
            Outcome::Renewed(seal) => {
                self.0.keys.write().seal = seal;
                tracing::info!("the cluster's secret is reloaded");
            }
            Outcome::Bad(error) => tracing::warn!(%error, "the cluster's secret stays as it was"),
        }
    }

    fn take_certificates(&self, outcome: Outcome<Option<Certificates>>) {
        match outcome {
            Outcome::Same => {}
            Outcome::Renewed(certificates) => {
                let mut keys = self.0.keys.write();
                (keys.certificates, keys.renewal_is_bad) = (certificates, false);
                tracing::info!("the TLS certificate is reloaded");
            }
            Outcome::Bad(error) => {
                self.0.keys.write().renewal_is_bad = true;
                tracing::warn!(%error, "the new TLS files are ignored, and would stop the next start");
            }
        }
    }

    fn seal(&self) -> Arc<Seal> {
        self.0.keys.read().seal.clone()
    }
}

fn read_secret(settings: &Settings) -> Result<Option<KeyFile>, LoadError> {
    settings.secret_file.as_ref().map(|path| KeyFile::read("haSecretFile", path)).transpose()
}

fn seal_of(file: &Option<KeyFile>) -> Arc<Seal> {
    Arc::new(Seal::new(file.as_ref().map_or(&[], |file| &file.bytes)))
}

fn explain_handshake(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("the TLS handshake failed: {error}"))
}
