//! Judges and issues certificates. No error quotes a key.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;

const DAY_SECONDS: i64 = 24 * 3600;
/// A client's clock may be behind.
const BACKDATED_SECONDS: i64 = 3600;

/// In PEM form.
#[derive(Clone)]
pub struct Pair {
    pub chain: String,
    pub key: String,
}

/// What the first certificate of a chain says.
pub struct Facts {
    pub expires: Timestamp,
    pub names: BTreeSet<String>,
}

impl Facts {
    pub fn of(chain: &str) -> Result<Self, String> {
        let chain = parse(chain)?;
        let damaged = |error: &dyn std::error::Error| format!("has a damaged certificate: {error}");
        let (_, first) = x509_parser::parse_x509_certificate(&chain[0]).map_err(|error| damaged(&error))?;
        let names = first.subject_alternative_name().map_err(|error| damaged(&error))?;
        let names = names.iter().flat_map(|names| &names.value.general_names).filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            GeneralName::IPAddress(bytes) => Some(IpAddr::from(<[u8; 4]>::try_from(*bytes).ok()?).to_string()),
            _ => None,
        });
        let expires = Timestamp::from_second(first.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
        Ok(Self { expires, names: names.collect() })
    }

    /// With a third of its lifetime left, or with more than the whole, which has then been shortened.
    pub fn is_due(&self, days: u32, now: Timestamp) -> bool {
        let (left, lifetime) = (self.expires.as_second() - now.as_second(), i64::from(days) * DAY_SECONDS);
        left < lifetime / 3 || left > lifetime + BACKDATED_SECONDS
    }
}

impl Pair {
    /// Fails for whatever would keep a server from starting.
    pub fn check(&self) -> Result<Facts, String> {
        let facts = Facts::of(&self.chain).map_err(|problem| format!("tls.crt {problem}"))?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .map_err(|_| "tls.key has no private key in PEM form, or only one with a password")?;
        let key = any_supported_type(&key).map_err(|_| "tls.key is not RSA of 2048 bits or more, ECDSA or Ed25519")?;
        match CertifiedKey::new(parse(&self.chain)?, key).keys_match() {
            Ok(()) => Ok(facts),
            Err(rustls::Error::InconsistentKeys(_)) => Err("tls.key is not the key of the first certificate".into()),
            Err(error) => Err(format!("tls.crt cannot be served: {error}")),
        }
    }

    /// With the `key` of an earlier one, it vouches for the same certificates, so clients may hold either.
    pub fn authority(cluster: &str, key: Option<&str>, days: u32, now: Timestamp) -> Result<Self, rcgen::Error> {
        let key = key.map_or_else(KeyPair::generate, KeyPair::from_pem)?;
        let mut params = params(&format!("{cluster} RocketMQ CA"), Vec::new(), days, now)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        // The default follows from the key, and so would repeat.
        params.serial_number = Some(now.as_second().unsigned_abs().max(1).into());
        Ok(Self { chain: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// A server's certificate from this authority, with a new key.
    pub fn issue(
        &self,
        cluster: &str,
        names: BTreeSet<String>,
        days: u32,
        now: Timestamp,
    ) -> Result<Self, rcgen::Error> {
        let (issuer, key) =
            (Issuer::from_ca_cert_pem(&self.chain, KeyPair::from_pem(&self.key)?)?, KeyPair::generate()?);
        let mut params = params(cluster, Vec::from_iter(names), days, now)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        Ok(Self { chain: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }
}

/// Whether a server could judge its clients by these.
pub fn check_roots(bundle: &str) -> Result<(), String> {
    let mut roots = RootCertStore::empty();
    parse(bundle)?
        .into_iter()
        .try_for_each(|root| roots.add(root))
        .map_err(|error| format!("cannot be trusted: {error}"))
}

/// The certificates alone, without a key or anything else that stands between them.
pub fn only_certificates(bundle: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = bundle.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    bodies.map(|body| format!("{BEGIN}{body}{END}\n")).collect()
}

/// Never empty.
fn parse(chain: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err("has no certificate in PEM form".to_owned()),
        Err(_) => Err("is damaged or cut short".to_owned()),
    }
}

fn params(subject: &str, names: Vec<String>, days: u32, now: Timestamp) -> Result<CertificateParams, rcgen::Error> {
    let after = |seconds: i64| {
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs((now.as_second() + seconds).try_into().unwrap_or(0))
    };
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    (params.not_before, params.not_after) = (after(-BACKDATED_SECONDS), after(i64::from(days) * DAY_SECONDS));
    Ok(params)
}
