//! Which databases' horizons a rewind gave up (I6).
//!
//! A rewind runs in one database and can't reach the others. So it notes its place in the WAL, and
//! gives up horizons that were written before that. A value alone proves nothing, since another
//! server may have honestly written the same. So a horizon that a dump or a template brings back
//! later is obeyed like any other.

use super::TRUST;
use crate::host::DatabaseHorizon;
use crate::sync::Atomic;
use crate::time::UnixMillis;

/// The last rewind. The default stands for none, and gives up nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rewind {
    /// The time that it returned to.
    pub to: UnixMillis,
    /// The end of the span that it gave up, or of as much of it as would be believed.
    pub until: UnixMillis,
    /// Its place in the WAL.
    pub lsn: u64,
}

impl Rewind {
    pub fn new(to: UnixMillis, until: UnixMillis, lsn: u64) -> Self {
        Self { to, until: until.min(to + TRUST), lsn }
    }

    /// Whether `horizon` is older than the rewind, and either in its span or too far ahead to be
    /// believed. Any other may cover IDs that the operator was not told about.
    pub fn gave_up(&self, horizon: DatabaseHorizon) -> bool {
        // A write that needed no WAL has place 0, and may be of any age.
        let older = (1..=self.lsn).contains(&horizon.lsn);
        let in_span = self.to < horizon.time && horizon.time <= self.until;
        older && (in_span || horizon.time > self.to + TRUST)
    }
}

/// A [`Rewind`] in shared memory. It is changed only under the lock, within a change of generation.
#[derive(Default)]
#[repr(C)]
pub struct SharedRewind {
    to: Atomic<UnixMillis>,
    until: Atomic<UnixMillis>,
    lsn: Atomic<u64>,
}

impl SharedRewind {
    pub fn get(&self) -> Rewind {
        Rewind { to: self.to.get(), until: self.until.get(), lsn: self.lsn.get() }
    }

    pub(crate) fn set(&self, rewind: Rewind) {
        self.to.set(rewind.to);
        self.until.set(rewind.until);
        self.lsn.set(rewind.lsn);
    }
}
