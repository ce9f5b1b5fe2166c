//! What each backend has generated. Only its owner writes a slot, so no write needs a lock.

use std::sync::atomic::Ordering::Relaxed;

use super::session::Issued;
use crate::sync::{AtomicI64, AtomicU64};

#[derive(Default)]
#[repr(C, align(64))]
pub struct Slot {
    /// The owner, or 0.
    pid: AtomicI64,
    /// IDs issued by all owners so far, and by those before the present one.
    total: AtomicI64,
    inherited: AtomicI64,
    last_id: AtomicI64,
    cached: AtomicU64,
    /// The generation and the time of the last ID, which order it among other slots'.
    generation: AtomicU64,
    time: AtomicI64,
}

pub struct Activity {
    pub pid: i64,
    pub ids_issued: i64,
    pub last_id: i64,
    pub cached: u64,
}

impl Slot {
    pub fn occupy(&self, pid: i64) {
        self.inherited.store(self.total.load(Relaxed), Relaxed);
        self.pid.store(pid, Relaxed);
    }

    pub fn vacate(&self) {
        self.pid.store(0, Relaxed);
    }

    #[inline]
    pub fn record(&self, issued: Issued) -> i64 {
        self.last_id.store(issued.id, Relaxed);
        self.cached.store(issued.cached, Relaxed);
        self.total.store(self.total.load(Relaxed) + 1, Relaxed);
        issued.id
    }

    /// Notes the tick that the IDs recorded from now on are in.
    pub fn enter_tick(&self, generation: u64, time: i64) {
        self.generation.store(generation, Relaxed);
        self.time.store(time, Relaxed);
    }

    /// What the owner has done, if there is one and it has generated.
    pub fn activity(&self) -> Option<Activity> {
        let pid = self.pid.load(Relaxed);
        let ids_issued = self.total.load(Relaxed) - self.inherited.load(Relaxed);
        (pid != 0 && ids_issued > 0).then(|| Activity {
            pid,
            ids_issued,
            last_id: self.last_id.load(Relaxed),
            cached: self.cached.load(Relaxed),
        })
    }
}

/// How many IDs the server has issued in this run, and the last of them.
pub fn totals(slots: &[Slot]) -> (i64, Option<i64>) {
    let used = || slots.iter().filter(|slot| slot.total.load(Relaxed) > 0);
    let order =
        |s: &Slot| (s.generation.load(Relaxed), s.time.load(Relaxed), s.last_id.load(Relaxed));
    (used().map(|slot| slot.total.load(Relaxed)).sum(), used().map(order).max().map(|last| last.2))
}
