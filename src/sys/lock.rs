//! Server-wide locks from PostgreSQL's lock manager, so that a wait for one can be cancelled and
//! shows in `pg_locks`. Their type is `userlock`, which SQL has no function to take.

use pgrx::pg_sys;

/// `SFID`, which `pg_locks` shows as the `classid`.
const CLASS: u32 = 0x5346_4944;
const MODE: pg_sys::LOCKMODE = pg_sys::ExclusiveLock as pg_sys::LOCKMODE;

/// In the order in which they are taken.
#[derive(Clone, Copy)]
pub enum Name {
    Node = 1,
    Generator = 2,
}

pub struct Lock(Name);

impl Name {
    fn tag(self) -> pg_sys::LOCKTAG {
        pg_sys::LOCKTAG {
            locktag_field2: CLASS,
            locktag_field3: self as u32,
            locktag_type: pg_sys::LockTagType::LOCKTAG_USERLOCK as u8,
            locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
            ..Default::default()
        }
    }

    fn take(self, dont_wait: bool) -> bool {
        // SAFETY: the tag is valid for the call, which runs in a transaction.
        let result = unsafe { pg_sys::LockAcquire(&self.tag(), MODE, false, dont_wait) };
        result != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
    }
}

impl Lock {
    pub fn acquire(name: Name) -> Self {
        name.take(false);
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
