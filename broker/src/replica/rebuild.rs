//! An elected replica whose store is damaged sets it aside and copies its master's.
//!
//! A damaged store may still hold the only copy of something. So it is moved only while the record names another
//! member, and deleted only once a master has supplied its replacement.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use gantry_replication::ReplicaId;
use gantry_store::{Space, Store, StoreError, StoreOptions};

use super::lease::LeaseClient;
use super::{Replica, ReplicaError, Standing};
use crate::catalog::Catalog;
use crate::config::BrokerConfig;
use crate::node::blocking;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Each try at a handover holds writes.
const PAUSE_WHILE_DAMAGED: Duration = Duration::from_secs(5);

/// Opens the store, or an empty one in place of a damaged one that its set can do without.
pub async fn open_store(config: &BrokerConfig, options: StoreOptions) -> Result<Store<Catalog>, ReplicaError> {
    let open = || on_store_dir(config, move |dir| Store::<Catalog>::open(dir, options));
    let (Some(lease), Some(replica)) = (&config.election_lease, config.replica_id.map(ReplicaId)) else {
        return Ok(open().await?);
    };
    let read_record = async || LeaseClient::new(lease).await.map_err(|error| error.to_string())?.peek().await;
    let damage = match open().await {
        Ok(store) => match blocking(move || (store.find_damage(), store)).await {
            // A member serves what it can, and leaves `inSync` in good order first: see `give_way_if_damaged`.
            (Ok(Some(damage)), _)
                if read_record().await.is_ok_and(|record| !record.is_blank() && record.member(replica).is_none()) =>
            {
                damage
            }
            (_, store) => return Ok(store),
        },
        Err(damage @ (StoreError::Damaged { .. } | StoreError::DamagedFile { .. })) => match read_record().await {
            Ok(record) if record.has_member_besides(replica) => damage,
            Ok(_) => return Err(ReplicaError::OnlyCopyDamaged(damage)),
            Err(cause) => return Err(ReplicaError::DamagedWithoutLease { damage, cause }),
        },
        Err(error) => return Err(error.into()),
    };
    let Some(aside) = on_store_dir(config, |dir| gantry_store::set_aside(dir, &["config"])).await? else {
        return Err(damage.into());
    };
    tracing::error!(?aside, "setting the store aside, to rebuild it from the master: {damage}");
    Ok(open().await?)
}

impl Replica {
    /// Returns once the log has proved damaged and another replica leads. This one should then stop.
    ///
    /// A master that has nobody to hand over to goes on serving what it can.
    pub async fn give_way_if_damaged(&self) -> ReplicaError {
        let mut standing = self.standing();
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let journal = self.driver.journal.clone();
            if !journal.store().may_be_damaged() {
                continue;
            }
            let damage = match blocking(move || journal.store().find_damage()).await {
                Ok(Some(damage)) => damage,
                Ok(None) => continue,
                Err(error) => {
                    self.driver.complaints.warn(format_args!("cannot check the log for damage: {error}"));
                    continue;
                }
            };
            self.driver.complaints.warn(format_args!("this replica will rebuild as soon as another leads: {damage}"));
            self.driver.step(|machine, now| _ = machine.hand_over(now, None));
            let follows = standing.wait_for(|standing| matches!(standing, Standing::Slave { master_alive: true, .. }));
            if tokio::time::timeout(PAUSE_WHILE_DAMAGED, follows).await.is_ok() {
                return ReplicaError::MustRebuild(damage);
            }
        }
    }

    /// Deletes what [`open_store`] has set aside, when its time has come.
    pub async fn discard_damaged_copies(&self, config: &BrokerConfig) -> Infallible {
        let copies = on_store_dir(config, gantry_store::set_aside_copies).await.unwrap_or_default();
        for copy in copies {
            loop {
                let journal = self.driver.journal.clone();
                let (space, end) = blocking(move || (journal.store().space(), journal.store().extent().end)).await;
                if space.is_ok_and(|space| may_discard(&self.driver.standing.borrow(), end.0 > 0, space)) {
                    break;
                }
                tokio::time::sleep(CHECK_INTERVAL).await;
            }
            blocking(move || match std::fs::remove_dir_all(&copy) {
                Ok(()) => tracing::info!(?copy, "deleted the damaged store, which the master's has replaced"),
                Err(error) => tracing::warn!(?copy, %error, "cannot delete the damaged store"),
            })
            .await;
        }
        std::future::pending().await
    }
}

/// The old copy goes when the new one is whole, or else when it takes the room that the new one needs.
fn may_discard(standing: &Standing, has_begun_to_copy: bool, space: Space) -> bool {
    match standing {
        Standing::Slave { in_sync: true, .. } => true,
        Standing::Slave { master_alive: true, .. } => has_begun_to_copy && space.free < space.total / 50,
        _ => false,
    }
}

async fn on_store_dir<T: Send + 'static>(config: &BrokerConfig, work: impl FnOnce(&Path) -> T + Send + 'static) -> T {
    let dir = config.store_dir.clone();
    blocking(move || work(&dir)).await
}

#[cfg(test)]
mod tests {
    use gantry_protocol::Epoch;

    use super::*;

    #[test]
    fn a_damaged_copy_stays_until_a_master_has_replaced_it_or_needs_its_room() {
        let slave = |in_sync, master_alive| Standing::Slave {
            broker_id: 1,
            in_sync,
            master_address: None,
            master_alive,
            term: None,
        };
        let (roomy, full) = (Space { total: 1000, free: 500 }, Space { total: 1000, free: 5 });
        assert!(may_discard(&slave(true, true), true, roomy));
        assert!(may_discard(&slave(false, true), true, full));
        assert!(!may_discard(&slave(false, true), true, roomy));
        assert!(!may_discard(&slave(false, true), false, full));
        assert!(!may_discard(&slave(false, false), true, full));
        assert!(!may_discard(&Standing::Master { epoch: Epoch(2), lease_uid: None, holding: false }, true, full));
    }
}
