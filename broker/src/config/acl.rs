//! The keys that turn ACL on and name its first user.

use gantry_acl::Account;
use gantry_daemon::config::Conflict;
use gantry_daemon::config::syntax::Syntax;
use gantry_protocol::body::{User, UserInfo, UserType};
use serde_json::json;

use super::BrokerConfig;

const MASK: &str = "******";

impl BrokerConfig {
    pub fn checks_signatures(&self) -> bool {
        self.acl || self.authentication
    }

    /// Every user may then do anything, as in Apache.
    pub fn checks_only_signatures(&self) -> bool {
        self.authentication && !self.authorization && !self.acl
    }

    pub(super) fn check_acl(&self) -> Result<(), Conflict> {
        let (key, problem) = match self.checks_signatures() {
            false if self.authorization => (
                "authorizationEnabled",
                "anyone could claim to be any user; set authenticationEnabled=true too, or only aclEnable=true",
            ),
            false if self.acl_file.is_some() => ("aclFile", "it has no effect without aclEnable=true"),
            true if self.ha_secret_file.is_none() => (
                if self.acl { "aclEnable" } else { "authenticationEnabled" },
                "it needs haSecretFile, or anyone could copy the messages and passwords from the replication port",
            ),
            _ => return Ok(()),
        };
        Err(Conflict::new(key, problem))
    }
}

/// Apache's JSON. It is printed without its password, and so does not read back.
pub(super) struct FirstUser;

impl Syntax<User> for FirstUser {
    fn parse(&self, text: &str) -> Result<User, String> {
        // The parser's own words could quote the password.
        let Ok(UserInfo { username, password: Some(password), .. }) = serde_json::from_str(text) else {
            return Err(r#"expected {"username":"NAME","password":"PASSWORD"} on one line"#.to_owned());
        };
        if password.reveal() == MASK {
            return Err("this is the mask from a printed config; put the password in its place".to_owned());
        }
        let user = User { username, password, user_type: UserType::Super, ..User::default() };
        Account::new(user.clone()).map(|_| user).map_err(|error| error.to_string())
    }

    fn print(&self, user: &User) -> String {
        format!(r#"{{"username":{},"password":"{MASK}"}}"#, json!(user.username))
    }
}
