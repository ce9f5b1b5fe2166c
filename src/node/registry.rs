//! A server's side of the registry: claiming a node number, and remembering it.

use crate::host::Postgres;
use crate::sys::libpq::{Connection, Conninfo};
use crate::sys::{clock, server, shmem};
use crate::{errors, files};
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::record;

/// Holds the last claim, and who made it of which registry.
const FILE: &str = "snowflake_id.node";
const CLAIM: &str = "SELECT node_id, issue_above, claims \
                     FROM snowflake_id.claim_node($1, $2, $3, $4, $5, $6)";
const VERIFY: &str = "SELECT snowflake_id.claims_held($1, $2, $3, $4, $5)";

pub struct Claim {
    pub node: i64,
    /// The time that an earlier holder of the number could have reached.
    pub floor: i64,
    pub claims: i64,
}

/// Host, port, system identifier and data directory, as the registry's functions take them.
fn identity() -> Vec<String> {
    let directory: String = server::data_directory().iter().map(|b| format!("{b:02x}")).collect();
    vec![
        server::host_name().escape_ascii().to_string(),
        server::port().to_string(),
        server::system_identifier().to_string(),
        format!("\\x{directory}"),
    ]
}

/// Runs a query, in a transaction of its own, and returns its row of numbers if it has one.
fn ask<const N: usize>(
    conninfo: &str,
    query: &str,
    arguments: &[String],
) -> std::result::Result<Option<[i64; N]>, String> {
    let mut connection = Connection::open(&Conninfo::parse(conninfo).map_err(|e| e.message)?)?;
    // A stricter default isolation would hide the claims that this one waited for.
    connection.query("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
    let row = connection.query(query, &[&identity(), arguments].concat())?;
    connection.query("COMMIT", &[])?;
    if row.is_empty() {
        return Ok(None);
    }
    let numbers: Option<Vec<i64>> = row.iter().map(|field| field.parse().ok()).collect();
    numbers.and_then(|n| n.try_into().ok()).map(Some).ok_or_else(|| "unexpected reply".into())
}

pub fn claim(conninfo: &str, reuse: bool) -> Result<Claim> {
    let reached = shmem::segment()?.shared.survey(&Postgres, &TWITTER)?.reached;
    let arguments = [reuse.to_string(), reached.max(clock::now()).to_string()];
    let claimant = [identity().join("\n"), conninfo.into()].join("\n");
    let [node, floor, claims] = match ask(conninfo, CLAIM, &arguments) {
        Ok(Some(fields)) => {
            files::write(FILE, &record::seal(&fields, claimant.as_bytes()))?;
            fields
        }
        Ok(None) => {
            // Any number that this server had is now another's, so it must not be fallen back on.
            files::write(FILE, &record::seal(&[0; 3], &[]))?;
            return Err(Kind::Refused.error(
                "the registry has no free node number",
                "In the registry, run snowflake_release_node() for retired servers, \
                 or snowflake_set_node_limit() if the layouts in use have room.",
            ));
        }
        Err(cause) => remembered(&claimant, reuse, &cause)?,
    };
    Ok(Claim { node, floor, claims })
}

fn remembered(claimant: &str, reuse: bool, cause: &str) -> Result<[i64; 3]> {
    let bytes = files::read(FILE)?.unwrap_or_default();
    let hint = match record::unseal(FILE, &bytes)? {
        _ if !reuse => "With snowflake_id.registry_reuse off, each start needs the registry.",
        Some((fields @ [node, _, _], owner)) if owner == claimant.as_bytes() => {
            errors::warn(
                format!("going on as node {node}, without the registry: {cause}"),
                "snowflake_check() tells whether the registry agrees, once it is back.",
            );
            return Ok(fields);
        }
        _ => "A new, moved or cloned server needs the registry once. Check snowflake_id.registry.",
    };
    Err(Kind::Refused
        .error(format!("could not claim a node number from the registry: {cause}"), hint))
}

/// Why the registry does not confirm this server's number, with a severity.
pub fn disagreement(
    conninfo: &str,
    node: Option<i64>,
    claims: i64,
) -> Option<(&'static str, Error)> {
    let restart = "Two servers may be using it. Restart this one, and give clones their own names.";
    let (severity, problem, hint) =
        match (ask(conninfo, VERIFY, &[node.unwrap_or(-1).to_string()]), node) {
            (Err(cause), _) => (
                "warning",
                format!("could not ask the registry: {cause}"),
                "A server that has its number goes on. Check snowflake_id.registry.",
            ),
            (_, None) => (
                "notice",
                "this server has not claimed its node number yet".into(),
                "It does so at first use, or when snowflake_node_id() is called.",
            ),
            (Ok(Some([held])), _) if held == claims => return None,
            (Ok(Some([1..=i64::MAX])), Some(node)) => (
                "error",
                format!("a server with this one's identity has claimed node {node} since"),
                restart,
            ),
            (Ok(_), Some(node)) => (
                "error",
                format!("the registry no longer gives node {node} to this server"),
                restart,
            ),
        };
    Some((severity, Kind::Refused.error(problem, hint)))
}
