//! Keeps the nodes of a Citus cluster from generating the same IDs.
//!
//! Any node may evaluate a column's default, so each needs a number, and one of its own.

use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::node::shared::digest;
use snowflake_id_core::time::{Millis, Steady};

use super::raw::citus;
use crate::key::raw::clock;
use crate::key::segment::Segment;
use crate::own;
use crate::pg::live_catalog;
use crate::pg::local::LocalCell;
use crate::pg::server;

/// How long a node goes on before it asks again, if some others gave no answer.
const RETRY: Millis = Millis::seconds(60);

/// The last look at the catalogs, and their version then.
static LAST_LOOK: LocalCell<Option<(u64, Cluster)>> = LocalCell::new(None);

/// What a database's catalogs say of its cluster.
#[derive(Clone, Copy)]
struct Cluster {
    membership: Membership,
    /// It changes when a node is added, removed or moved.
    digest_of_nodes: u64,
}

#[derive(Clone, Copy)]
enum Membership {
    /// They name no node, as in a database that has never distributed a table.
    Unknown,
    OnlyNode,
    Member,
}

impl Cluster {
    fn read() -> Self {
        let (nodes, own) =
            (citus::group_rows(c"pg_dist_node"), citus::group_rows(c"pg_dist_local_group"));
        let membership = if nodes.iter().chain(&own).any(|row| row.group != 0) {
            Membership::Member
        } else if !nodes.is_empty() {
            Membership::OnlyNode
        } else if own.iter().any(|row| row.updated) {
            // Only a coordinator updates that row. stop_metadata_sync_to_node() sets it back to 0
            // and empties the other catalogs, and the worker goes on serving its shards.
            Membership::Member
        } else {
            Membership::Unknown
        };
        Self { membership, digest_of_nodes: digest(&nodes) }
    }

    fn current() -> Self {
        live_catalog::catch_up();
        // The version is taken first, so that a change during the look leads to another.
        let version = live_catalog::version();
        let known = LAST_LOOK.get().filter(|(seen, _)| *seen == version);
        let cluster = known.map_or_else(Self::read, |(_, cluster)| cluster);
        LAST_LOOK.set(Some((version, cluster)));
        cluster
    }
}

/// Whether this database is one of several nodes of a Citus cluster.
pub fn is_member() -> bool {
    citus::is_loaded()
        && match Cluster::current().membership {
            Membership::Member => true,
            Membership::OnlyNode => false,
            // The query can only have come from another node. pg_upgrade leaves a worker without
            // metadata in this state.
            Membership::Unknown => citus::is_internal_connection(),
        }
}

/// Refuses a member whose number another node has, and tells whether all of them have answered.
///
/// A node asks the others once for each number of its own and each list of nodes. Whichever of two
/// takes a number last finds the other. A node that is down must not stop the rest, and asks them
/// before its own first ID.
pub fn require_own_number(segment: &Segment, node: i64, version: u64) -> Result<bool> {
    if !is_member() {
        return Ok(true);
    }
    let notes = &segment.node.notes;
    let all_differ = (server::database(), version, Cluster::current().digest_of_nodes);
    let period = (clock::steady() - Steady(0)).0 / RETRY.micros().0;
    let some_are_silent = (all_differ, period);
    if notes.has(all_differ) || notes.has(some_are_silent) {
        return Ok(notes.has(all_differ));
    }
    let Some(answer) = own::ask(c"citus_nodes_with_own_number") else { return Ok(true) };
    match answer.as_deref() {
        Some("") => notes.add(all_differ),
        None => notes.add(some_are_silent),
        Some(others) => {
            return Err(Kind::Refused.error(
                format!("this Citus node has node number {node}, and so has {others}"),
                "They would generate the same IDs. Give the coordinator and each worker a \
                 different snowflake_id.node_id, and reload.",
            ));
        }
    }
    Ok(notes.has(all_differ))
}

/// Refuses to draw an ID for a row of which each node has a copy, and would draw its own.
#[inline(never)]
pub fn refuse_to_fill_copies() -> Result<()> {
    if !citus::is_rewriting_replicated_shard() {
        return Ok(());
    }
    Err(Kind::Refused.error(
        "cannot fill a column of a Citus table that has several copies: each would get different IDs",
        "Add the column without a default, and then set its default. To give the existing rows IDs, \
         insert them into a new table that has the column.",
    ))
}

#[cold]
pub fn no_number() -> Error {
    Kind::Refused.error(
        "nobody set the node number, which each node of a Citus cluster needs",
        "Give the coordinator and each worker a different snowflake_id.node_id, and reload. \
         Without one, they would all generate the same IDs.",
    )
}

/// Refuses where rows can appear that this server's watermark knows nothing of.
pub fn require_local_watermark() -> Result<()> {
    let cause = if is_member() {
        "it can't see the IDs that the other nodes draw"
    } else if citus::is_loaded() && citus::is_internal_connection() {
        "each shard of the table would get its own"
    } else {
        return Ok(());
    };
    Err(Kind::Refused.error(
        format!("the watermark does not cover a Citus cluster: {cause}"),
        "Follow the table by logical decoding, or poll a table in a database without Citus.",
    ))
}
