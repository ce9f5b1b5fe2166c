//! Reads rows of the system catalogs by their indexes and caches.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use pgrx::memcx::{self, MemCx};
use pgrx::pg_sys::{self, AttrNumber, Datum, LOCKMODE, Oid};
use pgrx::{FromDatum, PgRelation};

use super::expression::Expression;
use super::function::Function;
use super::list::{items, pointers};

/// An index of a catalog, and its first column, which is an OID.
#[derive(Clone, Copy)]
pub struct CatalogIndex {
    catalog: u32,
    index: u32,
    key: &'static CStr,
}

const fn index(catalog: u32, index: u32, key: &'static CStr) -> CatalogIndex {
    CatalogIndex { catalog, index, key }
}

// These OIDs are fixed by PostgreSQL's headers in include/catalog.
pub const TYPE: CatalogIndex = index(1247, 2703, c"oid");
pub const DEFAULT: CatalogIndex = index(2604, 2657, c"oid");
pub const DEFAULTS: CatalogIndex = index(2604, 2656, c"adrelid");
pub const CONSTRAINT: CatalogIndex = index(2606, 2667, c"oid");
pub const CONSTRAINTS: CatalogIndex = index(2606, 2665, c"conrelid");
pub const INDEX: CatalogIndex = index(2610, 2679, c"indexrelid");
pub const PARTITION_KEY: CatalogIndex = index(3350, 3351, c"partrelid");
pub const TRIGGER: CatalogIndex = index(2620, 2702, c"oid");
pub const PARENTS: CatalogIndex = index(2611, 2680, c"inhrelid");
pub const RULES: CatalogIndex = index(2618, 2693, c"ev_class");
pub const SUBSCRIPTIONS: CatalogIndex = index(6102, 6117, c"srrelid");
const DEPENDENTS: CatalogIndex = index(2608, 2674, c"refclassid");

/// A row that a scan is at. Each getter gives `None` for a null, and checks the column's type.
pub struct Row<'a> {
    catalog: &'a PgRelation,
    tuple: pg_sys::HeapTuple,
    pub memory: &'a MemCx<'a>,
}

impl CatalogIndex {
    /// What `read` makes of each row that has this key.
    pub fn rows<T>(self, key: Oid, read: impl FnMut(&Row) -> Option<T>) -> Vec<T> {
        self.scan(&[(self.key, key)], read)
    }

    /// Each condition is a column of the index, from the first on, and the OID that it must equal.
    fn scan<T>(self, keys: &[(&CStr, Oid)], mut read: impl FnMut(&Row) -> Option<T>) -> Vec<T> {
        // SAFETY: the conditions outlive the scan, and a tuple is used only until the next is read.
        // After an error, the server ends the scan.
        memcx::current_context(|memory| unsafe {
            let catalog = PgRelation::with_lock(self.catalog.into(), pg_sys::AccessShareLock as _);
            let mut conditions = vec![pg_sys::ScanKeyData::default(); keys.len()];
            for (condition, (column, key)) in conditions.iter_mut().zip(keys) {
                let column = pg_sys::get_attnum(catalog.oid(), column.as_ptr());
                let (equal, function) =
                    (pg_sys::BTEqualStrategyNumber as _, pg_sys::F_OIDEQ.into());
                pg_sys::ScanKeyInit(condition, column, equal, function, (*key).into());
            }
            let (table, index, count) = (catalog.as_ptr(), self.index.into(), keys.len() as i32);
            let conditions = conditions.as_mut_ptr();
            let scan =
                pg_sys::systable_beginscan(table, index, true, null_mut(), count, conditions);
            let found = std::iter::repeat_with(|| pg_sys::systable_getnext(scan))
                .take_while(|tuple| !tuple.is_null())
                .filter_map(|tuple| read(&Row { catalog: &catalog, tuple, memory }))
                .collect();
            pg_sys::systable_endscan(scan);
            found
        })
    }
}

