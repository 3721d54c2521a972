//! Reads and fills Secrets.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ring::rand::SystemRandom;

use crate::Error;

/// The reason of a condition, when a Secret that a spec names is missing or bad.
pub const UNUSABLE: &str = "SecretUnusable";

pub fn bytes<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

/// A byte order mark is an editor's.
pub fn text<'a>(secret: &'a Secret, key: &str) -> Result<&'a str, String> {
    let bytes = bytes(secret, key).ok_or_else(|| format!("it has no key {key}"))?;
    Ok(std::str::from_utf8(bytes).map_err(|_| format!("{key} is not UTF-8 text"))?.trim_start_matches('\u{feff}'))
}

/// What `read` makes of a Secret that may not exist. An error names the Secret.
pub fn read<'a, T>(
    name: &str,
    secret: Option<&'a Secret>,
    read: impl FnOnce(&'a Secret) -> Result<T, String>,
) -> Result<T, String> {
    let secret = secret.ok_or_else(|| format!("this namespace has no Secret {name}"))?;
    read(secret).map_err(|problem| format!("Secret {name} cannot be used: {problem}"))
}

pub fn holding<'a>(metadata: ObjectMeta, files: impl IntoIterator<Item = (&'a str, impl Into<Vec<u8>>)>) -> Secret {
    let data: BTreeMap<_, _> = files.into_iter().map(|(key, it)| (key.to_owned(), ByteString(it.into()))).collect();
    Secret { metadata, data: Some(data), ..Default::default() }
}

pub fn random_key() -> Result<String, Error> {
    let bytes: [u8; 32] = ring::rand::generate(&SystemRandom::new()).map_err(|_| Error::NoRandomness)?.expose();
    Ok(hex(&bytes))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
