//! Settles the server's node number, once for all connections.
//!
//! The first connection to use a new configuration resolves it to a number and publishes that in
//! shared memory. Each connection compares its configuration with the published one after it
//! starts and after each reload.

mod registry;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};

use ipnet::IpNet;

use self::registry::Claim;
use crate::host::Postgres;
use crate::settings;
use crate::sys::lock::{Lock, Name};
use crate::sys::{clock, guc, server, shmem};
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::node::{Source, SourceName, host_part};

/// How long the postmaster may take to tell every backend of a reload, in milliseconds.
const RELOAD_SPREAD: i64 = 1000;

/// Which configuration the node number in shared memory came from.
#[repr(C)]
pub struct Published {
    /// Its hash, or 0 before the first.
    fingerprint: AtomicU64,
    loaded_at: AtomicI64,
    /// The registry's count of claims on the number, when this server made its own.
    claims: AtomicI64,
}

fn fingerprint(source: &Source) -> u64 {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    hasher.finish() | 1
}

impl Published {
    fn is(&self, source: &Source) -> bool {
        self.fingerprint.load(SeqCst) == fingerprint(source)
    }

    /// Whether this connection has yet to read the reload that the published number came from.
    fn is_newer(&self) -> bool {
        let loaded_at = self.loaded_at.load(SeqCst);
        // A background worker may ignore reloads for as long as it runs.
        let spread = if server::in_background_worker() { i64::MAX } else { RELOAD_SPREAD };
        let on_its_way =
            guc::loaded_at() < loaded_at && (0..spread).contains(&(clock::now() - loaded_at));
        self.fingerprint.load(SeqCst) != 0 && (guc::reload_pending() || on_its_way)
    }
}

/// Makes sure that shared memory holds the server's true number, or fails.
pub fn settle() -> Result<()> {
    if guc::unchanged() {
        return Ok(());
    }
    let segment = shmem::segment()?;
    let (source, published) = (settings::source()?, segment.published);
    if !published.is(&source) {
        let _lock = Lock::acquire(Name::Node);
        if !published.is(&source) && !published.is_newer() {
            let claim = resolve(&source)?;
            segment.shared.set_node(&Postgres, claim.node, claim.floor)?;
            published.claims.store(claim.claims, SeqCst);
            published.loaded_at.store(guc::loaded_at(), SeqCst);
            published.fingerprint.store(fingerprint(&source), SeqCst);
        }
    }
    guc::mark_seen();
    Ok(())
}

fn resolve(source: &Source) -> Result<Claim> {
    let node = match source {
        Source::Unset => 0,
        Source::Settings(node) => *node,
        Source::Address(subnet) => address(*subnet)?,
        Source::Registry { conninfo, reuse } => return registry::claim(conninfo, *reuse),
    };
    Ok(Claim { node: node.into(), floor: 0, claims: 0 })
}

fn address(subnet: IpNet) -> Result<i32> {
    let interfaces = if_addrs::get_if_addrs().map_err(|error| {
        Kind::Refused.error(
            format!("could not list this machine's addresses: {error}"),
            "Let the server open netlink sockets, or use another snowflake_id.node_source.",
        )
    })?;
    host_part(subnet, interfaces.iter().map(if_addrs::Interface::ip).collect())
}

/// The number, found without a call to the registry.
fn known_number(source: &Source) -> Result<Option<i64>> {
    let segment = shmem::segment()?;
    if matches!(source, Source::Registry { .. }) && !segment.published.is(source) {
        return Ok(None);
    }
    settle()?;
    Ok(Some(segment.shared.node()))
}

/// The source's name and the number, as far as they are known.
pub fn describe() -> (Option<&'static str>, Option<i32>) {
    let Ok(source) = settings::source() else { return (None, None) };
    let name = match source {
        Source::Unset | Source::Settings(_) => SourceName::Settings,
        Source::Address(_) => SourceName::Address,
        Source::Registry { .. } => SourceName::Registry,
    };
    (Some(name.as_str()), known_number(&source).ok().flatten().map(|node| node as i32))
}

/// What `snowflake_check()` has to say of the node number, with its severity.
pub fn problems() -> Vec<(&'static str, Error)> {
    examine().unwrap_or_else(|error| Some(("error", error))).into_iter().collect()
}

fn examine() -> Result<Option<(&'static str, Error)>> {
    let source = settings::source()?;
    let node = known_number(&source)?;
    Ok(match source {
        Source::Unset => {
            let hint = "Before a second server generates IDs for the same data, give each its own \
                        snowflake_id.worker_id. Setting it to 0 silences this.";
            Some(("warning", Kind::Refused.error("nobody set the node number, so it is 0", hint)))
        }
        Source::Settings(_) => None,
        Source::Address(subnet) => match (node, address(subnet)?) {
            (Some(node), now) if node != i64::from(now) => {
                let problem = format!("the node number is {node}, but the address now gives {now}");
                let hint = "Restart the server before another machine takes the old address.";
                Some(("error", Kind::Refused.error(problem, hint)))
            }
            _ => None,
        },
        Source::Registry { conninfo, .. } => {
            let claims = shmem::segment()?.published.claims.load(SeqCst);
            registry::disagreement(&conninfo, node, claims)
        }
    })
}
