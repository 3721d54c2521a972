//! All topics, groups and users at once, as the operator reads and changes them.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::time::Instant;

use gantry_protocol::scaling::{Amendment, Edit, GroupItem, Inventory, Stage, TopicItem, to_json};
use gantry_protocol::{Command, name};

use super::{Context, groups, own_body, with_body};
use crate::catalog::{ByName, Change, Group, Member, Offsets, slot};
use crate::node::{Node, blocking, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::scaling::{backlog, is_past_grace};
use crate::term::Term;
use crate::topics;

const PAGE_BYTES: usize = 1 << 20;
/// How a page's last item is named. None is a character of a topic's or a group's name.
const TOPIC_MARK: char = '#';
const GROUP_MARK: char = '@';
const USER_MARK: char = Inventory::USER_MARK;

pub async fn list(Context { node, session }: Context, request: Command) -> Answer {
    node.term()?;
    let (after, worker) = (request.fields.get("after").unwrap_or_default().to_owned(), node.clone());
    with_body(blocking(move || to_json(&page(&worker, &after, session.origin.is_member))).await)
}

/// Users come with their passwords.
fn page(node: &Node, after: &str, with_users: bool) -> Inventory {
    let (mut page, mut bytes, mut last) = (Inventory::default(), 0, after.to_owned());
    while bytes < PAGE_BYTES {
        let (topic, group, user) = {
            let catalog = node.store().machine();
            let user = |after| next_key(&catalog.users, after).map(|name| catalog.users[&name].clone());
            match (last.strip_prefix(USER_MARK), last.strip_prefix(GROUP_MARK)) {
                (Some(after), _) => (None, None, user(after)),
                (_, Some(group)) => (None, next_key(&catalog.groups, group), user("")),
                _ => (
                    next_key(&catalog.topics, last.trim_start_matches(TOPIC_MARK)),
                    next_key(&catalog.groups, ""),
                    user(""),
                ),
            }
        };
        if let Some(name) = topic {
            last = format!("{TOPIC_MARK}{name}");
            let item = topic_item(node, &name).inspect(|item| bytes += to_json(item).len());
            page.topics.extend(item.map(|item| (name, item)));
        } else if let Some(name) = group {
            last = format!("{GROUP_MARK}{name}");
            let item = group_item(node, &name).inspect(|item| bytes += to_json(item).len());
            page.groups.extend(item.map(|item| (name, item)));
        } else if let Some(account) = user.filter(|_| with_users) {
            last = format!("{USER_MARK}{}", account.name());
            bytes += account.stored_bytes();
            page.users.insert(account.name().to_owned(), account.user().clone());
        } else {
            return page;
        }
    }
    Inventory { next: Some(last), ..page }
}

fn next_key<T>(table: &ByName<T>, after: &str) -> Option<String> {
    table.range::<str, _>((Bound::Excluded(after), Bound::Unbounded)).next().map(|(name, _)| name.clone())
}

fn topic_item(node: &Node, name: &str) -> Option<TopicItem> {
    let (now_ms, mut queues) = (now_ms(), node.store().queue_ranges(name));
    let catalog = node.store().machine();
    let topic = catalog.topics.get(name).filter(|_| !topics::is_reserved(name))?;
    let lag = backlog::lag(&catalog, name, &queues);
    let backlog = backlog::backlog(&lag, &queues);
    queues.retain(|(id, _)| (topic.config.write_queue_nums..topic.config.read_queue_nums).contains(id));
    let is_closed = topic.narrowed_ms.is_none_or(|since_ms| is_past_grace(since_ms, now_ms));
    let retiring_backlog = is_closed.then(|| backlog::backlog(&backlog::lag(&catalog, name, &queues), &queues));
    Some(TopicItem { config: topic.config.clone(), was_locked: topic.was_locked, lag, backlog, retiring_backlog })
}

fn group_item(node: &Node, name: &str) -> Option<GroupItem> {
    let members = node.roster.lock().members(name);
    let catalog = node.store().machine();
    Some(GroupItem {
        config: catalog.groups.get(name)?.config.clone(),
        forbidden: catalog.forbidden.get(name).cloned().unwrap_or_default(),
        modes: catalog.modes.get(name).cloned().unwrap_or_default(),
        members: members.into_iter().map(|(client, member)| (client, serde_json::json!(member))).collect(),
    })
}

/// Changes nothing unless every edit is sound. What is so already is not written again.
pub async fn amend(Context { node, .. }: Context, request: Command) -> Answer {
    let Amendment(edits) = own_body(&request.body)?;
    let term = node.term()?;
    edits.iter().enumerate().try_for_each(|(earlier, edit)| check(&node, edit, earlier))?;
    let users = || edits.iter().filter_map(|edit| if let Edit::PutUser(user) = edit { Some(user) } else { None });
    let turn = term.user_edits.lock().await;
    if users().next().is_some() {
        // An earlier edit may be in the log, and not in the catalog yet.
        term.committed(node.store().extent().end).await?;
        super::users::check(&node, users())?;
    }
    let (mut deleted, mut users_seen) = (Vec::new(), BTreeSet::new());
    for edit in edits {
        match edit {
            Edit::PutTopic { config, readers } => {
                let name = config.topic_name.clone();
                if node.store().machine().topics.get(&name).is_none_or(|topic| topic.config != config) {
                    term.append(Change::PutTopic { config, now_ms: now_ms() })?;
                }
                add_readers(&node, &term, &name, readers)?;
            }
            Edit::DeleteTopic(name) => {
                tracing::info!(topic = name, "topic deleted");
                term.append(Change::DeleteTopic { name: name.clone() })?;
                deleted.push(name);
            }
            Edit::PutUser(user) => {
                let is_so = node.store().machine().users.get(&user.username).is_some_and(|it| *it.user() == user);
                if !users_seen.insert(user.username.clone()) || !is_so {
                    tracing::info!(user = user.username, "user created or updated");
                    term.append(Change::PutUser(user))?;
                }
            }
            Edit::DeleteUser(name) => {
                tracing::info!(user = name, "user deleted");
                users_seen.insert(name.clone());
                term.append(Change::DeleteUser { name })?;
            }
            Edit::PutGroup(group) => put_group(&node, &term, group)?,
            Edit::DeleteGroup(name) => {
                tracing::info!(group = name, "group deleted");
                term.append_group_deletion(&name, true)?;
            }
        }
    }
    term.deletions_committed(node.store().extent().end, &deleted).await?;
    drop(turn);
    node.routes_published().await;
    Ok(Command::success())
}

fn check(node: &Node, edit: &Edit, earlier: usize) -> Result<(), Refusal> {
    match edit {
        Edit::PutTopic { config, readers } => {
            readers.iter().try_for_each(|group| name::validate_group(group))?;
            super::topics::check_new(node, config, earlier)
        }
        Edit::DeleteTopic(name) => topics::validate_name(name).map_err(Refusal::invalid),
        Edit::PutGroup(group) => {
            let mut named = group.forbidden.iter().chain(group.modes.keys());
            named.try_for_each(|topic| topics::validate_name(topic)).map_err(Refusal::invalid)?;
            members(group)?;
            groups::check_config(node, &group.config, earlier)
        }
        // Users are checked together.
        Edit::PutUser(_) | Edit::DeleteUser(_) => Ok(()),
        Edit::DeleteGroup(name) => Ok(name::validate_group(name)?),
    }
}

/// Retention and drains then wait for these groups, even for one that is not running.
fn add_readers(node: &Node, term: &Term, topic: &str, mut readers: BTreeSet<String>) -> Result<(), Refusal> {
    let is_hidden = {
        let catalog = node.store().machine();
        readers.retain(|group| catalog.offsets.get(topic).is_none_or(|known| !known.contains_key(group)));
        catalog.phase.stage == Stage::Hidden
    };
    // What a returning set holds from its earlier service was never meant for a group that has come since.
    let queues = if is_hidden { node.store().queue_ranges(topic) } else { Vec::new() };
    let mut offsets = Offsets::new();
    for group in readers {
        slot(&mut offsets, topic).insert(group, queues.iter().map(|(id, range)| (*id, range.end)).collect());
    }
    if !offsets.is_empty() {
        term.append(Change::Offsets(offsets))?;
    }
    Ok(())
}

fn put_group(node: &Node, term: &Term, group: GroupItem) -> Result<(), Refusal> {
    let (name, members) = (group.config.group_name.clone(), members(&group)?);
    let (is_current, forbidden, stage) = {
        let catalog = node.store().machine();
        let is_current = catalog.groups.get(&name).is_some_and(|known| known.config == group.config);
        (is_current, catalog.forbidden.get(&name).cloned().unwrap_or_default(), catalog.phase.stage)
    };
    if !is_current {
        term.append(Change::PutGroup(Group { config: group.config, created_at: node.store().extent().end }))?;
    }
    for topic in forbidden.symmetric_difference(&group.forbidden) {
        let forbidden = group.forbidden.contains(topic);
        term.append(Change::Forbid { group: name.clone(), topic: topic.clone(), forbidden })?;
    }
    let modes = node.store().machine().modes.get(&name).cloned().unwrap_or_default();
    for topic in modes.keys().chain(group.modes.keys()).collect::<BTreeSet<_>>() {
        let mode = group.modes.get(topic).copied();
        if mode.as_ref() != modes.get(topic) {
            term.append(Change::Mode { group: name.clone(), topic: topic.clone(), mode })?;
        }
    }
    if matches!(stage, Stage::Hidden | Stage::Joining) {
        node.roster.lock().mirror(&name, members, Instant::now());
        node.roster_changed(&[]);
    }
    Ok(())
}

fn members(group: &GroupItem) -> Result<ByName<Member>, Refusal> {
    group.members.keys().try_for_each(|client| super::members::check_client_id(client))?;
    own_body(&to_json(&group.members))
}
