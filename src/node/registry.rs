//! A server's side of the registry: claiming a node number, and remembering it.

use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::node::shared::{Claim, RunClaim};
use snowflake_id_core::node::{FIX, Source};
use snowflake_id_core::record;
use snowflake_id_core::time::UnixMillis;

use super::client::{Client, Outcome};
use super::history;
use crate::conninfo::Conninfo;
use crate::segment::Segment;
use crate::sys::{lock, server};
use crate::{errors, files};

/// Holds the last claim, and who made it of which registry.
const FILE: &str = "snowflake_id.node";

const CLAIM: &str = "SELECT node_id, issue_above, claims, pg_catalog.pg_current_xact_id() \
                     FROM snowflake_id.claim_node($1, $2, $3, $4, $5, $6)";
const CLAIMS_HELD: &str = "SELECT snowflake_id.claims_held($1, $2, $3, $4, $5)";
/// Whether a transaction is running, and whether it has committed. No row if it is unknown.
const FATE: &str = "SELECT (fate = 'in progress')::int, (fate = 'committed')::int \
                    FROM (SELECT CASE WHEN $1::xid8 < pg_catalog.pg_current_xact_id() \
                                      THEN pg_catalog.pg_xact_status($1) END) AS known (fate) \
                    WHERE fate IS NOT NULL";
/// A row if the connection is to the given database of the given run of a server.
const IS_HERE: &str = "SELECT 1 FROM pg_catalog.pg_database \
                       WHERE oid = $1 AND datname = pg_catalog.current_database() \
                         AND extract(epoch FROM pg_catalog.pg_postmaster_start_time()) * 1000000 = $2";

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

/// The registry that the settings name.
pub struct Registry<'a> {
    conninfo: Conninfo<'a>,
    reuse: bool,
}

impl<'a> Registry<'a> {
    pub fn new(conninfo: &'a str, reuse: bool) -> Result<Self> {
        let refused =
            |error: Error| Kind::Refused.error(error.message, format!("{} {FIX}", error.hint));
        Ok(Self { conninfo: Conninfo::parse(conninfo).map_err(refused)?, reuse })
    }

    fn fingerprint(&self) -> u64 {
        Source::Registry { conninfo: self.conninfo.0.into(), reuse: true }.fingerprint()
    }

    /// Who claims of which registry, as the file has it.
    fn claimant(&self) -> Vec<u8> {
        [identity().join("\n"), self.conninfo.0.into()].join("\n").into()
    }

    /// Fails if a claim would wait for a lock of the very transaction that makes it. It is called
    /// before the node lock is taken, whose holder may be waiting for this transaction already.
    pub fn refuse_to_wait_on_self(&self) -> Result<()> {
        if !lock::blocks_writers_of(server::own_relation(c"nodes")) {
            return Ok(());
        }
        let started = crate::time::unix_micros_of(server::start_time());
        let here = [server::database().to_string(), started.to_string()];
        match Client::connect(&self.conninfo).and_then(|mut client| client.numbers(IS_HERE, &here)) {
            Ok(Some([_])) => Err(Kind::Refused.error(
                "cannot claim a node number in a transaction that has changed or locked the registry",
                "This database is the server's own registry. Commit first, or call \
                 snowflake_node_id() before the change.",
            )),
            _ => Ok(()),
        }
    }

    /// Gets this run's number, under the node lock. `reached` is how far the server's IDs have got.
    pub fn claim(&self, segment: &Segment, reached: UnixMillis) -> Result<Claim> {
        let claim = match self.ask(segment, reached) {
            Ok(Some(claim)) => claim,
            Ok(None) => {
                // Any number that this server had is now another's, so it must not be fallen back on.
                segment.run_claim.clear();
                files::write(FILE, &record::seal(&[0; 3], &[]))?;
                return Err(Kind::Refused.error(
                    "the registry has no free node number",
                    "In the registry, run snowflake_release_node() for retired servers, \
                     or snowflake_set_node_limit() if the layouts in use have room.",
                ));
            }
            Err(cause) => return self.remembered(segment, &cause),
        };
        files::write(
            FILE,
            &record::seal(&[claim.node, claim.floor.0, claim.claims], &self.claimant()),
        )?;
        Ok(claim)
    }

