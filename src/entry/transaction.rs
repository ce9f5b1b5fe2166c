//! The end of a transaction.

use std::ffi::c_void;

use pgrx::pg_sys::{self, XactEvent};

use super::guarded;
use crate::key::backend;
use crate::poll::watermark;

pub fn register() {
    // SAFETY: the callback has the signature that the server expects, and the library stays loaded.
    unsafe { pg_sys::RegisterXactCallback(Some(transaction_event), std::ptr::null_mut()) };
}

unsafe extern "C-unwind" fn transaction_event(event: XactEvent::Type, _argument: *mut c_void) {
    watermark::forget_statements();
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
        XactEvent::XACT_EVENT_COMMIT if backend::has_written() => guard(backend::after_commit),
        XactEvent::XACT_EVENT_COMMIT
        | XactEvent::XACT_EVENT_PREPARE
        | XactEvent::XACT_EVENT_ABORT => backend::end_transaction(),
        _ => {}
    }
}
