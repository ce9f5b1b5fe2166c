//! A server's side of the registry: claiming a node number, or going on without an answer.

mod claim_file;

use std::time::Instant;

use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::node::FIX;
use snowflake_id_core::node::shared::{Claim, RunClaim, SharedRunClaim, digest};
use snowflake_id_core::record;
use snowflake_id_core::time::{Millis, UnixMillis};

use super::client::{self, Client, Outcome};
use super::conninfo::Conninfo;
use crate::errors;
use crate::key::raw::wait;
use crate::key::segment::Segment;
use crate::pg::{server, transaction};

/// Why a claim gets no answer while the last one is in doubt.
const COMMITTING: &str = "this server's last claim is still being committed";
/// The pause before a rehearsal asks again about such a claim.
const PAUSE: Millis = Millis(50);

const CLAIM: &str = "SELECT node_id, issue_above, claims, pg_catalog.pg_current_xact_id() \
                     FROM snowflake_id.claim_node($1, $2, $3, $4, $5, $6)";
const CLAIMS_HELD: &str = "SELECT snowflake_id.claims_held($1, $2, $3, $4, $5)";
/// Whether a transaction is running, and whether it has committed. No row if it is unknown.
const FATE: &str = "SELECT (fate = 'in progress')::int, (fate = 'committed')::int \
                    FROM (SELECT CASE WHEN $1::xid8 < pg_catalog.pg_current_xact_id() \
                                      THEN pg_catalog.pg_xact_status($1) END) AS known (fate) \
                    WHERE fate IS NOT NULL";
/// A row if a commit would wait for a standby that is not there.
const LACKS_STANDBY: &str = "SELECT 1 WHERE pg_catalog.current_setting('synchronous_standby_names') <> '' \
                             AND pg_catalog.current_setting('synchronous_commit') <> 'local' \
                             AND NOT EXISTS (SELECT FROM pg_catalog.pg_stat_replication)";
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

/// What a registry in this database knows itself by. It is stored, so the formula never changes.
pub fn identity_of_database() -> i64 {
    let server = record::checksum(identity().join("\n").as_bytes());
    i64::from(server::database()) << 32 | i64::from(server)
}

/// Why a claim has failed.
enum Failure {
    /// The registry gave no answer, for this cause. A server that has a number may go on with it.
    Unanswered(String),
    Refused(Error),
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Unanswered(cause)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// How the registry would answer a claim.
pub enum Rehearsal {
    /// It would confirm the claim that this run has made.
    Confirmed(Claim),
    Granted,
    NoFreeNumber,
}

/// The registry that the settings name.
pub struct Registry<'a> {
    conninfo: Conninfo<'a>,
    pub reuse: bool,
}

impl<'a> Registry<'a> {
    pub fn new(conninfo: &'a str, reuse: bool) -> Result<Self> {
        let refused =
            |error: Error| Kind::Refused.error(error.message, format!("{} {FIX}", error.hint));
        Ok(Self { conninfo: Conninfo::parse(conninfo).map_err(refused)?, reuse })
    }

    /// Who claims of which registry, as the file has it.
    fn claimant(&self) -> Vec<u8> {
        [identity().join("\n"), self.conninfo.0.into()].join("\n").into()
    }

    /// Claims within the client's transaction, and returns its ID too. `None` if no number is free.
    fn claim_node(
        &self,
        client: &mut Client,
        reached: UnixMillis,
    ) -> Outcome<Option<(Claim, u64)>> {
        let arguments = [identity(), vec![self.reuse.to_string(), reached.0.to_string()]].concat();
        Ok(client.numbers(CLAIM, &arguments)?.map(|[node, floor, claims, xid]| {
            (Claim { node, floor: UnixMillis(floor), claims }, xid as u64)
        }))
    }

    /// Makes the claim that the next ID would, and rolls it back. The error is why it got no answer.
    pub fn rehearse(&self, segment: &Segment, deadline: Instant) -> Outcome<Rehearsal> {
        let mut client = self.connect_by(deadline)?;
        let mut waited = false;
        while let Some(earlier) = segment.node.run_claim.get() {
            match fate(&mut client, earlier) {
                Ok(Fate::Holds) => return Ok(Rehearsal::Confirmed(earlier.claim)),
                Ok(Fate::Lost | Fate::Void) => break,
                // Every claim is in doubt for a moment, so only one that stays so is at fault.
                Ok(Fate::Committing) => wait::for_registry(PAUSE),
                Err(cause) => return Err(if waited { COMMITTING.into() } else { cause }),
            }
            waited = true;
        }
        let claim = self.claim_node(&mut client, UnixMillis(0))?;
        client.query("ROLLBACK", &[])?;
        if claim.is_none() {
            Ok(Rehearsal::NoFreeNumber)
        } else if client.query(LACKS_STANDBY, &[])?.is_empty() {
            Ok(Rehearsal::Granted)
        } else {
            Err("the registry's commits wait for a synchronous standby, and it has none".into())
        }
    }

