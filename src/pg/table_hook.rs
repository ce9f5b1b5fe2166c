//! The hook that shows a query's tables while its conditions can still be changed.
//!
//! The planner sets up the tables in `FROM` after it has expanded views and simplified conditions,
//! and before it sorts the conditions by table, join and security level. A condition that is replaced
//! then is planned as if the user had written the replacement. The tables of a `UNION ALL` come later.

use std::sync::OnceLock;

use pgrx::pg_sys::{self, Index, RelOptKind, ffi::pg_guard_ffi_boundary};
#[cfg(feature = "pg19")]
use pgrx::pg_sys::{build_simple_rel_hook as hook, build_simple_rel_hook_type as ServerHook};
#[cfg(not(feature = "pg19"))]
use pgrx::pg_sys::{get_relation_info_hook as hook, get_relation_info_hook_type as ServerHook};
use pgrx::{memcx, pg_guard};

use super::local::LocalCell;
use super::per_query::PerQuery;
use super::query::{Conditions, Query};
use super::server;

/// Gets a relation of the query, and the conditions that can still be changed for it.
pub type TableHook = for<'a> fn(Query<'a>, Index, Vec<Conditions<'a>>);

static HOOKS: OnceLock<(TableHook, ServerHook)> = OnceLock::new();

/// The start of the last statement for which the hook was wanted.
static WANTED_FOR: LocalCell<pg_sys::TimestampTz> = LocalCell::new(0);

static UNIONS_SHOWN: PerQuery<Vec<Index>> = PerQuery::new();

/// Until the client's current statement ends, has `ours` called for each table in `FROM`, and for
/// each `UNION ALL` of tables. Every call must pass the same hook.
pub fn for_this_statement(ours: TableHook) {
    WANTED_FOR.set(server::statement_start());
    // SAFETY: writes a global of this backend.
    HOOKS.get_or_init(|| (ours, unsafe { (&raw mut hook).replace(Some(on_table)) }));
}

#[cfg(not(feature = "pg19"))]
#[pg_guard]
unsafe extern "C-unwind" fn on_table(
    root: *mut pg_sys::PlannerInfo,
    table: pg_sys::Oid,
    with_descendants: bool,
    rel: *mut pg_sys::RelOptInfo,
) {
    // SAFETY: the arguments are the planner's.
    unsafe {
        if let Some(previous) = show(root, rel) {
            pg_guard_ffi_boundary(|| previous(root, table, with_descendants, rel));
        }
    }
}

#[cfg(feature = "pg19")]
#[pg_guard]
unsafe extern "C-unwind" fn on_table(
    root: *mut pg_sys::PlannerInfo,
    rel: *mut pg_sys::RelOptInfo,
    entry: *mut pg_sys::RangeTblEntry,
) {
    // SAFETY: the arguments are the planner's.
    unsafe {
        if let Some(previous) = show(root, rel) {
            pg_guard_ffi_boundary(|| previous(root, rel, entry));
        }
    }
}

/// Calls our hook if it is wanted, and returns the one that was installed before it.
///
/// # Safety
/// `root` is being planned, and `rel` is a relation that it is setting up.
unsafe fn show(root: *mut pg_sys::PlannerInfo, rel: *mut pg_sys::RelOptInfo) -> ServerHook {
    let (ours, previous) = HOOKS.get().expect("the hook was installed");
    // SAFETY: as the caller promises.
    let pg_sys::RelOptInfo { relid, reloptkind, rtekind, .. } = unsafe { *rel };
    if WANTED_FOR.get() != server::statement_start() || rtekind != pg_sys::RTEKind::RTE_RELATION {
        return *previous;
    }
    memcx::current_context(|memory| {
        // SAFETY: as the caller promises, and the planner calls in its own memory context.
        let Some(query) = (unsafe { Query::new(root, memory) }) else { return };
        if reloptkind == RelOptKind::RELOPT_BASEREL {
            ours(query, relid, query.clauses(relid));
        } else if let Some((union, conditions)) = query.union_above(relid)
            && is_first_table_of(query, union)
        {
            ours(query, union, vec![conditions]);
        }
    });
    *previous
}

fn is_first_table_of(query: Query, union: Index) -> bool {
    UNIONS_SHOWN.with(query, Vec::new, |shown| {
        let is_first = !shown.contains(&union);
        shown.extend(is_first.then_some(union));
        is_first
    })
}
