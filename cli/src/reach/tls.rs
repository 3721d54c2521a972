//! The kinds of TLS that the command speaks.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gantry_transport::Transport;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use super::Arguments;

#[derive(Clone)]
pub enum Tls {
    Off,
    Client(TlsConnector),
    /// As the cluster's servers speak among themselves.
    Member(Transport),
}

impl Tls {
    pub fn member(key: &[u8]) -> Self {
        Self::Member(Transport::with_secret(key))
    }

    pub fn trusting_file(path: &Path, arguments: &Arguments) -> Result<Self> {
        let roots = read(path).and_then(|pem| roots(&pem)).with_context(|| format!("cannot use {path:?} (--tls-ca)"));
        Self::client(roots?, arguments)
    }

    pub fn trusting(pem: &str, arguments: &Arguments) -> Result<Self> {
        Self::client(roots(pem)?, arguments)
    }

    fn client(roots: RootCertStore, arguments: &Arguments) -> Result<Self> {
        let builder = ClientConfig::builder_with_provider(gantry_transport::provider());
        let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
        let Some((chain, key)) = arguments.tls_cert.as_ref().zip(arguments.tls_key.as_ref()) else {
            return Ok(Self::Client(Arc::new(builder.with_no_client_auth()).into()));
        };
        let chain = read(chain).and_then(|pem| certificates(&pem)).with_context(|| format!("cannot use {chain:?}"))?;
        // The parser's own error may quote the file.
        let parse = |pem: String| PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok().context("it holds no PEM key");
        let key = read(key).and_then(parse).with_context(|| format!("cannot use {key:?}"))?;
        let config = builder.with_client_auth_cert(chain, key).context("--tls-cert and --tls-key are no pair")?;
        Ok(Self::Client(Arc::new(config).into()))
    }
}

fn read(path: &Path) -> Result<String> {
    Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned())
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    ensure!(!found.is_empty(), "it holds no certificate in PEM form");
    Ok(found)
}

fn roots(pem: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|authority| roots.add(authority))?;
    Ok(roots)
}
