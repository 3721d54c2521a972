//! Signatures: Base64 of the HMAC-SHA1 of a request's field values, in the order of their names, and then its body.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gantry_protocol::body::{Password, User};
use gantry_protocol::{Command, Fields, Frame, Language};
use ring::hmac;
use smallvec::SmallVec;
use subtle::ConstantTimeEq;

pub const ACCESS_KEY: &str = "AccessKey";
pub const SIGNATURE: &str = "Signature";
const SECURITY_TOKEN: &str = "SecurityToken";
const UNIQUE_KEY_QUERY: &str = "_UNIQUE_KEY_QUERY";
/// Up to 4.9.3, Java signs only the declared fields of a header, of which [`UNIQUE_KEY_QUERY`] is not one.
const LAST_VERSION_WITH_UNSIGNED_FIELDS: i32 = 399;
const DIGEST_LEN: usize = 20;

/// Whether a field must not be shown to another client. A signature covers neither the code nor the names of the
/// fields, so whoever has seen one can use it for other requests.
pub fn is_credential(field: &str) -> bool {
    [ACCESS_KEY, SIGNATURE, SECURITY_TOKEN].contains(&field)
}

/// What a client signs with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub access_key: String,
    pub secret_key: Password,
}

impl Credentials {
    pub fn new(access_key: impl Into<String>, secret_key: impl Into<String>) -> Self {
        Self { access_key: access_key.into(), secret_key: Password::new(secret_key) }
    }

    /// Signs a request whose fields and body are final.
    pub fn sign(&self, request: Command) -> Command {
        SigningKey::new(&self.secret_key).sign_as(&self.access_key, request)
    }
}

impl From<&User> for Credentials {
    fn from(user: &User) -> Self {
        Self { access_key: user.username.clone(), secret_key: user.password.clone() }
    }
}

/// The parts of a request that a signature covers, or that tell how it was made.
#[derive(Clone, Copy)]
pub struct Signed<'a, 'f> {
    pub language: Language,
    pub version: i32,
    pub fields: &'a Fields<'f>,
    pub body: &'a [u8],
}

impl<'a> From<&'a Command> for Signed<'a, 'static> {
    fn from(request: &'a Command) -> Self {
        Self { language: request.language, version: request.version, fields: &request.fields, body: &request.body }
    }
}

impl<'a, 'f> From<&'a Frame<'f>> for Signed<'a, 'f> {
    fn from(request: &'a Frame<'f>) -> Self {
        Self { language: request.language, version: request.version, fields: &request.fields, body: request.body }
    }
}

/// How a gRPC call is signed: the HMAC-SHA1 of nothing but the time that it states, in hex.
#[derive(Clone, Copy)]
pub struct GrpcSignature<'a> {
    /// Empty if the call names none.
    pub access_key: &'a str,
    hex: &'a str,
    time: &'a str,
}

impl<'a> GrpcSignature<'a> {
    /// `authorization` is like `MQv2-HMAC-SHA1 Credential=KEY/REGION, SignedHeaders=x-mq-date-time, Signature=HEX`.
    pub fn parse(authorization: &'a str, time: &'a str) -> Self {
        let parts = authorization.split_once(' ').unwrap_or_default().1.split(',');
        let part = |name| parts.clone().find_map(|part| part.trim().strip_prefix(name)).unwrap_or_default();
        Self { access_key: part("Credential=").split('/').next().unwrap_or_default(), hex: part("Signature="), time }
    }
}

/// A password, prepared once for any number of requests.
#[derive(Clone)]
pub struct SigningKey(hmac::Key);

