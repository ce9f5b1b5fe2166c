//! The commit log: transactions that drew IDs, and are prepared or have ended (I10).
//!
//! It tells which of them a snapshot can't see. Each commit gets a number once it is visible, and
//! notes how many had one before it became visible. A snapshot that sees a commit therefore sees
//! all those too, and a reader seldom has to look at more than the last few entries.
//!
//! The log has a fixed size. When it is full, old entries are merged, so an old snapshot gets a
//! watermark that is lower than it need be, but never one that is too high.

use std::collections::BTreeMap;
use std::ops::Range;

use super::transactions::{Snapshot, Transactions, Xid};
use crate::generator::counter::Stamp;
use crate::sync::Atomic;
use crate::time::{Millis, UnixMillis};

/// Stands for the database of an entry that was merged from several.
const ANY_DATABASE: u64 = 0;
/// Entries are merged if their IDs lie within this time of each other, or within a 32nd of their age.
const PRECISION: Millis = Millis(500);

/// Where a transaction drew IDs, and the earliest stamp that they have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Drawn {
    pub database: u64,
    pub oldest: Stamp,
}

#[derive(Clone, Copy)]
struct Commit {
    xid: Xid,
    number: u64,
    /// The commits with numbers below this were visible before this one.
    visible_before: u64,
    drawn: Drawn,
    /// Set if earlier commits were merged into this one.
    merged: Option<Merged>,
}

/// What is known of all the commits in a merged entry.
#[derive(Clone, Copy)]
struct Merged {
    /// The latest time among their oldest IDs.
    until: UnixMillis,
    lowest_xid: Xid,
    highest_xid: Xid,
}

impl Commit {
    /// What a merge takes over from it.
    fn extent(&self) -> Merged {
        let until = self.drawn.oldest.time;
        self.merged.unwrap_or(Merged { until, lowest_xid: self.xid, highest_xid: self.xid })
    }
}

impl Merged {
    fn with(self, other: Self) -> Self {
        Self {
            until: self.until.max(other.until),
            lowest_xid: self.lowest_xid.min(other.lowest_xid),
            highest_xid: self.highest_xid.max(other.highest_xid),
        }
    }

    fn xids(self) -> Range<Xid> {
        self.lowest_xid..self.highest_xid + 1
    }
}

/// A [`Commit`] in shared memory.
#[derive(Default)]
#[repr(C)]
pub struct Entry {
    xid: Atomic<u64>,
    number: Atomic<u64>,
    visible_before: Atomic<u64>,
    database: Atomic<u64>,
    oldest: Atomic<Stamp>,
    /// The last is 0 unless the entry is merged.
    merged_until: Atomic<UnixMillis>,
    lowest_xid: Atomic<u64>,
    highest_xid: Atomic<u64>,
}

impl Entry {
    fn get(&self) -> Commit {
        Commit {
            xid: self.xid.get(),
            number: self.number.get(),
            visible_before: self.visible_before.get(),
            drawn: Drawn { database: self.database.get(), oldest: self.oldest.get() },
            merged: Some(self.highest_xid.get()).filter(|xid| *xid != 0).map(|highest_xid| {
                Merged {
                    until: self.merged_until.get(),
                    lowest_xid: self.lowest_xid.get(),
                    highest_xid,
                }
            }),
        }
    }

    fn set(&self, commit: Commit) {
        self.xid.set_under_lock(commit.xid);
        self.number.set_under_lock(commit.number);
        self.visible_before.set_under_lock(commit.visible_before);
        self.database.set_under_lock(commit.drawn.database);
        self.oldest.set_under_lock(commit.drawn.oldest);
        self.highest_xid.set_under_lock(commit.merged.map_or(0, |merged| merged.highest_xid));
        if let Some(merged) = commit.merged {
            self.merged_until.set_under_lock(merged.until);
            self.lowest_xid.set_under_lock(merged.lowest_xid);
        }
    }
}

