//! From the settings to a number in shared memory.
//!
//! A standby claims from a registry as a primary does, but does not put the number to use. So its
//! first ID after a promotion asks the registry again, which may have released the number or lost
//! the claim meanwhile. Only if there is no answer does it go on with what it claimed ahead (I12).

use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::locked::Locked;
use snowflake_id_core::generator::status::Status;
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::node::Source;
use snowflake_id_core::node::shared::Claim;
use snowflake_id_core::time::{Micros, Millis, Steady, UnixMillis};

use super::registry::{self, Registry};
use super::{address, history, witness};
use crate::server::host::Postgres;
use crate::server::segment::{self, Segment};
use crate::sys::local::LocalCell;
use crate::sys::lock::{Lock, Name};
use crate::sys::{clock, guc, server, wait};
use crate::{settings, time};

/// How often a long statement looks at the postmaster's settings, while it has a reload waiting.
const RECHECK: Micros = Millis::seconds(1).micros();

/// When it last did.
static LOOKED_AT: LocalCell<Steady> = LocalCell::new(Steady(0));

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

/// The server's number, if it was checked against the postmaster's settings and has not been
/// changed since. With a `source`, it must also have come from that.
fn verified(segment: &Segment, source: Option<&Source>) -> Option<i64> {
    let (fingerprint, node) = (segment.verified.fingerprint.get(), segment.verified.node.get());
    let unchanged =
        fingerprint == segment.published.fingerprint.get() && node == segment.shared.node();
    let wanted = source.is_none_or(|source| source.fingerprint() == fingerprint);
    (fingerprint != 0 && unchanged && wanted).then_some(node)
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

/// The number, if such a look finds it settled.
pub fn number_without_claim() -> Result<Option<i64>> {
    Ok(if let Number::Settled(node) = look()? { Some(node) } else { None })
}

/// Whether this connection has to look at the settings before its next ID.
#[inline]
pub fn may_be_stale() -> bool {
    !guc::unchanged() || guc::reload_pending() && clock::steady() - LOOKED_AT.get() > RECHECK
}

fn settle(may_claim: bool) -> Result<Number> {
    let segment = segment::get()?;
    if let Some(node) = verified(segment, None).filter(|_| !may_be_stale()) {
        return Ok(Number::Settled(node));
    }
    let own = settings::source()?;
    let number = match verified(segment, Some(&own)) {
        // Settings that a connection read for itself may agree with the number and both be wrong.
        Some(node) if guc::as_inherited() || server::in_parallel_operation() => {
            Number::Settled(node)
        }
        None if !may_claim && needs_claim(segment, &own) => Number::Unclaimed,
        _ => follow_postmaster(segment, &own, may_claim)?,
    };
    if let Number::Settled(_) = number {
        guc::mark_seen();
        LOOKED_AT.set(if guc::reload_pending() { clock::steady() } else { Steady(0) });
    }
    Ok(number)
}

fn needs_claim(segment: &Segment, source: &Source) -> bool {
    matches!(source, Source::Registry { .. })
        && segment.published.fingerprint.get() != source.fingerprint()
}

/// Gives the server the number that the postmaster's settings call for.
#[cold]
fn follow_postmaster(segment: &Segment, own: &Source, may_claim: bool) -> Result<Number> {
    // A query's workers share their locks, so the node lock would not keep them apart.
    if server::in_parallel_operation() {
        return Err(Kind::Parallel.error(
            "cannot settle the node number during a parallel operation",
            "Mark the function that does so PARALLEL UNSAFE.",
        ));
    }
    // What may wait within this database is done before the lock is taken (I7).
    let status = Status::read(segment.shared, &Postgres, &TWITTER)?;
    if let Source::Registry { conninfo, reuse } = own
        && needs_claim(segment, own)
    {
        Registry::new(conninfo, *reuse)?.refuse_to_wait_on_self()?;
    }

    // Witnesses are heard under the lock, so a later one never has older settings.
    let arrived = clock::steady();
    let lock = if may_claim { Some(Lock::acquire(Name::Node)) } else { lock_soon() };
    let Some(_lock) = lock else { return Ok(Number::Busy) };
    // One that was started after this connection arrived has answered for it too.
    if let Some(node) = verified(segment, None).filter(|_| segment.verified.as_of.get() > arrived) {
        return Ok(Number::Settled(node));
    }
    let asked = clock::steady();
    let source = match verified(segment, Some(own)) {
        None => witness::server_source(own)?,
        // Nothing suggests a change, so a connection that can't ask goes on. So does a statement
        // that began before a faulty reload.
        Some(node) => match witness::ask() {
            Some(answer) if answer.is_ok() || !guc::reload_pending() => answer?,
            _ => return Ok(Number::Settled(node)),
        },
    };
    if !may_claim && needs_claim(segment, &source) {
        return Ok(Number::Unclaimed);
    }
    if verified(segment, Some(&source)).is_none() {
        let ahead = needs_claim(segment, &source) && server::in_recovery();
        let claim = resolve(segment, &source, status.reached.max(status.clock.now))?;
        if ahead {
            return Ok(Number::ClaimedAhead(claim.node));
        }
        publish(segment, &source, claim)?;
    }
    segment.verified.as_of.set(asked);
    Ok(Number::Settled(segment.verified.node.get()))
}

/// The node lock, unless its holder takes long, as one does that waits for the registry.
fn lock_soon() -> Option<Lock> {
    let arrived = clock::steady();
    loop {
        let lock = Lock::try_acquire(Name::Node);
        if lock.is_some() || clock::steady() - arrived > LOCK_PATIENCE {
            return lock;
        }
        wait::for_witness(LOCK_PAUSE);
    }
}

fn resolve(segment: &Segment, source: &Source, reached: UnixMillis) -> Result<Claim> {
    let without_registry = |node| Claim { node, floor: UnixMillis(0), claims: 0 };
    match source {
        Source::Unset => Ok(without_registry(0)),
        Source::Settings(node) => Ok(without_registry((*node).into())),
        Source::Address(subnet) => address::number(*subnet).map(without_registry),
        Source::Registry { conninfo, reuse } if needs_claim(segment, source) => {
            Registry::new(conninfo, *reuse)?.claim(segment, reached)
        }
        // A backend of version 0.1.0 has made this run's claim.
        Source::Registry { conninfo, reuse } => {
            let (node, claims) = (segment.shared.node(), segment.published.claims.get());
            Registry::new(conninfo, *reuse)?.adopt(segment, node, claims)?;
            Ok(Claim { claims, ..without_registry(node) })
        }
    }
}

fn publish(segment: &Segment, source: &Source, claim: Claim) -> Result<()> {
    let (old, published) = (history::previous(segment), segment.published);
    // The message goes first. A cancel takes effect in it, and must not leave a change untold.
    history::note_change(old, claim.node, source);
    Locked::acquire(segment.shared, &Postgres)?.set_node(claim.node, claim.floor);
    published.claims.set(claim.claims);
    published.loaded_at.set(time::unix_millis(guc::reload_time()));
    published.fingerprint.set(source.fingerprint());
    segment.verified.node.set(claim.node);
    segment.verified.fingerprint.set(source.fingerprint());
    Ok(())
}

/// The time up to which the server's number was another server's, whether or not this run has
/// claimed it yet.
pub fn floor() -> Result<UnixMillis> {
    match settings::source() {
        Ok(Source::Unset | Source::Settings(_) | Source::Address(_)) => Ok(UnixMillis(0)),
        Ok(Source::Registry { .. }) | Err(_) => registry::floor(segment::get()?),
    }
}
