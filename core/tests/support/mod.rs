//! A simulated server for the real generator: a clock that tests move, and storage in memory.
//!
//! Only shared memory and the lock are the including crate's, so that loom explores those.

use std::sync::Mutex;

use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::counter::Counter;
use snowflake_id_core::generator::horizon::{FILE, Written};
use snowflake_id_core::generator::host::{Event, Host, OnRollback, Rules, Stamp};
use snowflake_id_core::generator::session::{Request, Session};
use snowflake_id_core::generator::shared::{Head, Shared};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::record::unseal;

pub const START: i64 = 1_800_000_000_000;

/// What outlives a crash.
#[derive(Default)]
pub struct World {
    /// Microseconds since `START`, and how far the wall clock is off, in milliseconds.
    pub elapsed: i64,
    pub skew: i64,
    pub file: Option<Vec<u8>>,
    pub databases: [Stamp; 3],
    pub lsn: u64,
    pub disk_full: bool,
    /// How long a write of the file takes, in milliseconds.
    pub fsync: i64,
    pub fsyncs: u32,
    /// A horizon that a restore sets during the next write of the file.
    pub restoring: Option<i64>,
}

#[derive(Default)]
pub struct Memory {
    head: Head,
    counters: [Counter; 3],
    written: [Written; 2],
    lock: crate::Mutex<()>,
}

#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub world: &'a Mutex<World>,
    pub memory: &'a Memory,
    pub database: usize,
    pub rules: Rules,
}

impl<'a> Machine<'a> {
    pub fn new(world: &'a Mutex<World>, memory: &'a Memory) -> Self {
        let rules = Rules { max_drift: 1000, on_rollback: OnRollback::Continue, spread: false };
        Self { world, memory, database: 0, rules }
    }

    pub fn world(&self) -> std::sync::MutexGuard<'a, World> {
        self.world.lock().unwrap()
    }

    pub fn shared(&self) -> Shared<'a> {
        let Memory { head, counters, written, .. } = self.memory;
        Shared { head, counters, written }
    }

    /// Draws an ID as a backend does, and asserts that both horizons cover it already.
    pub fn draw(&self, session: &mut Session, layout: &Layout, batch: u64) -> Result<i64> {
        let request = Request { layout, node: None, batch };
        let id = match session.quick(request, self.now()) {
            Some(issued) => issued.id,
            None => session.next(self, request)?.id,
        };
        let (world, time) = (self.world(), layout.time_of(id).unwrap());
        let ([file, ..], _) = unseal::<4>(FILE, world.file.as_ref().unwrap()).unwrap().unwrap();
        assert!(time <= file, "an ID is beyond the file");
        assert!(time <= world.databases[self.database].horizon, "an ID is beyond its database");
        Ok(id)
    }
}

impl<'a> Host for Machine<'a> {
    type Guard = crate::MutexGuard<'a, ()>;

    fn rules(&self) -> Rules {
        self.rules
    }

    fn now(&self) -> i64 {
        let world = self.world();
        START + world.elapsed / 1000 + world.skew
    }

    fn monotonic(&self) -> i64 {
        self.world().elapsed
    }

    fn sleep(&self, ms: i64) {
        // Sleeps run late.
        self.world().elapsed += ms * 1000 + 70;
    }

    fn report(&self, _event: Event) {}

    fn lock(&self) -> Result<Self::Guard> {
        Ok(self.memory.lock.lock().unwrap())
    }

    fn try_lock(&self) -> Result<Option<Self::Guard>> {
        Ok(self.memory.lock.try_lock().ok())
    }

    fn read_file(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.world().file.clone())
    }

    fn write_file(&self, bytes: &[u8]) -> Result<()> {
        let mut world = self.world();
        if world.disk_full {
            return Err(Kind::DiskFull.error("full", ""));
        }
        world.file = Some(bytes.into());
        world.elapsed += world.fsync * 1000;
        world.fsyncs += 1;
        if let Some(horizon) = world.restoring.take() {
            world.lsn += 1;
            world.databases[self.database] = Stamp { horizon, lsn: world.lsn };
        }
        assert!(world.fsyncs < 10_000, "the file is written without end");
        Ok(())
    }

    fn database(&self) -> u64 {
        self.database as u64 + 1
    }

    fn read_database(&self) -> Result<Stamp> {
        Ok(self.world().databases[self.database])
    }

    fn write_database(&self, horizon: i64) -> Result<Stamp> {
        let mut world = self.world();
        world.lsn += 1;
        world.databases[self.database] = Stamp { horizon, lsn: world.lsn };
        Ok(world.databases[self.database])
    }

    fn flush_wal(&self) -> u64 {
        self.world().lsn
    }
}
