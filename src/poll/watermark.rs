//! The watermark, and who holds it back.

use std::cell::LazyCell;

use pgrx::pg_sys::Oid;
use pgrx::prelude::*;
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::watermark::transactions::{Snapshot, Xid};
use snowflake_id_core::watermark::{Party, Watermark};

use super::raw::call::Call;
use super::raw::snapshot::{self, Callers, QueryEnd};
use super::raw::{attachments, locks};
use crate::errors::OrRaise;
use crate::key::host::Postgres;
use crate::key::raw::layout::SqlLayout;
use crate::key::{backend, segment};
use crate::node;
use crate::pg::local::Local;
use crate::pg::{live_catalog, server, transaction};
use crate::time::timestamp;

/// How many values are kept. A query's own stays among them while the functions that it calls run
/// queries of their own, as each use moves it to the end.
const REMEMBERED: usize = 256;

/// The watermark that a query got. It must get the same for every row, or it could pass over one
/// row and then return a later one. Another query with the same snapshot could safely get it too.
struct Given {
    address: usize,
    end: QueryEnd,
    snapshot: Snapshot,
    layout: Layout,
    id: i64,
}

static GIVEN: Local<Vec<Given>> = Local::new(Vec::new());

#[pg_extern(sql = false)]
fn snowflake_watermark(layout: SqlLayout, call: Call<'_>) -> i64 {
    require_primary().or_raise();
    let id = snapshot::with_callers(&call, |callers| for_callers(callers, &layout));
    id.unwrap_or_else(|| Err(no_snapshot())).or_raise()
}

/// The watermark for the queries that are planned and run after this call.
pub fn of_new_statement(layout: &Layout) -> Result<i64> {
    require_primary()?;
    let watermark = snapshot::as_new_statement(|snapshot| read(snapshot, layout, None));
    live_catalog::catch_up();
    Ok(watermark.ok_or_else(no_snapshot)??.id)
}

fn for_callers(callers: &Callers, layout: &Layout) -> Result<i64> {
    GIVEN.borrow_mut().retain(|given| !given.end.has_come());
    let is_callers = |given: &mut Given| {
        callers.queries.iter().any(|query| query.address == given.address)
            && (&given.snapshot, &given.layout) == (&callers.snapshot, layout)
    };
    let mut known: Vec<Given> = GIVEN.borrow_mut().extract_if(.., is_callers).collect();
    let id = match known.iter().map(|given| given.id).min() {
        Some(id) => id,
        None => {
            // The watermark passes only commits that have sent their invalidations, so it goes first.
            let id = read(&callers.snapshot, layout, None)?.id;
            live_catalog::catch_up();
            // With no running query, as for a planner's estimate, no plan is out of date yet.
            if !callers.queries.is_empty() && attachments::may_be_unplanned() { -1 } else { id }
        }
    };
    for query in &callers.queries {
        if known.iter().all(|given| given.address != query.address) {
            let (address, snapshot) = (query.address, callers.snapshot.clone());
            known.push(Given { address, end: query.end(), snapshot, layout: *layout, id });
        }
    }
    let mut given = GIVEN.borrow_mut();
    given.extend(known);
    let surplus = given.len().saturating_sub(REMEMBERED);
    given.drain(..surplus);
    Ok(id)
}

/// With `stamped`, the watermark of a column that is stamped in those tables. Its IDs are drawn under
/// a table's lock, so a running transaction that has no such lock can only add rows with later IDs.
pub(super) fn read(
    snapshot: &Snapshot,
    layout: &Layout,
    stamped: Option<&[Oid]>,
) -> Result<Watermark> {
    node::citus::require_local_watermark()?;
    let segment = segment::get()?;
    backend::recover_prepared(segment);
    let writers = LazyCell::new(|| stamped.map(locks::writers_of));
    let is_writer = |party| writers.as_ref().is_none_or(|writers| writers.contains(&party));
    // A backend that has lost its locks by committing is in the commit log. There, a transaction is
    // known to be no writer only if it still runs after the locks were read.
    let counts = |party| match party {
        Party::Backend(_) => is_writer(party),
        Party::Transaction(xid) => is_writer(party) || !transaction::is_running(xid),
    };
    segment.watermarks.read(segment.shared, &Postgres, snapshot, layout, counts)
}

/// The prepared transactions that hold this database's watermark back.
pub(super) fn prepared_holders() -> Result<Vec<Xid>> {
    let segment = segment::get()?;
    backend::recover_prepared(segment);
    let prepared = segment.watermarks.log.prepared(&Postgres).into_iter();
    let here = prepared.filter(|(_, drawn)| drawn.database == u64::from(server::database()));
    Ok(here.map(|(xid, _)| xid).collect())
}

/// No statement outlives its transaction.
#[inline]
pub fn forget_statements() {
    if let Ok(mut given) = GIVEN.try_borrow_mut() {
        given.clear();
    }
}

pub(super) fn require_primary() -> Result<()> {
    if server::in_recovery() {
        return Err(Kind::Refused.error(
            "a standby has no watermark",
            "It can't see the primary's open transactions. Poll the primary.",
        ));
    }
    if server::in_parallel_worker() {
        return Err(Kind::Parallel.error(
            "cannot read the watermark in a parallel worker",
            "Mark the function that does so PARALLEL RESTRICTED.",
        ));
    }
    Ok(())
}

pub(super) fn no_snapshot() -> Error {
    Kind::Refused.error(
        "the watermark needs a snapshot that was taken on the primary",
        "Start a new transaction.",
    )
}

#[pg_extern(sql = false)]
#[allow(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn watermark_holders() -> TableIterator<
    'static,
    (
        name!(pid, Option<i32>),
        name!(prepared_xid, Option<i64>),
        name!(database, pg_sys::Oid),
        name!(oldest_id_time, TimestampWithTimeZone),
    ),
> {
    let segment = segment::get().or_raise();
    if !server::in_recovery() {
        backend::recover_prepared(segment);
    }
    TableIterator::new(segment.watermarks.holders(&Postgres).into_iter().map(|holder| {
        let (pid, xid) = match holder.party {
            Party::Backend(pid) => (Some(pid as i32), None),
            Party::Transaction(xid) => (None, Some(i64::from(xid as u32))),
        };
        (pid, xid, (holder.drawn.database as u32).into(), timestamp(holder.drawn.oldest.time))
    }))
}
