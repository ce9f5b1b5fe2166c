//! The state that all sessions of a server share, and what they may do with it without the lock.
//!
//! All zeroes is its initial value. It is guarded in the manner of a sequence lock. Whoever changes
//! a counter, other than by taking from it, holds the lock and first raises the generation. A
//! session checks the generation after it takes a position, and throws the position away if the
//! generation moved (I2).

use std::sync::atomic::Ordering::SeqCst;

use super::counter::{Counter, CounterKey, Position};
use crate::clock::{ClockWatch, Reading};
use crate::horizon::rewind::SharedRewind;
use crate::horizon::written::Written;
use crate::host::Host;
use crate::layout::presets::TWITTER;
use crate::sync::{Atomic, AtomicBool};
use crate::time::{Millis, UnixMillis};

/// All of the generator's shared state but its two lists, whose lengths the server chooses.
#[derive(Default)]
#[repr(C)]
pub struct GeneratorState {
    pub(super) generation: Atomic<u64>,
    /// One more than the last generation whose change is complete, or 0 until the file is read.
    pub(super) completed: Atomic<u64>,
    pub(super) node: Atomic<i64>,
    /// Every ID from now on has a time above this.
    pub(super) floor: Atomic<UnixMillis>,
    /// The highest time that a reassigned counter had reached.
    pub(super) reclaimed: Atomic<UnixMillis>,
    pub clock: ClockWatch,
    pub(super) file: FileState,
    pub(super) waits: Atomic<i64>,
}

/// What the horizon file holds, and how it fares.
#[derive(Default)]
#[repr(C)]
pub(super) struct FileState {
    pub horizon: Atomic<UnixMillis>,
    pub rewind: SharedRewind,
    pub unconfirmed: Atomic<Millis>,
    /// There was no file, and nobody has been told.
    pub missing: AtomicBool,
    pub last_write_failed: AtomicBool,
}

#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub state: &'a GeneratorState,
    /// At least two. The first is kept for the default layout.
    pub counters: &'a [Counter],
    pub written: Written<'a>,
}

impl<'a> Shared<'a> {
    #[inline]
    pub fn generation(&self) -> u64 {
        self.state.generation.get()
    }

    /// The generation, unless a change may be under way or nothing has been loaded yet.
    pub fn complete_generation(&self) -> Option<u64> {
        Some(self.generation()).filter(|now| self.state.completed.get() == now + 1)
    }

    pub fn node(&self) -> i64 {
        self.state.node.get()
    }

    /// How many calls have slept.
    pub fn waits(&self) -> i64 {
        self.state.waits.get()
    }

    pub fn floor(&self) -> UnixMillis {
        self.state.floor.get()
    }

    /// The horizon that is on disk.
    pub fn file_horizon(&self) -> UnixMillis {
        self.state.file.horizon.get()
    }

    /// Whether the file was missing. Only the first caller hears of it.
    pub(super) fn take_file_missing(&self) -> bool {
        self.state.file.missing.swap(false, SeqCst)
    }

    /// The highest time that any counter has reached.
    pub fn reached(&self) -> UnixMillis {
        self.counters.iter().filter_map(Counter::time).fold(self.floor(), UnixMillis::max)
    }

    pub fn find_counter(&self, key: CounterKey) -> Option<&'a Counter> {
        self.counters.iter().find(|counter| counter.key() == Some(key))
    }

    /// The time above which a new counter for `key` starts.
    pub(super) fn start_floor(&self, key: CounterKey) -> UnixMillis {
        // The default layout's counter is never reassigned. Any other may have been.
        if key == CounterKey::of(&TWITTER) {
            self.floor()
        } else {
            self.floor().max(self.state.reclaimed.get())
        }
    }

    /// Where a counter stands, or would start.
    pub(super) fn position(&self, key: CounterKey) -> Position {
        self.find_counter(key).map_or(key.last_at(self.start_floor(key)), Counter::position)
    }

    /// Reads the clock, and records and reports what it did.
    #[inline(always)]
    pub fn read_clock(&self, host: &impl Host) -> Reading {
        self.state.clock.read(host, self.floor())
    }

    /// Reads the clock, and changes nothing.
    pub fn peek_clock(&self, host: &impl Host) -> Reading {
        self.state.clock.peek(host, self.floor())
    }
}
