//! The server's snapshots, copied into the form that the watermark reads.

use std::cmp::Reverse;
use std::rc::{Rc, Weak};
use std::slice;

use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, SnapshotData};
use snowflake_id_core::watermark::transactions::Snapshot;

use super::call::Call;
use super::running_plan::reads_nothing_else;
use crate::pg::transaction::{full_xid, next_xid};

/// A query registers its snapshot twice: for its `QueryDesc`, and for its executor.
const REGISTRATIONS_OF_A_QUERY: u32 = 2;

/// The running queries that could compare rows with the result of a call.
///
/// Each statement of a `VOLATILE` function gets a newer snapshot than the query that called the
/// function. A watermark that it returns must hold for that query too.
pub struct Callers {
    /// The oldest of their snapshots, and of the call's own.
    pub snapshot: Snapshot,
    /// Those that have that snapshot. There are none for a PL/pgSQL expression outside any query.
    pub queries: Vec<Query>,
}

pub struct Query {
    /// Where its snapshot is. No other running query has the same, but a later one may.
    pub address: usize,
    /// Memory that is freed when it ends, if that can be found.
    memory: Option<pg_sys::MemoryContext>,
}

/// Tells whether a query has ended. If that is not known, it never has.
pub struct QueryEnd(Option<Weak<()>>);

impl QueryEnd {
    pub fn has_come(&self) -> bool {
        self.0.as_ref().is_some_and(|token| token.strong_count() == 0)
    }
}

impl Query {
    pub fn end(&self) -> QueryEnd {
        QueryEnd(self.memory.map(|memory| {
            let token = Rc::new(());
            let watcher = Rc::downgrade(&token);
            PgMemoryContexts::For(memory).leak_and_drop_on_delete(token);
            watcher
        }))
    }
}

/// Shows `inspect` the callers of a function. It is not called unless they all have an ordinary
/// snapshot, which logical decoding and a transaction that began on a standby do not.
pub fn with_callers<T>(call: &Call, inspect: impl FnOnce(&Callers) -> T) -> Option<T> {
    // SAFETY: the active snapshot, those of running queries and the active portal all outlast the call.
    let callers = unsafe {
        let own = ordinary_active()?;
        let mut running = snapshots_that_may_read(own);
        let oldest = oldest_of(running.iter().copied().chain([own]))?;
        running.retain(|s| ((**s).xmax, (**s).xcnt) == ((*oldest).xmax, (*oldest).xcnt));
        let query = |snapshot: pg_sys::Snapshot| {
            let executor = portal_with(snapshot).and_then(|query| query.estate.as_ref());
            let calls_directly = snapshot == own && has_one_query(snapshot);
            let memory = executor.map(|executor| executor.es_query_cxt);
            let memory = memory.or(calls_directly.then(|| call.memory_of_its_query()));
            Query { address: snapshot.addr(), memory }
        };
        Callers { snapshot: copy(oldest)?, queries: running.into_iter().map(query).collect() }
    };
    Some(inspect(&callers))
}

/// The oldest snapshot under which a running query could look something up for a row that a
/// set-returning function gives it, if there is such a query. As above, it must be an ordinary one.
pub fn oldest_that_may_join(call: &Call) -> Option<Option<Snapshot>> {
    // SAFETY: as above.
    unsafe {
        let own = ordinary_active()?;
        let is_alone = has_one_query(own) && call.statement_reads_nothing_else();
        let others = snapshots_that_may_read(own).into_iter().filter(|snapshot| *snapshot != own);
        match oldest_of(others.chain((!is_alone).then_some(own))) {
            Some(oldest) => copy(oldest).map(Some),
            None => Some(None),
        }
    }
}

fn ordinary_active() -> Option<pg_sys::Snapshot> {
    // SAFETY: there is an active snapshot when it is read.
    unsafe {
        let own = pg_sys::ActiveSnapshotSet().then(|| pg_sys::GetActiveSnapshot())?;
        is_ordinary(&*own).then_some(own)
    }
}

/// # Safety
/// They are all live.
unsafe fn oldest_of(snapshots: impl Iterator<Item = pg_sys::Snapshot>) -> Option<pg_sys::Snapshot> {
    // Below `xmax` no transaction can start any more, so the running ones only get fewer.
    let next = next_xid();
    // SAFETY: as the caller promises.
    snapshots.min_by_key(|s| unsafe { (full_xid((**s).xmax, next), Reverse((**s).xcnt)) })
}

