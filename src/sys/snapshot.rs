//! The running statement's snapshot, as the watermark needs it.

use std::slice;

use pgrx::pg_sys::{self, TransactionId};
use snowflake_id_core::watermark::transactions::{Snapshot, Xid};

use super::local::LocalCell;
use super::transaction::{full_xid, next_xid, short_xid};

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
        short_xid(xid, self.next_xid)
            .is_none_or(|xid| unsafe { !pg_sys::XidInMVCCSnapshot(xid, self.raw) })
    }

    fn misses_commit_below(&self, limit: Xid) -> bool {
        let data = self.data();
        let running: &[TransactionId] = match data.xcnt {
            0 => &[],
            // SAFETY: the array has that many entries.
            count => unsafe { slice::from_raw_parts(data.xip, count as usize) },
        };
        let running = running.iter().map(|xid| full_xid(*xid, self.next_xid));
        let later = full_xid(data.xmax, self.next_xid)..limit;
        let mut unseen =
            running.filter(|xid| *xid < limit).chain(later).map(|xid| (xid as u32).into());
        // SAFETY: these are no older than the snapshot, so the server still has their outcome.
        let committed = |xid| unsafe { pg_sys::TransactionIdDidCommit(xid) };
        unseen.any(|xid| pg_sys::TransactionIdIsNormal(xid) && committed(xid))
    }
}
