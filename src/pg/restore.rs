//! Recognises the restore of a dump. Each dump turns `check_function_bodies` off, so that nothing
//! which it holds can stop it.

use std::ptr::null_mut;

use pgrx::is_a;
use pgrx::pg_sys::{self, CommandTag, NodeTag, Oid};

use super::list::nth;
use super::server;

fn is_restoring(command: CommandTag::Type) -> bool {
    // SAFETY: reads a global of this backend.
    (unsafe { !pg_sys::check_function_bodies }) && server::running(command)
}

pub fn is_refreshing_a_view() -> bool {
    is_restoring(CommandTag::CMDTAG_REFRESH_MATERIALIZED_VIEW)
}

/// The table that a restore's `COPY FROM` is filling.
pub fn table_being_loaded() -> Option<Oid> {
    if !is_restoring(CommandTag::CMDTAG_COPY) {
        return None;
    }
    // SAFETY: a portal is running, and holds planned statements. `COPY FROM` has locked its table.
    unsafe {
        let statement =
            (*nth::<pg_sys::PlannedStmt>((*pg_sys::ActivePortal).stmts, 1)?).utilityStmt;
        let copy =
            is_a(statement, NodeTag::T_CopyStmt).then(|| &*statement.cast::<pg_sys::CopyStmt>())?;
        let no_lock = pg_sys::NoLock as pg_sys::LOCKMODE;
        (copy.is_from && !copy.relation.is_null())
            .then(|| pg_sys::RangeVarGetRelidExtended(copy.relation, no_lock, 0, None, null_mut()))
    }
}
