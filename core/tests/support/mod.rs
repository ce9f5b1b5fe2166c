//! A simulated server for the real generator: clocks that tests move, and storage in memory.
//!
//! Only shared memory and the locks are loom's in the model checks, so that it explores those.
#![allow(dead_code, reason = "each test uses a part")]

use std::sync::Mutex;
#[cfg(not(loom))]
use std::sync::{Mutex as Lock, MutexGuard as LockGuard};

#[cfg(loom)]
use loom::sync::{Mutex as Lock, MutexGuard as LockGuard};
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::counter::Counter;
use snowflake_id_core::generator::locked::Locked;
use snowflake_id_core::generator::operate::{self, Rewound};
use snowflake_id_core::generator::session::{Request, Session};
use snowflake_id_core::generator::shared::{GeneratorState, Shared};
use snowflake_id_core::generator::slot::Slot;
use snowflake_id_core::horizon::file::HorizonFile;
use snowflake_id_core::horizon::written::{self, Written};
use snowflake_id_core::host::{DatabaseHorizon, DatabaseHost, Event, Host, OnRollback, Rules};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::time::{Micros, Millis, Steady, UnixMillis};
use snowflake_id_core::watermark::Watermarks;
use snowflake_id_core::watermark::log::{self, CommitLog, Drawn, LogHeader};
use snowflake_id_core::watermark::transactions::{Snapshot, Transactions, Xid};

pub const START: UnixMillis = UnixMillis(1_800_000_000_000);
pub const HOUR: Millis = Millis::seconds(3600);
pub const DAY: Millis = Millis::seconds(86_400);

