//! Transaction IDs, a transaction's locks, and the markers by which the watermark finds prepared
//! transactions.

use std::slice;

use pgrx::pg_sys::{self, TransactionId};
use snowflake_id_core::generator::counter::Stamp;
use snowflake_id_core::time::UnixMillis;
use snowflake_id_core::watermark::log::Drawn;
use snowflake_id_core::watermark::transactions::Xid;

use crate::key::raw::lock::user_tag;

/// A 32-bit ID stands for the right transaction while that is younger than this.
const XID_RANGE: u64 = 1 << 31;

pub fn next_xid() -> Xid {
    // SAFETY: reads shared memory under its own lock.
    unsafe { pg_sys::ReadNextFullTransactionId() }.value
}

/// This transaction's ID, which it has only if it has written.
#[inline]
pub fn own_xid() -> Option<Xid> {
    unsafe extern "C" {
        // pgrx binds a wrapper that catches errors, of which this has none.
        fn GetTopFullTransactionIdIfAny() -> pg_sys::FullTransactionId;
    }
    // SAFETY: reads a global of this backend.
    Some(unsafe { GetTopFullTransactionIdIfAny() }.value).filter(|xid| *xid != 0)
}

/// The 32-bit form, unless the transaction is so old that it has ended for everybody.
fn short_xid(xid: Xid, next: Xid) -> Option<TransactionId> {
    (next.saturating_sub(xid) < XID_RANGE).then(|| (xid as u32).into())
}

/// The 64-bit form of an ID that is not beyond `next`.
pub fn full_xid(xid: TransactionId, next: Xid) -> Xid {
    next - u64::from((next as u32).wrapping_sub(xid.into_inner()))
}

pub fn is_running(xid: Xid) -> bool {
    // SAFETY: any ID that has not wrapped around may be asked for.
    short_xid(xid, next_xid()).is_some_and(|xid| unsafe { pg_sys::TransactionIdIsInProgress(xid) })
}

/// Whether a transaction has ended by committing. If it is so old that the server may have forgotten
/// its outcome, that is assumed.
pub fn has_committed(xid: Xid) -> bool {
    // SAFETY: the server keeps the outcomes from this backend's `TransactionXmin` on.
    let committed = |short: TransactionId| unsafe {
        pg_sys::TransactionIdIsNormal(short)
            && (xid < full_xid(pg_sys::TransactionXmin, next_xid())
                || pg_sys::TransactionIdDidCommit(short))
    };
    !is_running(xid) && short_xid(xid, next_xid()).is_none_or(committed)
}

/// Takes the lock that a query of the table would, until the transaction ends.
pub fn lock_for_reading(table: pg_sys::Oid) {
    // SAFETY: any OID may be locked.
    unsafe { pg_sys::LockRelationOid(table, pg_sys::AccessShareLock as pg_sys::LOCKMODE) };
}

/// Runs `read`, which tells whether it found anything. If not, the locks that it took are given up,
/// as a rollback to a savepoint would do at more cost.
pub fn unlock_unless_found<E>(read: impl FnOnce() -> Result<bool, E>) -> Result<bool, E> {
    use pg_sys::ResourceReleasePhase::*;
    // SAFETY: the owner is a child of the current one, so after an error the abort releases it, and
    // resets the global. Releasing it as a success hands its locks to the parent.
    unsafe {
        let command = || {
            pg_sys::CommandCounterIncrement();
            pg_sys::GetCurrentCommandId(false)
        };
        let (parent, command_before) = (pg_sys::CurrentResourceOwner, command());
        let owner = pg_sys::ResourceOwnerCreate(parent, c"snowflake_poll".as_ptr());
        pg_sys::CurrentResourceOwner = owner;
        let found = read();
        pg_sys::CurrentResourceOwner = parent;
        // A row security policy may call a function that writes, whose locks must last.
        let keep_locks = !matches!(found, Ok(false)) || command() != command_before;
        pg_sys::ResourceOwnerRelease(owner, RESOURCE_RELEASE_BEFORE_LOCKS, true, false);
        pg_sys::ResourceOwnerRelease(owner, RESOURCE_RELEASE_LOCKS, keep_locks, false);
        pg_sys::ResourceOwnerRelease(owner, RESOURCE_RELEASE_AFTER_LOCKS, true, false);
        pg_sys::ResourceOwnerDelete(owner);
        found
    }
}

/// The top bits of a marker's last field, which tell it from other user locks.
const MARKER: u16 = 0xF000;
/// A marker has 44 bits for the time, which last until 2527. An earlier time is always safe.
const MARKER_TIMES: i64 = (1 << 44) - 1;

/// Takes a lock whose tag says what this transaction has drawn. A prepared transaction keeps its
/// locks through restarts and promotions, where shared memory is lost.
pub fn leave_marker(xid: Xid, drawn: Drawn) {
    let time = drawn.oldest.time.0.min(MARKER_TIMES);
    let tag =
        user_tag([drawn.database as u32, xid as u32, time as u32], MARKER | (time >> 32) as u16);
    // SAFETY: the tag is valid for the call, which runs in a transaction. Nobody else has this lock.
    unsafe { pg_sys::LockAcquire(&tag, pg_sys::AccessShareLock as pg_sys::LOCKMODE, false, false) };
}

/// What [`leave_marker`] left, of the transactions that are still running.
pub fn markers() -> Vec<(Xid, Drawn)> {
    // SAFETY: the result is a copy of the lock table, with as many entries as it says.
    let locks = unsafe {
        let table = &*pg_sys::GetLockStatusData();
        slice::from_raw_parts(table.locks, table.nelements as usize)
    };
    let (user, next) = (pg_sys::LockTagType::LOCKTAG_USERLOCK as u8, next_xid());
    let tags = locks.iter().map(|lock| lock.locktag);
    let markers =
        tags.filter(|tag| tag.locktag_type == user && tag.locktag_field4 & MARKER == MARKER);
    let read = |tag: pg_sys::LOCKTAG| {
        let time = i64::from(tag.locktag_field4 & !MARKER) << 32 | i64::from(tag.locktag_field3);
        let drawn = Drawn {
            database: tag.locktag_field1.into(),
            oldest: Stamp::start_of(UnixMillis(time)),
        };
        (full_xid(tag.locktag_field2.into(), next), drawn)
    };
    markers.map(read).collect()
}
