//! This backend as a generator: its session, its slot, and the ends of its transactions.

use std::sync::atomic::Ordering::SeqCst;

use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::read_ahead::ReadAhead;
use snowflake_id_core::generator::session::{Issued, Request, Session};
use snowflake_id_core::generator::slot::Slot;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::time::UnixMillis;
use snowflake_id_core::watermark::log::Drawn;
use snowflake_id_core::watermark::transactions::Xid;

use super::horizon;
use super::host::Postgres;
use super::raw::clock;
use super::segment::{self, Segment};
use crate::node::{self, reload};
use crate::pg::local::{Local, LocalCell};
use crate::pg::{server, transaction};
use crate::poll::alarm;
use crate::poll::raw::locks;

/// A backend's places in shared memory.
#[derive(Clone, Copy)]
struct Places {
    segment: &'static Segment,
    slot: &'static Slot,
}

struct Backend {
    places: Places,
    session: Session<'static>,
}

static BACKEND: Local<Option<Backend>> = Local::new(None);
/// Set from a transaction's first call to its end. It is apart from `BACKEND`, which is still
/// borrowed if the backend is terminated within a call.
static DRAWING: LocalCell<Option<Places>> = LocalCell::new(None);
/// How many commits were in the log before this transaction's own became visible.
static VISIBLE_BEFORE: LocalCell<u64> = LocalCell::new(0);

/// The next ID, if nothing has changed since the last. It calls nothing that can raise an error.
#[inline(always)]
pub fn next_fast(request: Request) -> Option<i64> {
    let wall = clock::recent()?;
    if server::read_only() || !reload::unchanged() || !horizon::known() {
        return None;
    }
    let mut backend = BACKEND.try_borrow_mut().ok()?;
    let Backend { places, session } = backend.as_mut()?;
    let issued = session.next_fast(request, wall)?;
    places.slot.record(issued.id, issued.cached);
    Some(issued.id)
}

/// The next ID, whatever it takes. After a pause, most of a call's time goes to fetching its code,
/// so the usual steps are inlined into one stretch, and the others are marked as cold.
#[inline(always)]
pub fn next_slow(request: Request) -> Result<i64> {
    require_writable("generate a snowflake ID")?;
    let mut backend = BACKEND.borrow_mut();
    let backend = match &mut *backend {
        Some(backend) => backend,
        none => none.insert(Backend::start()?),
    };
    DRAWING.set(Some(backend.places));
    let issued = backend.issue(request)?;
    backend.places.slot.enter_tick(issued.generation, issued.time);
    backend.places.slot.record(issued.id, issued.cached);
    Ok(issued.id)
}

/// The next ID of a series, if it has been drawn ahead. It calls nothing that can raise an error.
#[inline(always)]
pub fn next_drawn_ahead(ahead: &mut ReadAhead, wall: UnixMillis) -> Option<i64> {
    let Places { segment, slot } = DRAWING.get()?;
    ahead.next(slot, wall, segment.shared.generation())
}

/// The next ID of a series, by a fresh look at the clock. If none is left, `draw` issues one, and the
/// series draws ahead of that.
pub fn next_of_series(ahead: &mut ReadAhead, layout: &Layout, draw: impl FnOnce() -> i64) -> i64 {
    let wall = clock::recent().unwrap_or_else(clock::now);
    if let Some(id) = next_drawn_ahead(ahead, wall) {
        return id;
    }
    if let Some(Places { segment, slot }) = DRAWING.get() {
        ahead.drop_if_stale(slot, wall, segment.shared.generation());
    }
    let id = draw();
    if let Ok(Some(backend)) = BACKEND.try_borrow_mut().as_deref_mut() {
        ahead.follow(id, &mut backend.session, layout);
    }
    id
}

/// The last ID that this backend generated.
pub fn last_id() -> Option<i64> {
    Some(BACKEND.borrow().as_ref()?.places.slot.activity()?.last_id)
}

#[inline]
pub fn require_writable(action: &str) -> Result<()> {
    if server::read_only() || server::in_parallel_worker() {
        Err(not_writable(action))
    } else {
        Ok(())
    }
}

