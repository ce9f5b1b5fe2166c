//! Waiting for the write-ahead log, on a primary.

use pgrx::pg_sys;

use super::server;

/// Flushes what this transaction has written, and returns how far the log is flushed.
pub fn flush_own() -> u64 {
    assert!(!server::in_recovery(), "a standby writes no WAL");
    // SAFETY: the server is not in recovery, and the place is the end of a record, or 0.
    unsafe {
        pg_sys::XLogFlush(pg_sys::XactLastRecEnd);
        pg_sys::GetFlushRecPtr(std::ptr::null_mut())
    }
}

/// Returns once the record that ends at `lsn` is on disk, and on the synchronous standbys that a
/// commit would wait for. As in a commit, a cancel ends that wait with a WARNING.
pub fn make_durable(lsn: u64) {
    assert!(!server::in_recovery(), "a standby writes no WAL");
    // SAFETY: a place beyond the log's end is an ordinary error. The wait expects interrupts to be
    // held, and an error would reset their count.
    unsafe {
        pg_sys::XLogFlush(lsn);
        pg_sys::InterruptHoldoffCount += 1;
        pg_sys::SyncRepWaitForLSN(lsn, false);
        pg_sys::InterruptHoldoffCount -= 1;
    }
    pgrx::check_for_interrupts!();
}