#[derive(Default)]
#[repr(C)]
pub struct LogHeader {
    /// How many commits have been given a number.
    numbered: Atomic<u64>,
    /// How many entries of each list are in use.
    ended: Atomic<u64>,
    prepared: Atomic<u64>,
    /// Transactions with IDs below this may have drawn and committed without entering the log.
    unlogged_before: Atomic<u64>,
}

#[derive(Clone, Copy)]
pub struct CommitLog<'a> {
    pub header: &'a LogHeader,
    /// In the order of their numbers. At least four.
    pub ended: &'a [Entry],
    /// Room for every transaction that can be running at once, and for one more.
    pub prepared: &'a [Entry],
}

/// The entries of a list that are in use.
fn used<'a>(list: &'a [Entry], len: &Atomic<u64>) -> impl DoubleEndedIterator<Item = Commit> + 'a {
    list[..len.get() as usize].iter().map(Entry::get)
}

fn push(list: &[Entry], len: &Atomic<u64>, commit: Commit) {
    let index = len.get();
    list[index as usize].set(commit);
    len.set_under_lock(index + 1);
}

fn replace(list: &[Entry], len: &Atomic<u64>, commits: Vec<Commit>) {
    len.set_under_lock(0);
    commits.into_iter().for_each(|commit| push(list, len, commit));
}

impl CommitLog<'_> {
    /// What a transaction reads before it commits, and then passes to [`Self::add_commit`].
    pub fn visible_so_far(&self) -> u64 {
        self.header.numbered.get()
    }

    /// Adds a transaction whose commit is visible already.
    pub fn add_commit(
        &self,
        server: &impl Transactions,
        xid: Xid,
        visible_before: u64,
        drawn: Drawn,
    ) {
        let _guard = server.lock_log();
        self.push_ended(Commit { xid, number: 0, visible_before, drawn, merged: None });
    }

    #[inline]
    fn push_ended(&self, commit: Commit) {
        let header = self.header;
        if header.ended.get() as usize == self.ended.len() {
            self.make_room();
        }
        let number = header.numbered.get();
        push(self.ended, &header.ended, Commit { number, ..commit });
        header.numbered.set(number + 1);
    }

    #[cold]
    fn make_room(&self) {
        let commits = used(self.ended, &self.header.ended).collect();
        replace(self.ended, &self.header.ended, compact(commits, self.ended.len() * 3 / 4));
    }

    /// Adds a transaction that is about to be prepared.
    pub fn add_prepared(&self, server: &impl Transactions, xid: Xid, drawn: Drawn) {
        let _guard = server.lock_log();
        self.move_ended_prepared(server);
        self.push_prepared(xid, self.visible_so_far(), drawn);
    }

    /// Adds a transaction that was prepared before this log began, unless it is known.
    pub fn add_recovered(&self, server: &impl Transactions, xid: Xid, drawn: Drawn) {
        let _guard = server.lock_log();
        self.move_ended_prepared(server);
        if used(self.prepared, &self.header.prepared).all(|commit| commit.xid != xid) {
            // It may have ended by now, so it vouches for no other commit.
            self.push_prepared(xid, 0, drawn);
        }
    }

    fn push_prepared(&self, xid: Xid, visible_before: u64, drawn: Drawn) {
        let commit = Commit { xid, number: 0, visible_before, drawn, merged: None };
        push(self.prepared, &self.header.prepared, commit);
    }

    /// Nobody tells the log when a prepared transaction ends, so each new one looks at the others.
    fn move_ended_prepared(&self, server: &impl Transactions) {
        let (running, ended): (Vec<_>, Vec<_>) = used(self.prepared, &self.header.prepared)
            .partition(|commit| server.is_running(commit.xid));
        ended.into_iter().for_each(|commit| self.push_ended(commit));
        replace(self.prepared, &self.header.prepared, running);
    }

    /// The prepared transactions that are still running.
    pub fn prepared(&self, server: &impl Transactions) -> Vec<(Xid, Drawn)> {
        let _guard = server.lock_log();
        let running =
            used(self.prepared, &self.header.prepared).filter(|c| server.is_running(c.xid));
        running.map(|commit| (commit.xid, commit.drawn)).collect()
    }

    /// Notes that transactions with IDs below `limit` may have committed without entering the log.
    pub fn note_unlogged_before(&self, limit: Xid) {
        self.header.unlogged_before.raise(limit);
    }

    /// The earliest stamp of any ID in `database` whose transaction is in the log, and may be
    /// invisible to `snapshot`. It leaves out transactions that don't count.
    pub fn oldest_missed_by(
        &self,
        server: &impl Transactions,
        snapshot: &Snapshot,
        database: u64,
        counts: impl Fn(Xid) -> bool,
    ) -> Option<Stamp> {
        if snapshot.misses_commit_among(0..self.header.unlogged_before.get(), server) {
            // Nothing is known of what that transaction drew.
            return Some(Stamp::start_of(UnixMillis::MIN));
        }
        // The server may read a transaction's outcome from disk, so it is asked without the lock.
        let is_missed = |commit: &Commit| {
            !snapshot.is_after(commit.xid)
                || commit.merged.is_none()
                || snapshot.misses_commit_among(commit.extent().xids(), server)
        };
        self.not_known_to_be_seen(server, snapshot)
            .into_iter()
            .filter(|commit| [database, ANY_DATABASE].contains(&commit.drawn.database))
            .filter(|commit| commit.merged.is_some() || counts(commit.xid))
            .filter(is_missed)
            .map(|commit| commit.drawn.oldest)
            .min()
    }

    /// The entries that `snapshot` does not see, and the merged ones of which it may see only some.
    fn not_known_to_be_seen(&self, server: &impl Transactions, snapshot: &Snapshot) -> Vec<Commit> {
        let _guard = server.lock_log();
        let (seen, mut doubtful): (Vec<_>, Vec<_>) = used(self.prepared, &self.header.prepared)
            .partition(|commit| snapshot.is_after(commit.xid) && !server.is_running(commit.xid));
        let mut visible_below = seen.iter().map(|commit| commit.visible_before).max().unwrap_or(0);
        for commit in used(self.ended, &self.header.ended).rev() {
            if commit.number < visible_below {
                break;
            }
            let seen = snapshot.is_after(commit.xid);
            if seen {
                visible_below = visible_below.max(commit.visible_before);
            }
            // Commits that were merged into a visible one may have become visible after it.
            if !seen || commit.merged.is_some() {
                doubtful.push(commit);
            }
        }
        doubtful
    }
}

