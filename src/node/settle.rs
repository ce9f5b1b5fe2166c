//! From the settings to a number in shared memory.
//!
//! A connection looks at the settings before its first ID and after each reload. If they are those
//! that the number came from, there is nothing to do. Otherwise it changes the number, but only to
//! what the postmaster's settings say (I11).
//!
//! A standby claims from a registry as a primary does, but does not put the number to use. So its
//! first ID after a promotion asks the registry again, which may have released the number or lost
//! the claim meanwhile. Only if there is no answer does it go on with what it claimed ahead (I12).

use pgrx::pg_sys::TimestampTz;
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::locked::Locked;
use snowflake_id_core::generator::status::Status;
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::node::shared::Claim;
use snowflake_id_core::node::{NodeSource, SourceName};
use snowflake_id_core::time::{Micros, Millis, UnixMillis};

use super::postmaster::Confirmed;
use super::registry::{self, Registry};
use super::{address, postmaster, reload};
use crate::errors;
use crate::key::host::Postgres;
use crate::key::raw::lock::{Lock, Name};
use crate::key::raw::{clock, wait};
use crate::key::segment::{self, Segment};
use crate::pg::local::LocalCell;
use crate::pg::server;

/// How long a look at the number waits for the node lock, and the pause between its tries.
const LOCK_PATIENCE: Micros = Millis(500).micros();
const LOCK_PAUSE: Millis = Millis(5);

/// The start of the last statement that claimed ahead, and the number that it got.
static CLAIMED_AHEAD: LocalCell<Option<(i64, i64)>> = LocalCell::new(None);

/// Where the server's number stands.
#[derive(Clone, Copy)]
pub enum Number {
    /// Shared memory holds it, and IDs may be made with it.
    Settled(i64),
    /// This standby has just claimed it, for use after a promotion.
    ClaimedAhead(i64),
    /// The registry has to be asked before the next ID.
    Unclaimed,
    /// Another connection is settling it, and has not finished in time.
    Busy,
}

/// Returns the server's true number. On a primary, shared memory then holds it.
pub fn number() -> Result<i64> {
    let statement = server::statement_start();
    // A standby asks the registry once for a statement, and not for each row.
    if let Some((_, node)) = CLAIMED_AHEAD.get().filter(|(start, _)| *start == statement)
        && server::in_recovery()
    {
        return Ok(node);
    }
    match settle(true)? {
        Number::Settled(node) => Ok(node),
        Number::ClaimedAhead(node) => {
            CLAIMED_AHEAD.set(Some((statement, node)));
            Ok(node)
        }
        Number::Unclaimed | Number::Busy => unreachable!("it may claim, and waits for the lock"),
    }
}

/// Settles the number as far as that takes no claim and no long wait.
pub fn look() -> Result<Number> {
    settle(false)
}

fn settle(may_claim: bool) -> Result<Number> {
    let segment = segment::get()?;
    let current = || Number::Settled(segment.shared.node());
    if reload::unchanged() {
        return Ok(current());
    }
    let look = reload::Look::start();
    let number = match postmaster::settings(segment)? {
        Some(Confirmed { source, as_of }) if may_replace(segment, as_of) => match source {
            Ok(source) if segment.node.is_from(&source) => {
                segment.node.as_of.raise(as_of);
                current()
            }
            Ok(source) => change_to(segment, &source, as_of, may_claim)?,
            // A statement that began before a faulty reload may finish. The next one looks again.
            Err(_) if server::reload_is_pending() && segment.node.has_number() => current(),
            Err(error) => return Err(error),
        },
        _ => current(),
    };
    if let Number::Settled(_) = number {
        look.finish();
    }
    Ok(number)
}

/// Whether settings that were the postmaster's at that time outrank those of the server's number.
fn may_replace(segment: &Segment, as_of: TimestampTz) -> bool {
    let current = segment.node.as_of.get();
    // A time that is still to come was read before the clock stepped back, and proves nothing.
    !segment.node.has_number() || as_of >= current || current > server::now()
}

