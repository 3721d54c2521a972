//! `gantry restore`. It deletes nothing, and can be repeated.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::file::{Contents, Offsets, Saved, is_standard_stream};
use super::plan::{self, Item, State};
use super::{Part, Scope, put, take};
use crate::exit::Exit;
use crate::group::require_exact_resets;
use crate::moment::Moment;
use crate::output::units::{count, list, time};
use crate::output::{Consent, Output, Table, safe};
use crate::reach::{AT_ONCE, Master, Reach, Target};

/// Of each list, in text.
const MOST_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Restore {
    /// A file of `gantry backup`, or - for standard input
    file: PathBuf,
    /// Also replace what exists and differs, which moves groups back to their saved offsets
    #[arg(long)]
    overwrite: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Give a set the offsets and topics that the file has under another name. There may be several
    #[arg(long, value_name = "SAVED=SET", value_parser = two_names)]
    rename: Vec<(String, String)>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

fn two_names(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(saved, set)| (saved.to_owned(), set.to_owned())).ok_or("use SAVED=SET")
}

/// A topic on two sets counts twice.
#[derive(Default, Serialize)]
struct Counts {
    created: usize,
    replaced: usize,
    same: usize,
    kept: usize,
    failed: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    dry_run: bool,
    #[serde(flatten)]
    counts: BTreeMap<Part, Counts>,
    /// What exists with other settings.
    different: Vec<String>,
    failures: Vec<String>,
    notes: Vec<String>,
}

type Step<'a> = (&'a Master, State, Item);

pub async fn restore(arguments: Restore) -> Result<()> {
    let Restore { file, overwrite, dry_run, rename, scope, consent, output, target } = arguments;
    if overwrite && !dry_run && is_standard_stream(&file) && !consent.is_given() {
        return Err(Exit::Usage.because("the file is on standard input, so --overwrite needs --yes"));
    }
    let (mut saved, reach) = (Saved::read(&file)?, Reach::open(target).await?);
    let masters = reach.masters_named(&scope.sets).await?;
    rename_sets(&mut saved, &rename, &masters)?;
    let mut report = Report { dry_run, ..Report::default() };
    let mut steps = compare(&reach, &masters, &saved, &scope, &mut report.notes).await?;
    steps.retain(|(master, state, item)| report.admit(master, *state, item, overwrite));
    if !dry_run {
        let resets = |master: &&Master| {
            steps.iter().any(|(at, state, item)| {
                at.name() == master.name() && *state == State::Different && item.part() == Part::Offsets
            })
        };
        for master in masters.iter().filter(resets) {
            require_exact_resets(master).await?;
        }
        if overwrite && !report.different.is_empty() {
            let taken = time(saved.taken_ms);
            consent.ask(format_args!("This puts back as it was at {taken}:{}", lines(&report.different)), "yes")?;
        }
        carry_out(steps, &mut report).await;
    }
    output.print(&report, || report.text(overwrite))?;
    match report.failures.len() {
        0 => Ok(()),
        failed => bail!("{} failed, and the rest is restored; it is safe to run this again", count(failed, "item")),
    }
}

fn rename_sets(saved: &mut Saved, renames: &[(String, String)], masters: &[Master]) -> Result<()> {
    let mut moved = Vec::new();
    for (old, new) in renames {
        if masters.iter().all(|master| master.name() != new) {
            let known = list(masters.iter().map(Master::name));
            return Err(Exit::NotFound.because(format_args!("there is no set {new}, only {known}")));
        }
        let lacking = || Exit::NotFound.because(format_args!("the file has no set {old}"));
        moved.push((new, saved.sets.remove(old).ok_or_else(lacking)?));
    }
    for (new, contents) in moved {
        if saved.sets.insert(new.clone(), contents).is_some() {
            return Err(Exit::Usage.because(format_args!("two sets of the file would be {new}")));
        }
    }
    Ok(())
}

async fn compare<'a>(
    reach: &Reach,
    masters: &'a [Master],
    saved: &Saved,
    scope: &Scope,
    notes: &mut Vec<String>,
) -> Result<Vec<Step<'a>>> {
    let mut wanted = plan::share_out(&saved.sets, &Vec::from_iter(masters.iter().map(Master::name)));
    let homeless = saved.sets.iter().filter(|(name, set)| !wanted.contains_key(*name) && !set.offsets.is_empty());
    if let names @ [_, ..] = &Vec::from_iter(homeless.map(|(name, _)| name).filter(|_| scope.has(Part::Offsets)))[..] {
        notes.push(format!("The offsets of {} are left out: no set here has that name (see --rename).", list(names)));
    }
    let mut steps = Vec::new();
    for master in masters {
        let mut wanted = wanted.remove(master.name()).unwrap_or_default();
        // Reading users takes rights that a file without any has no need of.
        let without =
            Vec::from_iter(wanted.users.is_empty().then_some(Part::Users).into_iter().chain(scope.without.clone()));
        let mut present = take::contents(reach, master, &without).await?;
        if scope.has(Part::Offsets) {
            drop_orphans(&mut wanted, &present, scope);
            if let lowered @ 1.. = lower_to_backup(master, &mut wanted.offsets, &present, saved.taken_ms).await? {
                let (lowered, set) = (count(lowered, "offset"), master.name());
                notes.push(format!(
                    "{set} lacks messages that were consumed. So as to skip no others, {lowered} had to be lowered."
                ));
            }
        }
        for (name, user) in &mut wanted.users {
            take::sort_policies(user);
            if let Some(present) = present.users.get_mut(name).filter(|it| it.password.reveal().is_empty()) {
                present.password = user.password.clone();
                notes.push("Without --cluster-key, the passwords of users that exist are not compared.".to_owned());
            }
        }
        let items = plan::compare(wanted, &present).into_iter().filter(|(_, item)| scope.has(item.part()));
        steps.extend(items.map(|(state, item)| (master, state, item)));
    }
    notes.sort();
    notes.dedup();
    Ok(steps)
}