/// Merges commits until at most `room` are left. The newest quarter are left as they are.
fn compact(mut commits: Vec<Commit>, room: usize) -> Vec<Commit> {
    let newest = commits.split_off(commits.len() - commits.len() / 4);
    let now = newest.iter().map(|commit| commit.drawn.oldest.time).max().unwrap_or_default();
    let mut coarseness: i64 = 1;
    loop {
        commits = merge_close(commits, now, coarseness);
        if commits.len() + newest.len() <= room {
            return [commits, newest].concat();
        }
        if coarseness == i64::MAX {
            // One entry is left for each database, and they are still too many.
            commits.iter_mut().for_each(|commit| commit.drawn.database = ANY_DATABASE);
        }
        coarseness = coarseness.saturating_mul(2);
    }
}

/// Merges each commit into the next of its database, if their IDs are close in time.
fn merge_close(commits: Vec<Commit>, now: UnixMillis, coarseness: i64) -> Vec<Commit> {
    // Newest first, with the index of the entry that each database's next commit may join.
    let (mut kept, mut next) = (Vec::<Commit>::new(), BTreeMap::<u64, usize>::new());
    for commit in commits.into_iter().rev() {
        if let Some(later) = next.get(&commit.drawn.database).map(|index| &mut kept[*index]) {
            let from = later.drawn.oldest.min(commit.drawn.oldest);
            let both = later.extent().with(commit.extent());
            let tolerance = PRECISION.0.max((now - both.until).0 / 32).saturating_mul(coarseness);
            if both.until - from.time <= Millis(tolerance) {
                (later.drawn.oldest, later.merged) = (from, Some(both));
                continue;
            }
        }
        next.insert(commit.drawn.database, kept.len());
        kept.push(commit);
    }
    kept.reverse();
    kept
}
