//! What the watermark needs to know of the server's transactions.

use std::ops::Range;

/// A transaction ID of 64 bits, which never wraps around.
pub type Xid = u64;

pub trait Transactions {
    type LogGuard;

    /// Takes the lock of the commit log, which is held only for work in memory.
    fn lock_log(&self) -> Self::LogGuard;
    /// Whether a transaction is open or prepared at this moment. A prepared one that is being committed
    /// runs until it has told other sessions of its changes to the catalogs, even if snapshots see it.
    fn is_running(&self, xid: Xid) -> bool;
    /// Whether a transaction has ended by committing.
    fn has_committed(&self, xid: Xid) -> bool;
}

/// Which transactions had ended at some moment. A statement sees the rows of those only.
#[derive(Clone, PartialEq, Eq)]
pub struct Snapshot {
    /// None from this one on had ended.
    first_unseen: Xid,
    /// Those below it that had not, in order.
    running: Vec<Xid>,
}

impl Snapshot {
    pub fn new(first_unseen: Xid, running: impl IntoIterator<Item = Xid>) -> Self {
        let mut running: Vec<Xid> = running.into_iter().collect();
        running.sort_unstable();
        Self { first_unseen, running }
    }

    /// Whether a transaction had ended when the snapshot was taken.
    pub fn is_after(&self, xid: Xid) -> bool {
        xid < self.first_unseen && self.running.binary_search(&xid).is_err()
    }

    /// Whether any of these transactions has committed since.
    pub fn misses_commit_among(&self, xids: Range<Xid>, server: &impl Transactions) -> bool {
        let running = self.running.iter().copied().filter(|xid| xids.contains(xid));
        // The last is the likeliest to have committed.
        let later = (self.first_unseen.max(xids.start)..xids.end).rev();
        later.chain(running).any(|xid| server.has_committed(xid))
    }
}
