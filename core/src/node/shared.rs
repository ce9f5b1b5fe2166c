//! What the server's backends know together of its node number. It changes under the node lock.

use crate::sync::Atomic;
use crate::time::{Millis, Steady, UnixMillis};

/// Which settings the generator's node number came from. Version 0.1.0 writes this too (I8).
#[derive(Default)]
#[repr(C)]
pub struct Published {
    /// The fingerprint of their source, or 0 before the first.
    pub fingerprint: Atomic<u64>,
    /// When the publisher read its configuration. Only version 0.1.0 goes by this.
    pub loaded_at: Atomic<UnixMillis>,
    /// The registry's count of claims on the number, when this server made its own.
    pub claims: Atomic<i64>,
}

/// The last fingerprint and number that were checked against the postmaster's settings (I11).
/// They differ from the published ones only if a backend of version 0.1.0 has changed those.
#[derive(Default)]
#[repr(C)]
pub struct Verified {
    pub fingerprint: Atomic<u64>,
    pub node: Atomic<i64>,
    /// They were still the postmaster's at this time.
    pub as_of: Atomic<Steady>,
}

/// A registry's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub node: i64,
    /// The time that an earlier holder of the number could have reached.
    pub floor: UnixMillis,
    /// How often the number has been claimed, this time included.
    pub claims: i64,
}

/// The claim that this run of the server has made, so that it makes no other.
#[derive(Clone, Copy)]
pub struct RunClaim {
    pub claim: Claim,
    /// A fingerprint of the connection string by which it was made.
    pub registry: u64,
    /// The registry's transaction, for as long as it is not known to have committed.
    pub in_doubt: Option<u64>,
}

#[derive(Default)]
#[repr(C)]
pub struct SharedRunClaim {
    registry: Atomic<u64>,
    in_doubt: Atomic<u64>,
    node: Atomic<i64>,
    floor: Atomic<UnixMillis>,
    claims: Atomic<i64>,
    /// How long cancelled statements have waited for the registry, since an attempt last ended.
    pub waited_in_vain: Atomic<Millis>,
}

impl SharedRunClaim {
    pub fn get(&self) -> Option<RunClaim> {
        let claim =
            Claim { node: self.node.get(), floor: self.floor.get(), claims: self.claims.get() };
        let in_doubt = Some(self.in_doubt.get()).filter(|xid| *xid != 0);
        Some(RunClaim { claim, registry: self.registry.get(), in_doubt })
            .filter(|run| run.registry != 0)
    }

    pub fn set(&self, run: RunClaim) {
        self.node.set(run.claim.node);
        self.floor.set(run.claim.floor);
        self.claims.set(run.claim.claims);
        self.in_doubt.set(run.in_doubt.unwrap_or(0));
        self.registry.set(run.registry);
    }

    pub fn clear(&self) {
        self.registry.set(0);
    }
}
