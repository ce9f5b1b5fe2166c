//! Finds out how the registry would answer a claim, without making one.
//!
//! It reads only what every role may read, in a registry of any version. The conditions here follow
//! those in `snowflake_id.claim_node`.

use std::time::Instant;

use snowflake_id_core::node::shared::Claim;
use snowflake_id_core::time::Millis;

use super::client::{Client, Outcome};
use super::registry::{self, COMMITTING, Registry, Standing};
use crate::server::segment::Segment;
use crate::sys::wait;

/// The pause before another look at a registry that is busy.
const PAUSE: Millis = Millis(50);

const HAS_EXTENSION: &str = "SELECT 1 FROM pg_catalog.pg_extension WHERE extname = 'snowflake_id'";

/// The columns are, in order: the role may claim; the registry can write; a commit would wait for a
/// standby; a claim would wait for a lock; the server has a number there, or one is free.
const PROSPECTS: &str = "
    SELECT has_function_privilege(
               'snowflake_id.claim_node(text, integer, bigint, bytea, boolean, bigint)',
               'EXECUTE')::int,
           (current_setting('transaction_read_only') = 'off')::int,
           (current_setting('synchronous_standby_names') <> ''
            AND current_setting('synchronous_commit') <> 'local'
            AND NOT EXISTS (SELECT FROM pg_catalog.pg_stat_replication))::int,
           EXISTS (SELECT FROM pg_catalog.pg_locks
                   JOIN pg_catalog.pg_database ON pg_database.oid = pg_locks.database
                   WHERE datname = current_database() AND relation = 'snowflake_id.nodes'::regclass
                     AND granted AND mode NOT IN ('AccessShareLock', 'RowShareLock'))::int,
           (SELECT $5::boolean AND count(*) FILTER (WHERE own) > 0
                   OR count(*) FILTER (WHERE node_id <= most) <= most
            FROM (SELECT node_id, (host, port, system_identifier, directory_hash)
                                = ($1::text, $2::integer, $3::bigint, sha256($4::bytea))
                  FROM snowflake_id.nodes WHERE released_at IS NULL) AS held (node_id, own))::int
    FROM coalesce((SELECT max_node_id FROM snowflake_id.node_limit), 1023) AS most";

pub enum Forecast {
    /// The registry would confirm the claim that this run has made.
    Confirmed(Claim),
    Granted,
    NoFreeNumber,
}

/// The error is why a claim would get no answer. It returns by `deadline`.
pub fn of_claim(registry: &Registry, segment: &Segment, deadline: Instant) -> Outcome<Forecast> {
    let mut client = registry.connect_by(deadline)?;
    if client.query(HAS_EXTENSION, &[])?.is_empty() {
        return Err("its database does not have the extension snowflake_id".into());
    }
    let mut look = look_once(registry, segment, &mut client)?;
    // Every claim keeps the registry busy for a moment, so only one that stays busy is at fault.
    loop {
        let cause = match look {
            Look::Clear(forecast) => return Ok(forecast),
            Look::Busy(cause) => cause,
        };
        wait::for_registry(PAUSE);
        look = look_once(registry, segment, &mut client).map_err(|_| cause)?;
    }
}

enum Look {
    Clear(Forecast),
    Busy(&'static str),
}

fn look_once(registry: &Registry, segment: &Segment, client: &mut Client) -> Outcome<Look> {
    if let Some(run) = segment.run_claim.get() {
        match registry::standing(client, run)? {
            Standing::Holds => return Ok(Look::Clear(Forecast::Confirmed(run.claim))),
            Standing::Committing => return Ok(Look::Busy(COMMITTING)),
            Standing::Lost | Standing::Void => {}
        }
    }
    let row = client.numbers(PROSPECTS, &registry.claimant_arguments())?;
    let [permitted, writable, lacks_standby, locked, has_number] =
        row.ok_or("unexpected reply")?.map(|flag| flag != 0);
    if !permitted {
        Err("permission denied for function claim_node".into())
    } else if !writable {
        Err("the registry is read-only, or a standby".into())
    } else if locked {
        Ok(Look::Busy("another transaction has the registry's table locked"))
    } else if !has_number {
        Ok(Look::Clear(Forecast::NoFreeNumber))
    } else if lacks_standby {
        Err("the registry's commits wait for a synchronous standby, and it has none".into())
    } else {
        Ok(Look::Clear(Forecast::Granted))
    }
}
