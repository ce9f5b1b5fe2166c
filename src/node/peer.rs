//! Asks another server for its node number: a node of a Citus cluster, or a publisher.
//!
//! Citus's own `run_command_on_workers` would wait for ever on a node that accepts the connection
//! and then falls silent, as a pooler in front of a frozen server does.

use super::client::{Client, Outcome};

/// A subscription's string may ask for a replication connection, which takes no parameters.
const OPTIONS: &[(&str, &str)] = &[("connect_timeout", "2"), ("replication", "false")];

/// The other server gives up too, or each check would leave a waiting backend there.
const PREPARE: &str = "SELECT pg_catalog.set_config('statement_timeout', '2s', true), \
                              pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true)";
/// What `snowflake_id.this_server()` gives, which an older version lacks, and whether it can be asked.
const INTRODUCE: &str = "
    SELECT concat_ws(' ', (pg_control_system()).system_identifier, current_setting('port'),
                     extract(epoch FROM pg_postmaster_start_time())),
           EXISTS (SELECT FROM pg_extension WHERE extname = 'snowflake_id')";
const NUMBER: &str = "SELECT node_id, lack FROM snowflake_id.citus_number()";

/// A server's row of `snowflake_id.citus_number()`. It is empty if the server will claim a number.
#[derive(Default)]
pub struct Answer {
    pub node: Option<i32>,
    /// Why it has no number that would do in a Citus cluster.
    pub lack: Option<String>,
}

/// The server's name for itself, and its answer.
pub fn ask(conninfo: &str) -> Outcome<(String, Answer)> {
    let mut client = Client::connect_with(conninfo, OPTIONS)?;
    client.query("BEGIN", &[])?;
    client.query(PREPARE, &[])?;
    let mut pair = |sql| -> Outcome<[String; 2]> {
        client.query(sql, &[])?.try_into().map_err(|_| "unexpected reply".into())
    };
    let [server, has_extension] = pair(INTRODUCE)?;
    let [node, lack] = match &*has_extension {
        "t" => pair(NUMBER)?,
        _ => [String::new(), "it lacks the extension snowflake_id".into()],
    };
    client.query("COMMIT", &[])?;
    // A null arrives as an empty field.
    Ok((server, Answer { node: node.parse().ok(), lack: Some(lack).filter(|it| !it.is_empty()) }))
}
