//! The server's snapshots, copied into the form that the watermark reads.

use std::cmp::Reverse;
use std::rc::{Rc, Weak};
use std::slice;

use pgrx::pg_sys::{self, NodeTag, SnapshotData};
use pgrx::{PgMemoryContexts, is_a};
use snowflake_id_core::watermark::transactions::Snapshot;

use super::call::Call;
use crate::pg::expression::Expression;
use crate::pg::list::pointers;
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
        let own = pg_sys::ActiveSnapshotSet().then(|| pg_sys::GetActiveSnapshot())?;
        if !is_ordinary(&*own) {
            return None;
        }
        let portal = pg_sys::ActivePortal.as_ref().and_then(|portal| portal.queryDesc.as_ref());
        let portal_of = |snapshot| portal.filter(|query| query.snapshot == snapshot);
        let mut running = snapshots_of_running_queries(own);
        running.retain(|snapshot| {
            *snapshot == own || !portal_of(*snapshot).is_some_and(|query| reads_no_row(query))
        });
        // Below `xmax` no transaction can start any more, so the running ones only get fewer.
        let next = next_xid();
        let progress = |s: pg_sys::Snapshot| (full_xid((*s).xmax, next), Reverse((*s).xcnt));
        let oldest = running.iter().copied().chain([own]).min_by_key(|s| progress(*s))?;
        if !is_ordinary(&*oldest) {
            return None;
        }
        running.retain(|s| ((**s).xmax, (**s).xcnt) == ((*oldest).xmax, (*oldest).xcnt));
        let query = |snapshot: pg_sys::Snapshot| {
            let executor = portal_of(snapshot).and_then(|query| query.estate.as_ref());
            // A STABLE function's queries share their caller's snapshot, and end before it does.
            let calls_directly =
                snapshot == own && (*snapshot).regd_count == REGISTRATIONS_OF_A_QUERY;
            let memory = executor.map(|executor| executor.es_query_cxt);
            let memory = memory.or(calls_directly.then(|| call.memory_of_its_query()));
            Query { address: snapshot.addr(), memory }
        };
        Callers { snapshot: copy(&*oldest), queries: running.into_iter().map(query).collect() }
    };
    Some(inspect(&callers))
}

fn is_ordinary(snapshot: &SnapshotData) -> bool {
    snapshot.snapshot_type == pg_sys::SnapshotType::SNAPSHOT_MVCC && !snapshot.takenDuringRecovery
}

/// # Safety
/// `snapshot` is one of the server's, and is ordinary.
unsafe fn copy(snapshot: &SnapshotData) -> Snapshot {
    let running = match snapshot.xcnt {
        0 => &[],
        // SAFETY: the array has that many entries.
        count => unsafe { slice::from_raw_parts(snapshot.xip, count as usize) },
    };
    let next = next_xid();
    Snapshot::new(full_xid(snapshot.xmax, next), running.iter().map(|xid| full_xid(*xid, next)))
}

/// The server keeps its stack of active snapshots to itself. But a running query's is also in the
/// heap of registered snapshots, and all of that can be reached from any member.
///
/// # Safety
/// `own` is the active snapshot.
unsafe fn snapshots_of_running_queries(own: pg_sys::Snapshot) -> Vec<pg_sys::Snapshot> {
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
        found
    }
}

/// Whether a query is like `SELECT consume()`: it names no table, and calls only `VOLATILE`
/// functions, which read under snapshots of their own. A loop in such a function can then wait for
/// the watermark to move.
///
/// # Safety
/// `query` is running.
unsafe fn reads_no_row(query: &pg_sys::QueryDesc) -> bool {
    // SAFETY: the plan's nodes are read as the types that their tags name.
    unsafe {
        let statement = &*query.plannedstmt;
        let mut pending = Vec::new();
        let mut plan = statement.planTree;
        while let Some(node) = plan.as_ref() {
            pending.extend(Expression::list(node.targetlist));
            if is_a(plan.cast(), NodeTag::T_FunctionScan) {
                pending.extend(Expression::list((*plan.cast::<pg_sys::FunctionScan>()).functions));
            }
            plan = node.lefttree;
        }
        let mut volatile_calls = 0;
        while let Some(expression) = pending.pop() {
            let function = expression.call().map(|call| call.0.oid());
            volatile_calls += usize::from(function.is_some_and(|oid| {
                oid.to_u32() >= pg_sys::FirstUnpinnedObjectId
                    && pg_sys::func_volatile(oid) as u8 == pg_sys::PROVOLATILE_VOLATILE
            }));
            pending.extend(expression.children());
        }
        // The plan lists each call of a function that is not built in, also those not met above.
        let calls = pointers::<pg_sys::PlanInvalItem>(statement.invalItems)
            .into_iter()
            .filter(|item| (**item).cacheId == pg_sys::SysCacheIdentifier::PROCOID as i32);
        statement.relationOids.is_null() && calls.count() == volatile_calls
    }
}

/// Whether all statements of this transaction share one snapshot.
pub fn is_fixed_for_transaction() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as i32 }
}

/// The snapshot of the running statement, if it has an ordinary one.
pub fn of_statement() -> Option<Snapshot> {
    // SAFETY: the active snapshot outlasts the call.
    unsafe {
        let own = pg_sys::ActiveSnapshotSet().then(|| &*pg_sys::GetActiveSnapshot())?;
        is_ordinary(own).then(|| copy(own))
    }
}

/// Runs `read` under the snapshot that a new statement would get, if that is an ordinary one.
pub fn as_new_statement<T>(read: impl FnOnce(&Snapshot) -> T) -> Option<T> {
    // SAFETY: the snapshot is copied when it is pushed. After an error, the abort pops it.
    unsafe {
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let snapshot = &*pg_sys::GetActiveSnapshot();
        let snapshot = is_ordinary(snapshot).then(|| copy(snapshot));
        let result = snapshot.as_ref().map(read);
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
