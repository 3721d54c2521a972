//! What each group has done with a message. Brokers keep no such record, so it is worked out from what they do keep.

use anyhow::Result;
use gantry_protocol::body::SubscriptionData;
use gantry_protocol::name::{dead_letter_topic, retry_topic};
use gantry_protocol::property::{KEYS, RETRY_TOPIC, TAGS, UNIQUE_KEY};
use gantry_selector::Selector;
use serde::Serialize;

use super::{Message, by_key};
use crate::exit::Exit;
use crate::group::{members_on, progress_on, readers_on};
use crate::reach::Master;

#[derive(Serialize)]
pub struct Fate {
    pub group: String,
    pub state: State,
    /// How often the group has failed on it, as far as that is known.
    pub retries: i32,
    /// Those that run now.
    pub clients: usize,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Waiting,
    InFlight,
    /// It is among messages of which some are acknowledged.
    Popped,
    /// The group's offset is past it.
    Consumed,
    FilteredOut,
    Retrying,
    DeadLetter,
}

impl State {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Waiting => "not consumed yet",
            Self::InFlight => "in flight",
            Self::Popped => "popped; acknowledged or in flight",
            Self::Consumed => "consumed",
            Self::FilteredOut => "left out by its filter",
            Self::Retrying => "being retried",
            Self::DeadLetter => "DEAD LETTER",
        }
    }
}

pub async fn of(master: &Master, message: &Message) -> Result<Vec<Fate>> {
    let all = async {
        let mut fates = Vec::new();
        for group in readers_on(master, &message.topic).await? {
            fates.push(in_group(master, message, group).await?);
        }
        anyhow::Ok(fates)
    };
    match all.await {
        // The message itself is still worth showing.
        Err(error) if Exit::of(&error) == Exit::Denied => {
            crate::output::note(format_args!("The groups are left out: {error:#}"));
            Ok(Vec::new())
        }
        fates => fates,
    }
}

async fn in_group(master: &Master, message: &Message, group: String) -> Result<Fate> {
    let members = members_on(master, &group).await?;
    let newest_copy_in = async |topic: String| {
        let Some(id) = &message.id else { return Ok(None) };
        let copies = by_key(master, &topic, id).await?.into_iter();
        anyhow::Ok(
            copies.filter(|it| it.properties.get(RETRY_TOPIC) == Some(&message.topic)).max_by_key(|it| it.retries),
        )
    };
    let (dead, retry) = (newest_copy_in(dead_letter_topic(&group)).await?, newest_copy_in(retry_topic(&group)).await?);
    let is_filtered = members.subscription_table.get(&message.topic).is_some_and(|it| leaves_out(it, message));
    let state = match (&dead, &retry) {
        (Some(_), _) => State::DeadLetter,
        _ if is_filtered => State::FilteredOut,
        (_, Some(retry)) => match position(master, &group, retry).await? {
            State::Consumed if !awaits_retry(master, &group, retry).await => State::Consumed,
            _ => State::Retrying,
        },
        _ => match position(master, &group, message).await? {
            State::Consumed if awaits_retry(master, &group, message).await => State::Retrying,
            state => state,
        },
    };
    let retries = dead.or(retry).map_or(0, |copy| copy.retries);
    Ok(Fate { group, state, retries, clients: members.connection_set.len() })
}

async fn position(master: &Master, group: &str, message: &Message) -> Result<State> {
    let queues = progress_on(master, group, Some(&message.topic)).await?;
    Ok(match queues.iter().find(|queue| queue.queue == message.queue) {
        Some(queue) if message.offset < queue.offset => State::Consumed,
        Some(queue) if message.offset < queue.given() => {
            let is_certain = message.offset == queue.offset || queue.given().since(queue.offset) == queue.in_flight;
            match queue.in_flight {
                _ if is_certain => State::InFlight,
                1 => State::Consumed,
                _ => State::Popped,
            }
        }
        _ => State::Waiting,
    })
}

/// Whether the group has sent this copy back, and the next one is waiting out its delay.
async fn awaits_retry(master: &Master, group: &str, copy: &Message) -> bool {
    let (Some(id), topic) = (&copy.id, retry_topic(group)) else { return false };
    super::held_back(master, &topic, id, &[]).await.iter().any(|held| held.message.retries > copy.retries)
}

/// By the filter that the group has now.
fn leaves_out(subscription: &SubscriptionData, message: &Message) -> bool {
    let expression = subscription.sub_string.trim();
    if subscription.is_by_tag() {
        let is_named = |tag: &String| expression.split("||").any(|wanted| wanted.trim() == tag);
        return !["", "*"].contains(&expression) && !message.tag.as_ref().is_some_and(is_named);
    }
    let property = |name: &str| match name {
        TAGS => message.tag.as_deref(),
        _ => message.properties.get(name).map(String::as_str),
    };
    // The keys and the id are no longer among the properties, and a selector may name them.
    let is_known = !expression.contains(KEYS) && !expression.contains(UNIQUE_KEY);
    is_known && Selector::parse(expression).is_ok_and(|selector| !selector.matches(property))
}
