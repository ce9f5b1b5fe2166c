//! What the generator needs from the server that it runs in.

use crate::error::Result;
use crate::time::{Millis, Steady, UnixMillis};

/// What a call does while the clock is behind a time that it has already shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRollback {
    Continue,
    Wait,
    Error,
}

/// The settings of the same names.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub max_drift: Millis,
    pub max_clock_jump: Millis,
    pub on_rollback: OnRollback,
    pub spread: bool,
}

/// A database's horizon, and the place in the WAL of the write that set it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DatabaseHorizon {
    pub time: UnixMillis,
    pub lsn: u64,
}

/// Things for the operator to hear of that don't stop a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    ClockRollback { by: Millis },
    ClockJumpIgnored { to: UnixMillis },
    ClockJumpFollowed { to: UnixMillis },
    FileMissing,
    FileDamaged,
}

/// What all databases share: the clocks, the lock and the file. The holder of the generator's lock
/// is given only this, so it has no way to wait within one database (I7).
pub trait Host {
    type Guard;

    fn rules(&self) -> Rules;
    fn report(&self, event: Event);

    /// The wall clock, which may do anything.
    fn now(&self) -> UnixMillis;
    /// The steady clock, which all sessions share.
    fn steady(&self) -> Steady;
    /// The time since the machine started. Unlike `steady`, it counts time spent suspended.
    fn uptime(&self) -> Millis;
    /// The wall clock less `uptime`, as they stood when the server started, if that is known.
    fn boot_time_at_start(&self) -> Option<UnixMillis>;
    /// Sleeps for at most about that long. It may not return, if the call is cancelled.
    fn sleep(&self, length: Millis);

    /// Takes the generator's lock.
    fn lock(&self) -> Self::Guard;
    fn try_lock(&self) -> Option<Self::Guard>;

    /// The horizon file, or `None` if there is none.
    fn read_file(&self) -> Result<Option<Vec<u8>>>;
    /// Returns once the horizon file is on disk.
    fn write_file(&self, bytes: &[u8]) -> Result<()>;
    /// Asks for a process that runs the keeper. None need come.
    fn start_keeper(&self);
}

/// The server as a connection to one database sees it. These methods may wait for that database's
/// locks.
pub trait DatabaseHost: Host {
    /// A non-zero number that tells this session's database from the others.
    fn database(&self) -> u64;
    fn read_database(&self) -> Result<DatabaseHorizon>;
    /// Sets the database's horizon to `time` if it is still `old`, and tells whether it did.
    /// The write is ahead in the WAL of whatever is written afterwards. `written` is called with
    /// the result before any other session can read that.
    fn replace_database(
        &self,
        old: DatabaseHorizon,
        time: UnixMillis,
        written: impl FnOnce(DatabaseHorizon),
    ) -> Result<bool>;
    /// Whether a script has set all the database's sequences, so that its horizon is no real time.
    fn was_set_by_script(&self) -> bool;
    /// Flushes this session's WAL, and returns a place that only later writes are beyond.
    fn flush_wal(&self) -> u64;
    /// Tells the operator that this database's horizon moved the whole server far ahead.
    fn report_rise(&self, from: UnixMillis, to: UnixMillis);
}
