//! Apache's user and ACL commands, and a nameserver's question about a request. No answer holds a password.
//!
//! As in Apache, a user that exists already, or not at all, gets the code of a denial.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gantry_acl::{Account, edit};
use gantry_protocol::body::{AclInfo, PolicyType, USER_SUBJECT, User, UserInfo, UserType};
use gantry_protocol::code::request as code;
use gantry_protocol::{Command, fastjson};
use serde::Serialize;

use super::{Context, json};
use crate::access::Caller;
use crate::catalog::{ByName, Change};
use crate::node::Node;
use crate::refusal::{Answer, Refusal};

const MAX_USERS: usize = 10_000;
/// So that a list of them all fits in a frame.
const MAX_STORED_BYTES: usize = 8 << 20;
const MAX_BODY_BYTES: usize = 1 << 20;
/// mqadmin sends a change to the slaves too.
const SLAVE_PATIENCE: Duration = Duration::from_secs(2);
const SLAVE_POLL: Duration = Duration::from_millis(20);

enum Order {
    Create(UserInfo),
    Update(UserInfo),
    Delete,
    PutEntries(AclInfo),
    DeleteEntries(PolicyType, Option<String>),
}

pub async fn change(Context { node, .. }: Context, request: Command, caller: Caller) -> Answer {
    let (name, order) = read_order(&request)?;
    if node.access.file().account(name).is_some() {
        return Err(Refusal::denied(format_args!("User:{name} is an account in aclFile; edit that file")));
    }
    if matches!(order, Order::Delete) && node.config.first_user.as_ref().is_some_and(|user| user.username == name) {
        return Err(Refusal::denied(format_args!(
            "initAuthenticationUser would create User:{name} again; disable it instead"
        )));
    }
    let stored = || node.store().machine().users.get(name).map(|account| account.user().clone());
    let term = match node.term() {
        Ok(term) => term,
        Err(refusal) if node.is_elected() => return Err(refusal),
        Err(_) => return await_copy(|| outcome(name, stored(), &order, &caller).is_ok_and(|it| it == stored())).await,
    };
    let _turn = term.user_edits.lock().await;
    // An earlier edit may be in the log, and not in the catalog yet.
    term.committed(node.store().extent().end).await?;
    let change = match outcome(name, stored(), &order, &caller)? {
        wanted if wanted == stored() => return Ok(Command::success()),
        Some(user) => check(&node, [&user]).map(|()| Change::PutUser(user))?,
        None => Change::DeleteUser { name: name.to_owned() },
    };
    term.commit(change).await?;
    tracing::info!(user = name, by = caller.name(), "{}", order.in_words());
    Ok(Command::success())
}

fn read_order(request: &Command) -> Result<(&str, Order), Refusal> {
    if request.body.len() > MAX_BODY_BYTES {
        return Err(Refusal::invalid(format_args!("a user or an ACL may have at most {MAX_BODY_BYTES} bytes")));
    }
    let (fields, body) = (&request.fields, &request.body);
    Ok(match request.code {
        code::AUTH_CREATE_USER => (fields.required("username")?, Order::Create(fastjson::from_slice(body)?)),
        code::AUTH_UPDATE_USER => (fields.required("username")?, Order::Update(fastjson::from_slice(body)?)),
        code::AUTH_DELETE_USER => (fields.required("username")?, Order::Delete),
        code::AUTH_DELETE_ACL => {
            let policy_type = fields.optional("policyType")?.map(PolicyType::from_name).transpose();
            let resource = fields.optional::<&str>("resource")?.map(str::to_owned);
            (
                subject(request)?,
                Order::DeleteEntries(policy_type.map_err(Refusal::invalid)?.unwrap_or_default(), resource),
            )
        }
        _ => (subject(request)?, Order::PutEntries(fastjson::from_slice(body)?)),
    })
}

fn subject(request: &Command) -> Result<&str, Refusal> {
    let subject: &str = request.fields.required("subject")?;
    let parts =
        subject.split_at_checked(USER_SUBJECT.len()).filter(|(kind, _)| kind.eq_ignore_ascii_case(USER_SUBJECT));
    parts.map(|(_, name)| name).ok_or_else(|| Refusal::invalid(format_args!("a subject is {USER_SUBJECT}NAME")))
}

/// What becomes of a user. `None` is no user.
fn outcome(name: &str, was: Option<User>, order: &Order, caller: &Caller) -> Result<Option<User>, Refusal> {
    let wanted_type = if let Order::Create(info) | Order::Update(info) = order { info.user_type } else { None };
    if [was.as_ref().map(|user| user.user_type), wanted_type].contains(&Some(UserType::Super)) && !caller.is_super() {
        return Err(Refusal::denied("only a super user may create, change or delete a super user"));
    }
    let edited = match (order, was) {
        (Order::Delete, _) => return Ok(None),
        (Order::Create(info), was) => {
            let new = edit::update(User::new(name, ""), info);
            match was {
                Some(was) if (&was.password, was.info()) == (&new.password, new.info()) => Ok(was),
                Some(_) => return Err(Refusal::denied(format_args!("User:{name} exists already"))),
                None => Ok(new),
            }
        }
        (_, None) => return Err(no_user(name)),
        (Order::Update(info), Some(was)) => Ok(edit::update(was, info)),
        (Order::PutEntries(acl), Some(was)) => edit::put_entries(was, &acl.policies),
        (Order::DeleteEntries(policy, resource), Some(was)) => edit::delete_entries(was, *policy, resource.as_deref()),
    };
    edited.map(Some).map_err(Refusal::invalid)
}

