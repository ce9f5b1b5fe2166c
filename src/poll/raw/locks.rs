//! What the watermark learns from the lock table: who writes to a table, and what prepared
//! transactions have drawn.

use std::slice;

use pgrx::pg_sys::{self, LockInstanceData, LockTagType, Oid};
use snowflake_id_core::generator::counter::Stamp;
use snowflake_id_core::time::UnixMillis;
use snowflake_id_core::watermark::Party;
use snowflake_id_core::watermark::log::Drawn;
use snowflake_id_core::watermark::transactions::Xid;

use crate::key::raw::lock::user_tag;
use crate::pg::server;
use crate::pg::transaction::{full_xid, next_xid};

/// What `pg_locks` shows.
fn all_locks() -> Vec<LockInstanceData> {
    // SAFETY: the result is a new copy of the lock table, with as many entries as it says.
    unsafe {
        let table = pg_sys::GetLockStatusData();
        let locks = slice::from_raw_parts((*table).locks, (*table).nelements as usize).to_vec();
        pg_sys::pfree((*table).locks.cast());
        pg_sys::pfree(table.cast());
        locks
    }
}

/// A transaction keeps this ID when it is prepared.
fn virtual_xid(lock: &LockInstanceData) -> (i32, u32) {
    #[cfg(any(feature = "pg15", feature = "pg16"))]
    return (lock.backend, lock.lxid);
    #[cfg(not(any(feature = "pg15", feature = "pg16")))]
    return (lock.vxid.procNumber, lock.vxid.localTransactionId);
}

/// The transactions that have a lock with which they could write to one of some tables, or alter it.
/// Each is listed by its backend, and by its ID if it has one.
pub fn writers_of(tables: &[Oid]) -> Vec<Party> {
    let (locks, next) = (all_locks(), next_xid());
    let is_writers = |lock: &&LockInstanceData| {
        let tag = lock.locktag;
        tag.locktag_type == LockTagType::LOCKTAG_RELATION as u8
            && lock.holdMask >= 1 << pg_sys::RowExclusiveLock
            && tag.locktag_field1 == server::database()
            && tables.contains(&tag.locktag_field2.into())
    };
    let writing: Vec<_> = locks.iter().filter(is_writers).collect();
    let is_on_writers_id = |lock: &&LockInstanceData| {
        lock.locktag.locktag_type == LockTagType::LOCKTAG_TRANSACTION as u8
            && lock.holdMask & 1 << pg_sys::ExclusiveLock != 0
            && writing.iter().any(|writer| virtual_xid(writer) == virtual_xid(lock))
    };
    let ids = locks.iter().filter(is_on_writers_id).map(|lock| lock.locktag.locktag_field1);
    let backends = writing.iter().map(|lock| Party::Backend(lock.pid.into()));
    backends.chain(ids.map(|xid| Party::Transaction(full_xid(xid.into(), next)))).collect()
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
    let locks = all_locks();
    let (user, next) = (LockTagType::LOCKTAG_USERLOCK as u8, next_xid());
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
