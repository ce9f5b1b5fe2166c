//! What Citus keeps in this database and this connection. None of Citus's own code is called.

use std::ffi::{CStr, CString};

use pgrx::pg_sys::{self, Oid};

use crate::pg::local::LocalOnce;
use crate::pg::{guc, live_catalog};

/// Citus can only be preloaded, so the answer holds for the life of the server.
#[inline]
pub fn is_loaded() -> bool {
    static LOADED: LocalOnce<bool> = LocalOnce::new();
    *LOADED.get_or_init(|| guc::is_defined(c"citus.version"))
}

/// Whether a node opened this connection to run its part of a distributed query. Citus itself tells
/// by this name.
pub fn is_internal_connection() -> bool {
    guc::value(c"application_name").is_some_and(|name| name.starts_with("citus_internal gpid="))
}

/// A row of `pg_dist_node` or `pg_dist_local_group`.
#[derive(Hash)]
pub struct GroupRow {
    /// A primary and its standbys form a group. The coordinator's is 0.
    pub group: i32,
    /// The row was written by an `UPDATE`.
    pub updated: bool,
    /// The transaction that wrote it, which tells one version of the row from the next.
    pub written_by: u32,
}

/// The rows that such a catalog has now, whatever the transaction's snapshot. There are none in a
/// database without Citus.
pub fn group_rows(name: &CStr) -> Vec<GroupRow> {
    // SAFETY: the look-ups take any name. The column is read only if the table has it.
    unsafe {
        let table = pg_sys::get_relname_relid(name.as_ptr(), pg_sys::PG_CATALOG_NAMESPACE.into());
        let column @ 1.. = pg_sys::get_attnum(table, c"groupid".as_ptr()) else {
            return Vec::new();
        };
        live_catalog::map_rows(table, |row, descriptor| GroupRow {
            group: pg_sys::heap_getattr(row, column.into(), descriptor, &mut false).value() as i32,
            updated: u32::from((*(*row).t_data).t_infomask) & pg_sys::HEAP_UPDATED != 0,
            written_by: (*(*row).t_data).t_choice.t_heap.t_xmin.into(),
        })
    }
}

/// Whether this connection is rewriting a shard that has several copies. The trigger in
/// sql/catalog/citus_copies.sql names the last such shard, and its new heap exists until that is over.
pub fn is_rewriting_replicated_shard() -> bool {
    let shard = guc::value(c"citus_shard.being_rewritten").and_then(|oid| oid.parse::<u32>().ok());
    let Some(shard) = shard else { return false };
    let new_heap = CString::new(format!("pg_temp_{shard}")).unwrap_or_default();
    // SAFETY: the look-ups take any OID and name.
    unsafe {
        let schema = pg_sys::get_rel_namespace(shard.into());
        pg_sys::get_relname_relid(new_heap.as_ptr(), schema) != Oid::INVALID
    }
}
