//! The generator's lock, as a guard that owns every change that needs it.
//!
//! Nothing here touches a database, so the lock's holder waits for nothing but the file (I7).

use std::sync::atomic::Ordering::SeqCst;

use super::counter::{Counter, CounterKey};
use super::file::HorizonFile;
use super::host::{Event, Host};
use super::rewinds::MARKS;
use super::shared::{Shared, Supplement};
use crate::error::Result;
use crate::layout::presets::TWITTER;
use crate::time::{Millis, UnixMillis};

/// How far beyond an ID's time the file's horizon is put, to the nearest time that has its mark.
pub const STEP: Millis = Millis::seconds(1);

/// A move of the horizon by more than this is remembered, so that a rewind knows what it gives up.
const LEAP: Millis = Millis::seconds(86_400);

pub struct Locked<'a, 'h, H: Host> {
    shared: Shared<'a>,
    host: &'h H,
    _guard: H::Guard,
}

/// Returns the generation, with what `read` saw during it. It takes the lock only at first use and
/// while a change is under way, so it does not wait for a write of the file.
pub fn read_consistent<T>(
    shared: Shared,
    host: &impl Host,
    read: impl Fn() -> T,
) -> Result<(u64, T)> {
    if let Some(generation) = shared.complete_generation() {
        let value = read();
        if shared.generation() == generation {
            return Ok((generation, value));
        }
    }
    let _locked = Locked::acquire(shared, host)?;
    Ok((shared.generation(), read()))
}

/// A counter and the server's node number, which hold until the generation moves.
#[derive(Clone, Copy)]
pub struct OpenCounter<'a> {
    pub counter: &'a Counter,
    pub key: CounterKey,
    pub node: i64,
    pub generation: u64,
}

/// Finds the counter for `key`, or gives it one.
pub fn open_counter<'a>(
    shared: Shared<'a>,
    host: &impl Host,
    key: CounterKey,
) -> Result<OpenCounter<'a>> {
    let found = read_consistent(shared, host, || (shared.find_counter(key), shared.node()))?;
    if let (generation, (Some(counter), node)) = found {
        return Ok(OpenCounter { counter, key, node, generation });
    }
    let locked = Locked::acquire(shared, host)?;
    let counter = locked.counter(key);
    Ok(OpenCounter { counter, key, node: shared.node(), generation: shared.generation() })
}

impl<'a, 'h, H: Host> Locked<'a, 'h, H> {
    pub fn acquire(shared: Shared<'a>, host: &'h H) -> Result<Self> {
        Self::enter(shared, host, host.lock())
    }

    pub fn try_acquire(shared: Shared<'a>, host: &'h H) -> Result<Option<Self>> {
        host.try_lock().map(|guard| Self::enter(shared, host, guard)).transpose()
    }

    fn enter(shared: Shared<'a>, host: &'h H, guard: H::Guard) -> Result<Self> {
        let locked = Self { shared, host, _guard: guard };
        if !shared.header.file.loaded.load(SeqCst) {
            locked.load_file()?;
        }
        if shared.supplement.completed.get() == 0 {
            shared.supplement.jump.start(host, shared.header.clock.highest());
        }
        // Version 0.1.0 does not say when its changes are complete, but it has let go of the lock.
        locked.complete_generation();
        Ok(locked)
    }

    /// Reads the file, once in each run of the server, and starts the counters above it (I4).
    fn load_file(&self) -> Result<()> {
        let header = self.shared.header;
        match self.host.read_file()?.as_deref().map(HorizonFile::decode).transpose()? {
            Some(Some(file)) => {
                self.remember(&file);
                self.shared.supplement.rewinds.set(&file.rewinds);
                header.clock.reset(file.clock);
                // No counter is in use yet, and each starts above the floor.
                header.floor.raise(file.horizon);
            }
            Some(None) => self.host.report(Event::FileDamaged),
            None => header.file.missing.store(true, SeqCst),
        }
        header.file.loaded.store(true, SeqCst);
        Ok(())
    }

    fn complete_generation(&self) {
        self.shared.supplement.completed.set(self.shared.generation() + 1);
    }

    /// Makes a change within a new generation, so that no session mixes old state with new (I2).
    fn in_new_generation(&self, change: impl FnOnce()) {
        self.shared.header.generation.add(1);
        change();
        self.complete_generation();
    }

