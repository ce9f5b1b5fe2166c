//! Whether this database may generate with the server's number, which must have been settled.
//!
//! A database must not generate under node 0 if it exchanges rows with another server, which could be
//! node 0 too. The evidence is in the database's catalogs, so it is no part of settling, and is never
//! read under the node lock (I7).

use pgrx::pg_sys::Oid;
use snowflake_id_core::error::{Error, Kind, Result};

use super::{citus, last_node};
use crate::key::segment::Segment;
use crate::own;
use crate::pg::local::LocalCell;
use crate::pg::{live_catalog, server};

/// The versions of the catalogs and of the number at which this connection last found all well.
static CHECKED: LocalCell<Option<(u64, u64)>> = LocalCell::new(None);

/// What connections tell each other of a database.
#[derive(Hash)]
enum Note {
    /// Its last number agrees with this version of the server's, so nobody need open the sequence.
    /// The horizon's OID tells one installation of the extension from the next.
    LastNodeAgrees {
        database: u32,
        horizon: Option<u32>,
        version: u64,
    },
    RefusedAsSubscriber {
        database: u32,
    },
}

/// Returns the version of the number that it has checked. An ID counts only if that still stands
/// after it was drawn.
#[inline]
pub fn require(segment: &Segment) -> Result<u64> {
    if super::raw::citus::is_loaded() {
        citus::refuse_to_fill_copies()?;
        // A node may join a cluster within a long statement, or a transaction that takes no new lock.
        live_catalog::catch_up();
    }
    // They are read first, so that a change during the check leads to another.
    let (catalogs, version) = (live_catalog::version(), segment.node.version());
    if CHECKED.get() != Some((catalogs, version)) && check(segment, version)? {
        CHECKED.set(Some((catalogs, version)));
    }
    Ok(version)
}

/// Tells whether the answer holds until the catalogs or the number change.
#[cold]
fn check(segment: &Segment, version: u64) -> Result<bool> {
    let (node, unset) = (segment.shared.node(), segment.node.is_unset());
    // The two may not belong together. The caller will throw its ID away.
    if !segment.node.unchanged_since(version) {
        return Ok(false);
    }
    let (notes, database) = (&segment.node.notes, server::database());
    if unset && citus::is_member() {
        return Err(citus::no_number());
    }
    // This comes first, because a subscriber's last number may be a copy of its publisher's.
    if unset && let Some(error) = subscriber_without_number() {
        notes.add(Note::RefusedAsSubscriber { database });
        return Err(error);
    }
    let lasting = unset || citus::require_own_number(segment, node, version)?;
    let agrees = Note::LastNodeAgrees {
        database,
        horizon: own::relation(c"horizon").map(Oid::to_u32),
        version,
    };
    if !notes.has(&agrees) {
        last_node::take_over((!unset).then_some(node))?;
        notes.add(&agrees);
    }
    Ok(lasting)
}

/// The error for a server without a number, if this database gets rows for a table with our default.
pub fn subscriber_without_number() -> Option<Error> {
    if !live_catalog::has_subscribed_tables() {
        return None;
    }
    let table = own::ask(c"first_subscribed_table")??;
    Some(Kind::Refused.error(
        format!("nobody set the node number, and this database subscribes to {table}"),
        "As node 0 it could repeat the publisher's IDs. Give each server that writes a different \
         snowflake_id.node_id, and reload. A subscriber that only reads needs none.",
    ))
}

/// Whether a call in this database has got that error since the server started.
pub fn has_refused_as_subscriber(segment: &Segment) -> bool {
    segment.node.notes.has(Note::RefusedAsSubscriber { database: server::database() })
}
