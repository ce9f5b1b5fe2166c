//! What the server's backends know together of its node number. It changes under the node lock.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::summary::{Questions, Summary};
use super::{NodeSource, SourceName};
use crate::sync::Atomic;
use crate::time::{Millis, UnixMillis};

/// A word that stands for a value in shared memory. It is never 0.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() | 1
}

/// Where the generator's node number came from.
#[repr(C)]
pub struct SharedNode {
    /// Rises before and after each change of the number, so it is odd during one.
    version: Atomic<u64>,
    /// The digest of the source, or 0 until the server has a number.
    source: Atomic<u64>,
    summary: Atomic<u64>,
    /// The source's place in [`SourceName::ALL`], or [`UNSET`].
    source_name: Atomic<i64>,
    /// When the source was known to be the postmaster's, as a PostgreSQL timestamp.
    pub as_of: Atomic<i64>,
    /// The registry's count of claims on the number, when this server made its own.
    pub claims: Atomic<i64>,
    pub run_claim: SharedRunClaim,
    pub postmaster: Questions,
    pub notes: Notes,
}

const UNSET: i64 = -1;

impl SharedNode {
    #[inline]
    pub fn version(&self) -> u64 {
        self.version.get()
    }

    /// Whether the number has stood still since `version` was read.
    #[inline]
    pub fn unchanged_since(&self, version: u64) -> bool {
        version.is_multiple_of(2) && self.version() == version
    }

    pub fn has_number(&self) -> bool {
        self.source.get() != 0
    }

    pub fn is_from(&self, source: &NodeSource) -> bool {
        self.source.get() == digest(source)
    }

    pub fn summary(&self) -> Summary {
        Summary(self.summary.get() as u32)
    }

    /// Whether the number is 0 only because nobody set one.
    pub fn is_unset(&self) -> bool {
        self.source_name.get() == UNSET
    }

    pub fn source_name(&self) -> SourceName {
        SourceName::ALL[self.source_name.get().max(0) as usize]
    }

    /// Records a new source. `set_number` hands its number to the generator, and must not fail.
    pub fn change(&self, source: &NodeSource, set_number: impl FnOnce()) {
        self.version.add(1);
        set_number();
        self.source_name.set(if *source == NodeSource::Unset {
            UNSET
        } else {
            source.name() as i64
        });
        self.summary.set(Summary::of(&Ok(source.clone())).0.into());
        self.source.set(digest(source));
        self.version.add(1);
    }
}

/// Facts that one connection has found out, and that others need not find out again. A new fact may
/// push out an old one.
#[repr(transparent)]
pub struct Notes([Atomic<u64>; 509]);

impl Notes {
    fn place(&self, digest: u64) -> &Atomic<u64> {
        &self.0[(digest % self.0.len() as u64) as usize]
    }

    pub fn has(&self, fact: impl Hash) -> bool {
        let digest = digest(fact);
        self.place(digest).get() == digest
    }

    pub fn add(&self, fact: impl Hash) {
        let digest = digest(fact);
        self.place(digest).set(digest);
    }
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
    /// The digest of the connection string by which it was made.
    pub registry: u64,
    /// The registry's transaction, for as long as it is not known to have committed.
    pub in_doubt: Option<u64>,
}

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
