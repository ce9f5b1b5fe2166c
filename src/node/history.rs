//! Tells the log of every change of the node number, within a run and from one run to the next.

use snowflake_id_core::node::Source;
use snowflake_id_core::record;

use crate::errors;
use crate::server::files;
use crate::server::segment::Segment;

/// Holds the number of the last run that generated, or -1 if nobody had set one. Only messages
/// depend on it, so no fault in it stops the server from generating.
const FILE: &str = "snowflake_id.last_node";
const UNSET: i64 = -1;

fn stored() -> Option<i64> {
    let bytes = files::read(FILE).ok()??;
    record::unseal(FILE, &bytes).ok()?.map(|([node], _)| node)
}

/// The number that the server has had until now, in this run or the last.
pub fn previous(segment: &Segment) -> Option<i64> {
    if segment.published.fingerprint.get() == 0 {
        stored().map(|node| node.max(0))
    } else {
        Some(segment.shared.node())
    }
}

fn spell(node: Option<i64>) -> String {
    node.map_or("none".into(), |node| node.to_string())
}

pub fn log_claim(segment: &Segment, node: i64) {
    let old = spell(previous(segment));
    errors::log(
        format!("snowflake_id: claiming node number {node} (old number: {old}, source: registry)"),
        "The registry's snowflake_nodes lists the claim once it is committed.",
    );
}

/// Notes that the server's number is now `node`, from `source`. It was `old`.
pub fn note_change(old: Option<i64>, node: i64, source: &Source) {
    let (unset, old) = (*source == Source::Unset, spell(old));
    let name = if unset { "nobody set one" } else { source.name().as_str() };
    errors::log(
        format!("snowflake_id: the node number is {node} (old number: {old}, source: {name})"),
        "snowflake_decode() shows which number an ID was made under.",
    );
    let (last, new) = (stored(), if unset { UNSET } else { node });
    if let Some(last @ 0..) = last.filter(|_| unset) {
        errors::warn(
            format!("nobody set the node number, so it is 0, but this server was node {last}"),
            "Its IDs may collide with another server's. Put the setting back and reload. \
             snowflake_id.require_node = on refuses to generate without one.",
        );
    }
    if last != Some(new)
        && let Err(error) = files::write(FILE, &record::seal(&[new], &[]))
    {
        errors::log(error.message, "A later start without a node number may draw no warning.");
    }
}
