//! Asks the catalogs from within a call that generates. It sees them as they are now, whatever the
//! transaction's snapshot, and works during a parallel operation.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, Datum, LOCKMODE, Oid};
use pgrx::{FromDatum, PgRelation};

use super::server;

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

pub fn is_unlogged(relation: Oid) -> bool {
    // SAFETY: a look-up in the catalogs, which raises an error if there is no such relation.
    unsafe { pg_sys::get_rel_persistence(relation) as u8 == pg_sys::RELPERSISTENCE_UNLOGGED }
}

pub fn has_subscribed_tables() -> bool {
    !map_rows(SUBSCRIBED_TABLES, |_, _| ()).is_empty()
}

/// A function of the extension that takes no argument and returns text.
pub struct TextFunction(Oid);

impl TextFunction {
    /// `None` in a database whose version of the extension lacks it.
    pub fn find(name: &CStr) -> Option<Self> {
        // SAFETY: these are the three keys of that cache, and the function is looked at only if it exists.
        unsafe {
            let oid = pg_sys::GetSysCacheOid(
                pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as i32,
                pg_sys::Anum_pg_proc_oid as i16,
                name.as_ptr().into(),
                pg_sys::buildoidvector(null(), 0).into(),
                server::own_schema().into(),
                Datum::from(0),
            );
            let is_ours = oid != Oid::INVALID
                && pg_sys::getExtensionOfObject(pg_sys::ProcedureRelationId, oid)
                    == pg_sys::get_extension_oid(c"snowflake_id".as_ptr(), false)
                && pg_sys::get_func_rettype(oid) == pg_sys::TEXTOID;
            is_ours.then_some(Self(oid))
        }
    }

    /// Calls it, whether or not the current role may. If it is `STABLE`, it sees today's catalogs.
    pub fn call(&self) -> Option<String> {
        // SAFETY: the call has no arguments, so the base of its data is all of it. The result is text
        // or null. After an error, the abort pops the snapshot.
        unsafe {
            let mut function = pg_sys::FmgrInfo::default();
            pg_sys::fmgr_info(self.0, &mut function);
            let code = function.fn_addr?;
            let mut call =
                pg_sys::FunctionCallInfoBaseData { flinfo: &mut function, ..Default::default() };
            pg_sys::InvalidateCatalogSnapshot();
            pg_sys::PushActiveSnapshot(pg_sys::GetCatalogSnapshot(SUBSCRIBED_TABLES));
            let result = pg_guard_ffi_boundary(|| code(&mut call));
            pg_sys::PopActiveSnapshot();
            let bytes = <&[u8]>::from_datum(result, call.isnull)?;
            Some(String::from_utf8_lossy(bytes).into())
        }
    }
}
