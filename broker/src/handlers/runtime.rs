//! The runtime info and the statistics, under the names that Apache's tools and exporter read.

use gantry_protocol::body::KvTable;
use gantry_protocol::{Command, VERSION, VERSION_NAME};
use serde_json::json;

use super::{Context, json};
use crate::connection::MAX_OPEN_REQUESTS;
use crate::held::LEVEL_TOPIC;
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::stats::meter::{Amount, DAY_MS, HOUR_MS, MINUTE_MS, Meter, TICK_MS};
use crate::timers::Lane;

#[derive(Default)]
struct Facts(KvTable);

impl Facts {
    fn add(&mut self, key: impl Into<String>, value: impl ToString) {
        self.0.table.insert(key.into(), value.to_string());
    }
}

pub async fn info(Context { node, .. }: Context) -> Answer {
    let mut facts = Facts::default();
    let seconds = (now_ms() - node.started_ms) / 1000;
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    facts.add("runtime", format_args!("[ {days} days, {hours} hours, {minutes} minutes, {} seconds ]", seconds % 60));
    facts.add("bootTimestamp", node.started_ms);
    facts.add("brokerVersion", VERSION);
    facts.add("brokerVersionDesc", VERSION_NAME);
    facts.add("gantryVersion", env!("CARGO_PKG_VERSION"));
    facts.add("brokerActive", node.readiness().is_ok());
    facts.add("role", if node.replica.standing().borrow().epoch_led().is_some() { "master" } else { "slave" });
    facts.add("unreadyReason", node.readiness().err().unwrap_or_default());
    facts.add("enoughReplicas", node.term().ok().is_none_or(|term| term.progress().enough_replicas));
    facts.add("replicationAddress", node.config.replication_address());
    facts.add("groupMembers", node.roster.lock().len());
    facts.add("earliestMessageTimeStamp", node.on_disk(|store| store.earliest_stored_ms()).await?.unwrap_or(-1));
    add_log(&node, &mut facts)?;
    add_traffic(&node, &mut facts);
    add_backlogs(&node, &mut facts);
    add_held(&node, &mut facts);
    // Gantry has no such things, but tools fail without them.
    for key in [
        "dispatchMaxBuffer",
        "timerOffsetBehind",
        "pageCacheLockTimeMills",
        "remainTransientStoreBufferNumbs",
        "startAcceptSendRequestTimeStamp",
    ] {
        facts.add(key, 0);
    }
    json(&facts.0)
}

fn add_log(node: &Node, facts: &mut Facts) -> Result<(), Refusal> {
    let (extent, space) = (node.store().extent(), node.store().space()?);
    facts.add("commitLogMinOffset", extent.start);
    facts.add("commitLogMaxOffset", extent.end);
    facts.add("commitLogCommittedOffset", extent.committed);
    facts.add("commitLogSyncedOffset", extent.synced);
    facts.add("dispatchBehindBytes", extent.end.since(extent.committed));
    facts.add("remainHowManyDataToFlush", format_args!("{} B", extent.end.since(extent.synced)));
    let used = format!("{:.2}", 1.0 - space.free as f64 / space.total.max(1) as f64);
    facts.add("commitLogDiskRatio", &used);
    facts.add("consumeQueueDiskRatio", used);
    facts.add("diskHeadroomBytes", node.store().headroom(space));
    facts.add("diskMaxUsedSpaceRatio", node.live().config.disk_max_used_percent);
    let gibibytes = |bytes| bytes as f64 / f64::from(1 << 30);
    facts.add(
        "commitLogDirCapacity",
        format_args!("Total : {:.3} GiB, Free : {:.3} GiB.", gibibytes(space.total), gibibytes(space.free)),
    );
    for slave in node.replica.slaves() {
        facts.add(format!("slaveLagBytes.{}", slave.replica), slave.lag_bytes);
    }
    Ok(())
}