/// The objects that use a function, each by the OID of its catalog and its own.
pub fn users_of(function: Function) -> Vec<(Oid, Oid)> {
    let keys = [(DEPENDENTS.key, pg_sys::ProcedureRelationId), (c"refobjid", function.oid())];
    DEPENDENTS.scan(&keys, |row| Some((row.oid(c"classid")?, row.oid(c"objid")?)))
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

    /// Whether this transaction wrote it.
    pub fn is_new(&self) -> bool {
        // SAFETY: the scan holds the tuple.
        unsafe {
            let writer = pg_sys::htup::HeapTupleHeaderGetXmin((*self.tuple).t_data);
            pg_sys::TransactionIdIsCurrentTransactionId(writer)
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

    pub fn tree_text(&self, name: &CStr) -> Option<&CStr> {
        let value = self.datum(name, pg_sys::PG_NODE_TREEOID)?;
        // SAFETY: a `pg_node_tree` is stored as text is. The copy outlives the scan.
        Some(unsafe { CStr::from_ptr(pg_sys::text_to_cstring(value.cast_mut_ptr())) })
    }

    /// A column that holds an expression, such as a default.
    pub fn expression(&self, name: &CStr) -> Option<Expression<'_>> {
        // SAFETY: the text is the catalog's.
        self.tree_text(name).map(|text| unsafe { Expression::parse(text, self.memory) })
    }

    /// For a row of `pg_rewrite` that defines a view, the column that one of its own copies.
    pub fn copied_column(&self, number: AttrNumber) -> Option<TableColumn> {
        // SAFETY: a rule's action is a list of queries.
        let output = unsafe {
            let action = pg_sys::stringToNode(self.tree_text(c"ev_action")?.as_ptr());
            let query = *pointers::<pg_sys::Query>(action.cast()).first()?;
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

    /// The column of the same name in another table.
    pub fn namesake_in(self, table: Oid) -> Option<Self> {
        Self::named(table, &self.name()?)
    }

    pub fn is_generated(self) -> bool {
        // SAFETY: looks up the catalogs, and only a column that exists.
        self.name().is_some() && unsafe { pg_sys::get_attgenerated(self.table, self.number) != 0 }
    }

    pub fn type_oid(self) -> Option<Oid> {
        // SAFETY: looks up the catalogs.
        Some(unsafe { pg_sys::get_atttype(self.table, self.number) })
            .filter(|oid| *oid != Oid::INVALID)
    }
}

/// A relation's row of `pg_class`.
pub fn class_row(relation: Oid) -> Option<pg_sys::FormData_pg_class> {
    // SAFETY: the cache has one key, and its row starts with this struct and stays until it is released.
    unsafe {
        let cache = pg_sys::SysCacheIdentifier::RELOID as _;
        let tuple = pg_sys::SearchSysCache1(cache, relation.into()).as_mut()?;
        let row = *pg_sys::heap_tuple_get_struct(tuple);
        pg_sys::ReleaseSysCache(tuple);
        Some(row)
    }
}

pub fn relation_kind(relation: Oid) -> u8 {
    class_row(relation).map_or(0, |row| row.relkind as u8)
}

pub fn is_partition(relation: Oid) -> bool {
    class_row(relation).is_some_and(|row| row.relispartition)
}

pub fn is_temporary_of_another_session(relation: Oid) -> bool {
    // SAFETY: looks up the catalogs.
    class_row(relation).is_some_and(|row| unsafe { pg_sys::isOtherTempNamespace(row.relnamespace) })
}

pub fn is_unlogged(relation: Oid) -> bool {
    class_row(relation)
        .is_some_and(|row| row.relpersistence as u8 == pg_sys::RELPERSISTENCE_UNLOGGED)
}

/// It can stay true after the last partition or child has gone.
pub fn may_have_children(table: Oid) -> bool {
    class_row(table).is_some_and(|row| row.relhassubclass)
}

/// How many `CHECK` constraints a table has, inherited ones included.
pub fn check_count(table: Oid) -> i16 {
    class_row(table).map_or(0, |row| row.relchecks)
}

/// A table's partitions or children, at every level. None is dropped before the transaction ends:
/// children are locked, and a partition can't be dropped while its root is.
pub fn descendants(table: Oid) -> Vec<Oid> {
    if !may_have_children(table) {
        return Vec::new();
    }
    let read = pg_sys::AccessShareLock as LOCKMODE;
    let is_partitioned = relation_kind(table) == pg_sys::RELKIND_PARTITIONED_TABLE;
    let lock = if is_partitioned { pg_sys::NoLock as LOCKMODE } else { read };
    // SAFETY: the result is a new list of OIDs, which starts with the table's own.
    unsafe {
        pg_sys::LockRelationOid(table, read);
        items(pg_sys::find_all_inheritors(table, lock, null_mut())).split_off(1)
    }
}

/// The partitioned tables above a table.
pub fn partition_ancestors(table: Oid) -> Vec<Oid> {
    if !is_partition(table) {
        return Vec::new();
    }
    // SAFETY: the result is a new list of OIDs.
    unsafe { items(pg_sys::get_partition_ancestors(table)) }
}

/// An invalid OID if there is no such schema.
pub fn schema_named(name: &CStr) -> Oid {
    // SAFETY: a look-up in the catalogs.
    unsafe { pg_sys::get_namespace_oid(name.as_ptr(), true) }
}

pub fn relation_named(schema: Oid, name: &CStr) -> Option<Oid> {
    // SAFETY: as above.
    Some(unsafe { pg_sys::get_relname_relid(name.as_ptr(), schema) })
        .filter(|it| *it != Oid::INVALID)
}

/// A relation's name as SQL would need it, with its schema if the search path does not find it.
pub fn relation_name(relation: Oid) -> String {
    // SAFETY: `regclassout` takes an OID, and returns a C string.
    let name = unsafe {
        pgrx::direct_function_call::<&CStr>(pg_sys::regclassout, &[Some(relation.into())])
    };
    name.unwrap_or_default().to_string_lossy().into()
}
