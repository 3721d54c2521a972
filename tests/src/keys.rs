use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::ClientTls;

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

/// A CA, a cluster's secret, and a server's pair in a directory that is laid out like a mounted Secret.
pub struct Keys {
    authority: CertifiedIssuer<'static, KeyPair>,
    dir: TempDir,
}

impl Keys {
    pub const SECRET: &'static [u8] = b"the cluster's secret";

    /// The server's certificate has the serial number 1.
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().expect("a key")).expect("a CA");
        let keys = Self { authority, dir: TempDir::with_prefix("keys-").expect("a temporary directory") };
        keys.write("ca.crt", keys.authority.pem());
        keys.write("secret", Self::SECRET);
        for name in ["tls.crt", "tls.key"] {
            std::os::unix::fs::symlink(format!("..data/{name}"), keys.path(name)).expect("a link");
        }
        keys.install(&keys.issue(1, None));
        keys
    }

    /// For 127.0.0.1, and with a new key unless one is given.
    pub fn issue(&self, serial: u64, key: Option<&str>) -> Pair {
        let key = key.map_or_else(KeyPair::generate, KeyPair::from_pem).expect("a key");
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).expect("an address");
        params.serial_number = Some(serial.into());
        Pair {
            certificate: params.signed_by(&key, &self.authority).expect("a signature").pem(),
            key: key.serialize_pem(),
        }
    }

    /// Replaces both files at once, the way a kubelet does.
    pub fn install(&self, pair: &Pair) {
        let (version, before) = (format!("..{}", fastrand::u64(..)), std::fs::read_link(self.path("..data")));
        std::fs::create_dir(self.path(&version)).expect("a directory");
        self.write(&format!("{version}/tls.crt"), &pair.certificate);
        self.write(&format!("{version}/tls.key"), &pair.key);
        std::os::unix::fs::symlink(version, self.path("..next")).expect("a link");
        std::fs::rename(self.path("..next"), self.path("..data")).expect("a swap");
        if let Ok(before) = before {
            std::fs::remove_dir_all(self.dir.path().join(before)).expect("the old files can be removed");
        }
    }

    /// For a broker or a nameserver.
    pub fn settings(&self, mode: &str) -> String {
        let dir = self.dir.path().display();
        format!(
            "haSecretFile={dir}/secret tls.server.mode={mode} tls.server.certPath={dir}/tls.crt \
             tls.server.keyPath={dir}/tls.key tls.server.trustCertPath={dir}/ca.crt"
        )
    }

    pub fn client(&self) -> ClientTls {
        ClientTls::trusting(self.path("ca.crt"))
    }

    /// A client that shows this pair.
    pub fn client_with(&self, pair: &Pair) -> ClientTls {
        let name = format!("client-{}", fastrand::u64(..));
        let certificate = self.write(&format!("{name}.crt"), &pair.certificate);
        self.client().with_identity(certificate, self.write(&format!("{name}.key"), &pair.key))
    }

    /// Dials with no certificate, and also returns the serial number of the server's.
    pub async fn connect(&self, address: &str) -> (TlsStream<TcpStream>, u64) {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.der().clone()).expect("a CA");
        let builder = ClientConfig::builder_with_provider(gantry_transport::provider());
        let config = builder
            .with_safe_default_protocol_versions()
            .expect("TLS 1.3")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let (name, socket) =
            (ServerName::try_from("127.0.0.1").expect("an address"), TcpStream::connect(address).await);
        let dialled = TlsConnector::from(Arc::new(config)).connect(name, socket.expect("the server is up")).await;
        let stream = dialled.expect("a handshake");
        let chain = stream.get_ref().1.peer_certificates().expect("a certificate");
        let (_, leaf) = x509_parser::parse_x509_certificate(&chain[0]).expect("a certificate");
        let serial = leaf.raw_serial().iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        (stream, serial)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).expect("the directory is writable");
        self.path(name)
    }
}
