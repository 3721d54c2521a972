//! Bounds the memory that waits for peers: frames that have half arrived, and answers that are not being read.
//!
//! Refusing newcomers would let a few stuck peers lock everyone out. So whoever has been stuck the longest gives way.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// So much is part of a connection's own cost, and not counted.
const FREE_BYTES: usize = 4 << 10;

/// What all connections of a server share.
pub struct Stalls {
    limit: usize,
    /// Changed only under the lock of `queue`.
    bytes: AtomicUsize,
    evictions: AtomicU64,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// The longest stall comes first.
    holders: BTreeMap<u64, (usize, CancellationToken)>,
    next_place: u64,
}

impl Stalls {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, bytes: 0.into(), evictions: 0.into(), queue: Mutex::default() })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    pub fn evictions(&self) -> u64 {
        self.evictions.load(Ordering::Relaxed)
    }
}

/// One connection's part.
pub struct Stall {
    all: Arc<Stalls>,
    place: Option<u64>,
    evicted: CancellationToken,
}

impl Stall {
    pub fn new(all: Arc<Stalls>) -> Self {
        Self { all, place: None, evicted: CancellationToken::new() }
    }

    /// Says how much waits for the peer now. One that has `moved` since the last call goes to the back of the queue.
    pub fn hold(&mut self, bytes: usize, moved: bool) {
        if bytes <= FREE_BYTES && self.place.is_none() {
            return;
        }
        let mut queue = self.all.queue.lock();
        let before = self.place.and_then(|place| queue.holders.remove(&place));
        let mut total = self.all.bytes() - before.map_or(0, |(bytes, _)| bytes);
        let kept_place = self.place.take().filter(|_| !moved);
        if bytes > FREE_BYTES && !self.evicted.is_cancelled() {
            queue.next_place += 1;
            let place = *self.place.insert(kept_place.unwrap_or(queue.next_place));
            queue.holders.insert(place, (bytes, self.evicted.clone()));
            total += bytes;
        }
        // The last one stays, so that the largest frame gets through under any limit.
        while total > self.all.limit
            && queue.holders.len() > 1
            && let Some((_, (bytes, evicted))) = queue.holders.pop_first()
        {
            total -= bytes;
            evicted.cancel();
            self.all.evictions.fetch_add(1, Ordering::Relaxed);
        }
        self.all.bytes.store(total, Ordering::Relaxed);
    }

    /// Resolves when this connection must close. The error is of the kind `OutOfMemory`.
    pub fn eviction(&self) -> impl Future<Output = io::Error> + use<> {
        const REASON: &str = "it stopped sending in the middle of a request, or stopped reading, and others need the \
                              memory (maxBufferedBytes)";
        let evicted = self.evicted.clone();
        async move {
            evicted.cancelled().await;
            io::Error::new(io::ErrorKind::OutOfMemory, REASON)
        }
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.hold(0, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PART: usize = 100 << 10;

    fn stalls(limit: usize) -> (Arc<Stalls>, [Stall; 4]) {
        let all = Stalls::new(limit);
        (all.clone(), std::array::from_fn(|_| Stall::new(all.clone())))
    }

    fn evicted(each: &[Stall; 4]) -> [bool; 4] {
        each.each_ref().map(|stall| stall.evicted.is_cancelled())
    }

    #[test]
    fn whoever_has_been_stuck_longest_gives_way_and_no_more_than_needed() {
        let (all, mut each) = stalls(3 * PART);
        each[..3].iter_mut().for_each(|stall| stall.hold(PART - 1, false));
        each[0].hold(PART, true);
        // More bytes of the same frame are no progress.
        each[1].hold(PART, false);
        each[3].hold(PART, false);
        assert_eq!((evicted(&each), all.bytes(), all.evictions()), ([false, true, false, false], 3 * PART - 1, 1));

        each[1].hold(PART, true);
        assert_eq!((all.bytes(), all.evictions()), (3 * PART - 1, 1));
        drop(each);
        assert_eq!(all.bytes(), 0);
    }

    #[test]
    fn small_amounts_are_free_and_one_frame_may_exceed_the_limit() {
        let (all, mut each) = stalls(PART);
        each[0].hold(FREE_BYTES, false);
        each[1].hold(2 * PART, false);
        assert_eq!((evicted(&each), all.bytes()), ([false; 4], 2 * PART));
    }
}
