//! Reads a relation without a query. So it evaluates nothing that the relation's owner wrote, costs
//! no planning, and need not wait for a lock.

use std::ptr::null_mut;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, Datum, HeapTuple, LOCKMODE, Oid, ScanDirection, SysScanDesc};
use snowflake_id_core::error::{Error, Kind, Result};

const READ: LOCKMODE = pg_sys::AccessShareLock as LOCKMODE;

/// Passing over this many rows takes some tens of milliseconds.
const MOST_INVISIBLE_ROWS: u32 = 100_000;

/// The columns of a sequence.
const LAST_VALUE: i32 = 1;
const IS_CALLED: i32 = 3;

/// An open relation. Its lock ends with it.
pub struct Probe(pg_sys::Relation);

fn not_now(cause: &str) -> Error {
    Kind::Refused.error(cause, "Try again later.")
}

fn require(condition: bool, cause: &str) -> Result<()> {
    condition.then_some(()).ok_or_else(|| not_now(cause))
}

fn any_row() -> pg_sys::Snapshot {
    &raw mut pg_sys::SnapshotAnyData
}

impl Probe {
    /// Opens a relation for the length of `read`. The probe is only lent, so that it can't outlive the
    /// transaction, whose end takes away the lock and the reference.
    pub fn with<T>(oid: Oid, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        // SAFETY: any OID may be locked, and looked up under that lock.
        let probe = unsafe {
            require(pg_sys::ActiveSnapshotSet(), "no statement is running")?;
            require(pg_sys::ConditionalLockRelationOid(oid, READ), "it is locked")?;
            let relation = pg_sys::try_relation_open(oid, pg_sys::NoLock as LOCKMODE);
            if relation.is_null() {
                pg_sys::UnlockRelationOid(oid, READ);
                return Err(not_now("it was dropped or rebuilt meanwhile"));
            }
            Self(relation)
        };
        read(&probe)
    }

    fn require_kind(&self, kind: u8) -> Result<()> {
        // SAFETY: an open relation has its row of `pg_class`.
        require(unsafe { (*(*self.0).rd_rel).relkind } as u8 == kind, "it is of another kind")
    }

    /// A column of one of this relation's rows, unless it is null.
    ///
    /// # Safety
    /// The row is of this relation, and its scan is still on it.
    unsafe fn value(&self, row: HeapTuple, column: i32) -> Option<Datum> {
        let mut null = false;
        // SAFETY: the descriptor is the row's.
        let value = unsafe { pg_sys::heap_getattr(row, column, (*self.0).rd_att, &mut null) };
        (!null).then_some(value)
    }

    /// The first `wanted` row of `scan`, which `next` advances, that the statement's snapshot sees.
    ///
    /// The scan returns every version of every row, and they are sorted out here. So it can give up
    /// within a large load that has not committed, and takes no part in serializable conflicts.
    ///
    /// # Safety
    /// The scan is of this relation, and `next` returns the row that it has put in the scan's slot.
    unsafe fn first_visible(
        &self,
        scan: SysScanDesc,
        next: impl Fn() -> HeapTuple,
        wanted: impl Fn(HeapTuple) -> bool,
    ) -> Result<Option<HeapTuple>> {
        // SAFETY: every table's access method has this function, the scan's slot holds the row
        // that `next` returned, and `with` has seen that there is a snapshot.
        let is_visible = || unsafe {
            let satisfies = (*(*self.0).rd_tableam).tuple_satisfies_snapshot.unwrap_unchecked();
            let snapshot = pg_sys::GetActiveSnapshot();
            pg_guard_ffi_boundary(|| satisfies(self.0, (*scan).slot, snapshot))
        };
        for _ in 0..MOST_INVISIBLE_ROWS {
            let row = next();
            if row.is_null() || wanted(row) && is_visible() {
                return Ok((!row.is_null()).then_some(row));
            }
        }
        Err(not_now(
            "it has too many rows that are uncommitted, await a vacuum, or are another node's",
        ))
    }

    /// What `read` makes of the first row that the statement's snapshot sees.
    fn first_row<T>(&self, kind: u8, read: impl FnOnce(HeapTuple) -> T) -> Result<Option<T>> {
        self.require_kind(kind)?;
        // SAFETY: tables and sequences can be scanned, and the row is read before the scan ends.
        unsafe {
            let scan =
                pg_sys::systable_beginscan(self.0, Oid::INVALID, false, any_row(), 0, null_mut());
            let row = self.first_visible(scan, || pg_sys::systable_getnext(scan), |_| true);
            let result = row.map(|row| row.map(read));
            pg_sys::systable_endscan(scan);
            result
        }
    }

    pub fn holds_rows(&self) -> Result<bool> {
        Ok(self.first_row(pg_sys::RELKIND_RELATION, drop)?.is_some())
    }

    /// A sequence's `last_value` and `is_called`.
    pub fn sequence_state(&self) -> Result<(i64, bool)> {
        // SAFETY: the row is the scan's, and both columns are passed by value.
        let number = |row, column| unsafe { self.value(row, column) }.map_or(0, Datum::value);
        let read = |row| (number(row, LAST_VALUE) as i64, number(row, IS_CALLED) != 0);
        Ok(self.first_row(pg_sys::RELKIND_SEQUENCE, read)?.unwrap_or_default())
    }

    /// The greatest `wanted` value above `bound` in the `bigint` column that leads `index`, a B-tree. The bound
    /// spares it the rows of a bulk load that has not committed.
    pub fn greatest_key_above(
        &self,
        index: &Self,
        bound: i64,
        wanted: impl Fn(i64) -> bool,
    ) -> Result<Option<i64>> {
        self.require_kind(pg_sys::RELKIND_RELATION)?;
        index.require_kind(pg_sys::RELKIND_INDEX)?;
        // SAFETY: an open index has these arrays, with an entry for its first column. It is checked
        // to be a B-tree of this table's, on a column that holds a `bigint`.
        unsafe {
            let (row, tree) = (&*(*index.0).rd_index, &*index.0);
            let column = *row.indkey.values.as_ptr();
            let of_this_table = row.indrelid == (*self.0).rd_id && row.indisvalid && column > 0;
            let of_bigints = *tree.rd_opfamily == pg_sys::INTEGER_BTREE_FAM_OID
                && *tree.rd_opcintype == pg_sys::INT8OID;
            require(of_this_table && of_bigints, "its index has changed meanwhile")?;
            let from_greatest = match *tree.rd_indoption as u32 & pg_sys::INDOPTION_DESC {
                0 => ScanDirection::BackwardScanDirection,
                _ => ScanDirection::ForwardScanDirection,
            };

            let mut key = pg_sys::ScanKeyData::default();
            let (above, function) = (pg_sys::BTGreaterStrategyNumber, pg_sys::F_INT8GT);
            pg_sys::ScanKeyInit(&mut key, column, above as _, function.into(), bound.into());
            let scan = pg_sys::systable_beginscan_ordered(self.0, index.0, any_row(), 1, &mut key);
            let next = || pg_sys::systable_getnext_ordered(scan, from_greatest);
            let key_of = |row| Some(self.value(row, column.into())?.value() as i64);
            let row = self.first_visible(scan, next, |row| key_of(row).is_some_and(&wanted));
            let greatest = row.map(|row| key_of(row?));
            pg_sys::systable_endscan_ordered(scan);
            greatest
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // After an error, the abort does this.
        if !std::thread::panicking() {
            // SAFETY: `with` took both the reference and the lock.
            unsafe { pg_sys::relation_close(self.0, READ) };
        }
    }
}
