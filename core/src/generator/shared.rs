//! The state that all sessions of a server share. All zeroes is its initial value.
//!
//! Sessions take positions from counters without a lock. Everything else that changes a counter
//! (a new node number, a higher floor, a rewind, a reassignment) holds the host's lock and first
//! raises the generation. A session checks the generation after it takes a position, and throws
//! the position away if the generation moved.

use std::sync::atomic::Ordering::SeqCst;

use super::clock::Clock;
use super::counter::{Counter, Family};
use super::horizon::{Horizon, Written};
use super::host::Host;
use crate::error::Result;
use crate::layout::presets::TWITTER;
use crate::sync::{AtomicI64, AtomicU64};

#[derive(Default)]
#[repr(C)]
pub struct Head {
    generation: AtomicU64,
    node: AtomicI64,
    /// Every ID from now on has a time above this.
    floor: AtomicI64,
    /// The highest time that a reassigned counter had reached.
    reclaimed: AtomicI64,
    pub clock: Clock,
    pub horizon: Horizon,
    pub(super) waits: AtomicI64,
}

#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub head: &'a Head,
    /// At least two. The first is kept for the default layout.
    pub counters: &'a [Counter],
    pub written: &'a [Written],
}

impl<'a> Shared<'a> {
    #[inline]
    pub fn generation(&self) -> u64 {
        self.head.generation.load(SeqCst)
    }

    pub fn node(&self) -> i64 {
        self.head.node.load(SeqCst)
    }

    /// How many calls have slept.
    pub fn waits(&self) -> i64 {
        self.head.waits.load(SeqCst)
    }

    pub fn floor(&self) -> i64 {
        self.head.floor.load(SeqCst)
    }

    /// Changes the node number for all sessions, and has it issue only above `floor`. The change
    /// opens a new tick, or a lower number would make IDs fall.
    pub fn set_node(&self, host: &impl Host, node: i64, floor: i64) -> Result<()> {
        let _lock = host.lock()?;
        if node != self.node() || floor > self.floor() {
            self.close_counters(floor);
            self.head.node.store(node, SeqCst);
        }
        Ok(())
    }

    /// Where a family's counter stands, or would start.
    pub(super) fn position(&self, family: Family) -> u64 {
        self.find(family).map_or(family.last_at(self.start_floor(family)), Counter::position)
    }

    fn find(&self, family: Family) -> Option<&'a Counter> {
        self.counters.iter().find(|counter| counter.family() == Some(family))
    }

    fn start_floor(&self, family: Family) -> i64 {
        if family == Family::of(&TWITTER) {
            self.floor()
        } else {
            self.floor().max(self.head.reclaimed.load(SeqCst))
        }
    }

    // The rest needs the lock.

    /// A family's counter. When all are in use, the one that is furthest behind is reassigned.
    pub(super) fn counter(&self, host: &impl Host, family: Family) -> &'a Counter {
        if let Some(counter) = self.find(family) {
            return counter;
        }
        let counter = if family == Family::of(&TWITTER) {
            &self.counters[0]
        } else {
            self.counters[1..].iter().min_by_key(|counter| counter.time()).expect("two counters")
        };
        if counter.family().is_some() {
            self.head.generation.fetch_add(1, SeqCst);
            self.head.reclaimed.fetch_max(counter.retire().unwrap_or(0), SeqCst);
            // Or cycling through layouts would push time forward faster than it passes.
            counter.hold_back(family, host.monotonic());
        }
        counter.assign(family, self.start_floor(family));
        counter
    }

    /// From now on, issue only above `floor`.
    pub(super) fn raise(&self, floor: i64) {
        if floor > self.floor() {
            self.close_counters(floor);
        }
    }

    fn close_counters(&self, floor: i64) {
        self.head.generation.fetch_add(1, SeqCst);
        self.head.floor.fetch_max(floor, SeqCst);
        self.counters.iter().for_each(|counter| counter.close(floor));
    }

    /// Sets every counter to `floor`, even those that are beyond it.
    pub(super) fn reset(&self, floor: i64) {
        self.head.generation.fetch_add(1, SeqCst);
        self.head.floor.store(floor, SeqCst);
        self.head.reclaimed.store(0, SeqCst);
        for counter in self.counters {
            if let Some(family) = counter.family() {
                counter.assign(family, floor);
            }
        }
    }
}
