//! The number that a database last generated under, so that a lost setting does not pass for node 0.
//!
//! It is in the sequence `snowflake_id.last_node`, which is not dumped. So it travels with
//! `pg_upgrade` and with physical copies, which go on with the database's work, and not to a laptop.

use pgrx::pg_sys::Oid;
use snowflake_id_core::error::{Error, Kind};
use snowflake_id_core::record;

use crate::key::files;
use crate::pg::{live_catalog, sequence, server};

/// It is added to the number, so that what a script sets all sequences to does not pass for one.
const OFFSET: i64 = 1_000_000_000_000_000_000;
/// Version 0.2.0 kept one number for the whole server in this file. It stands in for the sequence
/// until a database is updated.
const FILE: &str = "snowflake_id.last_node";

fn own_sequence() -> Option<Oid> {
    Some(server::own_relation(c"last_node")).filter(|oid| *oid != Oid::INVALID)
}

/// `None` if nobody has set a number, for which both places have a lower value.
pub fn read() -> Option<i64> {
    let readable = |own: &Oid| !(server::in_recovery() && live_catalog::is_unlogged(*own));
    let stored = own_sequence().filter(readable).map(sequence::value_of);
    stored.map(|value| value.saturating_sub(OFFSET)).or_else(in_file).filter(|node| *node >= 0)
}

pub fn in_file() -> Option<i64> {
    let bytes = files::read(FILE).ok()??;
    record::unseal(FILE, &bytes).ok()?.map(|([node], _)| node)
}

/// Stores the number, and tells whether the database has a place for it.
pub fn write(node: i64) -> bool {
    let Some(own) = own_sequence() else { return false };
    if sequence::value_of(own) != OFFSET + node {
        sequence::set_value(own, OFFSET + node);
    }
    true
}

/// The error of a server without a number, in a database that had one.
pub fn number_lost(last: i64) -> Error {
    Kind::Refused.error(
        format!("nobody set the node number, but this database last generated as node {last}"),
        format!(
            "As node 0 it could repeat another server's IDs. Set snowflake_id.node_id = {last} in \
             the server's configuration, or any other number that no other server has, and reload."
        ),
    )
}
