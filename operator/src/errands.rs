//! Carries out what a plan asks of the brokers. Each errand starts from what they hold now, so it can be repeated.

use gantry_protocol::scaling::Inventory;

use crate::Error;
use crate::inheritance::{bequest, seed};
use crate::masters::Master;
use crate::member::Member;
use crate::names::Set;
use crate::observed::Observed;
use crate::plan::{Copying, Errand};

pub async fn run(member: &Member, observed: &Observed, Errand { set, copying, then }: &Errand) -> Result<(), Error> {
    let master = Master::of(member, observed, set).await?;
    match copying {
        Some(Copying::From(sources)) => {
            // Its own first: a topic that is made on every set in between must not look like a leftover.
            let own = master.inventory().await?;
            master.amend(&seed(&inventories(member, observed, sources).await?, &own)).await?;
        }
        Some(Copying::To(stayers)) => {
            let amendment = bequest(&master.inventory().await?, &inventories(member, observed, stayers).await?);
            if let Some(heir) = stayers.first() {
                Master::of(member, observed, heir).await?.amend(&amendment).await?;
            }
        }
        None => {}
    }
    match then {
        Some(order) => master.enter(order).await,
        None => Ok(()),
    }
}

async fn inventories(member: &Member, observed: &Observed, sets: &[Set]) -> Result<Vec<Inventory>, Error> {
    let mut all = Vec::new();
    for set in sets {
        all.push(Master::of(member, observed, set).await?.inventory().await?);
    }
    Ok(all)
}
