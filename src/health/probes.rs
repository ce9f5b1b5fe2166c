//! Looks into tables and sequences for `snowflake_health()`.

use pgrx::pg_sys::Oid;
use pgrx::prelude::*;
use snowflake_id_core::error::{Kind, Result};

use super::raw::Probe;
use crate::errors::OrRaise;
use crate::key::raw::layout::SqlLayout;
use crate::pg::datum::{Record, column};
use crate::pg::server;

/// A probe passes over privileges and row security.
fn probe<T>(relation: Oid, read: impl FnOnce(&Probe) -> Result<T>) -> Result<T> {
    if !server::superuser() {
        let hint = "Call snowflake_health(), and see that a superuser owns it.";
        return Err(Kind::NotPermitted.error("must be superuser to probe a relation", hint));
    }
    Probe::with(relation, read)
}

#[pg_extern(sql = false)]
fn greatest_key_above(table: Oid, index: Oid, bound: i64) -> Option<i64> {
    probe(table, |table| probe(index, |index| table.greatest_key_above(index, bound, |_| true)))
        .or_raise()
}

#[pg_extern(sql = false)]
fn greatest_key_of_node(
    table: Oid,
    index: Oid,
    bound: i64,
    layout: SqlLayout,
    node: i32,
) -> Option<i64> {
    let wanted = |id| node < 0 || layout.decode(id).is_ok_and(|fields| fields.node == node as u32);
    probe(table, |table| probe(index, |index| table.greatest_key_above(index, bound, wanted)))
        .or_raise()
}

#[pg_extern(sql = false)]
fn holds_rows(table: Oid) -> bool {
    probe(table, Probe::holds_rows).or_raise()
}

#[pg_extern(sql = false)]
fn sequence_state(sequence: Oid) -> Record<2> {
    let (last_value, is_called) = probe(sequence, Probe::sequence_state).or_raise();
    Record([column(last_value), column(is_called)])
}