/// Brokers keep the offsets of topics, queues and groups that have gone, but would take none.
fn drop_orphans(wanted: &mut Contents, present: &Contents, scope: &Scope) {
    let Contents { topics, groups, offsets, .. } = wanted;
    offsets
        .retain(|name, _| !scope.has(Part::Groups) || groups.contains_key(name) || present.groups.contains_key(name));
    for (topic, queues) in offsets.values_mut().flatten().filter(|_| scope.has(Part::Topics)) {
        let most = topics.get(topic).or(present.topics.get(topic)).map_or(0, |config| config.queues());
        queues.retain(|queue, _| *queue < most);
    }
}

/// No group can have consumed what was stored after the backup, so an offset beyond that is from another life of the
/// queue, and would skip messages. Returns how many it has lowered.
async fn lower_to_backup(master: &Master, offsets: &mut Offsets, present: &Contents, taken_ms: i64) -> Result<usize> {
    let mut queues = Vec::new();
    for (group, topics) in offsets {
        for (topic, offsets) in topics {
            let changed =
                offsets.iter_mut().filter(|(id, offset)| present.offset(group, topic, **id) != Some(**offset));
            queues.extend(changed.map(|(id, offset)| (topic, *id, offset)));
        }
    }
    let lowered = stream::iter(queues).map(|(topic, queue, offset)| async move {
        let held = master.held(topic, queue).await?;
        let limit = Moment::At(taken_ms.saturating_add(1)).offset(&master.server, topic, queue, held.clone()).await?;
        let was = std::mem::replace(offset, limit.min(*offset).max(held.start).min(held.end));
        anyhow::Ok(usize::from(*offset < was))
    });
    lowered.buffered(AT_ONCE).try_fold(0, async |sum, one| Ok(sum + one)).await
}

async fn carry_out(mut steps: Vec<Step<'_>>, report: &mut Report) {
    let turn = |(_, _, item): &Step<'_>| item.turn();
    steps.sort_by_key(turn);
    for together in steps.chunk_by(|one, next| turn(one) == turn(next)) {
        let puts = stream::iter(together).map(|(master, _, item)| put(master, item));
        let outcomes: Vec<_> = puts.buffered(AT_ONCE).collect().await;
        for ((master, state, item), outcome) in together.iter().zip(outcomes) {
            let Err(error) = outcome else { continue };
            let counts = report.counts.entry(item.part()).or_default();
            *(if *state == State::Missing { &mut counts.created } else { &mut counts.replaced }) -= 1;
            counts.failed += 1;
            report.failures.push(format!("{} on {}: {error:#}", item.name(), master.name()));
        }
    }
}

impl Report {
    /// Counts an item, and says whether it is to be written.
    fn admit(&mut self, master: &Master, state: State, item: &Item, overwrite: bool) -> bool {
        let counts = self.counts.entry(item.part()).or_default();
        let (counter, is_written) = match state {
            State::Missing => (&mut counts.created, true),
            State::Same => (&mut counts.same, false),
            State::Different if overwrite => (&mut counts.replaced, true),
            State::Different => (&mut counts.kept, false),
        };
        *counter += 1;
        self.different.extend((state == State::Different).then(|| format!("{} on {}", item.name(), master.name())));
        is_written
    }

    fn text(&self, overwrite: bool) -> String {
        let mut table = Table::new("PART >CREATED >REPLACED >SAME >KEPT >FAILED");
        for (part, Counts { created, replaced, same, kept, failed }) in &self.counts {
            table.row(&[&format!("{part:?}").to_lowercase(), created, replaced, same, kept, failed]);
        }
        let mut parts = vec![table.to_string()];
        let heading =
            if overwrite { "To be replaced:" } else { "Kept, although the file differs (--overwrite replaces them):" };
        if !self.different.is_empty() && (self.dry_run || !overwrite) {
            parts.push(format!("{heading}{}", lines(&self.different)));
        }
        parts.extend((!self.failures.is_empty()).then(|| format!("FAILED:{}", lines(&self.failures))));
        parts.extend(self.notes.iter().map(|note| safe(note)));
        parts.extend(self.dry_run.then(|| "This was a dry run, and nothing was changed.".to_owned()));
        parts.join("\n\n")
    }
}

fn lines(items: &[String]) -> String {
    let more = items.len().checked_sub(MOST_SHOWN + 1).map(|more| format!("and {} more; -o json lists all", more + 1));
    items.iter().take(MOST_SHOWN).chain(&more).map(|item| format!("\n  {}", safe(item))).collect()
}
