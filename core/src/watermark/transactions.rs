//! What the watermark needs to know of the server's transactions.

/// A transaction ID of 64 bits, which never wraps around.
pub type Xid = u64;

pub trait Transactions {
    type LogGuard;

    /// Takes the lock of the commit log, which is held only for work in memory.
    fn lock_log(&self) -> Self::LogGuard;
    /// An ID above those of all transactions so far.
    fn next_xid(&self) -> Xid;
    /// Whether a transaction is open or prepared at this moment.
    fn is_running(&self, xid: Xid) -> bool;
}

/// The snapshot of the statement that reads the watermark.
pub trait Snapshot {
    /// Whether a transaction had ended when the snapshot was taken.
    fn is_after(&self, xid: Xid) -> bool;
    /// Whether any transaction with an ID below `limit` has committed since.
    fn misses_commit_below(&self, limit: Xid) -> bool;
}
