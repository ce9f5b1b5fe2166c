//! This server, as the generator sees it.

use crate::sys::lock::{Lock, Name};
use crate::sys::{clock, sequence, server, wait};
use crate::{errors, files, settings};
use snowflake_id_core::error::Result;
use snowflake_id_core::generator::horizon::FILE;
use snowflake_id_core::generator::host::{Event, Host, Rules, Stamp};

pub struct Postgres;

impl Host for Postgres {
    type Guard = Lock;

    fn rules(&self) -> Rules {
        settings::rules()
    }

    #[inline]
    fn now(&self) -> i64 {
        clock::now()
    }

    fn monotonic(&self) -> i64 {
        clock::monotonic()
    }

    fn sleep(&self, ms: i64) {
        wait::sleep(ms);
    }

    fn report(&self, event: Event) {
        let lost = |state: &str| {
            errors::warn(
                format!("file \"{FILE}\" {state}, so each database relies on its own horizon"),
                "After a restore or an upgrade this is expected. The file is written anew.",
            );
        };
        match event {
            Event::FileMissing => lost("was missing"),
            Event::FileDamaged => lost("was damaged"),
            Event::ClockRollback { ms } => errors::log(
                format!("snowflake_id: the clock went back by {ms} ms"),
                "No ID repeats. snowflake_status shows the lead over the clock.",
            ),
        }
    }

    // The sequence is locked first, so that the lock's holder never waits for DDL.

    fn lock(&self) -> Result<Lock> {
        sequence::lock()?;
        Ok(Lock::acquire(Name::Generator))
    }

    fn try_lock(&self) -> Result<Option<Lock>> {
        sequence::lock()?;
        Ok(Lock::try_acquire(Name::Generator))
    }

    fn read_file(&self) -> Result<Option<Vec<u8>>> {
        files::read(FILE)
    }

    fn write_file(&self, bytes: &[u8]) -> Result<()> {
        files::write(FILE, bytes)
    }

    fn database(&self) -> u64 {
        server::database().into()
    }

    fn read_database(&self) -> Result<Stamp> {
        sequence::read()
    }

    fn write_database(&self, horizon: i64) -> Result<Stamp> {
        sequence::write(horizon)
    }

    fn flush_wal(&self) -> u64 {
        sequence::flush_wal()
    }
}
