//! Questions about a user's tables that the planner and `snowflake_poll` ask often.
//!
//! The answers come from index look-ups in the catalogs. They need no right to a table, and run none
//! of its owner's functions.

pub mod defaults;
mod functions;
pub mod layouts;
pub mod memo;

use pgrx::pg_sys::Oid;

use crate::pg::{catalog, live_catalog};

/// Whether a subscription writes rows that a query on this table shows: to the table itself,
/// through a partitioned table above it, or to a partition or a child below it.
pub fn is_subscribed(table: Oid) -> bool {
    let in_subscription = |table| !catalog::SUBSCRIPTIONS.rows(table, |_| Some(())).is_empty();
    live_catalog::has_subscribed_tables()
        && [vec![table], catalog::partition_ancestors(table), catalog::descendants(table)]
            .concat()
            .into_iter()
            .any(in_subscription)
}