/// Whether just one query has a snapshot. A `STABLE` function's queries share their caller's.
///
/// # Safety
/// It is live.
unsafe fn has_one_query(snapshot: pg_sys::Snapshot) -> bool {
    // SAFETY: as the caller promises.
    unsafe { (*snapshot).regd_count == REGISTRATIONS_OF_A_QUERY }
}

/// The active portal's query, if it has that snapshot.
///
/// # Safety
/// The result is used only during the current call from SQL.
unsafe fn portal_with<'a>(snapshot: pg_sys::Snapshot) -> Option<&'a pg_sys::QueryDesc> {
    // SAFETY: the active portal outlasts the call.
    let query = unsafe { pg_sys::ActivePortal.as_ref()?.queryDesc.as_ref() };
    query.filter(|query| query.snapshot == snapshot)
}

fn is_ordinary(snapshot: &SnapshotData) -> bool {
    snapshot.snapshot_type == pg_sys::SnapshotType::SNAPSHOT_MVCC && !snapshot.takenDuringRecovery
}

/// `None` unless it is ordinary.
///
/// # Safety
/// `snapshot` is live.
unsafe fn copy(snapshot: pg_sys::Snapshot) -> Option<Snapshot> {
    // SAFETY: as the caller promises.
    let snapshot = Some(unsafe { &*snapshot }).filter(|snapshot| is_ordinary(snapshot))?;
    let running = match snapshot.xcnt {
        0 => &[],
        // SAFETY: the array has that many entries.
        count => unsafe { slice::from_raw_parts(snapshot.xip, count as usize) },
    };
    let next = next_xid();
    let running = running.iter().map(|xid| full_xid(*xid, next));
    Some(Snapshot::new(full_xid(snapshot.xmax, next), running))
}

/// The snapshots of the running queries. It leaves out an outer query like `SELECT consume()`,
/// which reads nothing itself, so that a loop in that function can wait for the watermark to move.
///
/// The server keeps its stack of active snapshots to itself, and an executor hook would miss the
/// queries that began before this library was loaded. But a running query's snapshot is also in the
/// heap of registered snapshots, and all of that can be reached from any member.
///
/// # Safety
/// `own` is the active snapshot.
unsafe fn snapshots_that_may_read(own: pg_sys::Snapshot) -> Vec<pg_sys::Snapshot> {
    // SAFETY: an active snapshot is a copy, so registering it links that very one into the heap.
    // Every node of the heap is the `ph_node` of a live snapshot, and nothing changes it meanwhile.
    unsafe {
        pg_sys::RegisterSnapshot(own);
        let mut root = &raw mut (*own).ph_node;
        while !(*root).prev_or_parent.is_null() {
            root = (*root).prev_or_parent;
        }
        let (mut pending, mut found) = (vec![root], Vec::<pg_sys::Snapshot>::new());
        while let Some(node) = pending.pop() {
            found.push(node.byte_sub(std::mem::offset_of!(SnapshotData, ph_node)).cast());
            let linked = [(*node).first_child, (*node).next_sibling];
            pending.extend(linked.into_iter().filter(|node| !node.is_null()));
        }
        pg_sys::UnregisterSnapshot(own);
        found.retain(|s| (**s).active_count > 0 && (**s).regd_count >= REGISTRATIONS_OF_A_QUERY);
        found.retain(|s| {
            let outer = portal_with(*s).filter(|_| *s != own && has_one_query(*s));
            !outer.is_some_and(|query| reads_nothing_else(&*query.plannedstmt, None))
        });
        found
    }
}

/// Whether all statements of this transaction share one snapshot.
pub fn is_fixed_for_transaction() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as i32 }
}

/// Runs `read` under the snapshot that a new statement would get, if that is an ordinary one.
pub fn as_new_statement<T>(read: impl FnOnce(&Snapshot) -> T) -> Option<T> {
    // SAFETY: the snapshot is copied when it is pushed. After an error, the abort pops it.
    unsafe {
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = copy(pg_sys::GetActiveSnapshot()).as_ref().map(read);
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// Runs `read` under a snapshot of this moment, whatever the isolation level, as the server does
/// for its own look-ups in the catalogs.
pub fn as_of_now<T>(read: impl FnOnce() -> T) -> T {
    // SAFETY: as above.
    unsafe { pg_sys::PushActiveSnapshot(pg_sys::GetLatestSnapshot()) };
    let result = read();
    // SAFETY: it is the one that was pushed above.
    unsafe { pg_sys::PopActiveSnapshot() };
    result
}
