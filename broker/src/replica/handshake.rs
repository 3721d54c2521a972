//! The first exchange on a replication connection: who is there, and do they know the secret?
//!
//! Each side sends a greeting, the dialler first; then each sends an HMAC of both greetings, the dialler first.
//! If either greeting asks for it, TLS follows. The HMAC covers that wish, so nobody in between can strike it out.

use std::io;
use std::time::Duration;

use gantry_protocol::RunId;
use gantry_replication::{Peer, ReplicaId};
use gantry_transport::{Stream, TlsMode, Transport};
use ring::hmac;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{RelayedClient, random_bytes};

const MAGIC: &[u8; 8] = b"GANTRYHA";
const VERSION: u16 = 1;
const MAX_GREETING_BYTES: u16 = 4096;
const PROOF_BYTES: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(2);
/// Each side signs with its own label, so that a proof cannot be sent back to its maker.
const DIALLER: &[u8] = b"dialler";
const LISTENER: &[u8] = b"listener";

#[derive(Debug, thiserror::Error)]
pub(super) enum HandshakeError {
    #[error("the peer closed the connection without a greeting")]
    NoGreeting,
    #[error("the peer is not a Gantry replica")]
    NotReplica,
    #[error("the peer speaks version {0} of the replication protocol, and this broker version {VERSION}")]
    Version(u16),
    #[error("the peer belongs to broker {broker_name:?} of cluster {cluster:?}")]
    OtherSet { cluster: String, broker_name: String },
    #[error("the peer does not have the same secret (haSecretFile)")]
    WrongSecret,
    #[error("the peer hung up on this broker's proof; do both have the same secret (haSecretFile)?")]
    ProofRefused,
    #[error("the handshake took more than {TIMEOUT:?}")]
    Late,
    #[error("the handshake broke off: {0}")]
    Io(#[from] io::Error),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Greeting {
    cluster: String,
    broker_name: String,
    lease_uid: Option<String>,
    replica: ReplicaId,
    run: RunId,
    address: String,
    nonce: [u8; 16],
    tls: bool,
    /// Set by a dialler that comes to relay a client, not to copy the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    relay_for: Option<RelayedClient>,
}

/// What a greeting says, once it is known to come from this set.
#[derive(Debug)]
pub(super) struct Visitor {
    pub peer: Peer,
    pub relay_for: Option<RelayedClient>,
    tls: bool,
}

/// The set that this replica belongs to, and its secret. Without `haSecretFile` the secret is empty.
pub(super) struct Credentials {
    cluster: String,
    broker_name: String,
    transport: Transport,
}

impl Credentials {
    pub fn new(cluster: &str, broker_name: &str, transport: Transport) -> Self {
        Self { cluster: cluster.to_owned(), broker_name: broker_name.to_owned(), transport }
    }

    /// Shakes hands as the side that dialled.
    pub async fn open(
        &self,
        mut socket: TcpStream,
        me: Peer,
        relay_for: Option<RelayedClient>,
    ) -> Result<(Stream, Peer), HandshakeError> {
        in_time(async {
            let Visitor { peer, tls, .. } = self.greet(&mut socket, me, relay_for).await?;
            let is_sealed = tls || self.wants_tls();
            Ok((if is_sealed { self.transport.seal_connection(socket).await? } else { socket.into() }, peer))
        })
        .await
    }

    /// Shakes hands as the side that listened.
    pub async fn receive(&self, mut socket: TcpStream, me: Peer) -> Result<(Stream, Visitor), HandshakeError> {
        in_time(async {
            socket.set_nodelay(true)?;
            let visitor = self.answer(&mut socket, me).await?;
            let is_sealed = visitor.tls || self.wants_tls();
            Ok((if is_sealed { self.transport.accept_sealed(socket).await? } else { socket.into() }, visitor))
        })
        .await
    }

