//! The promise, checked at every commit and every new epoch.
//!
//! - **I1**: a committed entry is in every later master's log, at its position.
//! - **I2**: no two replicas commit different entries at one position.
//! - **I3**: once faults stop, the set recovers. `World::settle` checks that one.
//!
//! A forced promotion begins a new history with the promoted log, and the promise holds again from there.

use gantry_protocol::Epoch;

use super::disk::Entry;

/// Orders masters: by which Lease, counted from the first, and then by epoch.
pub type Term = (u32, Epoch);

#[derive(Default)]
pub struct Checker {
    /// Everything that anyone has committed, with the term of the master that did so first.
    pub history: Vec<(Entry, Term)>,
    /// Every master so far, with the log that it began with.
    pub masters: Vec<(Term, Vec<Entry>)>,
    /// The first thing that went wrong.
    pub violation: Option<String>,
    /// The latest forced claim. What masters below it do no longer counts.
    pub forced: Term,
    /// How many committed entries forced promotions have cost.
    pub forfeited: usize,
}

impl Checker {
    pub fn fail(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }

    /// `term` is `None` for a slave, which may only repeat what a master has committed.
    pub fn committed(&mut self, host: usize, term: Option<Term>, index: usize, entry: Entry) {
        match (self.history.get(index), term) {
            (Some(&(earlier, _)), _) if earlier != entry => {
                self.fail(format!("I2: replica {host} commits {entry:?} at {index}, where {earlier:?} was committed"));
            }
            (Some(_), _) => {}
            (None, None) => self.fail(format!("I2: slave {host} commits {entry:?} at {index} before any master")),
            (None, Some(term)) => {
                self.history.push((entry, term));
                if let Some((later, _)) =
                    self.masters.iter().find(|(it, log)| *it > term && log.get(index) != Some(&entry))
                {
                    self.fail(format!("I1: {entry:?} is committed in {term:?}, and the master of {later:?} lacks it"));
                }
            }
        }
    }

    pub fn began_epoch(&mut self, host: usize, term: Term, log: &[Entry]) {
        if term < self.forced {
            return;
        }
        if self.forced > Term::default() && self.masters.iter().all(|(earlier, _)| *earlier < self.forced) {
            let kept = self.history.iter().zip(log).take_while(|((committed, _), entry)| committed == *entry).count();
            self.forfeited += self.history.len() - kept;
            self.history = log.iter().map(|entry| (*entry, term)).collect();
        }
        let mut earlier = self.history.iter().enumerate().filter(|(_, (_, committed_in))| *committed_in <= term);
        if let Some((index, (entry, _))) = earlier.find(|(index, (entry, _))| log.get(*index) != Some(entry)) {
            self.fail(format!("I1: replica {host} leads {term:?} without the committed {entry:?} at {index}"));
        }
        if self.masters.iter().any(|(earlier, _)| *earlier == term) {
            self.fail(format!("I2: replica {host} is the second master of {term:?}"));
        }
        self.masters.push((term, log.to_vec()));
    }
}
