//! SQL that the library runs itself, with the caller's rights and under the active snapshot.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, Oid};

use super::call::Rows;

/// Runs `work` in a connection to the server's programming interface, which frees what it allocates.
fn connected<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: any function that SQL calls may connect. After an error, the abort disconnects.
    unsafe { pg_sys::SPI_connect() };
    let result = work();
    // SAFETY: this is the connection from above.
    unsafe { pg_sys::SPI_finish() };
    result
}

/// The one row of a query whose parameters are a table and a text. No field of it may be null.
pub fn row_about<const N: usize>(query: &CStr, table: Oid, text: Option<&CStr>) -> [CString; N] {
    // SAFETY: the parameters have the stated types, and the result is checked for the row and its fields.
    connected(|| unsafe {
        let mut types = [pg_sys::REGCLASSOID, pg_sys::TEXTOID];
        let datum = text.map_or(null_mut(), |text| pg_sys::cstring_to_text(text.as_ptr()));
        let mut values = [table.into(), datum.into()];
        let nulls = if text.is_some() { null() } else { c" n".as_ptr() };
        let (query, types, values) = (query.as_ptr(), types.as_mut_ptr(), values.as_mut_ptr());
        let status = pg_sys::SPI_execute_with_args(query, 2, types, values, nulls, true, 0);
        assert!(status == pg_sys::SPI_OK_SELECT as i32 && pg_sys::SPI_processed == 1, "one row");
        let result = &*pg_sys::SPI_tuptable;
        std::array::from_fn(|index| {
            let field = pg_sys::SPI_getvalue(*result.vals, result.tupdesc, index as i32 + 1);
            assert!(!field.is_null(), "the row has the field");
            CStr::from_ptr(field).into()
        })
    })
}

/// A query with `N` parameters of the type `bigint`, which is planned once for all their values.
pub struct SavedQuery<const N: usize>(pg_sys::SPIPlanPtr);

impl<const N: usize> SavedQuery<N> {
    pub fn new(query: &CStr) -> Self {
        let options = pg_sys::CURSOR_OPT_GENERIC_PLAN as i32;
        // SAFETY: the arguments are valid for the call. A plan that is kept lasts until it is freed.
        connected(|| unsafe {
            let mut types = [pg_sys::INT8OID; N];
            let plan =
                pg_sys::SPI_prepare_cursor(query.as_ptr(), N as i32, types.as_mut_ptr(), options);
            assert!(!plan.is_null() && pg_sys::SPI_keepplan(plan) == 0, "the query is saved");
            Self(plan)
        })
    }

    /// Adds its result to any `rows`, and returns how many there were. It reads an index in order if
    /// there is one, however small the table was when the query was planned.
    pub fn run(&self, parameters: [i64; N], rows: Option<&Rows>) -> u64 {
        let _planner = NoSortNoJit::new();
        // SAFETY: the list has room for `N` parameters, of the types that the plan expects.
        connected(|| unsafe {
            let list = pg_sys::makeParamList(N as i32);
            for (slot, value) in (*list).params.as_mut_slice(N).iter_mut().zip(parameters) {
                let (value, ptype) = (value.into(), pg_sys::INT8OID);
                *slot = pg_sys::ParamExternData { value, isnull: false, pflags: 0, ptype };
            }
            let options = pg_sys::SPIExecuteOptions {
                params: list,
                read_only: true,
                dest: rows.map_or(null_mut(), Rows::receiver),
                ..Default::default()
            };
            assert!(pg_sys::SPI_execute_plan_extended(self.0, &options) >= 0, "the query runs");
            pg_sys::SPI_processed
        })
    }
}

impl<const N: usize> Drop for SavedQuery<N> {
    fn drop(&mut self) {
        // SAFETY: the plan was kept, and nothing borrows it any more.
        unsafe { pg_sys::SPI_freeplan(self.0) };
    }
}

/// Turns off `enable_sort` for as long as it lives, and `jit`, which the cost of a sort that can't
/// be avoided would then set off.
struct NoSortNoJit(bool, bool);

impl NoSortNoJit {
    fn new() -> Self {
        // SAFETY: globals of this backend, which the planner reads.
        unsafe {
            Self(
                (&raw mut pg_sys::enable_sort).replace(false),
                (&raw mut pg_sys::jit_enabled).replace(false),
            )
        }
    }
}

impl Drop for NoSortNoJit {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { (pg_sys::enable_sort, pg_sys::jit_enabled) = (self.0, self.1) };
    }
}

/// Tells whether what the catalogs say about a table may have changed since it was made. It uses
/// none of the server's few slots for callbacks.
pub struct CatalogWatch {
    /// How many changes to any catalog this backend had heard of. Its own are heard when they commit.
    changes: u64,
    /// It names the table, so it lapses as soon as this transaction alters that. It is never run.
    query: SavedQuery<0>,
}

fn changes_heard() -> u64 {
    // SAFETY: reads the queue of invalidations, and then a global of this backend.
    unsafe {
        pg_sys::AcceptInvalidationMessages();
        pg_sys::SharedInvalidMessageCounter
    }
}

impl CatalogWatch {
    pub fn new(table: Oid) -> Self {
        let query = format!("SELECT '{}'::pg_catalog.regclass", table.to_u32());
        let query = CString::new(query).expect("no zero byte");
        Self { changes: changes_heard(), query: SavedQuery::new(&query) }
    }

    pub fn saw_change(&self) -> bool {
        // SAFETY: the plan is kept.
        self.changes != changes_heard() || unsafe { !pg_sys::SPI_plan_is_valid(self.query.0) }
    }
}
