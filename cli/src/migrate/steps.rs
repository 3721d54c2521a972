//! The steps that write. At every moment of each, a topic that was writable is writable somewhere.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use gantry_protocol::Perm;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::plan::{self, Writes};
use super::side::Sides;
use super::{Options, drain};
use crate::backup::{Contents, Item, Part};
use crate::exit::Exit;
use crate::group::{members_on, readers_on};
use crate::output::units::{count, list};
use crate::output::{Output, note};

/// Two of a client's heartbeats, and more than a broker's time between registrations.
const PATIENCE: Duration = Duration::from_secs(70);
const LOOK_PAUSE: Duration = Duration::from_millis(500);

pub async fn prepare(sides: &Sides<'_>, options: &Options, output: Output) -> Result<()> {
    let (old, new) = tokio::try_join!(sides.old.read(&[]), sides.new.read(&[]))?;
    let (moving, ordered) = choose(&old, options)?;
    let users = plan::users(&old, &new);
    if let Some((_, user)) =
        users.iter().find(|(_, it)| matches!(it, Item::User { saved, .. } if saved.password.reveal().is_empty()))
    {
        let (side, user) = (&sides.old.name, user.name());
        return Err(Exit::Denied.because(format_args!(
            "{side} does not tell the password of {user}; ask as a super user, or make the user first"
        )));
    }
    // Users come first, or clients would be refused at the queues that they find.
    let mut writes = plan::groups(&old, &new, true);
    writes.extend(users);
    sides.new.write(&writes).await?;
    writes.extend(introduce(sides, options, (&old, &new), &moving).await?);

    let written =
        |part| BTreeSet::from_iter(writes.iter().filter(|it| it.1.part() == part).map(|it| it.1.name())).len();
    let (topics, groups, users) = (written(Part::Topics), written(Part::Groups), written(Part::Users));
    output.print(&json!({"topics": topics, "groups": groups, "users": users, "ordered": ordered}), || {
        let copied = list([count(topics, "topic"), count(groups, "group"), count(users, "user")]);
        format!(
            "Copied {copied} to {}, and its consumers know it. No write has moved.{}",
            sides.new.name,
            staying(&ordered)
        )
    })
}

pub async fn switch(sides: &Sides<'_>, options: &Options, output: Output) -> Result<()> {
    let (old, new) = tokio::try_join!(sides.old.read(&[Part::Users]), sides.new.read(&[Part::Users]))?;
    let (mut moving, mut ordered) = choose(&old, options)?;
    moving.retain(|topic| plan::is_writable(&old, topic));
    ordered.retain(|topic| plan::is_writable(&old, topic));
    sides.new.write(&plan::groups(&old, &new, false)).await?;
    introduce(sides, options, (&old, &new), &moving).await?;
    for topic in moving.iter().filter(|topic| plan::is_ordered(&old, topic)) {
        require_idle(sides, topic).await?;
    }

    let new = sides.new.read(&[Part::Users, Part::Offsets]).await?;
    sides.new.write(&plan::permit(&new, &moving, true)).await?;
    until("no topic was closed", async || unrouted(sides, &moving).await).await?;
    let old = sides.old.read(&[Part::Users, Part::Offsets]).await?;
    sides.old.write(&plan::permit(&old, &moving, false)).await?;

    output.print(&json!({"switched": moving, "ordered": ordered}), || {
        let (topics, Sides { old, new, .. }) = (count(moving.len(), "topic"), sides);
        let next = format!("`gantry migrate status --wait` says when {} is drained", old.name);
        format!("Switched {topics} to {}. Producers follow within 30 s, and {next}.{}", new.name, staying(&ordered))
    })
}

fn choose(old: &[Contents], options: &Options) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
    let mut named = options.choice.topics.iter().chain(&options.choice.except);
    match named.find(|name| old.iter().all(|set| !set.topics.contains_key(*name))) {
        Some(name) => Err(Exit::NotFound.because(format_args!("the old side has no topic {name}"))),
        None => Ok(options.choice.split(old)),
    }
}

