//! The signals in shared memory, by which writers wake the readers that wait for them.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use pgrx::pg_sys;
use snowflake_id_core::sync::Atomic;
use snowflake_id_core::time::{Millis, Steady};

use crate::key::raw::wait;

/// Databases share these by a hash, and so do tables. A shared one only wakes a reader in vain.
#[repr(C)]
pub struct Signals {
    pub of_databases: [Signal; 251],
    pub of_tables: [Signal; Self::TABLES],
}

impl Signals {
    pub const TABLES: usize = 127;

    /// # Safety
    /// No other backend can reach them yet.
    pub unsafe fn init(&self) {
        for signal in self.of_databases.iter().chain(&self.of_tables) {
            // SAFETY: as the caller promises.
            unsafe { pg_sys::ConditionVariableInit(signal.sleepers.get()) };
        }
    }
}

/// It costs a sender one load, unless somebody has listened since it was last sent.
#[repr(C)]
pub struct Signal {
    /// Odd while somebody listens. Sending makes it the next even number.
    state: AtomicU64,
    sleepers: UnsafeCell<pg_sys::ConditionVariable>,
    /// The last turns that were given to its readers; see `poll::alarm`.
    pub last_look: Atomic<Steady>,
    pub last_check: Atomic<Steady>,
}

/// Hears every signal that is sent after it was made.
pub struct Listener {
    pub signal: &'static Signal,
    state: u64,
}

impl Signal {
    pub fn listen(&'static self) -> Listener {
        Listener { signal: self, state: self.state.fetch_or(1, SeqCst) | 1 }
    }

    /// It raises no error, so it may be called while a transaction ends.
    #[inline]
    pub fn send(&'static self) {
        let state = self.state.load(SeqCst);
        // If the exchange fails, another sender has woken all who were listening.
        if state & 1 == 1 && self.state.compare_exchange(state, state + 1, SeqCst, SeqCst).is_ok() {
            // SAFETY: it was initialised with the segment, and has its own lock.
            unsafe { pg_sys::ConditionVariableBroadcast(self.sleepers.get()) };
        }
    }
}

impl Listener {
    pub fn has_heard(&self) -> bool {
        self.signal.state.load(SeqCst) != self.state
    }

    /// Sleeps until it has heard, for at most `length`. A cancel raises an error.
    pub fn sleep(&self, length: Millis) {
        let (sleepers, event) = (self.signal.sleepers.get(), wait::start_waiting_for_rows());
        // SAFETY: as above. After an error, the abort takes this backend off the list of sleepers.
        unsafe {
            // It joins the list first, so a signal is either seen by the check or ends the sleep.
            pg_sys::ConditionVariablePrepareToSleep(sleepers);
            if !self.has_heard() {
                let length = length.0.clamp(0, i32::MAX.into());
                pg_sys::ConditionVariableTimedSleep(sleepers, length, event);
            }
            pg_sys::ConditionVariableCancelSleep();
        }
    }
}
