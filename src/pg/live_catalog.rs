//! Reads the catalogs as they are now, whatever the transaction's snapshot, also during a parallel
//! operation.

use std::ptr::null_mut;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, LOCKMODE, Oid};
use pgrx::{FromDatum, PgRelation};

use super::function::Function;

/// `SubscriptionRelRelationId`.
const SUBSCRIBED_TABLES: Oid = Oid::from_u32(6102);

/// A number that changes whenever this backend learns of a change to any catalog.
#[inline(always)]
pub fn version() -> u64 {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::SharedInvalidMessageCounter }
}

/// Learns of other backends' changes now, and not only with the next lock or transaction.
pub fn catch_up() {
    // SAFETY: invalidations may arrive wherever a lock may be taken.
    unsafe { pg_sys::AcceptInvalidationMessages() };
}

/// What `read` makes of each row of a catalog. It gets the row and the catalog's descriptor, which
/// are valid during its call.
pub fn map_rows<T>(
    catalog: Oid,
    read: impl Fn(pg_sys::HeapTuple, pg_sys::TupleDesc) -> T,
) -> Vec<T> {
    // SAFETY: the table is locked while it is scanned, and each row is read before the next is fetched.
    unsafe {
        let table = PgRelation::with_lock(catalog, pg_sys::AccessShareLock as LOCKMODE);
        let (snapshot, keys) = (null_mut(), null_mut());
        let scan =
            pg_sys::systable_beginscan(table.as_ptr(), Oid::INVALID, false, snapshot, 0, keys);
        let rows = std::iter::repeat_with(|| pg_sys::systable_getnext(scan));
        let rows =
            rows.take_while(|row| !row.is_null()).map(|row| read(row, table.rd_att)).collect();
        pg_sys::systable_endscan(scan);
        rows
    }
}

pub fn has_subscribed_tables() -> bool {
    !map_rows(SUBSCRIBED_TABLES, |_, _| ()).is_empty()
}

/// Calls a function that takes no argument and returns text, whether or not the current role may.
/// If it is `STABLE`, it sees today's catalogs.
pub fn call(function: Function) -> Option<String> {
    assert!(function.has_signature(&[], pg_sys::TEXTOID));
    // SAFETY: the call has no arguments, so the base of its data is all of it. The result is text
    // or null. After an error, the abort pops the snapshot.
    unsafe {
        let mut info = pg_sys::FmgrInfo::default();
        pg_sys::fmgr_info(function.oid(), &mut info);
        let code = info.fn_addr?;
        let mut call = pg_sys::FunctionCallInfoBaseData { flinfo: &mut info, ..Default::default() };
        pg_sys::InvalidateCatalogSnapshot();
        pg_sys::PushActiveSnapshot(pg_sys::GetCatalogSnapshot(SUBSCRIBED_TABLES));
        let result = pg_guard_ffi_boundary(|| code(&mut call));
        pg_sys::PopActiveSnapshot();
        let bytes = <&[u8]>::from_datum(result, call.isnull)?;
        Some(String::from_utf8_lossy(bytes).into())
    }
}
