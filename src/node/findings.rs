//! What the status and the check say of the node number. Neither claims one.

use snowflake_id_core::error::{Error, Result};
use snowflake_id_core::node::Source;

use super::address;
use super::registry::Registry;
use super::settle::number_without_claim;
use crate::errors::Finding;
use crate::{segment, settings};

/// The source's name and the number, as far as they are known.
pub fn describe() -> (Option<&'static str>, Option<i32>) {
    let Ok(source) = settings::source() else { return (None, None) };
    let node = number_without_claim().ok().flatten();
    (Some(source.name().as_str()), node.map(|node| node as i32))
}

pub fn find() -> Option<Finding> {
    examine().unwrap_or_else(|error: Error| Some(Finding::refusal("node_refused", error)))
}

fn examine() -> Result<Option<Finding>> {
    let source = settings::source()?;
    let node = number_without_claim()?;
    Ok(match source {
        Source::Unset if node == Some(0) => Some(Finding::warning(
            "node_unset",
            "nobody set the node number, so it is 0",
            "Before a second server generates IDs for the same data, give each its own \
             snowflake_id.worker_id. Setting it to 0 silences this.",
        )),
        Source::Unset | Source::Settings(_) => None,
        Source::Address(subnet) => {
            let now = address::number(subnet)?;
            node.filter(|node| *node != now).map(|node| {
                Finding::error(
                    "node_address_changed",
                    format!("the node number is {node}, but the address now gives {now}"),
                    "Restart the server before another machine takes the old address.",
                )
            })
        }
        Source::Registry { conninfo, reuse } => {
            let claims = segment::get()?.published.claims.get();
            disagreement(&Registry::new(&conninfo, reuse)?, node, claims)
        }
    })
}

/// Why the registry does not confirm this server's number.
fn disagreement(registry: &Registry, node: Option<i64>, claims: i64) -> Option<Finding> {
    let restart = "Two servers may be using it. Restart this one, and give clones their own names.";
    Some(match (registry.claims_held(node.unwrap_or(-1)), node) {
        (Err(cause), _) => Finding::warning(
            "registry_unreachable",
            format!("could not ask the registry: {cause}"),
            "A server that has its number goes on. Check snowflake_id.registry.",
        ),
        (_, None) => Finding::notice(
            "node_unclaimed",
            "this server has not claimed its node number yet",
            "It does so at first use, or when snowflake_node_id() is called.",
        ),
        (Ok(held), _) if held == claims => return None,
        (Ok(0), Some(node)) => Finding::error(
            "node_lost",
            format!("the registry no longer gives node {node} to this server"),
            restart,
        ),
        (Ok(_), Some(node)) => Finding::error(
            "node_lost",
            format!("a server with this one's identity has claimed node {node} since"),
            restart,
        ),
    })
}
