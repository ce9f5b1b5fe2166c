//! Reads rows of the system catalogs by their indexes. It locks no table of the user's.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, AttrNumber, Datum, Oid};
use pgrx::{FromDatum, PgRelation};

use super::expression::Expression;

/// An index of a catalog, and its first column, which is an OID.
#[derive(Clone, Copy)]
pub struct CatalogIndex {
    catalog: u32,
    index: u32,
    key: &'static CStr,
}

// These OIDs are fixed by PostgreSQL's headers in include/catalog.
pub const TYPE: CatalogIndex = CatalogIndex { catalog: 1247, index: 2703, key: c"oid" };
pub const DEFAULTS: CatalogIndex = CatalogIndex { catalog: 2604, index: 2656, key: c"adrelid" };
pub const CONSTRAINTS: CatalogIndex = CatalogIndex { catalog: 2606, index: 2665, key: c"conrelid" };
pub const PARENTS: CatalogIndex = CatalogIndex { catalog: 2611, index: 2680, key: c"inhrelid" };
pub const CHILDREN: CatalogIndex = CatalogIndex { catalog: 2611, index: 2187, key: c"inhparent" };
pub const RULES: CatalogIndex = CatalogIndex { catalog: 2618, index: 2693, key: c"ev_class" };
pub const SUBSCRIPTIONS: CatalogIndex =
    CatalogIndex { catalog: 6102, index: 6117, key: c"srrelid" };

/// A row that a scan is at. Each getter gives `None` for a null, and checks the column's type.
pub struct Row<'a> {
    catalog: &'a PgRelation,
    tuple: pg_sys::HeapTuple,
}

impl CatalogIndex {
    /// What `read` makes of each row that has this key.
    pub fn rows<T>(self, key: Oid, mut read: impl FnMut(&Row) -> Option<T>) -> Vec<T> {
        let mut found = Vec::new();
        // SAFETY: the scan key outlives the scan, and a tuple is used only until the next is read.
        // After an error, the server ends the scan.
        unsafe {
            let catalog = PgRelation::with_lock(self.catalog.into(), pg_sys::AccessShareLock as _);
            let mut condition = pg_sys::ScanKeyData::default();
            pg_sys::ScanKeyInit(
                &mut condition,
                pg_sys::get_attnum(catalog.oid(), self.key.as_ptr()),
                pg_sys::BTEqualStrategyNumber as _,
                pg_sys::F_OIDEQ.into(),
                key.into(),
            );
            let (table, index) = (catalog.as_ptr(), self.index.into());
            let scan =
                pg_sys::systable_beginscan(table, index, true, null_mut(), 1, &mut condition);
            loop {
                let tuple = pg_sys::systable_getnext(scan);
                if tuple.is_null() {
                    break;
                }
                found.extend(read(&Row { catalog: &catalog, tuple }));
            }
            pg_sys::systable_endscan(scan);
        }
        found
    }
}