    async fn greet(
        &self,
        socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
        me: Peer,
        relay_for: Option<RelayedClient>,
    ) -> Result<Visitor, HandshakeError> {
        let ours = self.greeting(me, relay_for)?;
        socket.write_all(&ours).await?;
        let theirs = read_greeting(socket).await?;
        let visitor = self.recognise(&theirs)?;
        socket.write_all(hmac::sign(&self.key(), &[DIALLER, &ours, &theirs].concat()).as_ref()).await?;
        let mut proof = [0; PROOF_BYTES];
        socket.read_exact(&mut proof).await.map_err(|_| HandshakeError::ProofRefused)?;
        self.verify(&[LISTENER, &ours, &theirs].concat(), &proof)?;
        Ok(visitor)
    }

    /// It signs nothing for a peer that has not proved itself.
    async fn answer(
        &self,
        socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
        me: Peer,
    ) -> Result<Visitor, HandshakeError> {
        let theirs = read_greeting(socket).await?;
        // Sent before judging, so that a misdirected replica can say what it has reached.
        let ours = self.greeting(me, None)?;
        socket.write_all(&ours).await?;
        let visitor = self.recognise(&theirs)?;
        let mut proof = [0; PROOF_BYTES];
        socket.read_exact(&mut proof).await?;
        self.verify(&[DIALLER, &theirs, &ours].concat(), &proof)?;
        socket.write_all(hmac::sign(&self.key(), &[LISTENER, &theirs, &ours].concat()).as_ref()).await?;
        Ok(visitor)
    }

    pub fn has_secret(&self) -> bool {
        !self.transport.secret().is_empty()
    }

    fn key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, &self.transport.secret())
    }

    fn wants_tls(&self) -> bool {
        self.transport.mode() != TlsMode::Disabled
    }

    /// The magic, the version, the length of the JSON, and the JSON.
    fn greeting(
        &self,
        Peer { lease_uid, replica, run, address }: Peer,
        relay_for: Option<RelayedClient>,
    ) -> io::Result<Vec<u8>> {
        let (cluster, broker_name) = (self.cluster.clone(), self.broker_name.clone());
        let (nonce, tls) = (random_bytes(), self.wants_tls());
        let greeting = Greeting { cluster, broker_name, lease_uid, replica, run, address, nonce, tls, relay_for };
        let json = serde_json::to_vec(&greeting)?;
        let length = u16::try_from(json.len()).map_err(io::Error::other)?;
        Ok([&MAGIC[..], &VERSION.to_be_bytes(), &length.to_be_bytes(), &json].concat())
    }

    fn recognise(&self, greeting: &[u8]) -> Result<Visitor, HandshakeError> {
        let (version, _) = version_and_length(greeting);
        if version != VERSION {
            return Err(HandshakeError::Version(version));
        }
        let Greeting { cluster, broker_name, lease_uid, replica, run, address, relay_for, tls, .. } =
            serde_json::from_slice(&greeting[HEADER_BYTES..]).map_err(|_| HandshakeError::NotReplica)?;
        if cluster != self.cluster || broker_name != self.broker_name {
            return Err(HandshakeError::OtherSet { cluster, broker_name });
        }
        Ok(Visitor { peer: Peer { lease_uid, replica, run, address }, relay_for, tls })
    }

    fn verify(&self, signed: &[u8], proof: &[u8]) -> Result<(), HandshakeError> {
        hmac::verify(&self.key(), signed, proof).map_err(|_| HandshakeError::WrongSecret)
    }
}

async fn in_time<T>(handshake: impl Future<Output = Result<T, HandshakeError>>) -> Result<T, HandshakeError> {
    tokio::time::timeout(TIMEOUT, handshake).await.unwrap_or(Err(HandshakeError::Late))
}

const HEADER_BYTES: usize = MAGIC.len() + 4;

fn version_and_length(greeting: &[u8]) -> (u16, u16) {
    let number = |at: usize| u16::from_be_bytes([greeting[at], greeting[at + 1]]);
    (number(MAGIC.len()), number(MAGIC.len() + 2))
}

