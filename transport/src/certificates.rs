//! From the user's PEM files to what rustls serves clients with.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{Error, RootCertStore, ServerConfig};

use crate::files::{KeyFile, LoadError};
use crate::sealed::provider;
use crate::{ClientAuth, Settings, TlsMode};

/// As a TLS client names the protocol that it wants.
pub(crate) const HTTP2: &[u8] = b"h2";

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct PemFiles {
    chain: KeyFile,
    key: KeyFile,
    client_ca: Option<KeyFile>,
}

pub(crate) struct Certificates {
    pub server: Arc<ServerConfig>,
    pub for_http2: Arc<ServerConfig>,
    /// In seconds since 1970.
    pub expires: i64,
}

impl PemFiles {
    /// `None` without TLS.
    pub fn read(settings: &Settings) -> Result<Option<Self>, LoadError> {
        let pair = settings.certificate_file.as_ref().zip(settings.key_file.as_ref());
        let Some((chain, key)) = pair.filter(|_| settings.mode != TlsMode::Disabled) else { return Ok(None) };
        let client_ca = settings.client_ca_file.as_ref().filter(|_| settings.client_auth != ClientAuth::None);
        Ok(Some(Self {
            chain: KeyFile::read("tls.server.certPath", chain)?,
            key: KeyFile::read("tls.server.keyPath", key)?,
            client_ca: client_ca.map(|path| KeyFile::read("tls.server.trustCertPath", path)).transpose()?,
        }))
    }

    pub fn load(&self, client_auth: ClientAuth) -> Result<Certificates, LoadError> {
        let chain = certificates(&self.chain)?;
        let (_, leaf) = x509_parser::parse_x509_certificate(&chain[0])
            .map_err(|error| self.chain.error(format_args!("its first certificate is damaged: {error}")))?;
        let expires = leaf.validity().not_after.timestamp();
        let key = PrivateKeyDer::from_pem_slice(&self.key.bytes)
            .map_err(|_| self.key.error("it holds no private key in PEM form, or only one with a password"))?;
        let clients = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(file) => {
                let mut roots = RootCertStore::empty();
                certificates(file)?.into_iter().try_for_each(|ca| roots.add(ca)).map_err(|error| file.error(error))?;
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
                let verifier =
                    if client_auth == ClientAuth::Optional { verifier.allow_unauthenticated() } else { verifier };
                verifier.build().map_err(|error| file.error(error))?
            }
        };
        let server = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_client_cert_verifier(clients).with_single_cert(chain, key))
            .map_err(|error| match error {
                Error::InconsistentKeys(_) => self.key.error("it is not the key of the first certificate"),
                Error::InvalidCertificate(_) => self.chain.error(error),
                other => self.key.error(other),
            })?;
        Ok(Certificates { for_http2: for_http2(server.clone()), server: without_resumption(server), expires })
    }
}

/// For a server without certificates. The gRPC SDKs ask for TLS unless told not to, and most check nothing.
pub(crate) fn self_signed() -> Option<Arc<ServerConfig>> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).ok()?;
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().ok()?;
    builder.with_no_client_auth().with_single_cert(vec![made.cert.into()], key).ok().map(for_http2)
}

fn for_http2(mut server: ServerConfig) -> Arc<ServerConfig> {
    server.alpn_protocols = vec![HTTP2.to_vec()];
    without_resumption(server)
}

/// Connections last long here, and a resumed session would never see a renewed certificate.
pub(crate) fn without_resumption(mut server: ServerConfig) -> Arc<ServerConfig> {
    server.session_storage = Arc::new(NoServerSessionStorage {});
    server.send_tls13_tickets = 0;
    Arc::new(server)
}

/// Never empty.
fn certificates(file: &KeyFile) -> Result<Vec<CertificateDer<'static>>, LoadError> {
    match CertificateDer::pem_slice_iter(&file.bytes).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err(file.error("it holds no certificate in PEM form")),
        Err(_) => Err(file.error("its PEM text is damaged or cut short")),
    }
}
