//! What a table's indexes, partition key and constraints are made of.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::PgRelation;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, AttrNumber, LOCKMODE, Oid};

use super::expression::Expression;
use super::list::cells;

const READ: LOCKMODE = pg_sys::AccessShareLock as LOCKMODE;

// pgrx has no bindings for these two columns of `pg_partitioned_table`, nor for the function.
const PARTATTRS: AttrNumber = 5;
const PARTEXPRS: AttrNumber = 8;
unsafe extern "C-unwind" {
    fn find_all_inheritors(
        parent: Oid,
        lock: LOCKMODE,
        parents: *mut *mut pg_sys::List,
    ) -> *mut pg_sys::List;
}

pub struct Table(PgRelation);

/// What an index or a partition key is made of.
#[derive(Default)]
pub struct Key<'a> {
    pub columns: Vec<AttrNumber>,
    /// Its parts that are not plain columns, and the conditions of a partial index.
    pub expressions: Vec<Expression<'a>>,
}

impl Table {
    /// Opens a table for the length of `read`. It is only lent, so that it can't outlive the
    /// transaction, whose end takes away the lock and the reference.
    pub fn with<T>(oid: Oid, read: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: takes a lock for as long as the table is open.
        read(&Self(unsafe { PgRelation::with_lock(oid, READ) }))
    }

    /// Its partitions or children, at every level. They stay locked until the transaction ends.
    pub fn descendants(&self) -> Vec<Oid> {
        let oid = self.0.oid();
        // SAFETY: the result is a new list of OIDs, which starts with the table's own.
        unsafe {
            let tree = pg_guard_ffi_boundary(|| find_all_inheritors(oid, READ, null_mut()));
            cells(tree)[1..].iter().map(|cell| cell.oid_value).collect()
        }
    }

    pub fn is_partitioned(&self) -> bool {
        self.0.is_partitioned_table()
    }

    /// The number of a column, which can differ between a table and its descendants.
    pub fn column_number(&self, name: &CStr) -> AttrNumber {
        // SAFETY: the name is a C string.
        unsafe { pg_sys::get_attnum(self.0.oid(), name.as_ptr()) }
    }

    /// Its valid indexes.
    pub fn indexes(&self) -> Vec<Key<'_>> {
        // SAFETY: an open index has its `pg_index` row, and the expressions are copies.
        let read = |index: PgRelation| unsafe {
            let row = &*index.rd_index;
            row.indisvalid.then(|| Key {
                columns: row.indkey.values.as_slice(row.indnkeyatts as usize).to_vec(),
                expressions: [
                    Expression::list(pg_sys::RelationGetIndexExpressions(index.as_ptr())),
                    Expression::list(pg_sys::RelationGetIndexPredicate(index.as_ptr())),
                ]
                .concat(),
            })
        };
        // SAFETY: the result is a new list of OIDs, and the table's lock keeps those indexes.
        let oids = unsafe { cells(pg_sys::RelationGetIndexList(self.0.as_ptr())) };
        // SAFETY: as above.
        oids.iter()
            .filter_map(|cell| read(unsafe { PgRelation::with_lock(cell.oid_value, READ) }))
            .collect()
    }

    /// Its partition key, which is empty unless the table is partitioned.
    pub fn partition_key(&self) -> Key<'_> {
        if !self.is_partitioned() {
            return Key::default();
        }
        let cache = pg_sys::SysCacheIdentifier::PARTRELID as i32;
        // SAFETY: a partitioned table has this row, in which `partattrs` is an `int2vector` that is
        // never null, and `partexprs` is the text of a list. Both are copied before the release.
        unsafe {
            let row = pg_sys::SearchSysCache1(cache, self.0.oid().into());
            assert!(!row.is_null());
            let mut null = false;
            let numbers: *const pg_sys::int2vector =
                pg_sys::SysCacheGetAttr(cache, row, PARTATTRS, &mut null).cast_mut_ptr();
            let columns = (*numbers).values.as_slice((*numbers).dim1 as usize).to_vec();
            let text = pg_sys::SysCacheGetAttr(cache, row, PARTEXPRS, &mut null);
            let parsed =
                (!null).then(|| pg_sys::stringToNode(pg_sys::text_to_cstring(text.cast_mut_ptr())));
            pg_sys::ReleaseSysCache(row);
            let simplified =
                parsed.map(|list| pg_sys::eval_const_expressions(null_mut(), list.cast()));
            Key { columns, expressions: Expression::list(simplified.unwrap_or_default().cast()) }
        }
    }

    /// Its `CHECK` constraints, simplified as the planner does.
    pub fn checks(&self) -> Vec<Expression<'_>> {
        // SAFETY: the descriptor has as many checks as it says. All are parsed before any is
        // simplified, because simplifying reads the catalogs, which can replace the descriptor.
        unsafe {
            let Some(constraints) = (*self.0.rd_att).constr.as_ref() else { return Vec::new() };
            let parsed: Vec<_> = (0..constraints.num_check.into())
                .map(|i| pg_sys::stringToNode((*constraints.check.add(i)).ccbin))
                .collect();
            let simplify =
                |check: *mut _| Expression::new(pg_sys::eval_const_expressions(null_mut(), check));
            parsed.into_iter().map(|check| simplify(check.cast())).collect()
        }
    }
}
