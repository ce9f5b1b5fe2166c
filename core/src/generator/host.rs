//! What the generator needs from the server that it runs in.

use crate::error::Result;

/// What a call does while the clock is behind a time that it has already shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRollback {
    Continue,
    Wait,
    Error,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub max_drift: i64,
    pub on_rollback: OnRollback,
    pub spread: bool,
}

/// A database's horizon, and the place in the WAL of the write that set it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub horizon: i64,
    pub lsn: u64,
}

/// Things for the operator to hear of that don't stop a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    ClockRollback { ms: i64 },
    FileMissing,
    FileDamaged,
}

pub trait Host {
    type Guard;

    fn rules(&self) -> Rules;
    /// The wall clock, which may do anything.
    fn now(&self) -> i64;
    /// Microseconds on a steady clock that all sessions share.
    fn monotonic(&self) -> i64;
    /// Sleeps for at most about `ms`. It may not return, if the call is cancelled.
    fn sleep(&self, ms: i64);
    fn report(&self, event: Event);

    /// Takes the one lock under which horizons move and counters are reassigned.
    fn lock(&self) -> Result<Self::Guard>;
    fn try_lock(&self) -> Result<Option<Self::Guard>>;

    /// The horizon file, or `None` if there is none.
    fn read_file(&self) -> Result<Option<Vec<u8>>>;
    /// Returns once the horizon file is on disk.
    fn write_file(&self, bytes: &[u8]) -> Result<()>;

    /// A non-zero number that tells this session's database from the others.
    fn database(&self) -> u64;
    fn read_database(&self) -> Result<Stamp>;
    /// Sets the database's horizon, ahead in the WAL of whatever is written afterwards.
    fn write_database(&self, horizon: i64) -> Result<Stamp>;
    /// Flushes this session's WAL, and returns a place that only later writes are beyond.
    fn flush_wal(&self) -> u64;
}
