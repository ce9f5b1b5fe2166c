//! What the status and the health check say of the node number. Neither claims one, or waits long.

use std::time::{Duration, Instant};

use snowflake_id_core::error::{Error, Result};
use snowflake_id_core::node::Source;

use super::registry::Registry;
use super::settle::{self, Number};
use super::{address, citus, registry_findings};
use crate::errors::Finding;
use crate::server::segment;
use crate::settings;

/// How long the check may wait in all, for the node lock and the registry.
const PATIENCE: Duration = Duration::from_millis(1800);

/// The source's name and the number, as far as they are known.
pub fn describe() -> (Option<&'static str>, Option<i32>) {
    let Ok(source) = settings::source() else { return (None, None) };
    let node = known_number(&source).ok().flatten();
    (Some(source.name().as_str()), node.map(|node| node as i32))
}

/// The number that is in use, or that this run has claimed ahead.
fn known_number(source: &Source) -> Result<Option<i64>> {
    Ok(match (settle::number_without_claim()?, source) {
        (None, Source::Registry { conninfo, reuse }) => {
            Registry::new(conninfo, *reuse)?.run_claim(segment::get()?).map(|claim| claim.node)
        }
        (settled, _) => settled,
    })
}

pub fn find() -> Vec<Finding> {
    examine().unwrap_or_else(|error: Error| vec![Finding::refusal("node_refused", error)])
}

fn examine() -> Result<Vec<Finding>> {
    let deadline = Instant::now() + PATIENCE;
    let source = settings::source()?;
    let node = match settle::look()? {
        Number::Settled(node) => Some(node),
        Number::ClaimedAhead(_) | Number::Unclaimed => None,
        Number::Busy => return Ok(vec![busy()]),
    };
    Ok(match source {
        Source::Unset if citus::is_member() => {
            vec![Finding::refusal("citus_node_unset", citus::no_number())]
        }
        Source::Unset if node == Some(0) => vec![Finding::warning(
            "node_unset",
            "nobody set the node number, so it is 0",
            "Before a second server generates IDs for the same data, give each its own \
             snowflake_id.worker_id. Setting it to 0 silences this.",
        )],
        Source::Unset | Source::Settings(_) => Vec::new(),
        Source::Address(subnet) => {
            let now = address::number(subnet)?;
            Vec::from_iter(node.filter(|node| *node != now).map(|node| {
                Finding::error(
                    "node_address_changed",
                    format!("the node number is {node}, but the address now gives {now}"),
                    "Restart the server before another machine takes the old address.",
                )
            }))
        }
        Source::Registry { conninfo, reuse } => {
            let (registry, segment) = (Registry::new(&conninfo, reuse)?, segment::get()?);
            registry_findings::Check { registry, segment, deadline }.run(node)
        }
    })
}

fn busy() -> Finding {
    Finding::warning(
        "node_not_checked",
        "the node number was not checked, as another connection is still settling it",
        "Inserts may be waiting for that connection. It holds a userlock in pg_locks.",
    )
}
