//! The two segments of shared memory, which the first backend to need them creates.
//!
//! After an upgrade, backends that loaded version 0.1.0 go on beside newer ones. So the first
//! segment keeps that version's name, size and layout, and all later state is in the second (I8).

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_void};
use std::slice;

use pgrx::pg_sys;
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::counter::Counter;
use snowflake_id_core::generator::shared::{SharedHeader, Supplement};
use snowflake_id_core::generator::slot::Slot;
use snowflake_id_core::generator::written;
use snowflake_id_core::node::shared::{Published, SharedRunClaim, Verified};
use snowflake_id_core::sync::AtomicBool;
use snowflake_id_core::watermark::Writer;
use snowflake_id_core::watermark::log::{self, LogHeader};

use super::{compat, server};

/// Each segment starts with this number. Raise it for a change that older backends can't live with.
/// The names never change, so two versions of the library in one server can't each keep a counter.
const FORMAT: u64 = 1;

/// One [`Slot`] for each possible backend follows.
#[repr(C)]
pub struct First {
    format: u64,
    pub published: Published,
    pub header: SharedHeader,
    pub counters: [Counter; 64],
    pub written: [written::Entry; 4096],
}

// The sizes that version 0.1.0 has.
const _: () = assert!(size_of::<First>() == 102_656 && size_of::<Slot>() == 64);

/// One [`Writer`] for each possible backend follows, and then the log's prepared transactions.
#[repr(C, align(64))]
pub struct Second {
    format: u64,
    pub verified: Verified,
    pub supplement: Supplement,
    pub run_claim: SharedRunClaim,
    /// Whether the log has the transactions that were prepared before this run.
    pub recovered: AtomicBool,
    log_lock: UnsafeCell<pg_sys::LWLock>,
    pub log_header: LogHeader,
    pub log: [log::Entry; 1024],
}

#[derive(Clone, Copy)]
pub struct Segments {
    pub first: &'static First,
    pub slots: &'static [Slot],
    pub second: &'static Second,
    pub writers: &'static [Writer],
    pub prepared: &'static [log::Entry],
}

fn backends() -> usize {
    // SAFETY: reads a global that is fixed when the server starts.
    unsafe { pg_sys::MaxBackends as usize }
}

/// Every prepared transaction, and one that is being prepared in each backend.
fn prepared() -> usize {
    match server::max_prepared_transactions() {
        0 => 0,
        most => most + backends() + 1,
    }
}

fn first_size() -> usize {
    size_of::<First>() + backends() * size_of::<Slot>()
}

fn second_size() -> usize {
    size_of::<Second>() + backends() * size_of::<Writer>() + prepared() * size_of::<log::Entry>()
}

unsafe extern "C-unwind" fn init_first(address: *mut c_void) {
    // SAFETY: the segment has that many bytes, and nobody else has it yet.
    unsafe {
        address.cast::<u8>().write_bytes(0, first_size());
        (*address.cast::<First>()).format = FORMAT;
    }
}

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn init_second(address: *mut c_void) {
    // SAFETY: as above.
    unsafe {
        address.cast::<u8>().write_bytes(0, second_size());
        let second = &mut *address.cast::<Second>();
        pg_sys::LWLockInitialize(second.log_lock.get(), pg_sys::LWLockNewTrancheId());
        second.format = FORMAT;
    }
}

fn map<T>(name: &CStr, size: usize, init: compat::Init) -> Result<*const T> {
    let address = compat::named_segment(name, size, init);
    // SAFETY: every format starts with its number.
    if unsafe { address.cast::<u64>().read() } != FORMAT {
        return Err(Kind::Refused.error(
            "another version of snowflake_id has run in this server",
            "Restart the server.",
        ));
    }
    Ok(address.cast_const().cast())
}

/// Maps both segments until the backend exits.
pub fn attach() -> Result<Segments> {
    let first = map::<First>(c"snowflake_id", first_size(), init_first)?;
    let second = map::<Second>(c"snowflake_id 2", second_size(), init_second)?;
    // SAFETY: the segments are aligned to a cache line, have the sizes above, and stay mapped. All
    // but `format`, which no longer changes, and the lock are atomics, for which zero is valid.
    unsafe {
        let writers = second.add(1).cast::<Writer>();
        Ok(Segments {
            first: &*first,
            slots: slice::from_raw_parts(first.add(1).cast(), backends()),
            second: &*second,
            writers: slice::from_raw_parts(writers, backends()),
            prepared: slice::from_raw_parts(writers.add(backends()).cast(), prepared()),
        })
    }
}

/// Holds the commit log's lock. That is a lightweight one, which may be taken during a commit.
pub struct LogGuard(*mut pg_sys::LWLock);

unsafe extern "C" {
    // pgrx binds wrappers that catch errors, which would double the cost of a commit's entry. These
    // raise one only for a backend that holds 200 such locks, or lets go of one that it doesn't hold.
    fn LWLockAcquire(lock: *mut pg_sys::LWLock, mode: pg_sys::LWLockMode::Type) -> bool;
    fn LWLockRelease(lock: *mut pg_sys::LWLock);
}

impl Second {
    #[inline]
    pub fn lock_log(&'static self) -> LogGuard {
        // SAFETY: the lock was initialised with the segment, and stays mapped.
        unsafe { LWLockAcquire(self.log_lock.get(), pg_sys::LWLockMode::LW_EXCLUSIVE) };
        LogGuard(self.log_lock.get())
    }
}

impl Drop for LogGuard {
    #[inline]
    fn drop(&mut self) {
        // After an error, the abort releases it.
        if !std::thread::panicking() {
            // SAFETY: this backend holds the lock.
            unsafe { LWLockRelease(self.0) };
        }
    }
}
