//! TLS between the members of a cluster. Both sides prove one Ed25519 key, which each derives from the secret.
//!
//! The key travels raw (RFC 7250), so there is nothing to issue, name or renew.

use std::sync::Arc;

use ring::hmac;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::ring::sign::any_eddsa_type;
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
};

use crate::certificates::without_resumption;

/// The server name by which a dialler asks for this kind of TLS.
pub(crate) const MEMBER_NAME: &str = "member.gantry.invalid";
/// What precedes an Ed25519 seed in PKCS #8 (RFC 8410).
const PKCS8_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

pub(crate) struct Seal {
    /// Empty if there is none. Connections are then encrypted, but prove nothing.
    pub secret: Vec<u8>,
    pub server: Arc<ServerConfig>,
    pub client: Arc<ClientConfig>,
}

impl Seal {
    pub fn new(secret: &[u8]) -> Self {
        Self::build(secret).expect("any 32 bytes are an Ed25519 seed, and the provider has TLS 1.3")
    }

    fn build(secret: &[u8]) -> Result<Self, Error> {
        let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), MEMBER_NAME.as_bytes());
        let key = any_eddsa_type(&[&PKCS8_PREFIX, seed.as_ref()].concat().into())?;
        let public = key.public_key().ok_or(Error::NoCertificatesPresented)?.to_vec();
        let ours = Arc::new(CertifiedKey::new(vec![public.clone().into()], key));
        let verifier = Arc::new(SameKey(public.into()));

        let server = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier.clone())
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(ours.clone())));
        let mut client = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(ours)));
        client.resumption = Resumption::disabled();
        Ok(Self { secret: secret.to_vec(), server: without_resumption(server), client: Arc::new(client) })
    }
}

/// The cryptography of every TLS connection.
#[expect(deprecated, reason = "ring has no post-quantum exchange, but the Kubernetes client brings it anyway")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Accepts a peer that shows our own public key, and signs with it.
#[derive(Debug)]
struct SameKey(SubjectPublicKeyInfoDer<'static>);

type Signed = Result<HandshakeSignatureValid, Error>;

impl SameKey {
    fn check_key(&self, theirs: &CertificateDer<'_>) -> Result<(), Error> {
        if theirs.as_ref() == self.0.as_ref() { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// The two verifier traits of rustls declare these methods alike.
macro_rules! signature_checks {
    () => {
        fn verify_tls13_signature(&self, message: &[u8], _: &CertificateDer<'_>, by: &DigitallySignedStruct) -> Signed {
            verify_tls13_signature_with_raw_key(message, &self.0, by, &provider().signature_verification_algorithms)
        }

        fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signed {
            Err(CertificateError::BadSignature.into())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check_key(key).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check_key(key).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}