#[cold]
fn not_writable(action: &str) -> snowflake_id_core::error::Error {
    if server::read_only() {
        return Kind::ReadOnly.error(
            format!("cannot {action} in a read-only transaction"),
            "Use a read-write transaction on the primary.",
        );
    }
    // A query's workers share their leader's locks, so the generator's would not keep them apart.
    Kind::Parallel.error(
        format!("cannot {action} in a parallel worker"),
        "Mark the function that does so PARALLEL RESTRICTED.",
    )
}

impl Backend {
    #[cold]
    fn start() -> Result<Self> {
        let segment = segment::get()?;
        recover_prepared(segment);
        let slot = &segment.watermarks.slots[server::backend_index()];
        server::at_exit(vacate);
        slot.occupy(server::pid(), server::database().into());
        let session = Session::new(segment.shared, &slot.oldest_drawn);
        Ok(Self { places: Places { segment, slot }, session })
    }

    #[inline]
    fn issue(&mut self, request: Request) -> Result<Issued> {
        let segment = self.places.segment;
        loop {
            if !reload::unchanged() || !horizon::known() {
                self.session.forget();
                node::number()?;
            }
            // The session forgets, or the fast path would serve the next call.
            let version = node::usable::require(segment).inspect_err(|_| self.session.forget())?;
            let issued = self.session.next_slow(&Postgres, request)?;
            if segment.node.unchanged_since(version) {
                node::last_node::repair(|| {
                    (!segment.node.is_unset()).then(|| segment.shared.node())
                });
                return Ok(issued);
            }
        }
    }
}

fn vacate() {
    if let Ok(segment) = segment::get() {
        segment.watermarks.slots[server::backend_index()].vacate();
    }
}

/// Tells the log of the transactions that were prepared before this run, once.
pub fn recover_prepared(segment: &Segment) {
    if server::max_prepared_transactions() == 0 || segment.header.recovered.load(SeqCst) {
        return;
    }
    let log = segment.watermarks.log;
    for (xid, drawn) in locks::markers() {
        log.add_recovered(&Postgres, xid, drawn);
    }
    // Others may have committed before their markers were read.
    log.note_unlogged_before(transaction::next_xid());
    segment.header.recovered.store(true, SeqCst);
}

/// Whether this transaction has called a generator, so that its end needs attention.
#[inline(always)]
pub fn is_drawing() -> bool {
    DRAWING.get().is_some()
}

/// Whether this transaction has drawn an ID, which no watermark passes until it ends.
pub fn holds_watermark_back() -> bool {
    DRAWING.get().is_some_and(|places| places.slot.oldest_drawn.get().is_some())
}

/// The transaction's ID, and its places, if it has both drawn and written.
#[inline]
fn writing() -> Option<(Xid, Places)> {
    Some((transaction::own_xid()?, DRAWING.get()?))
}

#[inline]
pub fn has_written() -> bool {
    writing().is_some()
}

#[inline]
pub fn before_commit() {
    let places = writing().map(|(_, places)| places);
    VISIBLE_BEFORE.set(places.map_or(0, |places| places.segment.watermarks.log.visible_so_far()));
}

/// The commit is visible by now. It enters the log before it leaves its slot (I10).
#[inline]
pub fn after_commit() {
    if let Some((xid, places)) = writing()
        && let Some(drawn) = Drawn::of(places.slot)
    {
        places.segment.watermarks.log.add_commit(&Postgres, xid, VISIBLE_BEFORE.get(), drawn);
    }
}

#[cold]
pub fn before_prepare() {
    if let Some((xid, places)) = writing()
        && let Some(drawn) = Drawn::of(places.slot)
        && server::max_prepared_transactions() > 0
    {
        locks::leave_marker(xid, drawn);
        places.segment.watermarks.log.add_prepared(&Postgres, xid, drawn);
    }
}

#[inline]
pub fn end_transaction() {
    if let Some(places) = DRAWING.take() {
        places.slot.oldest_drawn.clear();
        alarm::ring(&places.segment.header.signals);
        if let Ok(Some(backend)) = BACKEND.try_borrow_mut().as_deref_mut() {
            backend.session.end_transaction();
        }
    }
}
