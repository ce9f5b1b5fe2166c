//! What a table's indexes, partition key and constraints are made of.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::PgRelation;
use pgrx::memcx::{self, MemCx};
use pgrx::pg_sys::{self, AttrNumber, LOCKMODE, Oid};

use super::expression::{Builder, Expression};
use super::list::items;

const READ: LOCKMODE = pg_sys::AccessShareLock as LOCKMODE;

// pgrx has no bindings for these two columns of `pg_partitioned_table`.
const PARTATTRS: AttrNumber = 5;
const PARTEXPRS: AttrNumber = 8;

/// An open table, and the memory into which its expressions are copied.
pub struct Table<'a>(PgRelation, &'a MemCx<'a>);

/// What an index or a partition key is made of.
#[derive(Default)]
pub struct Key<'a> {
    pub columns: Vec<AttrNumber>,
    /// Its parts that are not plain columns, and the conditions of a partial index.
    pub expressions: Vec<Expression<'a>>,
}

impl<'a> Table<'a> {
    /// Opens a table for the length of `read`. It is only lent, so that it can't outlive the
    /// transaction, whose end takes away the lock and the reference.
    pub fn with<T>(oid: Oid, read: impl FnOnce(&Table) -> T) -> T {
        // SAFETY: takes a lock for as long as the table is open.
        let table = unsafe { PgRelation::with_lock(oid, READ) };
        memcx::current_context(|memory| read(&Table(table, memory)))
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
    pub fn indexes(&self) -> Vec<Key<'a>> {
        // SAFETY: an open index has its `pg_index` row, and the expressions are copies.
        let read = |index: PgRelation| unsafe {
            let row = &*index.rd_index;
            row.indisvalid.then(|| Key {
                columns: row.indkey.values.as_slice(row.indnkeyatts as usize).to_vec(),
                expressions: [
                    pg_sys::RelationGetIndexExpressions,
                    pg_sys::RelationGetIndexPredicate,
                ]
                .map(|copy| Expression::list(self.1.exec_in(|| copy(index.as_ptr()))))
                .concat(),
            })
        };
        // SAFETY: the result is a new list of OIDs, and the table's lock keeps those indexes.
        let oids = unsafe { items::<Oid>(pg_sys::RelationGetIndexList(self.0.as_ptr())) };
        // SAFETY: as above.
        oids.into_iter()
            .filter_map(|oid| read(unsafe { PgRelation::with_lock(oid, READ) }))
            .collect()
    }

    /// Its partition key, which is empty unless the table is partitioned.
    pub fn partition_key(&self) -> Key<'a> {
        if !self.is_partitioned() {
            return Key::default();
        }
        let cache = pg_sys::SysCacheIdentifier::PARTRELID as _;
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
            let text = (!null).then(|| pg_sys::text_to_cstring(text.cast_mut_ptr()));
            pg_sys::ReleaseSysCache(row);
            let list = text.map(|text| self.simplified(CStr::from_ptr(text)).node());
            Key { columns, expressions: Expression::list(list.unwrap_or_default().cast()) }
        }
    }

    /// Its `CHECK` constraints, simplified as the planner does.
    pub fn checks(&self) -> Vec<Expression<'a>> {
        // SAFETY: the descriptor has as many checks as it says. All are copied before any is
        // simplified, because simplifying reads the catalogs, which can replace the descriptor.
        unsafe {
            let Some(constraints) = (*self.0.rd_att).constr.as_ref() else { return Vec::new() };
            let texts: Vec<_> = (0..constraints.num_check.into())
                .map(|i| CStr::from_ptr((*constraints.check.add(i)).ccbin).to_owned())
                .collect();
            texts.iter().map(|text| self.simplified(text)).collect()
        }
    }

    /// # Safety
    /// `text` is a `pg_node_tree` from the catalogs.
    unsafe fn simplified(&self, text: &CStr) -> Expression<'a> {
        // SAFETY: as the caller promises.
        unsafe {
            let parsed = Expression::parse(text, self.1).node();
            Builder(self.1).make(|| pg_sys::eval_const_expressions(null_mut(), parsed))
        }
    }
}
