//! What the status and the health check say of the node number. Neither claims one, or waits long.

use std::time::{Duration, Instant};

use snowflake_id_core::error::{Error, Result};
use snowflake_id_core::node::NodeSource;

use super::registry::Check;
use crate::errors::Finding;
use crate::key::segment::{self, Segment};
use crate::node::peer::Answer;
use crate::node::registry::Registry;
use crate::node::settle::{self, Number};
use crate::node::{address, citus, last_node, settings, usable};

/// How long the check may wait in all, for the node lock and the registry.
const PATIENCE: Duration = Duration::from_millis(1800);

/// The source's name and the number, as far as they are known.
pub fn describe() -> (Option<&'static str>, Option<i32>) {
    if let (Ok(Number::Settled(node)), Ok(segment)) = (settle::look(), segment::get()) {
        return (Some(segment.node.source_name().as_str()), Some(node as i32));
    }
    let source =
        settings::require_undisturbed().and_then(|()| settings::own_source(segment::get()?));
    let Ok(source) = source else { return (None, None) };
    (Some(source.name().as_str()), claimed_ahead(&source).map(|node| node as i32))
}

fn claimed_ahead(source: &NodeSource) -> Option<i64> {
    let NodeSource::Registry { conninfo, reuse } = source else { return None };
    Some(Registry::new(conninfo, *reuse).ok()?.run_claim(segment::get().ok()?)?.node)
}

/// What this server says of its number when another asks.
pub fn own_answer() -> Answer {
    let (_, node) = describe();
    let lack = if node.is_none() {
        findings().into_iter().find(|it| it.severity == "error").map(|error| error.problem)
    } else {
        segment::get()
            .is_ok_and(|it| it.node.is_unset() && node == Some(0))
            .then(|| citus::no_number().message)
    };
    Answer { node, lack }
}

pub fn findings() -> Vec<Finding> {
    examine().unwrap_or_else(|error: Error| vec![Finding::refusal("node_refused", error)])
}

fn examine() -> Result<Vec<Finding>> {
    let (deadline, segment) = (Instant::now() + PATIENCE, segment::get()?);
    let node = match settle::look()? {
        Number::Settled(_) if segment.node.is_unset() => return Ok(vec![without_number(segment)]),
        Number::Settled(node) => Some(node),
        Number::ClaimedAhead(_) | Number::Unclaimed => None,
        Number::Busy => return Ok(vec![busy()]),
    };
    Ok(match settings::own_source(segment) {
        Ok(source) if node.is_none() || segment.node.is_from(&source) => match source {
            NodeSource::Unset | NodeSource::Settings(_) => Vec::new(),
            NodeSource::Address(subnet) => {
                let now = address::number(subnet)?;
                Vec::from_iter(node.filter(|node| *node != now).map(|node| moved(node, now)))
            }
            NodeSource::Registry { conninfo, reuse } => {
                Check { registry: Registry::new(&conninfo, reuse)?, segment, deadline }.run(node)
            }
        },
        _ => vec![Finding::notice(
            "node_settings_not_loaded",
            "this connection has read other node settings than those in use",
            "Reload the configuration to apply them.",
        )],
    })
}

/// The finding of a server whose number nobody set.
fn without_number(segment: &Segment) -> Finding {
    if citus::is_member() {
        Finding::refusal("citus_node_unset", citus::no_number())
    } else if let Some(error) = usable::subscriber_without_number() {
        // It is no fault in a subscriber that only reads.
        let finding = if usable::has_refused_as_subscriber(segment) {
            Finding::error
        } else {
            Finding::notice
        };
        finding("subscriber_node_unset", error.message, error.hint)
    } else if let Err(error) = last_node::require_none() {
        Finding::refusal("node_setting_lost", error)
    } else {
        Finding::warning(
            "node_unset",
            "nobody set the node number, so it is 0",
            "Before a second server generates IDs for the same data, give each its own \
             snowflake_id.worker_id. Setting it to 0 silences this.",
        )
    }
}

fn moved(node: i64, now: i64) -> Finding {
    Finding::error(
        "node_address_changed",
        format!("the node number is {node}, but the address now gives {now}"),
        "Restart the server before another machine takes the old address.",
    )
}

fn busy() -> Finding {
    Finding::warning(
        "node_not_checked",
        "the node number was not checked, as another connection is still settling it",
        "Inserts may be waiting for that connection. It holds a userlock in pg_locks.",
    )
}
