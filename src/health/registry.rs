//! What the health check says of a server that takes its number from a registry.

use std::time::Instant;

use snowflake_id_core::error::Error;
use snowflake_id_core::node::shared::Claim;

use crate::errors::Finding;
use crate::key::segment::Segment;
use crate::node::registry::{self, Registry, Rehearsal};
use crate::pg::server;

const CLAIM_AHEAD: &str =
    "Run SELECT snowflake_node_id() on this standby while the registry is up.";
const RESTART: &str = "Restart this server while the registry is up.";

pub struct Check<'a> {
    pub registry: Registry<'a>,
    pub segment: &'a Segment,
    /// The registry has until then to answer.
    pub deadline: Instant,
}

/// Why the next claim would fail: the finding's code, and the error that an insert would get.
struct Refusal(&'static str, Error);

impl Check<'_> {
    /// `settled` is the number that the server generates with, if it has one yet.
    pub fn run(&self, settled: Option<i64>) -> Vec<Finding> {
        if let Some(node) = settled {
            return self.of_held_number(node, self.segment.node.claims.get(), RESTART);
        }
        if !server::in_recovery() {
            let refused = |Refusal(code, error)| Some(Finding::refusal(code, error));
            return Vec::from_iter(self.of_next_claim().unwrap_or_else(refused));
        }
        match self.registry.fallback(self.segment) {
            Ok(Some(Claim { node, claims, .. })) => self.of_held_number(node, claims, CLAIM_AHEAD),
            Ok(None) | Err(_) => self.of_unclaimed_standby(),
        }
    }

    /// `mend` says how this server comes to claim again.
    fn of_held_number(&self, node: i64, claims: i64, mend: &str) -> Vec<Finding> {
        let findings = [self.disagreement(node, claims, mend), self.forgetfulness(node, mend)];
        findings.into_iter().flatten().collect()
    }

    /// Why the registry does not confirm this server's number.
    fn disagreement(&self, node: i64, claims: i64, mend: &str) -> Option<Finding> {
        let client = self.registry.connect_by(self.deadline);
        let held = client.and_then(|mut client| registry::claims_held(&mut client, node));
        // A later claim of this server's own may have been committed without its knowing.
        let latest =
            self.segment.node.run_claim.get().map(|run| (run.claim.node, run.claim.claims));
        Some(match held {
            Err(cause) => unreachable_registry(&cause),
            Ok(held) if held == claims || latest == Some((node, held)) => return None,
            Ok(0) => Finding::error(
                "node_lost",
                format!("the registry no longer gives node {node} to this server"),
                format!("Another server may get the same number. {mend}"),
            ),
            Ok(_) => Finding::error(
                "node_lost",
                format!("a server with this one's identity has claimed node {node} since"),
                format!("Two servers may be using it. Give clones their own host names. {mend}"),
            ),
        })
    }

    fn forgetfulness(&self, node: i64, mend: &str) -> Option<Finding> {
        let remembered = self.registry.remembered().ok().flatten().map(|claim| claim.node);
        (self.registry.reuse && remembered != Some(node)).then(|| {
            Finding::warning(
                "node_not_remembered",
                format!(
                    "file \"snowflake_id.node\" does not hold this server's claim on node {node}"
                ),
                format!(
                    "After a restart, inserts would need the registry. \
                     Make sure that the server can write the file. {mend}"
                ),
            )
        })
    }

    fn of_unclaimed_standby(&self) -> Vec<Finding> {
        let unclaimed = Finding::warning(
            "standby_unclaimed",
            "this standby has no node number, so it can't insert if it is promoted while the \
             registry is down",
            CLAIM_AHEAD,
        );
        // No insert runs here yet, so what would stop one is only a warning.
        let obstacle = self.of_next_claim().err();
        let obstacle =
            obstacle.map(|Refusal(code, error)| Finding::warning(code, error.message, error.hint));
        [unclaimed].into_iter().chain(obstacle).collect()
    }

    /// Follows the steps of `Registry::claim`, and changes nothing.
    fn of_next_claim(&self) -> Result<Option<Finding>, Refusal> {
        let bad_file = |error| Refusal("node_file_unusable", error);
        match self.registry.rehearse(self.segment, self.deadline) {
            Ok(Rehearsal::Confirmed(claim)) if self.registry.is_stored(claim) => Ok(None),
            Ok(Rehearsal::Confirmed(_) | Rehearsal::Granted) => {
                self.registry.require_storable().map_err(bad_file)?;
                Ok(Some(Finding::notice(
                    "node_unclaimed",
                    "this server has not claimed its node number yet",
                    "It does so at first use, or when snowflake_node_id() is called.",
                )))
            }
            Ok(Rehearsal::NoFreeNumber) => {
                Err(Refusal("registry_full", registry::no_free_number()))
            }
            Err(cause) => match self.registry.fallback(self.segment).map_err(bad_file)? {
                Some(_) => Ok(Some(unreachable_registry(&cause))),
                None => Err(Refusal("claim_fails", self.registry.unanswered(&cause))),
            },
        }
    }
}

fn unreachable_registry(cause: &str) -> Finding {
    Finding::warning(
        "registry_unreachable",
        format!("could not ask the registry: {cause}"),
        "This server goes on with the number that it has. Check snowflake_id.registry.",
    )
}
