//! The last horizon that this run of the server wrote to each database.
//!
//! Any other value came from elsewhere, so the database may hold IDs up to it, and the counters
//! have to rise. Forgetting an entry is therefore safe, and so is reading one that is half
//! written: it matches no horizon, and costs at most a second's lead.

use crate::host::DatabaseHorizon;
use crate::sync::Atomic;
use crate::time::UnixMillis;

#[derive(Default)]
#[repr(C)]
pub struct Entry {
    /// 0 for an entry that is free. No entry after a free one is in use.
    database: Atomic<u64>,
    /// The horizon's time, negated for a seed.
    time: Atomic<i64>,
    lsn: Atomic<u64>,
}

/// Why this run wrote a horizon.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To issue IDs under it.
    Cover,
    /// As the first value of a new sequence. A restore replaces it, and loses nothing by that.
    Seed,
}

#[derive(Clone, Copy)]
pub struct Written<'a>(pub &'a [Entry]);

impl<'a> Written<'a> {
    fn find(self, database: u64) -> Option<&'a Entry> {
        let mut used = self.0.iter().take_while(|entry| entry.database.get() != 0);
        used.find(|entry| entry.database.get() == database)
    }

    pub fn last(self, database: u64) -> Option<(DatabaseHorizon, Purpose)> {
        let entry = self.find(database)?;
        let (time, lsn) = (entry.time.get(), entry.lsn.get());
        let purpose = if time < 0 { Purpose::Seed } else { Purpose::Cover };
        Some((DatabaseHorizon { time: UnixMillis(time.abs()), lsn }, purpose))
    }

    /// Only one session of a database calls this at a time, as it has the horizon's page locked.
    pub fn record(self, database: u64, horizon: DatabaseHorizon, purpose: Purpose) {
        let free = || self.0.iter().find(|entry| entry.database.replace(0, database));
        let oldest = || self.0.iter().min_by_key(|entry| entry.time.get());
        if let Some(entry) = self.find(database).or_else(free).or_else(oldest) {
            entry.time.set(if purpose == Purpose::Seed { -horizon.time.0 } else { horizon.time.0 });
            entry.lsn.set(horizon.lsn);
            entry.database.set(database);
        }
    }
}
