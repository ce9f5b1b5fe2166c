//! The background worker that moves the file's horizon ahead of need.

use std::time::Duration;

use pgrx::bgworkers::{BackgroundWorker, SignalWakeFlags};
use snowflake_id_core::error::Result;
use snowflake_id_core::generator::keeper::{INTERVAL, Keeper};

use super::host::Postgres;
use super::raw::lock::{Lock, Name};
use super::raw::shmem;
use super::segment;

/// Runs until the server has been idle for a while, or is shut down. It reads no reload, so it
/// keeps `fsync` on, as that was when it was started.
pub fn run(version_of_starter: u64) -> Result<()> {
    // Until the restart after an upgrade, backends of the old version start keepers of the new one.
    if version_of_starter != shmem::VERSION {
        return Ok(());
    }
    BackgroundWorker::attach_signal_handlers(SignalWakeFlags::SIGTERM);
    // To no database. This shows it in `pg_stat_activity`, and frees its locks however it ends.
    BackgroundWorker::connect_worker_to_spi(None, None);
    let Some(_only_one) = Lock::try_acquire(Name::Keeper) else { return Ok(()) };
    let mut keeper = Keeper::new(segment::get()?.shared);
    let interval = Duration::from_millis(INTERVAL.0 as u64);
    while keeper.look(&Postgres)? && BackgroundWorker::wait_latch(Some(interval)) {}
    Ok(())
}
