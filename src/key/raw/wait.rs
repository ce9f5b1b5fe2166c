//! Waits on the latch. Each may end early, and raises an error if the statement is cancelled.

use std::ffi::{CStr, c_int};

use pgrx::pg_sys;
use snowflake_id_core::time::Millis;

use crate::pg::compat;

/// The place of `STATEMENT_TIMEOUT` in utils/timeout.h, which pgrx has no bindings for.
const STATEMENT_TIMEOUT: c_int = 3;

const POLL: &CStr = c"SnowflakePoll";

unsafe extern "C-unwind" {
    fn get_timeout_active(id: c_int) -> bool;
    fn get_timeout_start_time(id: c_int) -> pg_sys::TimestampTz;
    fn get_timeout_finish_time(id: c_int) -> pg_sys::TimestampTz;
    fn enable_timeout_after(id: c_int, delay_ms: c_int);
}

/// PostgreSQL keeps a timeout as a time on the wall clock, so a step back of an hour would put it
/// off by an hour. If the clock is behind the statement's start, its timeout starts again.
fn keep_statement_timeout() {
    // SAFETY: the timeout is registered in every backend. None of the calls raises an ERROR.
    unsafe {
        let start = get_timeout_start_time(STATEMENT_TIMEOUT);
        if get_timeout_active(STATEMENT_TIMEOUT) && pg_sys::GetCurrentTimestamp() < start {
            let length = get_timeout_finish_time(STATEMENT_TIMEOUT) - start;
            enable_timeout_after(STATEMENT_TIMEOUT, (length / 1000) as c_int);
        }
    }
}

pub fn for_clock(length: Millis) {
    keep_statement_timeout();
    wait(c"SnowflakeClock", 0, -1, length);
}

/// A pause of `snowflake_poll` that no commit ends.
pub fn for_rows(length: Millis) {
    wait(POLL, 0, -1, length);
}

/// Returns the wait event that `snowflake_poll` shows while it sleeps.
pub fn start_waiting_for_rows() -> u32 {
    keep_statement_timeout();
    compat::wait_event(POLL)
}

pub fn for_lock(length: Millis) {
    wait(c"SnowflakeLock", 0, -1, length);
}

pub fn for_registry(length: Millis) {
    wait(c"SnowflakeRegistry", 0, -1, length);
}

/// Whether a socket became ready in that time.
pub fn socket(socket: c_int, write: bool, length: Millis) -> bool {
    let ready = if write { pg_sys::WL_SOCKET_WRITEABLE } else { pg_sys::WL_SOCKET_READABLE };
    wait(c"SnowflakeRegistry", ready, socket, length) & ready != 0
}

fn wait(name: &CStr, events: u32, socket: c_int, length: Millis) -> u32 {
    let events = events | pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    let event = compat::wait_event(name);
    pgrx::check_for_interrupts!();
    // SAFETY: the latch is this backend's own, and the socket is used only if `events` names it.
    let happened = unsafe {
        let happened = pg_sys::WaitLatchOrSocket(
            pg_sys::MyLatch,
            events as c_int,
            socket,
            length.0.max(0),
            event,
        );
        pg_sys::ResetLatch(pg_sys::MyLatch);
        happened
    };
    pgrx::check_for_interrupts!();
    happened as u32
}

/// Raises an error if the statement has been cancelled.
pub fn check_for_cancel() {
    pgrx::check_for_interrupts!();
}
