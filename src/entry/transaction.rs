//! The end of a transaction.

use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, XactEvent};

use super::guarded;
use crate::import;
use crate::key::backend;
use crate::poll::watermark;

pub fn register() {
    // SAFETY: the callback has the signature that the server expects, and the library stays loaded.
    unsafe { pg_sys::RegisterXactCallback(Some(transaction_event), null_mut()) };
}

unsafe extern "C-unwind" fn transaction_event(event: XactEvent::Type, _argument: *mut c_void) {
    watermark::forget_statements();
    import::end_transaction();
    if !backend::is_drawing() {
        return;
    }
    // Only the steps that take a lock can raise an error, and so need the guard.
    let guard = |step: fn()| {
        guarded(|| {
            step();
            Ok(0)
        });
    };
    match event {
        XactEvent::XACT_EVENT_PRE_COMMIT => backend::before_commit(),
        XactEvent::XACT_EVENT_PRE_PREPARE => guard(backend::before_prepare),
        XactEvent::XACT_EVENT_COMMIT if backend::has_written() => {
            guard(backend::after_commit);
            end_after_invalidations();
        }
        XactEvent::XACT_EVENT_COMMIT
        | XactEvent::XACT_EVENT_PREPARE
        | XactEvent::XACT_EVENT_ABORT => backend::end_transaction(),
        _ => {}
    }
}

/// A commit becomes visible before it sends its invalidations. If the watermark passed it at once, a
/// reader could still run a plan that lacks a partition which this transaction attached and filled.
/// So the transaction stays in its slot until the server frees its memory, which is the last step.
fn end_after_invalidations() {
    unsafe extern "C-unwind" fn end(_argument: *mut c_void) {
        backend::end_transaction();
    }
    unsafe extern "C" {
        // pgrx binds a wrapper that catches errors, of which this has none.
        fn MemoryContextRegisterResetCallback(
            context: pg_sys::MemoryContext,
            callback: *mut pg_sys::MemoryContextCallback,
        );
    }
    static mut CALLBACK: pg_sys::MemoryContextCallback =
        pg_sys::MemoryContextCallback { func: Some(end), arg: null_mut(), next: null_mut() };
    // SAFETY: the server takes the callback off its list before the next transaction begins.
    unsafe { MemoryContextRegisterResetCallback(pg_sys::TopTransactionContext, &raw mut CALLBACK) };
}