impl SigningKey {
    pub fn new(password: &Password) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, password.reveal().as_bytes()))
    }

    /// Whether the request was signed with this key. The time taken does not depend on how nearly it was.
    pub fn has_signed(&self, Signed { language, version, fields, body }: Signed<'_, '_>) -> bool {
        let mut claimed = [0; DIGEST_LEN + 3];
        let Some(Ok(len)) = fields.get(SIGNATURE).map(|text| BASE64_STANDARD.decode_slice(text, &mut claimed)) else {
            return false;
        };
        let unsigned = match language {
            Language::GO => Some(SECURITY_TOKEN),
            _ => (version <= LAST_VERSION_WITH_UNSIGNED_FIELDS).then_some(UNIQUE_KEY_QUERY),
        };
        let matches = |unsigned| bool::from(self.digest(fields, unsigned, body).as_ref().ct_eq(&claimed[..len]));
        matches(None) || unsigned.is_some_and(|name| fields.get(name).is_some() && matches(unsigned))
    }

    /// The time taken does not depend on how nearly it has.
    pub fn has_signed_call(&self, &GrpcSignature { hex, time, .. }: &GrpcSignature<'_>) -> bool {
        let tag = hmac::sign(&self.0, time.as_bytes());
        let claimed: SmallVec<[u8; 2 * DIGEST_LEN]> =
            hex.chars().map(|digit| digit.to_digit(16).map_or(u8::MAX, |value| value as u8)).collect();
        let actual: SmallVec<[u8; 2 * DIGEST_LEN]> = tag.as_ref().iter().flat_map(|it| [it >> 4, it & 0xf]).collect();
        // Or the text of a remoting request that someone has overheard would pass for a time.
        let is_time = (8..=40).contains(&time.len()) && time.bytes().all(|it| b"0123456789TZ:+-. ".contains(&it));
        is_time && bool::from(actual[..].ct_eq(&claimed))
    }

    pub(crate) fn sign_as(&self, access_key: &str, request: Command) -> Command {
        let request = request.with_field(ACCESS_KEY, access_key);
        let tag = self.digest(&request.fields, None, &request.body);
        request.with_field(SIGNATURE, BASE64_STANDARD.encode(tag))
    }

    fn digest(&self, fields: &Fields<'_>, unsigned: Option<&str>, body: &[u8]) -> hmac::Tag {
        let signed = fields.iter().filter(|(name, _)| *name != SIGNATURE && Some(*name) != unsigned);
        let mut signed: SmallVec<[_; 24]> = signed.collect();
        // Java's binary headers can have a field twice. It is signed once, and the last is the one that is read.
        signed.reverse();
        signed.sort_by_key(|(name, _)| *name);
        signed.dedup_by_key(|(name, _)| *name);
        let mut context = hmac::Context::with_key(&self.0);
        signed.into_iter().for_each(|(_, value)| context.update(value.as_bytes()));
        context.update(body);
        context.sign()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of `ann0tbody`, `annALIYUN0tbody` and `annTOKEN0tbody` under the key `hunter2`, by Python's `hmac`.
    const PLAIN: &str = "dtmQi2EEviYQyMvruOU6JfvuYVs=";
    const WITH_CHANNEL: &str = "PrCJK3jYXrGNcJlH/MLmPO1S36c=";
    const WITH_TOKEN: &str = "hKsFiZBC7bRNJhuVY3Gxrv/kdx8=";

    fn is_accepted(language: Language, version: i32, signature: &str, more: &[(&'static str, &str)]) -> bool {
        let fields = [("topic", "t"), ("queueId", "0"), (SIGNATURE, signature), (ACCESS_KEY, "ann")];
        let request = Command { language, version, ..Command::request(10) }.with_body("body");
        let request = fields.iter().chain(more).fold(request, |request, (name, value)| request.with_field(name, value));
        SigningKey::new(&Password::new("hunter2")).has_signed((&request).into())
    }

    #[test]
    fn each_client_may_leave_out_only_what_it_is_known_to() {
        let (token, query) = (&[(SECURITY_TOKEN, "TOKEN")], &[(UNIQUE_KEY_QUERY, "true")]);
        assert!(is_accepted(Language::JAVA, 513, PLAIN, &[]) && is_accepted(Language::JAVA, 513, WITH_TOKEN, token));
        assert!(is_accepted(Language::GO, 317, PLAIN, token) && !is_accepted(Language::JAVA, 513, PLAIN, token));
        assert!(is_accepted(Language::JAVA, 399, PLAIN, query) && !is_accepted(Language::JAVA, 401, PLAIN, query));
        assert!(is_accepted(Language::CPP, 333, WITH_CHANNEL, &[("OnsChannel", "ALIYUN")]));
    }

    #[test]
    fn of_a_field_that_comes_twice_the_one_that_is_read_is_signed() {
        assert!(is_accepted(Language::JAVA, 513, PLAIN, &[("topic", "t")]));
        assert!(!is_accepted(Language::JAVA, 513, PLAIN, &[("topic", "other")]));
    }

    #[test]
    fn a_grpc_call_is_signed_by_its_time_in_either_case_of_hex() {
        // By Python's `hmac`.
        const HEX: &str = "cbad8bab51703be180ee449502032d751839f272";
        let is_accepted = |hex: &str, time| {
            let header =
                format!("MQv2-HMAC-SHA1 Credential=ann/region/mq, SignedHeaders=x-mq-date-time, Signature={hex}");
            let signature = GrpcSignature::parse(&header, time);
            signature.access_key == "ann" && SigningKey::new(&Password::new("hunter2")).has_signed_call(&signature)
        };
        assert!(is_accepted(HEX, "20260102T030405Z") && is_accepted(&HEX.to_uppercase(), "20260102T030405Z"));
        assert!(!is_accepted(HEX, "20260102T030406Z"));
        assert!(["", &HEX[..38], &format!("{HEX}00")].iter().all(|hex| !is_accepted(hex, "20260102T030405Z")));
    }

    #[test]
    fn a_part_of_a_signature_is_none() {
        for signature in ["", &PLAIN[..24], &format!("{PLAIN}AAAA"), &PLAIN.repeat(9), "not base64", WITH_TOKEN] {
            assert!(!is_accepted(Language::JAVA, 513, signature, &[]), "{signature}");
        }
    }
}
