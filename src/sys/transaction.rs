//! Transactions and snapshots, as the watermark needs them.

use std::slice;

use pgrx::pg_sys::{self, TransactionId};
use snowflake_id_core::time::UnixMillis;
use snowflake_id_core::watermark::log::Drawn;
use snowflake_id_core::watermark::transactions::{Snapshot, Xid};

use super::local::LocalCell;
use super::lock::user_tag;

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
fn short(xid: Xid, next: Xid) -> Option<TransactionId> {
    (next.saturating_sub(xid) < XID_RANGE).then(|| (xid as u32).into())
}

/// The 64-bit form of an ID that is not beyond `next`.
fn full(xid: TransactionId, next: Xid) -> Xid {
    next - u64::from((next as u32).wrapping_sub(xid.into_inner()))
}

pub fn is_running(xid: Xid) -> bool {
    // SAFETY: any ID that has not wrapped around may be asked for.
    short(xid, next_xid()).is_some_and(|xid| unsafe { pg_sys::TransactionIdIsInProgress(xid) })
}

/// The snapshot of the running statement. It must not outlive the call that it was made in.
pub struct ActiveSnapshot {
    raw: pg_sys::Snapshot,
    next_xid: Xid,
}

/// Two snapshots with the same key see the same transactions, in the same statement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SnapshotKey {
    /// Below `xmax` no transaction can start any more, so the count of running ones tells the set.
    xmax: TransactionId,
    running: u32,
    command: pg_sys::CommandId,
    /// Tells the statements of one function apart, which each get a copy of the snapshot.
    copy: u32,
    /// When the statement's portal was made, which stays the same while a cursor is fetched from.
    started: pg_sys::TimestampTz,
}

impl ActiveSnapshot {
    /// `None` unless the statement has an ordinary snapshot, which logical decoding does not.
    pub fn get() -> Option<Self> {
        // SAFETY: the snapshot is asked for only if there is one.
        let raw = unsafe { pg_sys::ActiveSnapshotSet().then(|| pg_sys::GetActiveSnapshot())? };
        let snapshot = Self { raw, next_xid: next_xid() };
        let data = snapshot.data();
        let ordinary = data.snapshot_type == pg_sys::SnapshotType::SNAPSHOT_MVCC;
        (ordinary && !data.takenDuringRecovery).then_some(snapshot)
    }

    fn data(&self) -> &pg_sys::SnapshotData {
        // SAFETY: it stays active until the statement's call returns.
        unsafe { &*self.raw }
    }

    /// A number for this copy of the snapshot. It is kept in a field that only dirty snapshots use,
    /// and that is 0 in each new copy.
    fn copy_number(&self) -> u32 {
        static LAST: LocalCell<u32> = LocalCell::new(0);
        // SAFETY: an active snapshot is a copy in this backend's own memory.
        let number = unsafe { &mut (*self.raw).speculativeToken };
        if *number == 0 {
            LAST.set(LAST.get().wrapping_add(1).max(1));
            *number = LAST.get();
        }
        *number
    }

    pub fn key(&self) -> SnapshotKey {
        // SAFETY: the active portal is null or valid, and the other is a global of this backend.
        let started = unsafe {
            let portal = pg_sys::ActivePortal.as_ref();
            portal.map_or_else(|| pg_sys::GetCurrentStatementStartTimestamp(), |p| p.creation_time)
        };
        let (copy, data) = (self.copy_number(), self.data());
        SnapshotKey { xmax: data.xmax, running: data.xcnt, command: data.curcid, copy, started }
    }
}

impl Snapshot for ActiveSnapshot {
    fn is_after(&self, xid: Xid) -> bool {
        // SAFETY: the snapshot is valid, and the ID has not wrapped around.
        short(xid, self.next_xid)
            .is_none_or(|xid| unsafe { !pg_sys::XidInMVCCSnapshot(xid, self.raw) })
    }

    fn misses_commit_below(&self, limit: Xid) -> bool {
        let data = self.data();
        let running: &[TransactionId] = match data.xcnt {
            0 => &[],
            // SAFETY: the array has that many entries.
            count => unsafe { slice::from_raw_parts(data.xip, count as usize) },
        };
        let running = running.iter().map(|xid| full(*xid, self.next_xid));
        let later = full(data.xmax, self.next_xid)..limit;
        let mut unseen =
            running.filter(|xid| *xid < limit).chain(later).map(|xid| (xid as u32).into());
        // SAFETY: these are no older than the snapshot, so the server still has their outcome.
        let committed = |xid| unsafe { pg_sys::TransactionIdDidCommit(xid) };
        unseen.any(|xid| pg_sys::TransactionIdIsNormal(xid) && committed(xid))
    }
}

/// The top bits of a marker's last field, which tell it from other user locks.
const MARKER: u16 = 0xF000;
/// A marker has 44 bits for the time, which last until 2527. An earlier time is always safe.
const MARKER_TIMES: i64 = (1 << 44) - 1;

/// Takes a lock whose tag says what this transaction has drawn. A prepared transaction keeps its
/// locks through restarts and promotions, where shared memory is lost.
pub fn leave_marker(xid: Xid, drawn: Drawn) {
    let time = drawn.oldest.0.min(MARKER_TIMES);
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
        let drawn = Drawn { database: tag.locktag_field1.into(), oldest: UnixMillis(time) };
        (full(tag.locktag_field2.into(), next), drawn)
    };
    markers.map(read).collect()
}
