//! Facts about the server, the machine and the running statement.

use std::ffi::{CStr, c_int};

use pgrx::PgLogLevel;
use pgrx::pg_sys::{self, panic::ErrorReport};

/// True in a read-only transaction, which every transaction on a standby is.
#[inline(always)]
pub fn read_only() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::XactReadOnly }
}

#[inline]
pub fn in_parallel_operation() -> bool {
    unsafe extern "C" {
        // pgrx binds a wrapper that catches errors, of which this has none.
        fn IsInParallelMode() -> bool;
    }
    // SAFETY: reads the state of the transaction, which every process has, if only a dummy.
    unsafe { IsInParallelMode() }
}

pub fn in_parallel_worker() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::ParallelWorkerNumber >= 0 }
}

pub fn in_recovery() -> bool {
    // SAFETY: reads shared memory, which a backend always has.
    unsafe { pg_sys::RecoveryInProgress() }
}

pub use super::compat::{backend_index, own_library};

pub fn pid() -> i32 {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::MyProcPid }
}

pub fn postmaster_pid() -> i32 {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::PostmasterPid }
}

/// When the postmaster started, by the wall clock.
pub fn start_time() -> pg_sys::TimestampTz {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::PgStartTime }
}

/// When the client's current command arrived, by the wall clock.
pub fn statement_start() -> pg_sys::TimestampTz {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::GetCurrentStatementStartTimestamp() }
}

pub fn max_prepared_transactions() -> usize {
    unsafe extern "C" {
        // From access/twophase.h, which pgrx has no bindings for.
        static max_prepared_xacts: c_int;
    }
    // SAFETY: reads a global that is fixed when the server starts.
    unsafe { max_prepared_xacts as usize }
}

/// Has `action` run when the backend exits, while shared memory is still mapped.
pub fn at_exit(action: fn()) {
    #[pgrx::pg_guard]
    unsafe extern "C-unwind" fn run(_code: c_int, action: pg_sys::Datum) {
        // SAFETY: the argument is the function that was passed below.
        unsafe { std::mem::transmute::<usize, fn()>(action.value())() }
    }
    // SAFETY: the callback has the signature that the server expects.
    unsafe { pg_sys::before_shmem_exit(Some(run), (action as usize).into()) };
}

/// The schema `snowflake_id`, or an invalid OID.
pub fn own_schema() -> pg_sys::Oid {
    // SAFETY: a catalog look-up by a constant name, in a transaction.
    unsafe { pg_sys::get_namespace_oid(c"snowflake_id".as_ptr(), true) }
}

/// A relation in that schema, or an invalid OID.
pub fn own_relation(name: &CStr) -> pg_sys::Oid {
    // SAFETY: as above.
    unsafe { pg_sys::get_relname_relid(name.as_ptr(), own_schema()) }
}

pub fn database_name() -> String {
    // SAFETY: the name is a C string, or null in a process that has no database.
    unsafe {
        let name = pg_sys::get_database_name(pg_sys::MyDatabaseId);
        if name.is_null() { String::new() } else { CStr::from_ptr(name).to_string_lossy().into() }
    }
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