/// Gives up at the first byte that is not the magic's, without waiting for more.
async fn read_greeting(socket: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>, HandshakeError> {
    let (mut greeting, mut filled) = (vec![0; HEADER_BYTES], 0);
    while filled < HEADER_BYTES {
        match socket.read(&mut greeting[filled..]).await {
            Ok(0) | Err(_) if filled == 0 => return Err(HandshakeError::NoGreeting),
            Ok(0) => return Err(HandshakeError::NotReplica),
            read => filled += read?,
        }
        if !MAGIC.starts_with(&greeting[..filled.min(MAGIC.len())]) {
            return Err(HandshakeError::NotReplica);
        }
    }
    let (_, length) = version_and_length(&greeting);
    if length > MAX_GREETING_BYTES {
        return Err(HandshakeError::NotReplica);
    }
    greeting.resize(HEADER_BYTES + usize::from(length), 0);
    socket.read_exact(&mut greeting[HEADER_BYTES..]).await?;
    Ok(greeting)
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;

    use super::*;

    type Outcome = Result<Peer, HandshakeError>;

    fn peer(replica: u32) -> Peer {
        let (lease_uid, address) = (Some("uid".to_owned()), format!("127.0.0.1:{replica}"));
        Peer { lease_uid, replica: ReplicaId(replica), run: RunId(u64::MAX - u64::from(replica)), address }
    }

    fn set(secret: &str) -> Credentials {
        Credentials::new("demo", "broker-a", Transport::with_secret(secret.as_bytes()))
    }

    async fn shake(dialler: Credentials, listener: Credentials) -> (Outcome, Outcome) {
        let (mut near, mut far) = duplex(8192);
        tokio::join!(async move { dialler.greet(&mut near, peer(1), None).await.map(|it| it.peer) }, async move {
            listener.answer(&mut far, peer(0)).await.map(|it| it.peer)
        })
    }

    #[tokio::test]
    async fn replicas_with_one_secret_learn_who_the_other_is() {
        let (dialler, listener) = shake(set("s3"), set("s3")).await;
        assert_eq!((dialler.unwrap(), listener.unwrap()), (peer(0), peer(1)));
    }

    #[tokio::test]
    async fn a_wrong_or_missing_secret_fails_on_both_sides() {
        for (ours, theirs) in [("s3", "other"), ("s3", ""), ("", "s3")] {
            let outcome = shake(set(ours), set(theirs)).await;
            assert!(matches!(outcome, (Err(HandshakeError::ProofRefused), Err(HandshakeError::WrongSecret))));
        }
    }

    #[tokio::test]
    async fn a_listener_that_echoes_the_proof_is_not_believed() {
        let (mut near, mut far) = duplex(8192);
        let mock = async {
            read_greeting(&mut far).await.unwrap();
            far.write_all(&set("").greeting(peer(0), None).unwrap()).await.unwrap();
            let mut proof = [0; PROOF_BYTES];
            far.read_exact(&mut proof).await.unwrap();
            far.write_all(&proof).await.unwrap();
        };
        let dialler = set("s3");
        let (outcome, ()) = tokio::join!(dialler.greet(&mut near, peer(1), None), mock);
        assert!(matches!(outcome, Err(HandshakeError::WrongSecret)));
    }

    #[tokio::test]
    async fn both_sides_name_the_other_set() {
        let (dialler, listener) = shake(set(""), Credentials::new("demo", "broker-b", Transport::default())).await;
        assert!(dialler.unwrap_err().to_string().contains("broker-b"));
        assert!(listener.unwrap_err().to_string().contains("broker-a"));
    }

    #[tokio::test]
    async fn a_stranger_is_refused_at_its_first_wrong_byte_and_a_later_version_by_name() {
        for (sent, expected) in [(&b"GE"[..], "not a Gantry replica"), (b"GANTRYHA\0\x02\0\0", "version 2")] {
            let (mut near, mut far) = duplex(8192);
            near.write_all(sent).await.unwrap();
            let error = set("").answer(&mut far, peer(0)).await.unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
