//! Server-wide locks from PostgreSQL's lock manager, so that a wait for one can be cancelled and
//! shows in `pg_locks`. Their type is `userlock`, which SQL has no function to take.

use pgrx::pg_sys;
use snowflake_id_core::time::Millis;

use super::wait;
use crate::node::raw::citus;
use crate::pg::local::LocalCell;

/// `SFID`, which `pg_locks` shows as the `classid`.
const CLASS: u32 = 0x5346_4944;
const MODE: pg_sys::LOCKMODE = pg_sys::ExclusiveLock as pg_sys::LOCKMODE;

/// The pauses between tries for a lock, where a backend may not queue for it.
const FIRST_PAUSE: Millis = Millis(1);
const LONGEST_PAUSE: Millis = Millis(16);

/// The first two are in the order in which they are taken.
#[derive(Clone, Copy)]
pub enum Name {
    Node = 1,
    Generator = 2,
    /// The keeper holds this for as long as it runs. Nobody waits for it.
    Keeper = 3,
    /// A connection holds this while its short worker runs. Nobody queues for it.
    SettingsWorker = 4,
}

pub struct Lock(Name);

pub fn user_tag(fields: [u32; 3], last: u16) -> pg_sys::LOCKTAG {
    pg_sys::LOCKTAG {
        locktag_field1: fields[0],
        locktag_field2: fields[1],
        locktag_field3: fields[2],
        locktag_field4: last,
        locktag_type: pg_sys::LockTagType::LOCKTAG_USERLOCK as u8,
        locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
    }
}

impl Name {
    fn tag(self) -> pg_sys::LOCKTAG {
        user_tag([0, CLASS, self as u32], 0)
    }

    fn take(self, dont_wait: bool) -> bool {
        // SAFETY: the tag is valid for the call.
        let result = unsafe { pg_sys::LockAcquire(&self.tag(), MODE, false, dont_wait) };
        result != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
    }

    fn take_without_queueing(self) {
        let mut pause = FIRST_PAUSE;
        while !self.take(true) {
            wait::for_lock(pause);
            pause = LONGEST_PAUSE.min(pause + pause);
        }
    }
}

static OBSERVING: LocalCell<bool> = LocalCell::new(false);

/// Marks a call that only reports on the generator, for as long as it lives.
pub struct Observing(bool);

impl Observing {
    pub fn start() -> Self {
        Self(OBSERVING.replace(true))
    }
}

impl Drop for Observing {
    fn drop(&mut self) {
        OBSERVING.set(self.0);
    }
}

impl Lock {
    /// It queues for the lock, unless that would do harm:
    ///
    /// - `lock_timeout` would end the wait, which is right only for an observer. This is a wait for
    ///   the disk or the registry, which any other caller would otherwise do itself.
    /// - Citus takes all the connections of a distributed transaction for one. If one queued behind
    ///   another, Citus would see a deadlock, and cancel the transaction.
    pub fn acquire(name: Name) -> Self {
        // SAFETY: reads a global of this backend.
        let has_timeout = unsafe { pg_sys::LockTimeout } != 0;
        if !OBSERVING.get() && (has_timeout || citus::is_loaded()) {
            name.take_without_queueing();
        } else {
            name.take(false);
        }
        Self(name)
    }

    pub fn try_acquire(name: Name) -> Option<Self> {
        name.take(true).then(|| Self(name))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // After an error, the abort releases it.
        if !std::thread::panicking() {
            // SAFETY: this backend holds the lock.
            unsafe { pg_sys::LockRelease(&self.0.tag(), MODE, false) };
        }
    }
}