fn add_traffic(node: &Node, facts: &mut Facts) {
    let (logged, now_ms) = (node.store().machine().totals, now_ms());
    let meters = node.stats.meters.lock();
    let totals = logged.plus(meters.unlogged(), now_ms);
    for (when, tally) in [
        ("YesterdayMorning", totals.yesterday_morning),
        ("TodayMorning", totals.today_morning),
        ("TodayNow", totals.now),
    ] {
        facts.add(format!("msgPutTotal{when}"), tally.put);
        facts.add(format!("msgGetTotal{when}"), tally.got);
    }
    let rates = |meters: &[&Meter], pick: fn(Amount) -> u64| {
        let rate = |span_ms| meters.iter().map(|meter| meter.window(span_ms, now_ms).rate(pick)).sum::<f64>();
        format!("{:.2} {:.2} {:.2}", rate(TICK_MS), rate(MINUTE_MS), rate(10 * MINUTE_MS))
    };
    facts.add("putTps", rates(&[&meters.put], |it| it.messages));
    facts.add("getFoundTps", rates(&[&meters.got], |it| it.requests));
    facts.add("getMissTps", rates(&[&meters.missed], |it| it.requests));
    facts.add("getTotalTps", rates(&[&meters.got, &meters.missed], |it| it.requests));
    // The second is how 4.x spells it.
    for key in ["getTransferredTps", "getTransferedTps"] {
        facts.add(key, rates(&[&meters.got], |it| it.messages));
    }
    let put = meters.put.total;
    facts.add("putMessageTimesTotal", put.messages);
    facts.add("putMessageSizeTotal", put.bytes);
    facts.add("putMessageAverageSize", format_args!("{:.1}", put.bytes as f64 / put.messages.max(1) as f64));
    facts.add("putMessageFailedTimes", meters.refused_sends);
    facts.add("unconsumedMessagesDeleted", meters.unconsumed_deleted);
    facts.add("putMessageEntireTimeMax", meters.put_latencies.longest_ms);
    facts.add("putMessageDistributeTime", meters.put_latencies.distribution());
    facts.add("putLatency99", meters.put_latencies.quantile(0.99));
    facts.add("putLatency999", meters.put_latencies.quantile(0.999));
    facts.add("getMessageEntireTimeMax", meters.longest_read_ms);
}

fn add_backlogs(node: &Node, facts: &mut Facts) {
    for (name, backlog) in [("send", &node.stats.sends), ("pull", &node.stats.pulls), ("query", &node.stats.queries)] {
        facts.add(format!("{name}ThreadPoolQueueSize"), backlog.requests());
        facts.add(format!("{name}ThreadPoolQueueHeadWaitTimeMills"), backlog.longest_wait_ms());
        facts.add(format!("{name}ThreadPoolQueueCapacity"), MAX_OPEN_REQUESTS);
    }
}

fn add_held(node: &Node, facts: &mut Facts) {
    for (queue_id, range) in node.store().queue_ranges(LEVEL_TOPIC) {
        let delivered = node.store().machine().timers.floor(Lane::Level(queue_id));
        facts.add(format!("scheduleMessageOffset_{}", queue_id + 1), format_args!("{delivered},{}", range.end));
    }
    let term = node.term().ok();
    facts.add("timerCongestNum", term.as_ref().map_or(0, |term| term.timers.pending()));
    facts.add("timerReadBehind", term.as_ref().map_or(0, |term| term.timers.late_ms(now_ms()) / 1000));
    facts.add("openTransactions", term.map_or(0, |term| term.transactions.open_count()));
}

pub fn statistic(node: &Node, request: &Command) -> Answer {
    let (name, key): (&str, &str) = (request.fields.required("statsName")?, request.fields.required("statsKey")?);
    let meters = node.stats.meters.lock();
    let (topic, group) = key.split_once('@').unwrap_or_default();
    let is_cluster = key == node.config.cluster_name;
    let (subject, unit) = name.rsplit_once('_').unwrap_or_default();
    let meter = match subject {
        "TOPIC_PUT" => meters.topic_put.get(key),
        "GROUP_GET" => meters.group_got.get(topic).and_then(|groups| groups.get(group)),
        "SNDBCK_PUT" => meters.sent_back.get(topic).and_then(|groups| groups.get(group)),
        "BROKER_PUT" => is_cluster.then_some(&meters.put),
        "BROKER_GET" => is_cluster.then_some(&meters.got),
        _ => None,
    };
    let (meter, pick): (_, fn(Amount) -> u64) = match (meter, unit) {
        (Some(meter), "NUMS") => (meter, |it| it.messages),
        (Some(meter), "SIZE") => (meter, |it| it.bytes),
        // The exporter knows this code to mean that nothing has happened yet.
        _ => return Err(Refusal::failed(format_args!("the stats {name:.80?} of {key:.600?} do not exist"))),
    };
    let item = |span_ms| {
        let window = meter.window(span_ms, now_ms());
        let sum = pick(window.amount);
        json!({"sum": sum, "tps": window.rate(pick), "avgpt": sum as f64 / window.amount.requests.max(1) as f64})
    };
    json(&json!({"statsMinute": item(MINUTE_MS), "statsHour": item(HOUR_MS), "statsDay": item(DAY_MS)}))
}
