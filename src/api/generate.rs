//! The generators. Those that are called once a row enter through `sys::entry`.

use pgrx::prelude::*;

use crate::errors::{OrRaise, raise};
use crate::host::Postgres;
use crate::sys::datum::SqlLayout;
use crate::sys::local::Local;
use crate::sys::{clock, guc, sequence, server, shmem};
use crate::{node, settings};
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::session::{Request, Session};
use snowflake_id_core::generator::slot::Slot;
use snowflake_id_core::layout::Layout;

struct Backend {
    session: Session<'static>,
    slot: &'static Slot,
}

static BACKEND: Local<Option<Backend>> = Local::new(None);

#[inline(always)]
pub fn request(layout: &Layout, node: Option<i64>) -> Request<'_> {
    Request { layout, node, batch: guc::int(&settings::CACHE_SIZE) as u64 }
}

/// The next ID, if nothing has changed since the last. It calls nothing that can raise an error.
#[inline(always)]
pub fn quick(request: Request) -> Option<i64> {
    let now = clock::quick_now();
    if server::read_only() || !guc::unchanged() || !sequence::known() {
        return None;
    }
    let mut backend = BACKEND.try_borrow_mut().ok()?;
    let Backend { session, slot } = backend.as_mut()?;
    Some(slot.record(session.quick(request, now)?))
}

/// The next ID, whatever it takes.
#[inline(never)]
pub fn thorough(request: Request) -> Result<i64> {
    require_writable("generate a snowflake ID")?;
    let segment = shmem::segment()?;
    let mut backend = BACKEND.borrow_mut();
    let Backend { session, slot } = backend.get_or_insert_with(|| Backend {
        session: Session::new(segment.shared),
        slot: segment.occupy_slot(),
    });
    if !guc::unchanged() || !sequence::known() {
        session.forget();
        node::settle()?;
    }
    let issued = session.next(&Postgres, request)?;
    slot.enter_tick(segment.shared.generation(), request.layout.time_of(issued.id)?);
    Ok(slot.record(issued))
}

pub fn series_length(count: i64) -> Result<u64> {
    let negative =
        || Kind::BadArgument.error(format!("count {count} is negative"), "Ask for 0 or more.");
    count.try_into().map_err(|_| negative())
}

pub fn require_writable(action: &str) -> Result<()> {
    if server::read_only() {
        return Err(Kind::ReadOnly.error(
            format!("cannot {action} in a read-only transaction"),
            "Use a read-write transaction on the primary.",
        ));
    }
    // A query's workers share their locks, so the generator's would not keep them apart.
    if server::in_parallel_query() {
        return Err(Kind::Parallel.error(
            format!("cannot {action} during a parallel operation"),
            "Mark the function that does so PARALLEL UNSAFE.",
        ));
    }
    Ok(())
}

#[pg_extern(sql = false)]
fn snowflake_nextval_as(node_id: i32, layout: SqlLayout) -> i64 {
    let request = request(&layout, Some(node_id.into()));
    quick(request).unwrap_or_else(|| thorough(request).or_raise())
}

#[pg_extern(sql = false)]
fn snowflake_lastval() -> i64 {
    match BACKEND.borrow().as_ref().and_then(|backend| backend.slot.activity()) {
        Some(activity) => activity.last_id,
        None => raise(Kind::Refused.error(
            "this connection has not generated a snowflake ID yet",
            "Use INSERT ... RETURNING, which also works behind a connection pooler.",
        )),
    }
}

#[pg_extern(sql = false)]
fn snowflake_node_id() -> i32 {
    node::settle().or_raise();
    shmem::segment().or_raise().shared.node() as i32
}
