//! Which tables logical replication writes.

use std::ffi::CStr;

use pgrx::pg_sys::Oid;

use crate::sys::catalog::{self, CatalogIndex};

/// Whether a subscription writes rows that a query on this table shows: to the table itself,
/// through a table above it, or to a partition or a child below it.
pub fn is_subscribed(table: Oid) -> bool {
    let above = reachable(table, catalog::PARENTS, c"inhparent");
    let below = reachable(table, catalog::CHILDREN, c"inhrelid");
    let in_subscription = |table| !catalog::SUBSCRIPTIONS.rows(table, |_| Some(())).is_empty();
    // Only a partitioned table hands its rows down.
    let routes = |table: &Oid| catalog::relation_kind(*table) == b'p';
    [table].into_iter().chain(above.into_iter().filter(routes)).chain(below).any(in_subscription)
}

/// The tables that `pg_inherits` leads to from one, in one direction.
fn reachable(table: Oid, links: CatalogIndex, other_end: &CStr) -> Vec<Oid> {
    let (mut found, mut pending) = (Vec::new(), vec![table]);
    while let Some(table) = pending.pop() {
        let next = links.rows(table, |row| row.oid(other_end));
        found.extend(&next);
        pending.extend(next);
    }
    found
}
