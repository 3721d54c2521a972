//! How the set is doing, as the operator asks it, and the stage that the operator then chooses.

use gantry_daemon::config::Source;
use gantry_protocol::scaling::{Stage, StageOrder, Survey, is_live_key, is_pinned, to_json};
use gantry_protocol::{Command, Perm};

use super::{Context, own_body, with_body};
use crate::catalog::Change;
use crate::config::BrokerConfig;
use crate::node::{Node, blocking, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::reload::differences;
use crate::scaling::{Phase, backlog};
use crate::stats::meter::TICK_MS;

const MOST_PINNED: usize = 10;
const MAX_CONFIG_BYTES: usize = 1 << 20;
const MAX_ADDRESS_BYTES: usize = 300;

pub async fn survey(Context { node, .. }: Context, request: Command) -> Answer {
    let (term, now_ms) = (node.term()?, now_ms());
    let Phase { stage, since_ms, heir } = node.store().machine().phase.clone();
    let (sent, space) = (node.stats.meters.lock().put.window(TICK_MS, now_ms), node.store().space()?);
    let judged = if request.body.is_empty() { Ok(false) } else { differs_in_live_keys(&node, &request.body) };
    let mut survey = Survey {
        stage,
        stage_age_ms: (now_ms - since_ms).max(0) as u64,
        heir,
        members: node.roster.lock().len(),
        pinned: Vec::new(),
        blockers: Vec::new(),
        messages_per_second: sent.rate(|it| it.messages),
        bytes_per_second: sent.rate(|it| it.bytes),
        disk_bytes: space.total,
        free_bytes: space.free,
        config_pending: judged == Ok(true),
        config_problem: judged.err(),
    };
    survey.pinned = pinned(&node);
    if survey.heir.is_some() {
        // The set may be deleted on this answer, so it must not come from a master that has been deposed.
        term.confirm().await?;
        let live = node.live();
        survey.blockers = blocking(move || backlog::blockers(&term, &live.config)).await;
    }
    with_body(to_json(&survey))
}

fn pinned(node: &Node) -> Vec<String> {
    let catalog = node.store().machine();
    let topics = catalog.topics.values().filter(|topic| topic.config.perm.contains(Perm::WRITE));
    let pinned = topics.filter(|topic| is_pinned(&topic.config, topic.was_locked));
    pinned.take(MOST_PINNED).map(|topic| topic.config.topic_name.clone()).collect()
}

fn differs_in_live_keys(node: &Node, file: &[u8]) -> Result<bool, String> {
    if file.len() > MAX_CONFIG_BYTES {
        return Err(format!("the config has more than {MAX_CONFIG_BYTES} bytes"));
    }
    let mut source = Source::default();
    let loaded = source.add_bytes("broker.conf", file).and_then(|()| source.load::<BrokerConfig>());
    let wanted = loaded.map_err(|error| format!("{:.1000}", error.to_string()))?.config;
    Ok(differences(&node.journal.file_config(), &wanted).any(|(key, _)| is_live_key(key)))
}

pub async fn set_stage(Context { node, .. }: Context, request: Command) -> Answer {
    let StageOrder { stage, heir } = own_body(&request.body)?;
    let is_address = |text: &str| {
        text.len() <= MAX_ADDRESS_BYTES && text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
    };
    match (stage, heir.as_deref()) {
        (Stage::Open | Stage::Joining, Some(_)) => return Err(Refusal::invalid("only a leaving set has an heir")),
        (Stage::Draining, None) => return Err(Refusal::invalid("a draining set needs an heir")),
        (_, Some(heir)) if !is_address(heir) => return Err(Refusal::invalid("the heir must be given as host:port")),
        _ => {}
    }
    let (term, was) = (node.term()?, node.store().machine().phase.clone());
    let phase = Phase { stage, since_ms: if stage == was.stage { was.since_ms } else { now_ms() }, heir };
    if phase != was {
        tracing::info!(?stage, heir = ?phase.heir, "this set enters another stage");
        term.commit(Change::Phase(phase)).await?;
        node.routes_published().await;
    }
    Ok(Command::success())
}
