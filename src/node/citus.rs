//! Keeps the nodes of a Citus cluster from all generating as node 0.
//!
//! Any node may evaluate a column's default, so a number that nobody set is as good as a shared one.
//! Membership belongs to a database and is read from its catalogs, so it is no part of settling the
//! server's number, and is never looked up under the node lock (I7).

use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::node::Source;

use super::client::{Client, Outcome};
use super::findings;
use crate::conninfo::Conninfo;
use crate::server::segment;
use crate::settings;
use crate::sys::citus;
use crate::sys::local::{LocalCell, LocalOnce};

/// The last look at the catalogs, and their version then.
static LAST_LOOK: LocalCell<Option<(u64, Standing)>> = LocalCell::new(None);

/// What a database's catalogs say of its place in a cluster.
#[derive(Clone, Copy)]
enum Standing {
    /// They name no node, as in a database that has never distributed a table.
    Blank,
    OnlyNode,
    Member,
}

impl Standing {
    fn read() -> Self {
        let (nodes, own) =
            (citus::group_rows(c"pg_dist_node"), citus::group_rows(c"pg_dist_local_group"));
        if nodes.iter().chain(&own).any(|row| row.group != 0) {
            Self::Member
        } else if !nodes.is_empty() {
            Self::OnlyNode
        } else if own.iter().any(|row| row.updated) {
            // Only a coordinator updates that row. stop_metadata_sync_to_node() sets it back to 0
            // and empties the other catalogs, and the worker goes on serving its shards.
            Self::Member
        } else {
            Self::Blank
        }
    }

    fn current() -> Self {
        // The version is taken first, so that a change during the look leads to another.
        let version = citus::catalog_version();
        let known = LAST_LOOK.get().filter(|(seen, _)| *seen == version);
        let standing = known.map_or_else(Self::read, |(_, standing)| standing);
        LAST_LOOK.set(Some((version, standing)));
        standing
    }
}

/// Whether this database is one of several nodes of a Citus cluster.
pub fn is_member() -> bool {
    citus::is_loaded()
        && match Standing::current() {
            Standing::Member => true,
            Standing::OnlyNode => false,
            // The query can only have come from another node. pg_upgrade leaves a worker without
            // metadata in this state.
            Standing::Blank => citus::is_internal_connection(),
        }
}

/// Refuses a member whose number, which must have been settled, was set by nobody.
#[inline]
pub fn require_number() -> Result<()> {
    if citus::is_loaded() { require_number_under_citus() } else { Ok(()) }
}

#[inline(never)]
fn require_number_under_citus() -> Result<()> {
    static UNSET: LocalOnce<u64> = LocalOnce::new();
    let unset = *UNSET.get_or_init(|| Source::Unset.fingerprint());
    if segment::get()?.published.fingerprint.get() == unset && is_member() {
        return Err(no_number());
    }
    Ok(())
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

/// A node's row of `snowflake_id.citus_number()`. It is empty if the node will claim a number.
pub struct Answer {
    pub node: Option<i32>,
    /// Why it has no number.
    pub lack: Option<String>,
}

/// What this server says of its number, when it is asked as a member.
pub fn own_answer() -> Answer {
    if matches!(settings::source(), Ok(Source::Unset)) {
        return Answer { node: None, lack: Some(no_number().message) };
    }
    let (_, node) = findings::describe();
    let errors = || findings::find().into_iter().filter(|finding| finding.severity == "error");
    let lack = if node.is_none() { errors().next().map(|error| error.problem) } else { None };
    Answer { node, lack }
}

/// Asks another node for its number.
///
/// Citus's own `run_command_on_workers` would wait for ever on a node that accepts the connection
/// and then falls silent, as a pooler in front of a frozen server does.
pub fn ask(conninfo: &str) -> Outcome<Answer> {
    let mut client = Client::connect(&Conninfo(conninfo))?;
    if client.query("SELECT 1 FROM pg_extension WHERE extname = 'snowflake_id'", &[])?.is_empty() {
        return Ok(Answer { node: None, lack: Some("it lacks the extension snowflake_id".into()) });
    }
    let row = client.query("SELECT node_id, lack FROM snowflake_id.citus_number()", &[])?;
    let [node, lack] = <[String; 2]>::try_from(row).map_err(|_| "unexpected reply")?;
    // A null arrives as an empty field.
    Ok(Answer { node: node.parse().ok(), lack: Some(lack).filter(|lack| !lack.is_empty()) })
}
