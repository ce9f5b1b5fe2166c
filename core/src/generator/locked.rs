//! The generator's lock, as a guard that owns every change that needs it.
//!
//! The guard has a [`Host`], which can't reach a database, so it waits only for the file (I7).

use std::sync::atomic::Ordering::SeqCst;

use super::counter::{Counter, CounterKey};
use super::shared::{FileState, Shared};
use crate::error::Result;
use crate::horizon::file::HorizonFile;
use crate::host::{Event, Host};
use crate::layout::presets::TWITTER;
use crate::time::{Millis, UnixMillis};

/// How far beyond an ID's time the file's horizon is put.
pub const STEP: Millis = Millis::seconds(1);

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
        if shared.state.completed.get() == 0 {
            locked.load_file()?;
        }
        Ok(locked)
    }

    /// Reads the file, once in each run of the server, and starts the counters above it (I4).
    fn load_file(&self) -> Result<()> {
        let state = self.shared.state;
        let stored = self.host.read_file()?.as_deref().map(HorizonFile::decode).transpose()?;
        if stored == Some(None) {
            self.host.report(Event::FileDamaged);
        }
        let file = stored.flatten().unwrap_or_default();
        self.remember(&file);
        state.file.rewind.set(file.rewind);
        state.file.missing.store(stored.is_none(), SeqCst);
        state.clock.start(self.host, file.clock);
        // No counter is in use yet, and each starts above the floor.
        state.floor.raise(file.horizon);
        self.complete_generation();
        Ok(())
    }

    fn complete_generation(&self) {
        self.shared.state.completed.set(self.shared.generation() + 1);
    }

    /// Makes a change within a new generation, so that no session mixes old state with new (I2).
    fn in_new_generation(&self, change: impl FnOnce()) {
        self.shared.state.generation.add(1);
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
            shared.state.reclaimed.raise(counter.retire().unwrap_or_default());
            // Or cycling through layouts would push time forward faster than it passes.
            counter.hold_back(key, self.host.steady());
            counter.assign(key, shared.start_floor(key));
        });
        counter
    }

    fn close_counters(&self, floor: UnixMillis) {
        self.shared.state.floor.raise(floor);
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
                self.shared.state.node.set(node);
            });
        }
    }

    /// What the file would hold if it were written now.
    pub fn file(&self) -> HorizonFile {
        let state = self.shared.state;
        HorizonFile {
            horizon: state.file.horizon.get(),
            clock: state.clock.highest(),
            rewind: state.file.rewind.get(),
            unconfirmed: state.file.unconfirmed.get(),
        }
    }

    fn remember(&self, file: &HorizonFile) {
        let state = &self.shared.state.file;
        state.horizon.set(file.horizon);
        state.unconfirmed.set(file.unconfirmed);
        state.missing.store(false, SeqCst);
    }

    /// Returns once `file` is on disk, and notes for all sessions whether that failed.
    pub(super) fn write(&self, file: &HorizonFile) -> Result<()> {
        /// The host may leave by a panic, so the note is made on the way out.
        struct Outcome<'a>(&'a FileState, bool);
        impl Drop for Outcome<'_> {
            fn drop(&mut self) {
                self.0.last_write_failed.store(!self.1, SeqCst);
            }
        }
        let mut succeeded = Outcome(&self.shared.state.file, false);
        self.host.write_file(&file.encode())?;
        succeeded.1 = true;
        Ok(())
    }

    /// Moves the file's horizon to a step beyond `time`, and never lowers it.
    pub fn extend_file(&self, time: UnixMillis) -> Result<()> {
        let mut file = self.file();
        file.horizon = file.horizon.max(time + STEP);
        // Sessions go by the copy in shared memory, so that moves only once the file is on disk (I3).
        self.write(&file)?;
        self.remember(&file);
        Ok(())
    }

    /// Sets how much of the horizon no operator has confirmed. The next write stores it.
    pub fn set_unconfirmed(&self, length: Millis) {
        self.shared.state.file.unconfirmed.set(length.max(Millis::ZERO));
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
            shared.state.file.rewind.set(file.rewind);
            shared.state.clock.rewind_to(file.clock);
            shared.state.floor.set(file.horizon);
            shared.state.reclaimed.set(UnixMillis(0));
            for counter in shared.counters {
                if let Some(key) = counter.key() {
                    counter.assign(key, file.horizon);
                }
            }
        });
        Ok(())
    }
}
