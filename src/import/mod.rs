//! The parts of `snowflake_backdate()` that SQL can't do well, and `snowflake_to_jsonb()`.
//! `sql/import/native.sql` says what each function is for.

#[allow(unsafe_code)]
mod raw;

use std::collections::BTreeMap;
use std::ffi::CString;

use pgrx::AnyElement;
use pgrx::prelude::*;

use crate::errors::OrRaise;
use crate::key::raw::layout::SqlLayout;
use crate::pg::local::Local;
use crate::pg::transaction;
use crate::poll::raw::snapshot;
use crate::poll::watermark;

/// For each tick, the last ID that this transaction got by looking there.
static BACKDATED: Local<BTreeMap<i64, i64>> = Local::new(BTreeMap::new());

pub fn end_transaction() {
    BACKDATED.borrow_mut().clear();
}

#[pg_extern(sql = false)]
fn import_watermark(layout: SqlLayout) -> i64 {
    watermark::of_new_statement(&layout).or_raise()
}

#[pg_extern(sql = false)]
fn take_import_turn(row_type: pg_sys::Oid) {
    transaction::take_lasting_advisory_lock(pg_sys::TypeRelationId, row_type);
}

#[pg_extern(sql = false)]
fn look_up(query: &[u8], first: i64, last: i64, step: i64) -> Option<i64> {
    // The text is taken as bytes, because it is in the database's encoding.
    let query = CString::new(query).expect("text has no zero byte");
    snapshot::as_of_now(|| raw::first_bigint(&query, [first, last, step]))
}

#[pg_extern(sql = false)]
fn last_backdated(tick: i64) -> Option<i64> {
    BACKDATED.borrow().get(&tick).copied()
}

#[pg_extern(sql = false)]
fn record_backdated(tick: i64, id: i64) {
    BACKDATED.borrow_mut().insert(tick, id);
}

#[pg_extern(sql = false)]
fn snowflake_to_jsonb(value: AnyElement) -> raw::Jsonb {
    raw::with_bigints_as_strings(value)
}
