//! SQL that the library runs itself, with the caller's rights and under the active snapshot.
//!
//! pgrx's queries won't do: once a transaction has written, they take a snapshot of their own.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use pgrx::Spi;
use pgrx::pg_sys::{self, Datum, Oid};

use super::call::{Jsonb, Rows};

/// A query that is planned once, for all values of its parameters.
pub struct SavedQuery(pg_sys::SPIPlanPtr);

/// The types of any query's parameters. A query need not use them all.
const TYPES: [Oid; 4] = [pg_sys::INT8OID, pg_sys::INT8OID, pg_sys::INT8OID, pg_sys::JSONBOID];

/// The fields of the one row of a query whose parameters are a table, a text and a `jsonb`. No field
/// may be null.
pub fn row_about(
    query: &CStr,
    table: Oid,
    text: Option<&CStr>,
    json: Option<Jsonb>,
) -> Vec<CString> {
    // SAFETY: the parameters have the stated types, and the result is checked for the row and its fields.
    Spi::connect(|_| unsafe {
        let mut types = [pg_sys::REGCLASSOID, pg_sys::TEXTOID, pg_sys::JSONBOID];
        let text = text.map(|text| pg_sys::cstring_to_text(text.as_ptr()).into());
        let given: [Option<Datum>; 3] = [Some(table.into()), text, json.map(Jsonb::datum)];
        let mut values = given.map(|value| value.unwrap_or(0.into()));
        let nulls = given.map(|value| if value.is_some() { b' ' } else { b'n' });
        let (types, values, nulls) =
            (types.as_mut_ptr(), values.as_mut_ptr(), nulls.as_ptr().cast());
        let status =
            pg_sys::SPI_execute_with_args(query.as_ptr(), 3, types, values, nulls, true, 0);
        assert!(status == pg_sys::SPI_OK_SELECT as i32 && pg_sys::SPI_processed == 1, "one row");
        let result = &*pg_sys::SPI_tuptable;
        let field = |number| {
            let field = pg_sys::SPI_getvalue(*result.vals, result.tupdesc, number);
            assert!(!field.is_null(), "the field is not null");
            CStr::from_ptr(field).into()
        };
        (1..=(*result.tupdesc).natts).map(field).collect()
    })
}

impl SavedQuery {
    pub fn new(query: &CStr) -> Self {
        let (options, mut types) = (pg_sys::CURSOR_OPT_GENERIC_PLAN as i32, TYPES);
        // SAFETY: the arguments are valid for the call. A plan that is kept lasts until it is freed.
        Self(Spi::connect(|_| unsafe {
            let plan = pg_sys::SPI_prepare_cursor(query.as_ptr(), 4, types.as_mut_ptr(), options);
            assert!(!plan.is_null() && pg_sys::SPI_keepplan(plan) == 0, "the query is saved");
            plan
        }))
    }

    pub fn from_text(query: &str) -> Self {
        Self::new(&CString::new(query).expect("no zero byte"))
    }

    /// Whether nothing that it names has been altered since it was made, or last run.
    pub fn is_valid(&self) -> bool {
        // SAFETY: the plan is kept.
        unsafe { pg_sys::SPI_plan_is_valid(self.0) }
    }

    /// Adds its result to any `rows`, and returns how many there were. It reads an index in order if
    /// there is one, however small the table was when the query was planned.
    pub fn run(&self, numbers: [i64; 3], json: Option<Jsonb>, rows: Option<&Rows>) -> u64 {
        let values =
            numbers.map(|number| Some(number.into())).into_iter().chain([json.map(Jsonb::datum)]);
        // SAFETY: the list has room for the parameters, which have the types that the plan expects.
        // After an error, the abort ends the nest level.
        Spi::connect(|_| unsafe {
            let list = pg_sys::makeParamList(4);
            for ((slot, value), ptype) in
                (*list).params.as_mut_slice(4).iter_mut().zip(values).zip(TYPES)
            {
                let (value, isnull) = (value.unwrap_or(0.into()), value.is_none());
                *slot = pg_sys::ParamExternData { value, isnull, pflags: 0, ptype };
            }
            let options = pg_sys::SPIExecuteOptions {
                params: list,
                read_only: true,
                dest: rows.map_or(null_mut(), |rows| rows.receiver()),
                ..Default::default()
            };
            // The cost of a sort that can't be avoided would set off JIT compilation.
            let level = pg_sys::NewGUCNestLevel();
            [c"enable_sort", c"jit"].into_iter().for_each(turn_off);
            assert!(pg_sys::SPI_execute_plan_extended(self.0, &options) >= 0, "the query runs");
            pg_sys::AtEOXact_GUC(true, level);
            pg_sys::SPI_processed
        })
    }
}

impl Drop for SavedQuery {
    fn drop(&mut self) {
        // SAFETY: the plan was kept, and nothing borrows it any more.
        unsafe { pg_sys::SPI_freeplan(self.0) };
    }
}

/// Turns a setting off until the current nest level ends, as a function's `SET` clause does.
fn turn_off(setting: &CStr) {
    let (context, source) = (pg_sys::GucContext::PGC_USERSET, pg_sys::GucSource::PGC_S_SESSION);
    let (name, off, save) = (setting.as_ptr(), c"off".as_ptr(), pg_sys::GucAction::GUC_ACTION_SAVE);
    // SAFETY: both are C strings.
    unsafe { pg_sys::set_config_option(name, off, context, source, save, true, 0, false) };
}
