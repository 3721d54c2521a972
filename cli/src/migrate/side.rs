//! The replica sets that are left, and those that take over.

use anyhow::Result;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use gantry_protocol::body::BrokerData;

use crate::backup::{self, Contents, Item, Part};
use crate::exit::Exit;
use crate::output::units::list;
use crate::reach::{AT_ONCE, Master, Reach};

pub struct Sides<'a> {
    pub reach: &'a Reach,
    pub old: Side<'a>,
    pub new: Side<'a>,
}

pub struct Side<'a> {
    reach: &'a Reach,
    /// As the user gave it.
    pub name: String,
    pub masters: Vec<Master>,
}

impl<'a> Sides<'a> {
    pub async fn find(reach: &'a Reach, from: &[String], to: &[String]) -> Result<Self> {
        let sets = reach.sets(&reach.nameserver().await?).await?;
        let is_called = |set: &BrokerData, name: &String| *name == set.cluster || *name == set.broker_name;
        if let Some(name) = from.iter().chain(to).find(|name| !sets.iter().any(|set| is_called(set, name))) {
            let known = list(sets.iter().map(|set| format!("{} of {}", set.broker_name, set.cluster)));
            return Err(Exit::NotFound.because(format_args!("the nameserver knows no {name}, only: {known}")));
        }
        let is_in = |set: &BrokerData, names: &[String]| names.iter().any(|name| is_called(set, name));
        if let Some(set) = sets.iter().find(|set| is_in(set, from) && is_in(set, to)) {
            return Err(Exit::Usage.because(format_args!("{} is on both sides", set.broker_name)));
        }
        let side = async |names: &[String]| {
            let masters = sets.iter().filter(|set| is_in(set, names)).map(|set| reach.master(set.clone()));
            anyhow::Ok(Side { reach, name: names.join(","), masters: try_join_all(masters).await? })
        };
        Ok(Self { reach, old: side(from).await?, new: side(to).await? })
    }
}

impl Side<'_> {
    /// What each of its sets has, in the order of the masters.
    pub async fn read(&self, without: &[Part]) -> Result<Vec<Contents>> {
        try_join_all(self.masters.iter().map(|master| backup::contents(self.reach, master, without))).await
    }

    /// Each item comes with the index of its set. Topics are written before the groups and offsets that need them.
    pub async fn write(&self, items: &[(usize, Item)]) -> Result<()> {
        let mut items = Vec::from_iter(items);
        items.sort_by_key(|(_, item)| item.turn());
        for together in items.chunk_by(|one, next| one.1.turn() == next.1.turn()) {
            let puts = stream::iter(together).map(|(set, item)| self.put(*set, item));
            puts.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn put(&self, set: usize, item: &Item) -> Result<()> {
        let master = &self.masters[set];
        let put = backup::put(master, item).await;
        put.map_err(|error| {
            error.context(format!("{} on {}; it is safe to run this again", item.name(), master.name()))
        })
    }
}
