//! The lock-free counter. Its position is `tick << sequence_bits | sequence`, the last one taken.

use std::sync::atomic::Ordering::SeqCst;

use crate::layout::{Layout, mask};
use crate::sync::{AtomicI64, AtomicU64};

/// How much a paced counter may catch up, in microseconds. Without it, every late wake-up from a
/// sleep would cost throughput.
const PACE_CREDIT: i64 = 10_000;

/// The layouts that share a counter, because they could make the same bits at the same time.
/// Its ticks count from 1970, whatever a layout's epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family {
    pub unit: i64,
    phase: i64,
    pub bits: u8,
}

impl Family {
    pub fn of(layout: &Layout) -> Self {
        let parts = layout.parts();
        let unit = i64::from(parts.unit);
        Self { unit, phase: parts.epoch.rem_euclid(unit), bits: parts.sequence }
    }

    fn key(self) -> u64 {
        (self.unit as u64) << 32 | (self.phase as u64) << 16 | u64::from(self.bits)
    }

    pub fn tick_at(self, time: i64) -> i64 {
        (time - self.phase).div_euclid(self.unit)
    }

    /// The first position in the tick that holds `time`. Times beyond the counter's range give a
    /// position that is past the end of every layout.
    pub fn first_at(self, time: i64) -> u64 {
        (self.tick_at(time).max(0) as u64).saturating_mul(1 << self.bits)
    }

    pub fn last_at(self, time: i64) -> u64 {
        self.tick_end(self.first_at(time))
    }

    /// The last position in the same tick as `position`.
    pub fn tick_end(self, position: u64) -> u64 {
        position | mask(self.bits)
    }

    /// When the tick of `position` starts.
    pub fn time_of(self, position: u64) -> i64 {
        let tick = i64::try_from(position >> self.bits).unwrap_or(i64::MAX);
        tick.saturating_mul(self.unit).saturating_add(self.phase)
    }
}

#[derive(Default)]
#[repr(C, align(64))]
pub struct Counter {
    position: AtomicU64,
    /// The family's key, or 0 for a counter that was never used.
    key: AtomicU64,
    /// The monotonic time from which a tick beyond `max_drift` may open.
    next_opening: AtomicI64,
}

impl Counter {
    #[inline]
    pub fn position(&self) -> u64 {
        self.position.load(SeqCst)
    }

    /// Takes the positions above `held`, up to `last`, unless someone else moved first.
    #[inline]
    pub fn take(&self, held: u64, last: u64) -> bool {
        self.position.compare_exchange(held, last, SeqCst, SeqCst).is_ok()
    }

    pub fn family(&self) -> Option<Family> {
        let key = self.key.load(SeqCst);
        let phase = i64::from((key >> 16) as u16);
        (key != 0).then_some(Family { unit: (key >> 32) as i64, phase, bits: key as u8 })
    }

    /// The time of the last position taken.
    pub fn time(&self) -> Option<i64> {
        Some(self.family()?.time_of(self.position()))
    }

    /// Microseconds until the next paced tick may open.
    pub fn pace_delay(&self, monotonic: i64) -> i64 {
        self.next_opening.load(SeqCst) - monotonic
    }

    /// Charges a paced tick to the monotonic clock.
    pub fn paced(&self, family: Family, monotonic: i64) {
        self.next_opening.fetch_max(monotonic - PACE_CREDIT, SeqCst);
        self.next_opening.fetch_add(family.unit * 1000, SeqCst);
    }

    // The rest is for `Shared`, under the lock and after a change of generation. Each writes the
    // position by read-modify-write, so that whoever takes a later position sees that change.

    /// Gives up the rest of the current tick, and every tick that starts at or before `floor`.
    pub(super) fn close(&self, floor: i64) {
        if let Some(family) = self.family() {
            let close = |held: u64| Some(family.tick_end(held).max(family.last_at(floor)));
            let _ = self.position.fetch_update(SeqCst, SeqCst, close);
        }
    }

    /// Stops the counter, and returns the time that it reached.
    pub(super) fn retire(&self) -> Option<i64> {
        Some(self.family()?.time_of(self.position.swap(u64::MAX, SeqCst)))
    }

    /// Starts the counter afresh, above `floor`.
    pub(super) fn assign(&self, family: Family, floor: i64) {
        self.position.swap(family.last_at(floor), SeqCst);
        self.key.store(family.key(), SeqCst);
    }

    /// Makes the next paced tick wait a whole unit.
    pub(super) fn hold_back(&self, family: Family, monotonic: i64) {
        self.next_opening.store(monotonic + family.unit * 1000, SeqCst);
    }
}
