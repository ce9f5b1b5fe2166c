//! Transaction IDs, and a transaction's locks.

use pgrx::pg_sys::{self, TransactionId};

/// A transaction ID of 64 bits, which never wraps around.
type Xid = u64;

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

/// Whether a transaction still holds the lock on its ID. It does so until it has sent its
/// invalidations, which is after new snapshots see its commit.
pub fn holds_its_lock(xid: Xid) -> bool {
    let tag = pg_sys::LOCKTAG {
        locktag_field1: xid as u32,
        locktag_type: pg_sys::LockTagType::LOCKTAG_TRANSACTION as u8,
        locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        ..Default::default()
    };
    let mode = pg_sys::ShareLock as pg_sys::LOCKMODE;
    // SAFETY: the tag is valid for the calls, and the lock is released only if it was granted.
    unsafe {
        let result = pg_sys::LockAcquire(&tag, mode, false, true);
        let is_held = result == pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL;
        if !is_held {
            pg_sys::LockRelease(&tag, mode, false);
        }
        is_held && short_xid(xid, next_xid()).is_some()
    }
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

/// Does what `pg_advisory_xact_lock` does, but a rollback to a savepoint does not free the lock.
pub fn take_lasting_advisory_lock(first: pg_sys::Oid, second: pg_sys::Oid) {
    let lock = pg_sys::F_PG_ADVISORY_XACT_LOCK_INT4_INT4.into();
    // SAFETY: the function takes two integers. After an error, the abort resets the global.
    unsafe {
        let owner =
            (&raw mut pg_sys::CurrentResourceOwner).replace(pg_sys::TopTransactionResourceOwner);
        pg_sys::OidFunctionCall2Coll(lock, pg_sys::InvalidOid, first.into(), second.into());
        pg_sys::CurrentResourceOwner = owner;
    }
}

/// Whether this transaction has any lock on a table.
pub fn has_locked(table: pg_sys::Oid) -> bool {
    has_lock(table, pg_sys::AccessShareLock)
}

/// Whether this transaction has written to a table, or has a stronger lock on it.
pub fn has_locked_to_write(table: pg_sys::Oid) -> bool {
    has_lock(table, pg_sys::RowExclusiveLock)
}

fn has_lock(table: pg_sys::Oid, weakest: u32) -> bool {
    let tag = pg_sys::LOCKTAG {
        locktag_field1: super::server::database(),
        locktag_field2: table.to_u32(),
        locktag_type: pg_sys::LockTagType::LOCKTAG_RELATION as u8,
        locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        ..Default::default()
    };
    (weakest..=pg_sys::AccessExclusiveLock)
        .any(|mode| super::compat::holds_lock(&tag, mode as pg_sys::LOCKMODE))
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
        let owner = pg_sys::ResourceOwnerCreate(parent, c"tentative read".as_ptr());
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
