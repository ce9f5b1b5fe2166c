//! What Citus keeps in this database and this connection. None of Citus's own code is called.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pgrx::PgRelation;
use pgrx::pg_sys::{self, Datum, LOCKMODE, Oid};

use super::compat;
use super::local::LocalOnce;

static INVALIDATIONS: AtomicU64 = AtomicU64::new(0);

/// Citus can only be preloaded, so the answer holds for the life of the server.
#[inline]
pub fn is_loaded() -> bool {
    static LOADED: LocalOnce<bool> = LocalOnce::new();
    *LOADED.get_or_init(|| !compat::find_setting(c"citus.version").is_null())
}

/// Whether a node opened this connection to run its part of a distributed query. Citus itself tells
/// by this name.
pub fn is_internal_connection() -> bool {
    // SAFETY: the setting is always a C string, and is read at once.
    let name = unsafe { CStr::from_ptr(pg_sys::application_name) };
    name.to_bytes().starts_with(b"citus_internal gpid=")
}

/// A number that changes when one of Citus's catalogs may have, or when Citus is created or dropped.
/// Citus tells its own caches of such changes by invalidating the relation.
pub fn catalog_version() -> u64 {
    static REGISTER: Once = Once::new();
    unsafe extern "C-unwind" fn count(_argument: Datum, _relation: Oid) {
        INVALIDATIONS.fetch_add(1, Relaxed);
    }
    // SAFETY: the callback can't fail. Invalidations may arrive wherever a lock may be taken. They
    // are fetched here because a transaction that takes no new lock would not get them.
    unsafe {
        REGISTER.call_once(|| pg_sys::CacheRegisterRelcacheCallback(Some(count), 0.into()));
        pg_sys::AcceptInvalidationMessages();
    }
    INVALIDATIONS.load(Relaxed)
}

/// A row of `pg_dist_node` or `pg_dist_local_group`.
pub struct GroupRow {
    /// A primary and its standbys form a group. The coordinator's is 0.
    pub group: i32,
    /// The row was written by an `UPDATE`.
    pub updated: bool,
}

/// The rows that such a catalog has now, whatever the transaction's snapshot. There are none in a
/// database without Citus.
pub fn group_rows(catalog: &CStr) -> Vec<GroupRow> {
    // SAFETY: the table is locked while it is scanned, and each tuple is read before the next is
    // fetched. In both catalogs `groupid` is an integer that is never null.
    unsafe {
        let oid = pg_sys::get_relname_relid(catalog.as_ptr(), pg_sys::PG_CATALOG_NAMESPACE.into());
        if oid == Oid::INVALID {
            return Vec::new();
        }
        let table = PgRelation::with_lock(oid, pg_sys::AccessShareLock as LOCKMODE);
        let column = pg_sys::get_attnum(oid, c"groupid".as_ptr()).into();
        let scan = pg_sys::systable_beginscan(
            table.as_ptr(),
            Oid::INVALID,
            false,
            null_mut(),
            0,
            null_mut(),
        );
        let mut rows = Vec::new();
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            let group =
                pg_sys::heap_getattr(tuple, column, table.rd_att, &mut false).value() as i32;
            let updated = u32::from((*tuple.t_data).t_infomask) & pg_sys::HEAP_UPDATED != 0;
            rows.push(GroupRow { group, updated });
        }
        pg_sys::systable_endscan(scan);
        rows
    }
}