    /// A key's counter. When all are in use, the one that is furthest behind is reassigned.
    fn counter(&self, key: CounterKey) -> &'a Counter {
        let shared = self.shared;
        if let Some(counter) = shared.find_counter(key) {
            return counter;
        }
        let counter = if key == CounterKey::of(&TWITTER) {
            &shared.counters[0]
        } else {
            shared.counters[1..].iter().min_by_key(|counter| counter.time()).expect("two counters")
        };
        if counter.key().is_none() {
            counter.assign(key, shared.start_floor(key));
            return counter;
        }
        self.in_new_generation(|| {
            shared.header.reclaimed.raise(counter.retire().unwrap_or_default());
            // Or cycling through layouts would push time forward faster than it passes.
            counter.hold_back(key, self.host.steady());
            counter.assign(key, shared.start_floor(key));
        });
        counter
    }

    fn close_counters(&self, floor: UnixMillis) {
        self.shared.header.floor.raise(floor);
        self.shared.counters.iter().for_each(|counter| counter.close(floor));
    }

    /// From now on, issue only above `floor`.
    pub fn raise_floor(&self, floor: UnixMillis) {
        if floor > self.shared.floor() {
            self.in_new_generation(|| self.close_counters(floor));
        }
    }

    /// Changes the node number for all sessions, and has it issue only above `floor`. The change
    /// opens a new tick, or a lower number would make IDs fall.
    pub fn set_node(&self, node: i64, floor: UnixMillis) {
        if node != self.shared.node() || floor > self.shared.floor() {
            self.in_new_generation(|| {
                self.close_counters(floor);
                self.shared.header.node.set(node);
            });
        }
    }

    /// What the file would hold if it were written now.
    pub fn file(&self) -> HorizonFile {
        let Shared { header, supplement, .. } = self.shared;
        HorizonFile {
            horizon: header.file.horizon.get(),
            clock: header.clock.highest(),
            rewound_to: header.file.rewound_to.get(),
            rewound_lsn: header.file.rewound_lsn.get(),
            unconfirmed: supplement.unconfirmed.get(),
            leapt_to: supplement.leapt_to.get(),
            rewinds: supplement.rewinds.get(),
        }
    }

    fn remember(&self, file: &HorizonFile) {
        let state = &self.shared.header.file;
        state.rewound_to.set(file.rewound_to);
        state.rewound_lsn.set(file.rewound_lsn);
        state.horizon.set(file.horizon);
        state.missing.store(false, SeqCst);
        self.shared.supplement.unconfirmed.set(file.unconfirmed);
        self.shared.supplement.leapt_to.set(file.leapt_to);
    }

    /// Returns once `file` is on disk, and notes for all sessions whether that failed.
    pub(super) fn write(&self, file: &HorizonFile) -> Result<()> {
        /// The host may leave by a panic, so the note is made on the way out.
        struct Outcome<'a>(&'a Supplement, bool);
        impl Drop for Outcome<'_> {
            fn drop(&mut self) {
                self.0.write_failed.store(!self.1, SeqCst);
            }
        }
        let mut succeeded = Outcome(self.shared.supplement, false);
        self.host.write_file(&file.encode())?;
        succeeded.1 = true;
        Ok(())
    }

    /// Moves the file's horizon to about a step beyond `time`, and never lowers it.
    pub fn extend_file(&self, time: UnixMillis) -> Result<()> {
        let mut file = self.file();
        let least = (time + STEP - Millis(MARKS / 2)).max(file.horizon);
        let horizon = file.rewinds.next_marked(self.host.identity(), least);
        // A leap from one that is still ahead of the clock is part of the same excursion.
        let now = self.shared.peek_clock(self.host).now;
        let from = if file.horizon == UnixMillis(0) { now } else { file.horizon };
        if horizon - from > LEAP && file.leapt_to <= now {
            file.leapt_to = horizon;
        }
        file.horizon = horizon;
        // Sessions go by the copy in shared memory, so that moves only once the file is on disk (I3).
        self.write(&file)?;
        self.remember(&file);
        Ok(())
    }

    /// Sets how much of the horizon no operator has confirmed. The next write stores it.
    pub fn set_unconfirmed(&self, length: Millis) {
        self.shared.supplement.unconfirmed.set(length.max(Millis::ZERO));
    }

    /// Replaces the file, and sets every counter to its horizon, even those that are beyond it.
    /// This is the one change that lowers anything.
    pub fn rewind_to(&self, file: &HorizonFile) -> Result<()> {
        let shared = self.shared;
        // First every session is sent beyond the old horizon, where it needs this lock to go on.
        // So if the write fails, the next ID writes the file again, whatever that then holds.
        self.raise_floor(shared.file_horizon());
        self.write(file)?;
        self.in_new_generation(|| {
            self.remember(file);
            shared.supplement.rewinds.set(&file.rewinds);
            shared.supplement.jump.forget_highest();
            shared.written.forget_all();
            shared.header.clock.reset(file.clock);
            shared.header.floor.set(file.horizon);
            shared.header.reclaimed.set(UnixMillis(0));
            for counter in shared.counters {
                if let Some(key) = counter.key() {
                    counter.assign(key, file.horizon);
                }
            }
        });
        Ok(())
    }
}
