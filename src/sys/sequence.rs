//! The database's horizon: the sequence `snowflake_id.horizon`.
//!
//! A sequence, because setting one is logged in the WAL and outlives a rollback.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pgrx::pg_sys::{self, Datum, Oid};

use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::host::Stamp;

/// The sequence's OID, or 0 when it has to be looked up.
static OID: AtomicU32 = AtomicU32::new(0);

/// False at first, and after DDL or a rollback that may have replaced the sequence.
#[inline(always)]
pub fn known() -> bool {
    OID.load(Relaxed) != 0
}

unsafe extern "C-unwind" fn invalidate(_argument: Datum, relation: Oid) {
    if relation == Oid::INVALID || relation.to_u32() == OID.load(Relaxed) {
        OID.store(0, Relaxed);
    }
}

fn look_up() -> Oid {
    static REGISTER: Once = Once::new();
    // SAFETY: catalog look-ups by constant names, in a transaction. The callback can't fail.
    unsafe {
        REGISTER.call_once(|| pg_sys::CacheRegisterRelcacheCallback(Some(invalidate), 0.into()));
        let schema = pg_sys::get_namespace_oid(c"snowflake_id".as_ptr(), true);
        let oid = pg_sys::get_relname_relid(c"horizon".as_ptr(), schema);
        let is_sequence = pg_sys::get_rel_relkind(oid) as u8 == pg_sys::RELKIND_SEQUENCE;
        if is_sequence { oid } else { Oid::INVALID }
    }
}

/// Locks the sequence until the transaction ends, as `nextval` and `setval` do.
pub fn lock() -> Result<Oid> {
    loop {
        if !known() {
            OID.store(look_up().to_u32(), Relaxed);
        }
        let oid = Oid::from(OID.load(Relaxed));
        if oid == Oid::INVALID {
            return Err(Kind::Refused.error(
                "sequence snowflake_id.horizon does not exist",
                "Create the extension, or give its schema and sequence their names back.",
            ));
        }
        // SAFETY: any OID may be locked. Doing so delivers the news of a concurrent DROP.
        unsafe { pg_sys::LockRelationOid(oid, pg_sys::RowExclusiveLock as pg_sys::LOCKMODE) };
        if known() {
            return Ok(oid);
        }
    }
}

/// Reads the page itself, as no function gives its place in the WAL.
pub fn read() -> Result<Stamp> {
    let oid = lock()?;
    // SAFETY: the relation is a locked sequence, whose one page holds one tuple that starts with
    // `last_value`. The page is read under its buffer's lock.
    unsafe {
        let relation = pg_sys::relation_open(oid, pg_sys::NoLock as pg_sys::LOCKMODE);
        let buffer = pg_sys::ReadBuffer(relation, 0);
        pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_SHARE as i32);
        let page = pg_sys::BufferGetPage(buffer);
        let page_header = page.cast::<pg_sys::PageHeaderData>();
        let item = page.add((*(*page_header).pd_linp.as_ptr()).lp_off() as usize);
        let header = (*item.cast::<pg_sys::HeapTupleHeaderData>()).t_hoff;
        let horizon = item.add(header.into()).cast::<i64>().read();
        let lsn = (*page_header).pd_lsn;
        pg_sys::UnlockReleaseBuffer(buffer);
        pg_sys::relation_close(relation, pg_sys::NoLock as pg_sys::LOCKMODE);
        Ok(Stamp { horizon, lsn: u64::from(lsn.xlogid) << 32 | u64::from(lsn.xrecoff) })
    }
}

/// No flush is needed: a row that holds an ID comes later in the WAL than the ID's horizon, so
/// whatever has the row has the horizon.
pub fn write(horizon: i64) -> Result<Stamp> {
    let oid = lock()?;
    // SAFETY: `setval` runs no user code, and the user is restored after it, or by the abort.
    unsafe {
        let (mut user, mut context) = (Oid::INVALID, 0);
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        let switched = context | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32;
        pg_sys::SetUserIdAndSecContext(pg_sys::BOOTSTRAP_SUPERUSERID.into(), switched);
        pgrx::direct_function_call::<i64>(
            pg_sys::setval_oid,
            &[Some(oid.into()), Some(horizon.into())],
        );
        pg_sys::SetUserIdAndSecContext(user, context);
        // Has the WAL writer send it on to standbys, even if this transaction never commits.
        pg_sys::XLogSetAsyncXactLSN(pg_sys::XactLastRecEnd);
    }
    // The value is ours, not the page's: a restore that slipped in must not pass for this write.
    Ok(Stamp { horizon, ..read()? })
}

pub fn flush_wal() -> u64 {
    // SAFETY: the server is not in recovery, as this transaction has written.
    unsafe {
        pg_sys::XLogFlush(pg_sys::XactLastRecEnd);
        pg_sys::GetFlushRecPtr(std::ptr::null_mut())
    }
}
