//! Notices a partition or a child table that a running query's plan may lack.
//!
//! A query is planned before its snapshot is taken. If a transaction attaches a partition, fills it
//! and commits in between, the snapshot sees that commit, but the plan does not read its rows.

use std::collections::BTreeSet;

use pgrx::pg_sys::{self, LOCKMODE, Oid};

use crate::pg::local::Local;
use crate::pg::{live_catalog, transaction};

const READ: LOCKMODE = pg_sys::AccessShareLock as LOCKMODE;

/// The OIDs of a parent and its child.
type Link = (u32, u32);

/// The links that every later plan knows of, and the version of the catalogs when they were read.
static KNOWN: Local<Option<(u64, BTreeSet<Link>)>> = Local::new(None);

fn links() -> BTreeSet<Link> {
    let links = live_catalog::map_rows(pg_sys::InheritsRelationId, |row, _| {
        // SAFETY: a row of that catalog starts with this struct.
        let link: &pg_sys::FormData_pg_inherits = unsafe { &*pg_sys::heap_tuple_get_struct(row) };
        (link.inhparent.to_u32(), link.inhrelid.to_u32())
    });
    links.into_iter().collect()
}

/// Notes the present links, if this backend has not yet. It is called before a query's partitions
/// are looked up.
pub fn start_watching() {
    if KNOWN.borrow().is_none() {
        KNOWN.replace(Some((live_catalog::version(), links())));
    }
}

/// Whether a table that this transaction has locked has a new child that it has not locked, as a
/// plan with that child would have. The child may also have been pruned, but is new only once.
pub fn may_be_unplanned() -> bool {
    start_watching();
    let version = live_catalog::version();
    let mut state = KNOWN.borrow_mut();
    let Some((known_at, known)) = state.as_mut().filter(|(known_at, _)| *known_at != version)
    else {
        return false;
    };
    let is_locked = |table: u32| transaction::has_locked(table.into());
    let mut present = links();
    let is_unplanned =
        present.difference(known).any(|(parent, child)| is_locked(*parent) && !is_locked(*child));
    present.retain(|link| known.contains(link) || has_been_announced(link.1.into()));
    (*known_at, *known) = (version, present);
    is_unplanned
}

/// Whoever attaches a table keeps it locked until it has sent its invalidations.
fn has_been_announced(child: Oid) -> bool {
    // SAFETY: any OID may be locked, and the lock is released only if it was granted.
    unsafe {
        let is_free = pg_sys::ConditionalLockRelationOid(child, READ);
        if is_free {
            pg_sys::UnlockRelationOid(child, READ);
        }
        is_free
    }
}
