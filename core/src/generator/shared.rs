//! The state that all sessions of a server share, and what they may do with it without the lock.
//!
//! All zeroes is its initial value. It is guarded in the manner of a sequence lock. Whoever changes
//! a counter, other than by taking from it, holds the lock and first raises the generation. A
//! session checks the generation after it takes a position, and throws the position away if the
//! generation moved (I2).

use std::sync::atomic::Ordering::SeqCst;

use super::clock::RollbackWatch;
use super::counter::{Counter, CounterKey, Position};
use super::host::{DatabaseHorizon, Host};
use super::jump::{Clocks, JumpWatch};
use super::rewinds::SharedRewinds;
use super::written::Written;
use crate::layout::presets::TWITTER;
use crate::sync::{Atomic, AtomicBool};
use crate::time::{Millis, UnixMillis};

/// Backends that run version 0.1.0 use this too, so its layout never changes (I8).
#[derive(Default)]
#[repr(C)]
pub struct SharedHeader {
    pub(super) generation: Atomic<u64>,
    pub(super) node: Atomic<i64>,
    /// Every ID from now on has a time above this.
    pub(super) floor: Atomic<UnixMillis>,
    /// The highest time that a reassigned counter had reached.
    pub(super) reclaimed: Atomic<UnixMillis>,
    pub clock: RollbackWatch,
    pub(super) file: FileState,
    pub(super) waits: Atomic<i64>,
}

/// The horizon file's first fields, as they are on disk.
#[derive(Default)]
#[repr(C)]
pub(super) struct FileState {
    pub loaded: AtomicBool,
    /// There was no file, and nobody has been told.
    pub missing: AtomicBool,
    pub horizon: Atomic<UnixMillis>,
    pub rewound_to: Atomic<UnixMillis>,
    pub rewound_lsn: Atomic<u64>,
}

/// The shared state that version 0.1.0 does not know.
#[derive(Default)]
#[repr(C)]
pub struct Supplement {
    /// One more than the last generation whose change is known to be complete, or 0 at first.
    pub(super) completed: Atomic<u64>,
    pub(super) jump: JumpWatch,
    /// The horizon file's tail.
    pub(super) unconfirmed: Atomic<Millis>,
    pub(super) leapt_to: Atomic<UnixMillis>,
    pub(super) rewinds: SharedRewinds,
    /// Whether the last write of the file failed.
    pub(super) write_failed: AtomicBool,
}

#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub header: &'a SharedHeader,
    pub supplement: &'a Supplement,
    /// At least two. The first is kept for the default layout.
    pub counters: &'a [Counter],
    pub written: Written<'a>,
}

/// A reading of the clock, as the generator understands it.
#[derive(Clone, Copy)]
pub struct Reading {
    /// What the wall clock showed.
    pub wall: UnixMillis,
    /// The time for IDs. It is the wall clock's, unless that has jumped ahead.
    pub now: UnixMillis,
    /// How far the clock is below its highest reading.
    pub behind: Millis,
}

impl<'a> Shared<'a> {
    #[inline]
    pub fn generation(&self) -> u64 {
        self.header.generation.get()
    }

    /// The generation, unless a change may be under way or nothing has been loaded yet.
    pub fn complete_generation(&self) -> Option<u64> {
        Some(self.generation()).filter(|now| self.supplement.completed.get() == now + 1)
    }

    pub fn node(&self) -> i64 {
        self.header.node.get()
    }

    /// How many calls have slept.
    pub fn waits(&self) -> i64 {
        self.header.waits.get()
    }

    pub fn floor(&self) -> UnixMillis {
        self.header.floor.get()
    }

    /// The horizon that is on disk.
    pub fn file_horizon(&self) -> UnixMillis {
        self.header.file.horizon.get()
    }

    /// Whether the file was missing. Only the first caller hears of it.
    pub(super) fn take_file_missing(&self) -> bool {
        self.header.file.missing.swap(false, SeqCst)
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
            self.floor().max(self.header.reclaimed.get())
        }
    }

    /// Where a counter stands, or would start.
    pub(super) fn position(&self, key: CounterKey) -> Position {
        self.find_counter(key).map_or(key.last_at(self.start_floor(key)), Counter::position)
    }

    /// The time that a rewind lowered a database's horizon to, if one gave it up (I6).
    pub(super) fn rewound(&self, horizon: DatabaseHorizon) -> Option<UnixMillis> {
        let file = &self.header.file;
        // A write that needed no WAL has place 0, and may be of any age.
        let older = (1..=file.rewound_lsn.get()).contains(&horizon.lsn);
        let by_place = Some(file.rewound_to.get()).filter(|to| older && *to < horizon.time);
        self.supplement.rewinds.lowered(horizon.time).into_iter().chain(by_place).min()
    }

    /// Reads the clock, and records and reports what it did.
    #[inline(always)]
    pub fn read_clock(&self, host: &impl Host) -> Reading {
        let (jump, earlier) = (&self.supplement.jump, self.header.clock.earlier());
        let clocks = Clocks::read(host);
        let wall = clocks.wall;
        match jump.substitute(clocks, self.floor(), host.rules().max_clock_jump) {
            // The reading goes no further, so that the clock's return is no rollback.
            Some(now) => {
                jump.ignore(host, clocks);
                Reading { wall, now, behind: Millis::ZERO }
            }
            None => {
                jump.believe(host, clocks);
                Reading { wall, now: wall, behind: self.header.clock.observe(host, earlier, wall) }
            }
        }
    }

    /// Reads the clock, and changes nothing.
    pub fn peek_clock(&self, host: &impl Host) -> Reading {
        let (highest, clocks) = (self.header.clock.highest(), Clocks::read(host));
        let limit = host.rules().max_clock_jump;
        let now = self.supplement.jump.substitute(clocks, self.floor(), limit);
        let behind = (highest - clocks.wall).max(Millis::ZERO);
        Reading { wall: clocks.wall, now: now.unwrap_or(clocks.wall), behind }
    }
}