    /// A transaction in the registry, none of whose waits goes on beyond `deadline`.
    pub fn connect_by(&self, deadline: Instant) -> Outcome<Client> {
        let mut client = Client::connect_by(self.conninfo.0, deadline)?;
        client.begin().map(|()| client)
    }

    /// Fails if a claim would wait for a lock of the very transaction that makes it. It is called
    /// before the node lock is taken, whose holder may be waiting for this transaction already.
    pub fn refuse_to_wait_on_self(&self) -> Result<()> {
        if !crate::own::relation(c"nodes").is_some_and(transaction::has_locked_to_write) {
            return Ok(());
        }
        let started = crate::time::unix_micros_of(server::start_time());
        let here = [server::database().to_string(), started.to_string()];
        match Client::connect(self.conninfo.0).and_then(|mut client| client.numbers(IS_HERE, &here)) {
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
        // Statements whose own timeout is shorter than the registry's never see that one run out.
        // So their waits count together.
        let waited = segment.node.run_claim.waited_in_vain.get();
        if waited.0 >= client::TIMEOUT.as_millis() as i64
            && let Ok(Some(claim)) = self.fallback(segment)
        {
            segment.node.run_claim.waited_in_vain.set(Millis::ZERO);
            return Ok(self.go_on(
                segment,
                claim,
                "no answer before several statements were cancelled",
            ));
        }
        let timer = WaitTimer { run_claim: &segment.node.run_claim, began: Instant::now() };
        let answer = self.ask(segment, reached);
        drop(timer);
        match answer {
            Ok(claim) if self.is_stored(claim) => Ok(claim),
            Ok(claim) => claim_file::write(claim, &self.claimant()).map(|()| claim),
            Err(Failure::Refused(error)) => Err(error),
            Err(Failure::Unanswered(cause)) => match self.fallback(segment)? {
                Some(claim) => Ok(self.go_on(segment, claim, &cause)),
                None => Err(self.unanswered(&cause)),
            },
        }
    }

    fn keep(&self, segment: &Segment, claim: Claim, in_doubt: Option<u64>) {
        segment.node.run_claim.set(RunClaim { claim, registry: digest(self.conninfo.0), in_doubt });
    }

    /// The number that this run has already, or else a new one.
    ///
    /// Any later step may fail, and the server then falls back on the number that it had. So as
    /// soon as an answer shows that this number is no longer its own, the number is given up (I12).
    fn ask(&self, segment: &Segment, reached: UnixMillis) -> std::result::Result<Claim, Failure> {
        let mut client = Client::connect(self.conninfo.0)?;
        client.begin()?;
        if let Some(earlier) = segment.node.run_claim.get() {
            match fate(&mut client, earlier)? {
                Fate::Holds => {
                    self.keep(segment, earlier.claim, None);
                    return Ok(earlier.claim);
                }
                Fate::Committing => return Err(Failure::Unanswered(COMMITTING.into())),
                Fate::Lost => give_up_number(segment)?,
                Fate::Void => {}
            }
        }
        let Some((claim, xid)) = self.claim_node(&mut client, reached)? else {
            give_up_number(segment)?;
            return Err(no_free_number().into());
        };
        claim_file::erase_if_outdated_by(claim)?;
        // It is kept before the commit, whose answer may never come. The next call then finds out.
        self.keep(segment, claim, Some(xid));
        log_claim(segment, claim.node);
        client.query("COMMIT", &[])?;
        self.keep(segment, claim, None);
        Ok(claim)
    }

    /// The claim that this run has of this registry, unless it is in doubt.
    pub fn run_claim(&self, segment: &Segment) -> Option<Claim> {
        let sure =
            |run: &RunClaim| run.in_doubt.is_none() && run.registry == digest(self.conninfo.0);
        segment.node.run_claim.get().filter(sure).map(|run| run.claim)
    }

    /// The claim that the server would go on with after a restart, if the registry were down.
    pub fn remembered(&self) -> Result<Option<Claim>> {
        let own = |(_, claimant): &(Claim, Vec<u8>)| self.reuse && *claimant == self.claimant();
        Ok(claim_file::read()?.filter(own).map(|(claim, _)| claim))
    }

    pub fn is_stored(&self, claim: Claim) -> bool {
        claim_file::holds(claim, &self.claimant())
    }

    /// Fails if a claim could not be stored.
    pub fn require_storable(&self) -> Result<()> {
        claim_file::require_writable(&self.claimant())
    }

    /// The claim to go on with while the registry gives no answer.
    pub fn fallback(&self, segment: &Segment) -> Result<Option<Claim>> {
        self.run_claim(segment).map_or_else(|| self.remembered(), |claim| Ok(Some(claim)))
    }

    fn go_on(&self, segment: &Segment, claim: Claim, cause: &str) -> Claim {
        errors::warn(
            format!("going on as node {}, without the registry: {cause}", claim.node),
            "snowflake_health() tells whether the registry agrees, once it is back.",
        );
        if segment.node.run_claim.get().is_none() {
            self.keep(segment, claim, None);
        }
        claim
    }

    /// The error of a server that gets no answer, and has no claim to go on with.
    pub fn unanswered(&self, cause: &str) -> Error {
        let hint = if !self.reuse {
            "With snowflake_id.registry_reuse off, each start needs the registry."
        } else if claim_file::is_damaged() {
            "The file \"snowflake_id.node\" is damaged, so this server needs the registry once. \
             Check snowflake_id.registry."
        } else {
            "A new, moved, rewound or cloned server needs the registry once. \
             Check snowflake_id.registry."
        };
        Kind::Refused
            .error(format!("could not claim a node number from the registry: {cause}"), hint)
    }
}

/// Times an attempt to ask the registry. If a cancel ends it, its length is added to the time in vain.
struct WaitTimer<'a> {
    run_claim: &'a SharedRunClaim,
    began: Instant,
}

