//! This server, as the core sees it.

use pgrx::bgworkers::BackgroundWorkerBuilder;
use snowflake_id_core::error::{Kind, Quoted, Result};
use snowflake_id_core::horizon::file;
use snowflake_id_core::host::{DatabaseHorizon, DatabaseHost, Event, Host, Rules};
use snowflake_id_core::time::{Millis, Steady, UnixMillis};
use snowflake_id_core::watermark::transactions::{Transactions, Xid};

use super::raw::lock::{Lock, Name};
use super::raw::shmem::{self, LogGuard};
use super::raw::{clock, wait};
use super::{files, horizon, segment};
use crate::errors::OrRaise;
use crate::node::last_node;
use crate::pg::{server, transaction, wal};
use crate::{errors, settings, time};

pub struct Postgres;

impl Host for Postgres {
    type Guard = Lock;

    #[inline]
    fn rules(&self) -> Rules {
        settings::rules()
    }

    #[cold]
    fn report(&self, event: Event) {
        report(event);
    }

    #[inline]
    fn now(&self) -> UnixMillis {
        clock::now()
    }

    fn steady(&self) -> Steady {
        clock::steady()
    }

    #[inline]
    fn uptime(&self) -> Millis {
        clock::uptime()
    }

    fn boot_time_at_start(&self) -> Option<UnixMillis> {
        let uptime = clock::uptime_at_start_of(server::postmaster_pid())?;
        Some(time::unix_millis(server::start_time()) - uptime)
    }

    fn sleep(&self, length: Millis) {
        wait::for_clock(length);
    }

    fn lock(&self) -> Lock {
        refuse_parallel_worker();
        Lock::acquire(Name::Generator)
    }

    fn try_lock(&self) -> Option<Lock> {
        refuse_parallel_worker();
        Lock::try_acquire(Name::Generator)
    }

    fn read_file(&self) -> Result<Option<Vec<u8>>> {
        files::read(file::NAME)
    }

    fn write_file(&self, bytes: &[u8]) -> Result<()> {
        // A call may write several times while a slow disk catches up.
        wait::check_for_cancel();
        files::write(file::NAME, bytes)
    }

    fn start_keeper(&self) {
        // Without fsync a write is quick. If the keeper's lock is free, there is no keeper yet.
        if server::fsync_enabled() && Lock::try_acquire(Name::Keeper).is_some() {
            // With no free worker slot, calls go on writing the file themselves.
            let _ = BackgroundWorkerBuilder::new("snowflake_id keeper")
                .set_library(&server::own_library())
                .set_function("snowflake_id_keeper")
                .set_argument(Some(shmem::VERSION.into()))
                .enable_spi_access()
                .load_dynamic();
        }
    }
}

impl DatabaseHost for Postgres {
    fn database(&self) -> u64 {
        server::database().into()
    }

    #[inline]
    fn read_database(&self) -> Result<DatabaseHorizon> {
        horizon::read()
    }

    fn replace_database(
        &self,
        old: DatabaseHorizon,
        time: UnixMillis,
        written: impl FnOnce(DatabaseHorizon),
    ) -> Result<bool> {
        horizon::replace(old, time, written)
    }

    fn was_set_by_script(&self) -> bool {
        last_node::is_foreign()
    }

    fn flush_wal(&self) -> u64 {
        wal::flush_own()
    }

    fn report_rise(&self, from: UnixMillis, to: UnixMillis) {
        errors::log(
            format!(
                "snowflake_id: the horizon of database {} moved this server's IDs from {from} to {to}",
                Quoted(&server::database_name())
            ),
            "After a restore or a promotion onto a slower clock this is expected. \
             If the horizon was wrong, run snowflake_rewind().",
        );
    }
}

impl Transactions for Postgres {
    type LogGuard = LogGuard;

    #[inline]
    fn lock_log(&self) -> LogGuard {
        segment::get().or_raise().header.lock_log()
    }

    fn has_committed(&self, xid: Xid) -> bool {
        transaction::has_committed(xid)
    }

    fn is_running(&self, xid: Xid) -> bool {
        transaction::is_running(xid) || transaction::holds_its_lock(xid)
    }
}

/// A query's workers share their leader's locks, so the generator's would not keep them apart.
fn refuse_parallel_worker() {
    if server::in_parallel_worker() {
        errors::raise(Kind::Parallel.error(
            "cannot use the generator in a parallel worker",
            "Mark the function that does so PARALLEL RESTRICTED.",
        ));
    }
}

/// What to do about a jump of the clock that IDs don't follow.
pub const JUMP_HINT: &str = "Correct the clock, and no trace remains. IDs follow it if it stays \
    there for 10 minutes, or at once after \
    snowflake_advance(snowflake_min_id(clock_timestamp(), 'twitter'), 'twitter').";

fn report(event: Event) {
    let lost = |state: &str| {
        errors::warn(
            format!("file \"{}\" {state}, so each database relies on its own horizon", file::NAME),
            "After a restore or an upgrade this is expected. The file is written anew.",
        );
    };
    match event {
        Event::FileMissing => lost("was missing"),
        Event::FileDamaged => lost("was damaged"),
        Event::ClockRollback { by } => errors::log(
            format!("snowflake_id: the clock went back by {} ms", by.0),
            "No ID repeats. snowflake_status shows the lead over the clock.",
        ),
        Event::ClockJumpIgnored { to } => errors::warn(
            format!(
                "the clock jumped ahead to {to}, by more than snowflake_id.max_clock_jump, so IDs follow the steady clock"
            ),
            JUMP_HINT,
        ),
        Event::ClockJumpFollowed { to } => errors::log(
            format!("snowflake_id: IDs follow the clock again, which is at {to}"),
            "If it is wrong after all, correct it and run snowflake_rewind().",
        ),
    }
}
