//! `gantry switchover` and `gantry promote`. They ask the operator, as an annotation by hand would, and see it through.

mod order;

use anyhow::{Context, Result, anyhow, bail};
use gantry_operator::cluster::RequestKind;
use gantry_operator::crd::SetStatus;
use gantry_operator::names::ordinal;
use gantry_replication::{LogRank, OrderError, ReplicaId, Risk};
use serde_json::json;

use self::order::{Order, record_of};
use crate::exit::Exit;
use crate::output::units::list;
use crate::output::{Consent, Output};
use crate::reach::{Kubernetes, Reach, Target};

#[derive(clap::Args)]
pub struct Switchover {
    /// The pod that is to lead, or a set, whose best replica is then chosen [default: the only set]
    #[arg(value_name = "POD|SET")]
    whom: Option<String>,
    /// Give up after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Promote {
    /// Accept that acknowledged messages may be lost. Without it, nothing is done but to say which
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    choice: Switchover,
}

pub async fn switch_over(Switchover { whom, timeout, output, target }: Switchover) -> Result<()> {
    let reach = Reach::open(target).await?;
    let kubernetes = in_kubernetes(&reach)?;
    let (set, named) = choose(kubernetes, whom.as_deref()).await?;
    let record = record_of(kubernetes, &set.name).await?;
    let no_heir = || format!("no slave of {} is in sync under a master; see `gantry status`", set.name);
    let heir = named.or(record.heirs().first().copied()).with_context(no_heir)?;
    let (pod, previous) = (pod_name(&set, heir), record.master.map(|master| pod_name(&set, master)));
    let epoch = match record.with_handover(heir) {
        Err(OrderError::AlreadyMaster) => record.epoch,
        Err(why) => bail!("{pod} cannot take over: {why}"),
        Ok(_) => Order { kind: RequestKind::Switchover, set: &set.name, pod: &pod }.give(kubernetes, timeout).await?,
    };
    let outcome = json!({"set": set.name, "master": pod, "previousMaster": previous, "epoch": epoch});
    output.print(&outcome, || match previous.filter(|previous| *previous != pod) {
        Some(previous) => format!("{pod} has taken over from {previous}, in epoch {epoch}"),
        None => format!("{pod} is the master already"),
    })
}

pub async fn promote(Promote { force, consent, choice }: Promote) -> Result<()> {
    let Switchover { whom, timeout, output, target } = choice;
    let reach = Reach::open(target).await?;
    let kubernetes = in_kubernetes(&reach)?;
    let (set, named) = choose(kubernetes, whom.as_deref()).await?;
    let risk = risk_of_forcing(kubernetes, &set, named).await?;
    let (pod, passed_over) = (pod_name(&set, risk.replica), risk.passes_over.iter().map(|it| pod_name(&set, *it)));
    let passed_over: Vec<_> = passed_over.collect();
    let warning = warning(&pod, risk.keeps, &passed_over);
    if !force {
        crate::output::note(&warning);
        return Err(Exit::Usage.because("nothing was changed; --force accepts this"));
    }
    consent.ask(&warning, &pod)?;
    // A person may think for long, and the set may heal meanwhile.
    if risk_of_forcing(kubernetes, &set, Some(risk.replica)).await? != risk {
        bail!("the set has changed meanwhile, so nothing was forced; look again");
    }
    let epoch = Order { kind: RequestKind::ForcePromote, set: &set.name, pod: &pod }.give(kubernetes, timeout).await?;
    let forced = record_of(kubernetes, &set.name).await.ok().and_then(|record| record.forced);
    let kept = forced.filter(|forced| forced.epoch == epoch).map_or(risk.keeps.end, |forced| forced.kept.end);
    let outcome = json!({"set": set.name, "master": pod, "epoch": epoch, "keptUpTo": kept, "passedOver": passed_over});
    output
        .print(&outcome, || format!("{pod} is the master, in epoch {epoch}. What came after log offset {kept} is lost"))
}

async fn risk_of_forcing(kubernetes: &Kubernetes, set: &SetStatus, named: Option<ReplicaId>) -> Result<Risk> {
    let record = record_of(kubernetes, &set.name).await?;
    for member in record.in_sync_replicas().into_iter().map(|member| pod_name(set, member)) {
        if kubernetes.is_ready(&member).await? {
            bail!("{member} has every message and is ready, so no force is needed; see `gantry switchover`");
        }
    }
    match named {
        Some(replica) => {
            record.risk_of_forcing(replica).map_err(|why| anyhow!("{} cannot be forced: {why}", pod_name(set, replica)))
        }
        None => record.force_candidates().into_iter().next().context("no replica can be forced; see `gantry status`"),
    }
}

fn warning(pod: &str, keeps: LogRank, passed_over: &[String]) -> String {
    let loss = if keeps == LogRank::default() {
        format!("The log of {pod} is EMPTY. Every message, topic, group and offset of the set will be lost.")
    } else {
        format!(
            "The log of {pod} ends at offset {} in epoch {}. All that was acknowledged after that will be LOST:\n\
             messages, and changes to topics, groups and offsets.",
            keeps.end, keeps.last_epoch
        )
    };
    match list(passed_over).as_str() {
        "" => loss,
        others => format!(
            "{loss}\nOnly {others} can know how much that is, and will drop it on returning.\n\
             If you can bring {others} back, nothing is lost. If not, make sure that it is dead, not just cut off."
        ),
    }
}

fn in_kubernetes(reach: &Reach) -> Result<&Kubernetes> {
    let why = "masters are elected through Kubernetes, so this needs a kube context and no nameserver address";
    reach.kubernetes().ok_or_else(|| Exit::Usage.because(why))
}

/// The set that is meant, and the replica if one is named.
async fn choose(kubernetes: &Kubernetes, whom: Option<&str>) -> Result<(SetStatus, Option<ReplicaId>)> {
    let mut sets = kubernetes.cluster().await?.status.unwrap_or_default().sets;
    let names = list(sets.iter().map(|set| &set.name));
    let Some(whom) = whom else {
        let only = sets.pop().filter(|_| sets.is_empty());
        return only.map(|set| (set, None)).ok_or_else(|| Exit::Usage.because(format_args!("name a set: {names}")));
    };
    let set = sets.into_iter().find(|set| set.name == whom || set.replicas.iter().any(|it| it.name == whom));
    let set =
        set.ok_or_else(|| Exit::NotFound.because(format_args!("{whom} is none of {names}, nor a pod of them")))?;
    let replica = ordinal(&set.name, whom).map(ReplicaId);
    Ok((set, replica))
}

fn pod_name(set: &SetStatus, replica: ReplicaId) -> String {
    format!("{}-{replica}", set.name)
}
