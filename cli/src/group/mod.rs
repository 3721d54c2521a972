//! `gantry group`.

mod progress;
mod reset;
mod view;

use anyhow::{Context, Result};
use gantry_operator::crd::RocketMqConsumerGroup;
use gantry_protocol::body::{SubscriptionGroupConfig, SubscriptionGroupTable};
use gantry_protocol::code::{request, response};
use gantry_protocol::name::validate_group;
use gantry_protocol::{Command, fastjson};
use serde_json::json;

pub use self::progress::{members_on, progress_on, readers_on};
pub use self::reset::{require_exact_resets, reset_request};
use crate::exit::Exit;
use crate::output::units::{count, list};
use crate::output::{Consent, Output};
use crate::reach::{Master, Reach, Target};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Short for `show GROUP`
    group: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the groups, the one with the most lag first (the default)
    #[command(alias = "ls")]
    List,
    /// Show a group's lag in each queue and for each client
    #[command(aliases = ["describe", "get", "lag"])]
    Show { group: String },
    /// Move a group's offsets, whether or not its consumers run
    Reset(reset::Arguments),
    /// Create a group on every replica set that lacks it
    Create { group: String },
    /// Delete a group and its offsets
    Delete {
        group: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(Arguments { action, group, output, target }: Arguments) -> Result<()> {
    if let Some((group, _)) = group.as_ref().zip(action.as_ref()) {
        return Err(Exit::Usage.because(format_args!("put {group} after the command")));
    }
    let action = action.or(group.map(|group| Action::Show { group }));
    let reach = Reach::open(target).await?;
    if let Some(Action::Delete { group, .. }) = &action {
        reach.warn_if_declared::<RocketMqConsumerGroup>(group).await;
    }
    let masters = reach.masters().await?;
    match action.unwrap_or(Action::List) {
        Action::List => view::list(&masters, output).await,
        Action::Show { group } => view::show(&holders(masters, &group).await?, &group, output).await,
        Action::Reset(arguments) => reset::run(masters, arguments, output).await,
        Action::Create { group } => create(&masters, &group, output).await,
        Action::Delete { group, consent } => delete(&holders(masters, &group).await?, &group, consent, output).await,
    }
}

pub async fn all_on(master: &Master) -> Result<SubscriptionGroupTable> {
    master.server.fetch(Command::request(request::GET_ALL_SUBSCRIPTIONGROUP_CONFIG)).await
}

/// Apache creates a group that it is asked for by name, so that is left to users who may not list them.
pub async fn config_on(master: &Master, group: &str) -> Result<Option<SubscriptionGroupConfig>> {
    match all_on(master).await {
        Err(error) if Exit::of(&error) == Exit::Denied => {
            let request = Command::request(request::GET_SUBSCRIPTIONGROUP_CONFIG).with_field("group", group);
            master.server.fetch_unless(response::SUBSCRIPTION_GROUP_NOT_EXIST, request).await
        }
        all => Ok(all?.subscription_group_table.remove(group)),
    }
}

/// Whether Apache's broker makes this group by itself.
pub fn is_built_in(group: &str) -> bool {
    ["TOOLS_CONSUMER", "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP", "CID_ONS-HTTP-PROXY"].contains(&group)
        || ["CID_ONSAPI_", "CID_RMQ_SYS_"].iter().any(|prefix| group.starts_with(prefix))
}

pub fn put_request(config: &SubscriptionGroupConfig) -> Command {
    Command::request(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP).with_body(fastjson::to_vec(config))
}

/// The masters that know the group. There is at least one.
async fn holders(masters: Vec<Master>, group: &str) -> Result<Vec<Master>> {
    let mut found = Vec::new();
    for master in masters {
        found.extend(config_on(&master, group).await?.map(|_| master));
    }
    if found.is_empty() { Err(Exit::NotFound.because(format_args!("there is no group {group}"))) } else { Ok(found) }
}

async fn create(masters: &[Master], group: &str, output: Output) -> Result<()> {
    validate_group(group).map_err(|why| Exit::Usage.because(why))?;
    let (mut config, mut lacking) = (SubscriptionGroupConfig::new(group), Vec::new());
    for master in masters {
        match config_on(master, group).await? {
            Some(known) => config = known,
            None => lacking.push(master),
        }
    }
    for master in &lacking {
        master.server.call_ok(put_request(&config)).await.with_context(|| master.name().to_owned())?;
    }
    let sets: Vec<_> = lacking.into_iter().map(Master::name).collect();
    output.print(&json!({"group": group, "created": sets}), || match list(&sets).as_str() {
        "" => format!("{group} exists already"),
        sets => format!("Created {group} on {sets}"),
    })
}

async fn delete(masters: &[Master], group: &str, consent: Consent, output: Output) -> Result<()> {
    let summary = view::Summary::of(masters, group).await?;
    let (lag, clients) = (count(summary.lag, "unconsumed message"), count(summary.clients.len(), "running client"));
    consent.ask(format_args!("This deletes {group} and its offsets. It has {lag} and {clients}."), group)?;
    for master in masters {
        let deletion = Command::request(request::DELETE_SUBSCRIPTIONGROUP).with_field("groupName", group);
        // Apache 4 and 5 name the field differently.
        master
            .server
            .call_ok(deletion.with_field("cleanOffset", true).with_field("removeOffset", true))
            .await
            .with_context(|| master.name().to_owned())?;
    }
    let sets: Vec<_> = masters.iter().map(Master::name).collect();
    output.print(&json!({"group": group, "deleted": sets}), || format!("Deleted {group} on {}", list(&sets)))
}
