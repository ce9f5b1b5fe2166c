//! Facts about the server, the machine and the running statement.

use std::ffi::CStr;

use pgrx::PgLogLevel;
use pgrx::pg_sys::{self, panic::ErrorReport};

/// True in a read-only transaction, which every transaction on a standby is.
#[inline(always)]
pub fn read_only() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::XactReadOnly }
}

pub fn in_parallel_query() -> bool {
    // SAFETY: reads the state of the transaction, which every SQL function has.
    unsafe { pg_sys::IsInParallelMode() }
}

pub fn in_background_worker() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::MyBackendType == pg_sys::BackendType::B_BG_WORKER }
}

/// Sends a message that is no error. The server then acts on any pending cancel, which pgrx does
/// not expect there: unguarded, it would skip the callers' destructors.
pub fn tell(level: PgLogLevel, report: ErrorReport) {
    // SAFETY: a cancel jumps only over pgrx's frames, and leaks the strings that they hold.
    unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| report.report(level)) }
}

pub fn superuser() -> bool {
    // SAFETY: needs only a transaction, which every SQL function has.
    unsafe { pg_sys::superuser() }
}

pub fn fsync_enabled() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::enableFsync }
}

pub fn database() -> u32 {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::MyDatabaseId }.to_u32()
}

pub fn port() -> i32 {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::PostPortNumber }
}

/// Signed, as `pg_control_system()` shows it.
pub fn system_identifier() -> i64 {
    // SAFETY: reads the control file's copy in shared memory, which a backend always has.
    unsafe { pg_sys::GetSystemIdentifier() as i64 }
}

pub fn data_directory() -> &'static [u8] {
    // SAFETY: the postmaster sets it once, to a C string.
    unsafe { CStr::from_ptr(pg_sys::DataDir) }.to_bytes()
}

pub fn host_name() -> Vec<u8> {
    let mut name = [0u8; 256];
    // SAFETY: the buffer is as long as stated, which is enough for any host name.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    name.into_iter().take_while(|byte| *byte != 0).collect()
}

/// Whether the innermost running statement is of the given kind.
pub fn running(command: pg_sys::CommandTag::Type) -> bool {
    // SAFETY: the active portal is null or valid.
    unsafe { pg_sys::ActivePortal.as_ref() }.is_some_and(|portal| portal.commandTag == command)
}
