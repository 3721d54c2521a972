//! The keys that `broker.conf` and `namesrv.conf` share.

use std::path::PathBuf;
use std::time::Duration;

use gantry_daemon::config::Conflict;
use gantry_daemon::config::syntax::OneOf;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TlsMode {
    #[default]
    Disabled,
    /// TLS and plain clients share the port.
    Permissive,
    Enforcing,
}

pub const TLS_MODES: OneOf<TlsMode> =
    OneOf(&[("disabled", TlsMode::Disabled), ("permissive", TlsMode::Permissive), ("enforcing", TlsMode::Enforcing)]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientAuth {
    #[default]
    None,
    /// A client may come without a certificate, but not with a bad one.
    Optional,
    Require,
}

pub const CLIENT_AUTHS: OneOf<ClientAuth> =
    OneOf(&[("none", ClientAuth::None), ("optional", ClientAuth::Optional), ("require", ClientAuth::Require)]);

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub mode: TlsMode,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub client_auth: ClientAuth,
    pub client_ca_file: Option<PathBuf>,
    pub secret_file: Option<PathBuf>,
    pub reload_period: Duration,
}

impl Settings {
    pub fn check(&self) -> Result<(), Conflict> {
        const CLIENT_AUTH: &str = "tls.server.need.client.auth";
        let has_pair = self.certificate_file.is_some() && self.key_file.is_some();
        let (key, problem) = match (self.mode, self.client_auth) {
            (TlsMode::Disabled, ClientAuth::None) => return Ok(()),
            (TlsMode::Disabled, _) => (CLIENT_AUTH, "client certificates need TLS; set tls.server.mode"),
            _ if !has_pair => ("tls.server.mode", "TLS needs both tls.server.certPath and tls.server.keyPath"),
            (_, ClientAuth::None) => return Ok(()),
            _ if self.client_ca_file.is_none() => (CLIENT_AUTH, "it needs the clients' CA in tls.server.trustCertPath"),
            (_, ClientAuth::Require) if self.secret_file.is_none() => {
                (CLIENT_AUTH, "brokers and nameservers then know each other only by a secret; set haSecretFile")
            }
            _ => return Ok(()),
        };
        Err(Conflict::new(key, problem))
    }
}
