//! Facts about the server, the machine and the running statement.

use std::ffi::{CStr, c_int, c_void};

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

pub fn now() -> pg_sys::TimestampTz {
    // SAFETY: it only reads the clock.
    unsafe { pg_sys::GetCurrentTimestamp() }
}

/// When this process started, by the wall clock.
pub fn process_start() -> pg_sys::TimestampTz {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::MyStartTimestamp }
}

/// When this process's configuration was read, by itself or by the postmaster.
#[inline(always)]
pub fn settings_read_at() -> pg_sys::TimestampTz {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::PgReloadTime }
}

/// Whether a reload waits for the running statement to end.
#[inline(always)]
pub fn reload_is_pending() -> bool {
    // SAFETY: reads a flag that the server's signal handler sets.
    unsafe { (&raw const pg_sys::ConfigReloadPending).read_volatile() != 0 }
}

pub fn in_background_worker() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::MyBackendType == pg_sys::BackendType::B_BG_WORKER }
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

/// Runs `work`, and has `callback` add to each message that the server raises meanwhile.
///
/// # Safety
/// The callback does only what an error context's may.
pub unsafe fn with_error_context<T>(
    callback: unsafe extern "C-unwind" fn(*mut c_void),
    work: impl FnOnce() -> T,
) -> T {
    // SAFETY: the entry is on the stack only while it lives. After an error, whoever catches that
    // sets the stack back.
    unsafe {
        let (previous, arg) = (pg_sys::error_context_stack, std::ptr::null_mut());
        let mut entry = pg_sys::ErrorContextCallback { previous, callback: Some(callback), arg };
        pg_sys::error_context_stack = &raw mut entry;
        let result = work();
        pg_sys::error_context_stack = previous;
        result
    }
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

/// Every dump turns this setting off, so that nothing which it holds can stop its restore.
pub fn checks_function_bodies() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::check_function_bodies }
}