/// Runs a property with seeds from 0 up. A failure's output ends with its seed.
pub fn cases(count: u64, property: impl Fn(&mut fastrand::Rng)) {
    for seed in 0..count {
        let case = std::panic::AssertUnwindSafe(|| property(&mut fastrand::Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(case).is_ok(), "seed {seed}");
    }
}

/// What outlives a crash.
#[derive(Default)]
pub struct World {
    /// The time since `START`, apart from time spent suspended, and how far the wall clock is off.
    pub elapsed: Micros,
    pub suspended: Millis,
    pub skew: Millis,
    pub file: Option<Vec<u8>>,
    pub databases: [DatabaseHorizon; 3],
    pub lsn: u64,
    pub disk_full: bool,
    /// A write of the file reaches the disk, and is then reported as failed.
    pub fsync_fails: bool,
    /// How long the next writes of the file take. The last stands for all after it.
    pub fsync_times: Vec<Millis>,
    pub fsyncs: u32,
    /// A horizon that a restore sets during the next write of the file.
    pub restoring: Option<UnixMillis>,
    pub events: Vec<Event>,
    /// How many transaction IDs have been given out, and those that have ended, in order.
    pub xids: Xid,
    pub ended: Vec<Xid>,
}

impl World {
    pub fn pass(&mut self, length: Millis) {
        self.elapsed = self.elapsed + length.micros();
    }

    /// Sets a database's horizon, as a restore does.
    pub fn restore(&mut self, database: usize, time: UnixMillis) {
        self.lsn += 1;
        self.databases[database] = DatabaseHorizon { time, lsn: self.lsn };
    }

    pub fn file_horizon(&self) -> Option<UnixMillis> {
        Some(HorizonFile::decode(self.file.as_ref()?).unwrap()?.horizon)
    }
}

/// There are few of everything, so that tests run out of them.
pub struct Memory {
    state: GeneratorState,
    counters: [Counter; 3],
    written: [written::Entry; 2],
    slots: [Slot; BACKENDS],
    log_header: LogHeader,
    log: Vec<log::Entry>,
    prepared: Vec<log::Entry>,
    lock: Lock<()>,
    log_lock: Lock<()>,
    /// These stand for the locks of the sequence's page and of the list of running transactions.
    page_lock: Lock<()>,
    running_lock: Lock<()>,
}

pub const BACKENDS: usize = if cfg!(loom) { 2 } else { 4 };

impl Default for Memory {
    fn default() -> Self {
        Self::with_log(4)
    }
}

impl Memory {
    pub fn with_log(entries: usize) -> Self {
        let list = |length| (0..length).map(|_| log::Entry::default()).collect();
        Self {
            state: Default::default(),
            counters: Default::default(),
            written: Default::default(),
            slots: Default::default(),
            log_header: Default::default(),
            log: list(entries),
            prepared: list(entries),
            lock: Default::default(),
            log_lock: Default::default(),
            page_lock: Default::default(),
            running_lock: Default::default(),
        }
    }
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
        let rules = Rules {
            max_drift: Millis(1000),
            max_clock_jump: Millis::ZERO,
            on_rollback: OnRollback::Continue,
            spread: false,
        };
        Self { world, memory, database: 0, rules }
    }

    pub fn world(&self) -> std::sync::MutexGuard<'a, World> {
        self.world.lock().unwrap()
    }

    pub fn shared(&self) -> Shared<'a> {
        let Memory { state, counters, written, .. } = self.memory;
        Shared { state, counters, written: Written(written) }
    }

    pub fn watermarks(&self) -> Watermarks<'a> {
        let Memory { slots, log_header, log, prepared, .. } = self.memory;
        Watermarks { slots, log: CommitLog { header: log_header, ended: log, prepared } }
    }

    /// The session of the backend with that index.
    pub fn session(&self, index: usize) -> Session<'a> {
        self.memory.slots[index].occupy(index as i32 + 1, self.database());
        Session::new(self.shared(), &self.memory.slots[index].oldest_drawn)
    }

    /// Draws an ID as a backend does, and asserts that both horizons cover it already.
    pub fn draw(&self, session: &mut Session, layout: &Layout, batch: u64) -> Result<i64> {
        self.serve(session, Request { layout, node: None, batch })
    }

    pub fn serve(&self, session: &mut Session, request: Request) -> Result<i64> {
        let layout = request.layout;
        let id = match session.next_fast(request, self.now()) {
            Some(issued) => issued.id,
            None => session.next_slow(self, request)?.id,
        };
        let (world, time) = (self.world(), layout.time_of(id).unwrap());
        assert!(Some(time) <= world.file_horizon(), "an ID is beyond the file");
        assert!(time <= world.databases[self.database].time, "an ID is beyond its database");
        Ok(id)
    }

    pub fn slot(&self, index: usize) -> &'a Slot {
        &self.memory.slots[index]
    }

    pub fn set_node(&self, node: i64, floor: UnixMillis) {
        Locked::acquire(self.shared(), self).unwrap().set_node(node, floor);
    }

    pub fn advance(&self, layout: &Layout, time: UnixMillis) -> Result<i64> {
        let id = layout.max_id(time.micros());
        operate::advance(self.shared(), self, layout, id).map(|()| id)
    }

    pub fn rewind(&self) -> Result<Rewound> {
        operate::rewind(self.shared(), self, UnixMillis(0))
    }

    pub fn new_xid(&self) -> Xid {
        let mut world = self.world();
        world.xids += 1;
        world.xids
    }

    /// Makes a transaction's end visible to later snapshots.
    pub fn end(&self, xid: Xid) {
        let _guard = self.memory.running_lock.lock().unwrap();
        self.world().ended.push(xid);
    }

    /// Commits the open transaction of the backend with that index, in the server's order of steps.
    pub fn commit(&self, index: usize, session: &mut Session, xid: Xid) {
        let (log, slot) = (self.watermarks().log, &self.memory.slots[index]);
        let visible_before = log.visible_so_far();
        self.end(xid);
        if let Some(drawn) = Drawn::of(slot) {
            log.add_commit(self, xid, visible_before, drawn);
        }
        self.leave_transaction(index, session);
    }

    pub fn leave_transaction(&self, index: usize, session: &mut Session) {
        self.memory.slots[index].oldest_drawn.clear();
        session.end_transaction();
    }

    pub fn snapshot(&self) -> Snapshot {
        let _guard = self.memory.running_lock.lock().unwrap();
        let ended: std::collections::HashSet<Xid> = self.world().ended.iter().copied().collect();
        let first_unseen = ended.iter().max().map_or(1, |last| last + 1);
        Snapshot::new(first_unseen, (1..first_unseen).filter(|xid| !ended.contains(xid)))
    }

    pub fn watermark(&self, snapshot: &Snapshot, layout: &Layout) -> i64 {
        self.watermarks().read(self.shared(), self, snapshot, layout, |_| true).unwrap().id
    }
}

