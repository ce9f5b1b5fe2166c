//! The segment of shared memory, which the first backend to need it creates.
//!
//! It is a [`Header`], one [`Slot`] for each possible backend, and the commit log's list of prepared
//! transactions. Every version of the library asks for it by the same name, and refuses unless it
//! starts with that version's number. So a server never has two counters (I8).

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice;

use pgrx::pg_sys;
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::counter::Counter;
use snowflake_id_core::generator::shared::GeneratorState;
use snowflake_id_core::generator::slot::Slot;
use snowflake_id_core::horizon::written;
use snowflake_id_core::node::shared::SharedNode;
use snowflake_id_core::sync::AtomicBool;
use snowflake_id_core::watermark::log::{self, LogHeader};

use crate::pg::{compat, server};
use crate::poll::raw::signal::Signals;

const NAME: &CStr = c"snowflake_id";
/// Raise this in each release that changes what the segment holds, or what that means.
pub const VERSION: u64 = 3;

/// All zeroes is the initial value of all but the version, the lock and the signals.
#[repr(C, align(64))]
pub struct Header {
    version: u64,
    pub node: SharedNode,
    pub generator: GeneratorState,
    pub counters: [Counter; 64],
    pub written: [written::Entry; 1536],
    /// Whether the log has the transactions that were prepared before this run.
    pub recovered: AtomicBool,
    log_lock: UnsafeCell<pg_sys::LWLock>,
    pub log_header: LogHeader,
    pub log: [log::Entry; 768],
    pub signals: Signals,
}

#[derive(Clone, Copy)]
pub struct Mapping {
    pub header: &'static Header,
    pub slots: &'static [Slot],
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

fn size() -> usize {
    size_of::<Header>() + backends() * size_of::<Slot>() + prepared() * size_of::<log::Entry>()
}

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn init(address: *mut c_void) {
    // SAFETY: the segment has that many bytes, and nobody else has it yet.
    unsafe {
        address.cast::<u8>().write_bytes(0, size());
        let header = &mut *address.cast::<Header>();
        pg_sys::LWLockInitialize(header.log_lock.get(), compat::new_lock_tranche(NAME));
        header.signals.init();
        header.version = VERSION;
    }
}

const OTHER_VERSION: &CStr =
    c"another version of snowflake_id has run in this server since it started";
const RESTART: &CStr = c"Restart the server.";

/// From PostgreSQL 17 on, the server itself refuses a segment of another size. That is the only
/// internal error that mapping a segment raises.
unsafe extern "C-unwind" fn reword_size_error(_argument: *mut c_void) {
    use pgrx::PgSqlErrorCode::{ERRCODE_INTERNAL_ERROR, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE};
    unsafe extern "C" {
        fn geterrcode() -> c_int;
        fn errcode(code: c_int) -> c_int;
        fn errmsg(format: *const c_char, ...) -> c_int;
        fn errhint(format: *const c_char, ...) -> c_int;
    }
    // SAFETY: the server calls this while it composes a message. Neither text has a percent sign.
    unsafe {
        if geterrcode() == ERRCODE_INTERNAL_ERROR as c_int {
            errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE as c_int);
            errmsg(OTHER_VERSION.as_ptr());
            errhint(RESTART.as_ptr());
        }
    }
}

/// Maps the segment until the backend exits.
pub fn attach() -> Result<Mapping> {
    // SAFETY: `init` fills `size()` bytes, and every version's segment starts with its number.
    let (header, version) = unsafe {
        let address = server::with_error_context(reword_size_error, || {
            compat::named_segment(NAME, size(), init)
        });
        (address, address.cast::<u64>().read())
    };
    if version != VERSION {
        return Err(Kind::Refused.error(OTHER_VERSION.to_string_lossy(), RESTART.to_string_lossy()));
    }
    // SAFETY: this version made the segment, which is aligned to a cache line and stays mapped. All
    // but `version`, which no longer changes, the lock and the signals are atomics, for which zero is valid.
    unsafe {
        let header = header.cast::<Header>();
        let slots = header.add(1).cast::<Slot>();
        Ok(Mapping {
            header: &*header,
            slots: slice::from_raw_parts(slots, backends()),
            prepared: slice::from_raw_parts(slots.add(backends()).cast(), prepared()),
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

impl Header {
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
