//! The number that a database last generated under, so that a lost setting does not pass for node 0.
//!
//! It is in the sequence `snowflake_id.last_node`, which is not dumped. So it travels with
//! `pg_upgrade` and with physical copies, which go on with the database's work, and not to a laptop.
//!
//! A script that sets all sequences leaves a value here that is not one of ours. It has then changed
//! the horizon too, so the keys that the database holds are the only evidence left of either.

use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::node::last::LastNode;

use crate::own;
use crate::pg::local::LocalCell;
use crate::pg::sequence::{Access, Page};
use crate::pg::{catalog, server};

/// Whether this backend has seen a script's value, which it replaces once it has drawn an ID.
static SAW_FOREIGN: LocalCell<bool> = LocalCell::new(false);

fn stored_value() -> Option<i64> {
    let is_readable = |own: &_| !(server::in_recovery() && catalog::is_unlogged(*own));
    let sequence = own::relation(c"last_node").filter(is_readable)?;
    Some(Page::with(sequence, Access::Read, |page| page.content().value))
}

fn read() -> Option<LastNode> {
    LastNode::from_value(stored_value()?)
}

/// Whether a script has set the sequence.
pub fn is_foreign() -> bool {
    SAW_FOREIGN.set(stored_value().is_some_and(|value| LastNode::from_value(value).is_none()));
    SAW_FOREIGN.get()
}

/// To be called after a draw, which has replaced the script's horizon. Until then, the foreign value
/// here must stay, as it is what shows that the horizon is not to be believed.
#[inline]
pub fn repair(node: impl FnOnce() -> Option<i64>) {
    if SAW_FOREIGN.take() {
        write(LastNode(node()));
    }
}

pub fn write(last: LastNode) {
    if let Some(sequence) = own::relation(c"last_node") {
        Page::with(sequence, Access::Write, |page| page.set(last.to_value()));
    }
}

/// Records the server's number, which is `None` if nobody set one, unless the database must not use it.
pub fn take_over(node: Option<i64>) -> Result<()> {
    if read() == Some(LastNode(node)) {
        return Ok(());
    }
    if node.is_none() {
        require_none()?;
    }
    if is_foreign() {
        return require_no_key_ahead();
    }
    write(LastNode(node));
    Ok(())
}

/// Refuses a database that has generated under a number that somebody set.
pub fn require_none() -> Result<()> {
    let from_keys = || own::ask(c"node_of_newest_key")??.parse().ok();
    read().map_or_else(from_keys, |last| last.0).map_or(Ok(()), |last| Err(number_lost(last)))
}

fn number_lost(last: i64) -> Error {
    Kind::Refused.error(
        format!("nobody set the node number, but this database last generated as node {last}"),
        format!(
            "As node 0 it could repeat another server's IDs. Set snowflake_id.node_id = {last} in \
             the server's configuration, or any other number that no other server has, and reload."
        ),
    )
}

fn require_no_key_ahead() -> Result<()> {
    if own::ask(c"first_key_above_counter").flatten().is_none() {
        return Ok(());
    }
    Err(Kind::Refused.error(
        "the sequences of snowflake_id were set, and this database holds IDs that could be issued again",
        "snowflake_health() names the key, and the call of snowflake_advance() that steps over it. \
         Leave the schema snowflake_id out of scripts that set all sequences.",
    ))
}