impl Order {
    fn in_words(&self) -> &'static str {
        match self {
            Self::Create(_) => "user created",
            Self::Update(_) => "user updated",
            Self::Delete => "user deleted",
            Self::PutEntries(_) | Self::DeleteEntries(..) => "a user's policies changed",
        }
    }
}

/// A slave with a fixed role can only confirm what its master has been told.
async fn await_copy(is_so: impl Fn() -> bool) -> Answer {
    let deadline = Instant::now() + SLAVE_PATIENCE;
    while !is_so() {
        if Instant::now() >= deadline {
            let remark = "this broker is not the master; give the command to its master, from which it copies users";
            return Err(Refusal::unavailable(remark));
        }
        tokio::time::sleep(SLAVE_POLL).await;
    }
    Ok(Command::success())
}

/// Whether these users are sound, and fit in beside or in place of those that exist.
pub fn check<'a>(node: &Node, users: impl IntoIterator<Item = &'a User>) -> Result<(), Refusal> {
    let mut sizes = ByName::new();
    for user in users {
        let invalid = |error| Refusal::invalid(format_args!("user {:?}: {error}", shortened(&user.username)));
        sizes.insert(user.username.clone(), Account::new(user.clone()).map_err(invalid)?.stored_bytes());
    }
    let catalog = node.store().machine();
    let others = catalog.users.iter().filter(|(name, _)| !sizes.contains_key(*name)).map(|(_, it)| it.stored_bytes());
    let (count, bytes) = others.chain(sizes.values().copied()).fold((0, 0), |(count, sum), it| (count + 1, sum + it));
    if count > MAX_USERS || bytes > MAX_STORED_BYTES {
        return Err(Refusal::invalid(format_args!(
            "a broker keeps at most {MAX_USERS} users, in at most {MAX_STORED_BYTES} bytes with their policies"
        )));
    }
    Ok(())
}

pub fn get(node: &Node, request: &Command) -> Answer {
    let name: &str = request.fields.required("username")?;
    let user = node.store().machine().users.get(name).map(|account| account.user().info());
    user.map_or(Ok(Command::success()), |user| json(&user))
}

pub fn list(node: &Node, request: &Command) -> Answer {
    let filter = request.fields.get("filter").unwrap_or_default().trim();
    listing(accounts(node).iter().filter(|it| it.name().contains(filter)).map(|account| account.user().info()))
}

pub fn get_acl(node: &Node, request: &Command) -> Answer {
    let name = subject(request)?;
    let acl = node.store().machine().users.get(name).ok_or_else(|| no_user(name))?.user().acl();
    if acl.policies.is_empty() { Ok(Command::success()) } else { json(&acl) }
}

pub fn list_acls(node: &Node, request: &Command) -> Answer {
    let [subject, resource] = ["subjectFilter", "resourceFilter"].map(|it| request.fields.get(it).unwrap_or_default());
    let narrowed = |mut acl: AclInfo| {
        acl.policies.retain_mut(|policy| {
            policy.entries.retain(|entry| entry.resource.contains(resource.trim()));
            !policy.entries.is_empty()
        });
        (acl.subject.contains(subject.trim()) && !acl.policies.is_empty()).then_some(acl)
    };
    listing(accounts(node).iter().filter_map(|account| narrowed(account.user().acl())))
}

/// Only a member may ask, even while ACL is off: the answer tells whether a password is right.
pub fn authorize(Context { node, session }: &Context, request: &Command) -> Answer {
    if !session.origin.is_member {
        return Err(Refusal::denied(format_args!("request {} is for the cluster's own servers", request.code)));
    }
    let source = request.fields.required::<&str>("sourceIp")?.parse::<IpAddr>();
    let source = source.map_err(|_| Refusal::invalid("the header field sourceIp must be an IP address"))?;
    node.permit_at_nameserver(&Command::parse(&request.body).map_err(Refusal::invalid)?, source)?;
    Ok(Command::success())
}

fn accounts(node: &Node) -> Vec<Arc<Account>> {
    node.store().machine().users.values().cloned().collect()
}

/// As in Apache, an empty list is no body at all.
fn listing(items: impl Iterator<Item = impl Serialize>) -> Answer {
    let items: Vec<_> = items.collect();
    if items.is_empty() { Ok(Command::success()) } else { json(&items) }
}

fn no_user(name: &str) -> Refusal {
    Refusal::denied(format_args!("user {:?} does not exist", shortened(name)))
}

fn shortened(name: &str) -> String {
    name.chars().take(80).collect()
}
