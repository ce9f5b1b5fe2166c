//! The trigger `snowflake_touch`, which gives a column a new ID.

use std::ffi::{CStr, CString};
use std::num::NonZeroUsize;

use pgrx::pg_sys::Oid;
use pgrx::prelude::*;
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::generator::session::Request;
use snowflake_id_core::layout::Layout;

use super::alarm::TableSignals;
use super::answers::Answers;
use super::raw::call::{self, Call};
use super::raw::{snapshot, statement};
use crate::errors::OrRaise;
use crate::key::backend;
use crate::pg::local::Local;

/// The column that a trigger renews.
struct Target {
    column: NonZeroUsize,
    layout: Layout,
    /// For the readers of its table, and of that table's parents.
    signals: TableSignals,
}

static TARGETS: Local<Answers<CString, Target>> = Answers::none();

#[pg_extern(sql = false)]
fn snowflake_touch(call: Call<'_>) -> pgrx::Internal {
    let touch = || {
        let mistimed = || misused("fire before each row's update or insert");
        let trigger = call.trigger().filter(|trigger| {
            let event = trigger.event();
            event.fired_before() && event.fired_for_row() && !event.fired_by_delete()
        });
        let trigger = trigger.ok_or_else(mistimed)?;
        let column = call::only_argument(&trigger)
            .ok_or_else(|| misused("have one argument, the column's name"))?;
        let table = trigger.relid().expect("a trigger has a table");
        let answer = Answers::get(&TARGETS, table, column.into(), |watch| {
            Target::read(&watch.lineage, column)
        })?;
        let target = &answer.value;
        // An ID from a reserved block could be below the one that it replaces. The node number is the
        // server's even if the default names another, as the caller may have no right to that one.
        let request = Request { layout: &target.layout, node: None, batch: 1 };
        let id = backend::next_fast(request).map_or_else(|| backend::next_slow(request), Ok)?;
        target.signals.send_at_end_of_transaction();
        call::new_row_with(&trigger, target.column, id).ok_or_else(mistimed)
    };
    touch().or_raise()
}

fn misused(rule: &str) -> Error {
    Kind::BadArgument.error(
        format!("a trigger that calls snowflake_touch must {rule}"),
        "Write CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON orders FOR EACH ROW \
         EXECUTE FUNCTION snowflake_touch('version').",
    )
}

impl Target {
    fn read(lineage: &[Oid], column: &CStr) -> Result<Self> {
        let ask = c"SELECT attnum, layout FROM snowflake_id.touch_target($1, $2)";
        let row = snapshot::as_of_now(|| statement::row_about(ask, lineage[0], Some(column), None));
        Ok(Self {
            column: row[0].to_string_lossy().parse().expect("a column's number"),
            layout: Layout::parse(row[1].as_bytes())?,
            signals: TableSignals::of(lineage),
        })
    }
}
