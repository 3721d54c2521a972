//! From a request's signature to its user.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use gantry_acl::{ACCESS_KEY, Account, GrpcSignature, Signed, SigningKey};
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
        let name = request.fields.get(ACCESS_KEY).unwrap_or_default();
        Ok(self.caller(self.recognise(name, address, |key| key.has_signed(request))?, address))
    }

    /// Also returns the user, unless the client needs none.
    pub fn identify_grpc(
        &self,
        signature: &GrpcSignature<'_>,
        address: IpAddr,
    ) -> Result<(Caller, Option<Arc<Account>>), Refusal> {
        let account = self.recognise(signature.access_key, address, |key| key.has_signed_call(signature))?;
        Ok((self.caller(account.clone(), address), account))
    }

    fn caller(&self, account: Option<Arc<Account>>, address: IpAddr) -> Caller {
        let account = account.filter(|_| !self.config.checks_only_signatures());
        account.map_or(Caller::Trusted, |account| Caller::User { account, address })
    }

    /// `None` for a client at a white address.
    fn recognise(
        &self,
        name: &str,
        address: IpAddr,
        has_signed: impl Fn(&SigningKey) -> bool,
    ) -> Result<Option<Arc<Account>>, Refusal> {
        static NOBODY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::new(&Password::default()));
        let file = self.access.file();
        if file.trusts(address) {
            return Ok(None);
        }
        if name.is_empty() {
            return Err(self.access.refuse(address, "ACL is on: give the client an access key and a secret key"));
        }
        let Some(account) = self.account(name) else {
            // So that the refusal takes as long as that of a wrong signature.
            std::hint::black_box(has_signed(&NOBODY));
            return Err(self.access.refuse(address, NOT_RECOGNISED));
        };
        if !file.believes(name, address) && !has_signed(account.key()) {
            return Err(self.access.refuse(address, NOT_RECOGNISED));
        }
        if !account.is_enabled() {
            return Err(self.access.refuse(address, format_args!("User:{name} is disabled")));
        }
        Ok(Some(account))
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