#[cold]
fn change_to(
    segment: &Segment,
    source: &NodeSource,
    as_of: TimestampTz,
    may_claim: bool,
) -> Result<Number> {
    // A query's workers share their locks, so the node lock would not keep them apart.
    if server::in_parallel_worker() {
        return Err(Kind::Parallel.error(
            "cannot settle the node number in a parallel worker",
            "Mark the function that does so PARALLEL RESTRICTED.",
        ));
    }
    let needs_claim = matches!(source, NodeSource::Registry { .. });
    if needs_claim && !may_claim {
        return Ok(Number::Unclaimed);
    }
    // What may wait within this database is done before the lock is taken (I7).
    let status = Status::read(segment.shared, &Postgres, &TWITTER)?;
    if let NodeSource::Registry { conninfo, reuse } = source {
        Registry::new(conninfo, *reuse)?.refuse_to_wait_on_self()?;
    }

    let lock = if may_claim { Some(Lock::acquire(Name::Node)) } else { lock_soon() };
    let Some(_lock) = lock else { return Ok(Number::Busy) };
    if may_replace(segment, as_of) && !segment.node.is_from(source) {
        let claim = resolve(segment, source, status.reached.max(status.clock.now))?;
        if needs_claim && server::in_recovery() {
            return Ok(Number::ClaimedAhead(claim.node));
        }
        publish(segment, source, as_of, claim)?;
    }
    Ok(Number::Settled(segment.shared.node()))
}

/// The node lock, unless its holder takes long, as one does that waits for the registry.
fn lock_soon() -> Option<Lock> {
    let arrived = clock::steady();
    loop {
        let lock = Lock::try_acquire(Name::Node);
        if lock.is_some() || clock::steady() - arrived > LOCK_PATIENCE {
            return lock;
        }
        wait::for_lock(LOCK_PAUSE);
    }
}

fn resolve(segment: &Segment, source: &NodeSource, reached: UnixMillis) -> Result<Claim> {
    let without_registry = |node| Claim { node, floor: UnixMillis(0), claims: 0 };
    match source {
        NodeSource::Unset => Ok(without_registry(0)),
        NodeSource::Settings(node) => Ok(without_registry((*node).into())),
        NodeSource::Address(subnet) => address::number(*subnet).map(without_registry),
        NodeSource::Registry { conninfo, reuse } => {
            Registry::new(conninfo, *reuse)?.claim(segment, reached)
        }
    }
}

fn publish(segment: &Segment, source: &NodeSource, as_of: TimestampTz, claim: Claim) -> Result<()> {
    // The message goes first. A cancel takes effect in it, and must not leave a change untold.
    let (node, old) = (claim.node, registry::old_number(segment));
    let name = if *source == NodeSource::Unset { "nobody set one" } else { source.name().as_str() };
    errors::log(
        format!("snowflake_id: the node number is {node} (old number: {old}, source: {name})"),
        "snowflake_decode() shows which number an ID was made under.",
    );
    let generator = Locked::acquire(segment.shared, &Postgres)?;
    segment.node.claims.set(claim.claims);
    segment.node.as_of.set(as_of);
    segment.node.change(source, || generator.set_node(node, claim.floor));
    Ok(())
}

/// The time up to which the server's number was another server's, whether or not this run has
/// claimed it yet.
pub fn floor() -> Result<UnixMillis> {
    let segment = segment::get()?;
    let name = match postmaster::settings(segment) {
        Ok(Some(confirmed)) => confirmed.source.ok().map(|source| source.name()),
        Ok(None) => Some(segment.node.source_name()),
        Err(_) => None,
    };
    match name {
        Some(SourceName::Settings | SourceName::Address) => Ok(UnixMillis(0)),
        Some(SourceName::Registry) | None => registry::floor(segment),
    }
}