fn staying(ordered: &BTreeSet<String>) -> String {
    let how = "Pause the producers of each, and move it with --topic";
    if ordered.is_empty() { String::new() } else { format!("\nOrdered topics stay: {}. {how}.", list(ordered)) }
}

/// Makes the topics readable on the new side, and waits until their consumers are there. Returns what it has written.
async fn introduce(
    sides: &Sides<'_>,
    options: &Options,
    (old, new): (&[Contents], &[Contents]),
    topics: &BTreeSet<String>,
) -> Result<Writes> {
    let writes = plan::topics(old, new, topics);
    sides.new.write(&writes).await?;
    if writes.iter().any(|(_, item)| item.part() == Part::Topics) && options.settle > 0 {
        note(format_args!("Waiting {} s for consumers to find the new queues.", options.settle));
        sleep(options.settle()).await;
    }
    until("no write has moved", async || absent_consumer(sides, topics).await).await?;
    Ok(writes)
}

/// One that is running on the old side and has not come to the new, as when it cannot reach that or lacks a right.
async fn absent_consumer(sides: &Sides<'_>, topics: &BTreeSet<String>) -> Result<Option<String>> {
    let new = sides.new.read(&[Part::Groups, Part::Offsets, Part::Users]).await?;
    for old in &sides.old.masters {
        let mut groups = BTreeSet::new();
        for topic in topics {
            groups.extend(readers_on(old, topic).await?);
        }
        for group in &groups {
            let members = members_on(old, group).await?;
            let is_read = |has: &Contents| {
                members.subscription_table.keys().any(|it| topics.contains(it) && has.topics.contains_key(it))
            };
            for (master, _) in sides.new.masters.iter().zip(&new).filter(|(_, has)| is_read(has)) {
                let arrived = BTreeSet::from_iter(
                    members_on(master, group).await?.connection_set.into_iter().map(|it| it.client_id),
                );
                if let Some(absent) = members.connection_set.iter().find(|it| !arrived.contains(&it.client_id)) {
                    return Ok(Some(format!(
                        "{} of group {group} has not connected to {}",
                        absent.client_id,
                        master.name()
                    )));
                }
            }
        }
    }
    Ok(None)
}

/// A nameserver that would leave a topic's producers without a queue if the old side were closed now.
async fn unrouted(sides: &Sides<'_>, topics: &BTreeSet<String>) -> Result<Option<String>> {
    let is_new = |name: &String| sides.new.masters.iter().any(|master| master.name() == name);
    for address in sides.reach.nameservers().await? {
        let nameserver = sides.reach.server(&address).await?;
        for topic in topics {
            let queues = nameserver.route(topic).await?.unwrap_or_default().queue_datas;
            if !queues
                .iter()
                .any(|it| is_new(&it.broker_name) && it.perm.contains(Perm::WRITE) && it.write_queue_nums > 0)
            {
                return Ok(Some(format!("{address} routes no writes of {topic} to {}", sides.new.name)));
            }
        }
    }
    Ok(None)
}

/// Otherwise a key's new messages could be consumed before its old ones.
async fn require_idle(sides: &Sides<'_>, topic: &str) -> Result<()> {
    let left = drain::unconsumed(&sides.old, topic).await?;
    if left > 0 {
        return Err(Exit::Unhealthy.because(format_args!(
            "{topic} is ordered and has {}; pause its producers, and let its consumers finish. No write has moved",
            count(left, "unconsumed message")
        )));
    }
    // This comes second, because Apache's brokers forget that a topic is ordered once the entry is gone.
    if sides.reach.nameserver().await?.route(topic).await?.is_some_and(|route| route.order_topic_conf.is_some()) {
        bail!(
            "the nameserver's ORDER_TOPIC_CONFIG names the brokers of {topic}, so producers would not move; delete it first"
        );
    }
    Ok(())
}

/// Repeats `look` until it finds no obstacle.
async fn until(otherwise: &str, look: impl AsyncFn() -> Result<Option<String>>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while let Some(obstacle) = look().await? {
        if Instant::now() >= deadline {
            return Err(Exit::Unhealthy.because(format_args!("{obstacle} within {PATIENCE:?}, so {otherwise}")));
        }
        sleep(LOOK_PAUSE).await;
    }
    Ok(())
}