impl Row<'_> {
    fn datum(&self, name: &CStr, type_oid: Oid) -> Option<Datum> {
        // SAFETY: the catalog has a column of that number, and the tuple is one of its rows.
        unsafe {
            let number = pg_sys::get_attnum(self.catalog.oid(), name.as_ptr());
            assert_eq!(pg_sys::get_atttype(self.catalog.oid(), number), type_oid);
            let mut null = false;
            let value =
                pg_sys::heap_getattr(self.tuple, number.into(), self.catalog.rd_att, &mut null);
            (!null).then_some(value)
        }
    }

    pub fn oid(&self, name: &CStr) -> Option<Oid> {
        self.datum(name, pg_sys::OIDOID).map(|value| Oid::from(value.value() as u32))
    }

    /// A column of type `"char"`.
    pub fn letter(&self, name: &CStr) -> Option<u8> {
        self.datum(name, pg_sys::CHAROID).map(|value| value.value() as u8)
    }

    pub fn smallint(&self, name: &CStr) -> Option<i16> {
        self.datum(name, pg_sys::INT2OID).map(|value| value.value() as i16)
    }

    pub fn smallints(&self, name: &CStr) -> Option<Vec<i16>> {
        // SAFETY: the datum is such an array, and is copied.
        unsafe { Vec::from_datum(self.datum(name, pg_sys::INT2ARRAYOID)?, false) }
    }

    fn tree_text(&self, name: &CStr) -> Option<&CStr> {
        let value = self.datum(name, pg_sys::PG_NODE_TREEOID)?;
        // SAFETY: a `pg_node_tree` is stored as text is. The copy outlives the scan.
        Some(unsafe { CStr::from_ptr(pg_sys::text_to_cstring(value.cast_mut_ptr())) })
    }

    /// A column that holds an expression, such as a default.
    pub fn expression(&self, name: &CStr) -> Option<Expression<'_>> {
        // SAFETY: the text is the catalog's, and the tree outlives the scan.
        self.tree_text(name).map(|text| unsafe { Expression::parse(text) })
    }

    /// For a row of `pg_rewrite` that defines a view, the column that one of its own copies.
    pub fn copied_column(&self, number: AttrNumber) -> Option<TableColumn> {
        // SAFETY: a rule's action is a list of queries.
        let output = unsafe {
            let action = pg_sys::stringToNode(self.tree_text(c"ev_action")?.as_ptr());
            let query = *super::list::pointers::<pg_sys::Query>(action.cast()).first()?;
            pg_sys::get_tle_by_resno((*query).targetList, number).as_ref()?
        };
        (output.resorigcol > 0)
            .then_some(TableColumn { table: output.resorigtbl, number: output.resorigcol })
    }
}

/// A column of a table or a view. Each question gives `None` if it does not exist, or no longer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TableColumn {
    pub table: Oid,
    pub number: AttrNumber,
}

impl TableColumn {
    pub fn named(table: Oid, name: &CStr) -> Option<Self> {
        // SAFETY: the name is a C string.
        let number = unsafe { pg_sys::get_attnum(table, name.as_ptr()) };
        (number > 0).then_some(Self { table, number })
    }

    pub fn name(self) -> Option<CString> {
        // SAFETY: the result is a C string or null.
        unsafe {
            let name = pg_sys::get_attname(self.table, self.number, true);
            (!name.is_null()).then(|| CStr::from_ptr(name).into())
        }
    }

    /// Its table's name and its own, for a message.
    pub fn qualified_name(self) -> String {
        let name = self.name().unwrap_or_default();
        // SAFETY: the result is the argument, or a new C string.
        let quoted = unsafe { CStr::from_ptr(pg_sys::quote_identifier(name.as_ptr())) };
        format!("{}.{}", relation_name(self.table), quoted.to_string_lossy())
    }

    pub fn type_oid(self) -> Option<Oid> {
        // SAFETY: looks up the catalogs.
        Some(unsafe { pg_sys::get_atttype(self.table, self.number) })
            .filter(|oid| *oid != Oid::INVALID)
    }
}

/// A fact from a relation's row of `pg_class`, or the type's default if there is no such relation.
fn class_fact<T: Default>(relation: Oid, read: fn(&pg_sys::FormData_pg_class) -> T) -> T {
    // SAFETY: the cache has one key, and its row starts with this struct and stays until it is released.
    unsafe {
        let row =
            pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::RELOID as i32, relation.into());
        if row.is_null() {
            return T::default();
        }
        let fact = read(&*pg_sys::heap_tuple_get_struct(row));
        pg_sys::ReleaseSysCache(row);
        fact
    }
}

pub fn relation_kind(relation: Oid) -> u8 {
    class_fact(relation, |row| row.relkind as u8)
}

/// It can stay true after the last partition or child has gone.
pub fn may_have_children(table: Oid) -> bool {
    class_fact(table, |row| row.relhassubclass)
}

/// How many `CHECK` constraints a table has, inherited ones included.
pub fn check_count(table: Oid) -> i16 {
    class_fact(table, |row| row.relchecks)
}

/// A relation's name as SQL would need it, with its schema if the search path does not find it.
pub fn relation_name(relation: Oid) -> String {
    // SAFETY: `regclassout` takes an OID, and returns a C string.
    let name = unsafe {
        pgrx::direct_function_call::<&CStr>(pg_sys::regclassout, &[Some(relation.into())])
    };
    name.unwrap_or_default().to_string_lossy().into()
}
