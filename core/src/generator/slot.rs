//! What each backend has drawn. Only its owner writes a slot, so no write needs a lock.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64};

use super::counter::Stamp;
use crate::sync::Atomic;
use crate::time::UnixMillis;

/// One backend's cache line. The watermark goes by the first two fields, and the rest are statistics.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Slot {
    pub oldest_drawn: OldestDrawn,
    /// The last owner's database. It stays when the owner leaves, as its transaction ends later.
    database: Atomic<u64>,
    /// IDs issued by all owners so far, and by those before the present one.
    total: AtomicI64,
    inherited: AtomicI64,
    last_id: AtomicI64,
    cached: AtomicU64,
    /// The time and the generation of the last ID, which order it among other slots'.
    time: AtomicI64,
    generation: AtomicU32,
    /// The owner, or 0.
    pid: AtomicI32,
}

pub struct Activity {
    pub pid: i64,
    pub ids_issued: i64,
    pub last_id: i64,
    pub cached: u64,
}

impl Slot {
    pub fn occupy(&self, pid: i32, database: u64) {
        self.database.set(database);
        self.inherited.store(self.total(), Relaxed);
        self.pid.store(pid, SeqCst);
    }

    pub fn vacate(&self) {
        self.pid.store(0, SeqCst);
    }

    /// The owner, or 0.
    pub fn pid(&self) -> i64 {
        self.pid.load(SeqCst).into()
    }

    pub fn database(&self) -> u64 {
        self.database.get()
    }

    /// How many IDs all its owners have issued.
    pub fn total(&self) -> i64 {
        self.total.load(Relaxed)
    }

    #[inline]
    pub fn last_id(&self) -> i64 {
        self.last_id.load(Relaxed)
    }

    /// Counts an ID, after which the session has `cached` more in reserve.
    #[inline]
    pub fn record(&self, id: i64, cached: u64) {
        self.last_id.store(id, Relaxed);
        self.cached.store(cached, Relaxed);
        self.total.store(self.total() + 1, Relaxed);
    }

    /// Notes the tick that the IDs recorded from now on are in.
    pub fn enter_tick(&self, generation: u64, time: UnixMillis) {
        self.generation.store(generation as u32, Relaxed);
        self.time.store(time.0, Relaxed);
    }

    /// What the owner has done, if there is one and it has generated.
    pub fn activity(&self) -> Option<Activity> {
        let (pid, ids_issued) = (self.pid(), self.total() - self.inherited.load(Relaxed));
        (pid != 0 && ids_issued > 0).then(|| Activity {
            pid,
            ids_issued,
            last_id: self.last_id(),
            cached: self.cached.load(Relaxed),
        })
    }
}

/// How many IDs the server has issued in this run, and the last of them.
pub fn totals(slots: &[Slot]) -> (i64, Option<i64>) {
    let used = || slots.iter().filter(|slot| slot.total() > 0);
    let order =
        |s: &Slot| (s.generation.load(Relaxed), s.time.load(Relaxed), s.last_id.load(Relaxed));
    (used().map(Slot::total).sum(), used().map(order).max().map(|last| last.2))
}

/// The earliest stamp of any ID that a backend's open transaction has drawn, or 0 if it has drawn
/// none. A session lowers it before it takes a position, so no watermark can miss that (I9).
#[derive(Default)]
#[repr(transparent)]
pub struct OldestDrawn(Atomic<Stamp>);

impl OldestDrawn {
    #[inline]
    pub fn get(&self) -> Option<Stamp> {
        Some(self.0.get()).filter(|stamp| *stamp != Stamp::default())
    }

    #[inline]
    pub fn include(&self, stamp: Stamp) {
        if self.get().is_none_or(|oldest| stamp < oldest) {
            self.0.set(stamp);
        }
    }

    pub fn clear(&self) {
        self.0.set(Stamp::default());
    }
}
