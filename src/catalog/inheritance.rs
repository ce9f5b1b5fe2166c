//! The tables above and below a table, and which of them logical replication writes.

use pgrx::pg_sys::{Oid, RELKIND_PARTITIONED_TABLE};

use crate::pg::catalog::{self, may_have_children};

/// Its partitions or children, at every level.
pub fn descendants(table: Oid) -> Vec<Oid> {
    reachable(table, |table| match may_have_children(table) {
        true => catalog::CHILDREN.rows(table, |row| row.oid(c"inhrelid")),
        false => Vec::new(),
    })
}

/// Whether a subscription writes rows that a query on this table shows: to the table itself,
/// through a partitioned table above it, or to a partition or a child below it.
pub fn is_subscribed(table: Oid) -> bool {
    let routes_rows = |table: &Oid| catalog::relation_kind(*table) == RELKIND_PARTITIONED_TABLE;
    let above = reachable(table, |table| {
        catalog::PARENTS.rows(table, |row| row.oid(c"inhparent").filter(routes_rows))
    });
    let in_subscription = |table| !catalog::SUBSCRIPTIONS.rows(table, |_| Some(())).is_empty();
    [table].into_iter().chain(above).chain(descendants(table)).any(in_subscription)
}

fn reachable(table: Oid, next: impl Fn(Oid) -> Vec<Oid>) -> Vec<Oid> {
    let (mut found, mut pending) = (Vec::new(), next(table));
    while let Some(table) = pending.pop() {
        found.push(table);
        pending.extend(next(table));
    }
    found
}