impl<'a> Transactions for Machine<'a> {
    type LogGuard = LockGuard<'a, ()>;

    fn lock_log(&self) -> Self::LogGuard {
        self.memory.log_lock.lock().unwrap()
    }

    fn has_committed(&self, xid: Xid) -> bool {
        !self.is_running(xid)
    }

    fn is_running(&self, xid: Xid) -> bool {
        let _guard = self.memory.running_lock.lock().unwrap();
        !self.world().ended.contains(&xid)
    }
}

impl<'a> Host for Machine<'a> {
    type Guard = LockGuard<'a, ()>;

    fn rules(&self) -> Rules {
        self.rules
    }

    fn report(&self, event: Event) {
        self.world().events.push(event);
    }

    fn now(&self) -> UnixMillis {
        let skew = self.world().skew;
        START + self.uptime() + skew
    }

    fn steady(&self) -> Steady {
        Steady(0) + self.world().elapsed
    }

    fn uptime(&self) -> Millis {
        let world = self.world();
        Millis(world.elapsed.0 / 1000) + world.suspended
    }

    fn boot_time_at_start(&self) -> Option<UnixMillis> {
        None
    }

    fn sleep(&self, length: Millis) {
        // Sleeps run late.
        let mut world = self.world();
        world.elapsed = world.elapsed + length.micros() + Micros(70);
    }

    fn lock(&self) -> Self::Guard {
        self.memory.lock.lock().unwrap()
    }

    fn try_lock(&self) -> Option<Self::Guard> {
        self.memory.lock.try_lock().ok()
    }

    fn read_file(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.world().file.clone())
    }

    fn write_file(&self, bytes: &[u8]) -> Result<()> {
        let mut world = self.world();
        if world.disk_full {
            return Err(Kind::DiskFull.error("full", ""));
        }
        assert!(bytes.len() <= 512, "the file fits in a sector");
        world.file = Some(bytes.into());
        let time = world.fsync_times.first().copied().unwrap_or_default();
        if world.fsync_times.len() > 1 {
            world.fsync_times.remove(0);
        }
        world.pass(time);
        world.fsyncs += 1;
        if let Some(horizon) = world.restoring.take() {
            world.restore(self.database, horizon);
        }
        assert!(world.fsyncs < 100_000, "the file is written without end");
        if world.fsync_fails { Err(Kind::Io.error("fsync failed", "")) } else { Ok(()) }
    }

    fn start_keeper(&self) {}
}

impl DatabaseHost for Machine<'_> {
    fn database(&self) -> u64 {
        self.database as u64 + 1
    }

    fn read_database(&self) -> Result<DatabaseHorizon> {
        let _guard = self.memory.page_lock.lock().unwrap();
        Ok(self.world().databases[self.database])
    }

    fn replace_database(
        &self,
        old: DatabaseHorizon,
        time: UnixMillis,
        written: impl FnOnce(DatabaseHorizon),
    ) -> Result<bool> {
        let _guard = self.memory.page_lock.lock().unwrap();
        let mut world = self.world();
        if world.databases[self.database] != old {
            return Ok(false);
        }
        world.restore(self.database, time);
        let new = world.databases[self.database];
        drop(world);
        written(new);
        Ok(true)
    }

    fn was_set_by_script(&self) -> bool {
        false
    }

    fn flush_wal(&self) -> u64 {
        self.world().lsn
    }

    fn report_rise(&self, _from: UnixMillis, _to: UnixMillis) {}
}
