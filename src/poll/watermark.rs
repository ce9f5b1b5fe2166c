//! The watermark, and who holds it back.

use pgrx::prelude::*;
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::watermark::Watermark;
use snowflake_id_core::watermark::transactions::{Snapshot, Xid};

use super::raw::call::Call;
use super::raw::snapshot::{self, Callers, QueryEnd};
use crate::errors::OrRaise;
use crate::key::host::Postgres;
use crate::key::{backend, segment};
use crate::node;
use crate::pg::datum::SqlLayout;
use crate::pg::local::Local;
use crate::pg::server;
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

fn for_callers(callers: &Callers, layout: &Layout) -> Result<i64> {
    GIVEN.borrow_mut().retain(|given| !given.end.has_come());
    let is_callers = |given: &mut Given| {
        callers.queries.iter().any(|query| query.address == given.address)
            && (&given.snapshot, &given.layout) == (&callers.snapshot, layout)
    };
    let mut known: Vec<Given> = GIVEN.borrow_mut().extract_if(.., is_callers).collect();
    let id = match known.iter().map(|given| given.id).min() {
        Some(id) => id,
        None => read(&callers.snapshot, layout)?.id,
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

pub(super) fn read(snapshot: &Snapshot, layout: &Layout) -> Result<Watermark> {
    node::citus::require_local_watermark()?;
    let segment = segment::get()?;
    backend::recover_prepared(segment);
    segment.watermarks.read(segment.shared, &Postgres, snapshot, layout)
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
        let (pid, xid) =
            (holder.pid.map(|pid| pid as i32), holder.xid.map(|xid| i64::from(xid as u32)));
        (pid, xid, (holder.drawn.database as u32).into(), timestamp(holder.drawn.oldest.time))
    }))
}