    /// Takes a number that a backend of version 0.1.0 has claimed for this run's.
    pub fn adopt(&self, segment: &Segment, node: i64, claims: i64) -> Result<()> {
        self.keep(segment, Claim { node, floor: floor()?, claims }, None);
        Ok(())
    }

    fn keep(&self, segment: &Segment, claim: Claim, in_doubt: Option<u64>) {
        segment.run_claim.set(RunClaim { claim, registry: self.fingerprint(), in_doubt });
    }

    /// The number that this run has already, or else a new one, if any is free.
    fn ask(&self, segment: &Segment, reached: UnixMillis) -> Outcome<Option<Claim>> {
        let mut client = Client::connect(&self.conninfo)?;
        // A stricter default isolation would hide the claims that this one waited for.
        client.query("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
        if let Some(earlier) = segment.run_claim.get()
            && stands(&mut client, earlier)?
        {
            self.keep(segment, earlier.claim, None);
            return Ok(Some(earlier.claim));
        }
        let arguments = [identity(), vec![self.reuse.to_string(), reached.0.to_string()]].concat();
        let Some([node, floor, claims, xid]) = client.numbers(CLAIM, &arguments)? else {
            return Ok(None);
        };
        // It is kept before the commit, whose answer may never come. The next call then finds out.
        let claim = Claim { node, floor: UnixMillis(floor), claims };
        self.keep(segment, claim, Some(xid as u64));
        history::log_claim(segment, node);
        client.query("COMMIT", &[])?;
        self.keep(segment, claim, None);
        Ok(Some(claim))
    }

    /// The number to go on with while the registry can't be asked.
    fn remembered(&self, segment: &Segment, cause: &str) -> Result<Claim> {
        let sure = |run: &RunClaim| run.in_doubt.is_none() && run.registry == self.fingerprint();
        let stored =
            read_file()?.filter(|(_, claimant)| self.reuse && *claimant == self.claimant());
        let this_run = segment.run_claim.get().filter(sure).map(|run| run.claim);
        if let Some(claim) = this_run.or(stored.map(|(claim, _)| claim)) {
            errors::warn(
                format!("going on as node {}, without the registry: {cause}", claim.node),
                "snowflake_check() tells whether the registry agrees, once it is back.",
            );
            return Ok(claim);
        }
        let hint = if self.reuse {
            "A new, moved or cloned server needs the registry once. Check snowflake_id.registry."
        } else {
            "With snowflake_id.registry_reuse off, each start needs the registry."
        };
        Err(Kind::Refused
            .error(format!("could not claim a node number from the registry: {cause}"), hint))
    }

    /// How often `node` has been claimed, or 0 unless the registry gives it to this server.
    pub fn claims_held(&self, node: i64) -> Outcome<i64> {
        claims_held(&mut Client::connect(&self.conninfo)?, node)
    }
}

fn claims_held(client: &mut Client, node: i64) -> Outcome<i64> {
    let held = client.numbers(CLAIMS_HELD, &[identity(), vec![node.to_string()]].concat())?;
    Ok(held.map_or(0, |[claims]| claims))
}

/// Whether a claim of this run was committed, and is still the last one on its number.
fn stands(client: &mut Client, run: RunClaim) -> Outcome<bool> {
    // Otherwise a clone could have got the same answer, after this claim was rolled back.
    if let Some(xid) = run.in_doubt {
        match client.numbers(FATE, &[xid.to_string()])? {
            Some([1, _]) => return Err("this server's last claim is still being committed".into()),
            Some([_, 1]) => {}
            _ => return Ok(false),
        }
    }
    Ok(claims_held(client, run.claim.node)? == run.claim.claims)
}

/// The last claim that was stored, and its claimant.
fn read_file() -> Result<Option<(Claim, Vec<u8>)>> {
    let bytes = files::read(FILE)?.unwrap_or_default();
    Ok(record::unseal(FILE, &bytes)?.map(|([node, floor, claims], claimant)| {
        (Claim { node, floor: UnixMillis(floor), claims }, claimant.to_vec())
    }))
}

/// The time up to which the number that this server last claimed was another server's.
pub fn floor() -> Result<UnixMillis> {
    Ok(read_file()?.map(|(claim, _)| claim.floor).unwrap_or_default())
}
