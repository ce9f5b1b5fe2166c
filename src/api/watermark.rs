//! The watermark, and who holds it back.

use pgrx::prelude::*;
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::layout::Layout;

use crate::errors::OrRaise;
use crate::server::host::Postgres;
use crate::server::segment;
use crate::sys::datum::SqlLayout;
use crate::sys::local::Local;
use crate::sys::server;
use crate::sys::snapshot::{ActiveSnapshot, SnapshotKey};
use crate::time::timestamp;
use crate::{backend, node};

/// How many values are kept. A statement's own stays among them while the functions that it calls
/// run statements of their own, as each use moves it to the end.
const REMEMBERED: usize = 256;

/// The watermarks of recent statements, so that each has the same value throughout.
static RECENT: Local<Vec<(SnapshotKey, Layout, i64)>> = Local::new(Vec::new());

#[pg_extern(sql = false)]
fn snowflake_watermark(layout: SqlLayout) -> i64 {
    for_statement(&layout).or_raise()
}

fn for_statement(layout: &Layout) -> Result<i64> {
    let snapshot = snapshot()?;
    let key = snapshot.key();
    let known = RECENT.borrow().iter().rposition(|entry| (entry.0, entry.1) == (key, *layout));
    let id = match known {
        Some(index) => RECENT.borrow_mut().remove(index).2,
        None => {
            node::citus::require_local_watermark()?;
            let segment = segment::get()?;
            backend::recover_prepared(segment);
            segment.watermarks.read(segment.shared, &Postgres, &snapshot, layout)?.id(layout)
        }
    };
    let mut recent = RECENT.borrow_mut();
    if recent.len() == REMEMBERED {
        recent.remove(0);
    }
    recent.push((key, *layout, id));
    Ok(id)
}

/// No statement outlives its transaction.
#[inline]
pub fn forget_statements() {
    if let Ok(mut recent) = RECENT.try_borrow_mut() {
        recent.clear();
    }
}

fn snapshot() -> Result<ActiveSnapshot> {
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
    ActiveSnapshot::get().ok_or_else(|| {
        Kind::Refused.error(
            "the watermark needs a snapshot that was taken on the primary",
            "Start a new transaction.",
        )
    })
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
        (pid, xid, (holder.drawn.database as u32).into(), timestamp(holder.drawn.oldest))
    }))
}