impl Drop for WaitTimer<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.run_claim.waited_in_vain.add(self.began.elapsed().as_millis() as i64);
        } else {
            self.run_claim.waited_in_vain.set(Millis::ZERO);
        }
    }
}

/// The number that this run has had until now, as the log shows it.
pub fn old_number(segment: &Segment) -> String {
    if segment.node.has_number() { segment.shared.node().to_string() } else { "none".into() }
}

fn log_claim(segment: &Segment, node: i64) {
    let old = old_number(segment);
    errors::log(
        format!("snowflake_id: claiming node number {node} (old number: {old}, source: registry)"),
        "The registry's snowflake_nodes lists the claim once it is committed.",
    );
}

pub fn no_free_number() -> Error {
    Kind::Refused.error(
        "the registry has no free node number",
        "In the registry, run snowflake_release_node() for retired servers, \
         or snowflake_set_node_limit() if the layouts in use have room.",
    )
}

fn give_up_number(segment: &Segment) -> Result<()> {
    segment.node.run_claim.clear();
    claim_file::erase()
}

/// How often `node` has been claimed, or 0 unless the registry gives it to this server.
pub fn claims_held(client: &mut Client, node: i64) -> Outcome<i64> {
    let held = client.numbers(CLAIMS_HELD, &[identity(), vec![node.to_string()]].concat())?;
    Ok(held.map_or(0, |[claims]| claims))
}

/// What has become of a claim of this run.
enum Fate {
    /// It was committed, and is still the last one on its number.
    Holds,
    Committing,
    /// The registry has released its number, or has lost the claim in a failover or a restore.
    Lost,
    /// It was rolled back, or a server of the same identity has claimed since.
    Void,
}

fn fate(client: &mut Client, run: RunClaim) -> Outcome<Fate> {
    // Otherwise a clone could have got the same answer, after this claim was rolled back.
    if let Some(xid) = run.in_doubt {
        match client.numbers(FATE, &[xid.to_string()])? {
            Some([1, _]) => return Ok(Fate::Committing),
            Some([_, 1]) => {}
            _ => return Ok(Fate::Void),
        }
    }
    Ok(match claims_held(client, run.claim.node)? {
        0 => Fate::Lost,
        held if held == run.claim.claims => Fate::Holds,
        _ => Fate::Void,
    })
}

/// The time up to which the number that this server last claimed was another server's.
pub fn floor(segment: &Segment) -> Result<UnixMillis> {
    let stored = claim_file::read()?.map(|(claim, _)| claim.floor);
    Ok(stored.max(segment.node.run_claim.get().map(|run| run.claim.floor)).unwrap_or_default())
}
