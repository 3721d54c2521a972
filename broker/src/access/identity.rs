//! From a request's signature to its user.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use gantry_acl::{ACCESS_KEY, Account, Signed, SigningKey};
use gantry_protocol::Frame;
use gantry_protocol::body::Password;

use super::Caller;
use crate::catalog::Change;
use crate::connection::Session;
use crate::node::Node;
use crate::refusal::Refusal;
use crate::term::Term;

/// It does not tell a stranger which users exist, nor repeat an access key, which may be a secret in the wrong place.
const NOT_RECOGNISED: &str = "the access key is unknown, or the secret key is wrong";

impl Node {
    /// Who has signed a send. Call it without holding the catalog.
    pub fn sender(&self, session: &Session, send: &Frame<'_>) -> Result<Caller, Refusal> {
        if session.origin.is_member {
            return Ok(Caller::Trusted);
        }
        self.identify(send.into(), session.origin.address.ip().to_canonical())
    }

    pub(super) fn identify(&self, request: Signed<'_, '_>, address: IpAddr) -> Result<Caller, Refusal> {
        static NOBODY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::new(&Password::default()));
        let file = self.access.file();
        if file.trusts(address) {
            return Ok(Caller::Trusted);
        }
        let Some(name) = request.fields.get(ACCESS_KEY).filter(|name| !name.is_empty()) else {
            return Err(self.access.refuse(address, "ACL is on: give the client an access key and a secret key"));
        };
        let Some(account) = self.account(name) else {
            // So that the refusal takes as long as that of a wrong signature.
            std::hint::black_box(NOBODY.has_signed(request));
            return Err(self.access.refuse(address, NOT_RECOGNISED));
        };
        if !file.believes(name, address) && !account.has_signed(request) {
            return Err(self.access.refuse(address, NOT_RECOGNISED));
        }
        if !account.is_enabled() {
            return Err(self.access.refuse(address, format_args!("User:{name} is disabled")));
        }
        Ok(if self.config.checks_only_signatures() { Caller::Trusted } else { Caller::User { account, address } })
    }

    /// The file comes first, so that it can let someone in when every password in the log is lost.
    fn account(&self, name: &str) -> Option<Arc<Account>> {
        let in_file = self.access.file.read().account(name).cloned();
        in_file.or_else(|| self.store().machine().users.get(name).cloned())
    }

    /// With the rights that it has now. `None` if it could no longer sign as it did.
    pub(super) fn as_of_now(&self, caller: &Caller) -> Option<Caller> {
        let Caller::User { account: was, address } = caller else { return Some(Caller::Trusted) };
        let account = self.account(was.name())?;
        let is_same = account.is_enabled() && account.user().password == was.user().password;
        is_same.then_some(Caller::User { account, address: *address })
    }

    /// Whether its user has been changed or deleted since it was recognised.
    pub fn is_outdated(&self, caller: &Caller) -> bool {
        let Caller::User { account, .. } = caller else { return false };
        self.account(account.name()).is_none_or(|now| !Arc::ptr_eq(&now, account) && now != *account)
    }

    /// Creates the user of `initAuthenticationUser`, unless one of that name exists.
    pub async fn create_first_user(&self, term: &Term) {
        let Some(user) = &self.config.first_user else { return };
        if self.store().machine().users.contains_key(&user.username) {
            return;
        }
        match term.commit(Change::PutUser(user.clone())).await {
            Ok(()) => tracing::info!(user = user.username, "created the user of initAuthenticationUser"),
            Err(refusal) => tracing::warn!(?refusal, "cannot create the user of initAuthenticationUser"),
        }
    }
}
