use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::Usage;

/// An amount that all connections draw on.
pub struct Quota {
    limit: usize,
    used: AtomicUsize,
    refusals: AtomicU64,
}

impl Quota {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: 0.into(), refusals: 0.into() })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn take(self: &Arc<Self>, amount: usize) -> Option<Share> {
        let grant = |used| Some(used + amount).filter(|&total| total <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, grant).ok().map(|_| Share { quota: self.clone(), amount })
    }

    pub fn note_refusal(&self) {
        self.refusals.fetch_add(1, Relaxed);
    }

    pub(super) fn usage(&self, name: &'static str) -> Usage {
        Usage { name, used: self.used(), limit: self.limit, refusals: self.refusals.load(Relaxed) }
    }
}

/// Given back when it is dropped.
pub struct Share {
    quota: Arc<Quota>,
    amount: usize,
}

impl Share {
    pub fn empty(quota: &Arc<Quota>) -> Self {
        Self { quota: quota.clone(), amount: 0 }
    }

    /// For memory that is in use already, so it may go over the limit.
    pub fn set(&mut self, amount: usize) {
        if amount != self.amount {
            self.quota.used.fetch_add(amount.wrapping_sub(self.amount), Relaxed);
            self.amount = amount;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
