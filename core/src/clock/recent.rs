//! Spares calls that follow each other closely the reading of the wall clock, which is most of their cost.
//!
//! A reading stands for at most 66 microseconds, as the processor's cycle counter tells them, and never
//! past the end of its millisecond. That holds at any rate from 1 GHz up, so there is nothing to
//! calibrate. Only the accuracy of an ID's time depends on this, and not its uniqueness.

use crate::time::UnixMillis;

/// The longest that a reading stands, in cycles, and so how late a step of the clock may be noticed.
const MOST_CYCLES: u32 = 1 << 16;
/// The nanoseconds of a millisecond, less a margin, since the counter may be read out of order.
const SAFE_NANOS: u32 = 999_000;

#[derive(Clone, Copy)]
pub struct RecentReading {
    wall: UnixMillis,
    taken_at: u64,
    stands_for: u64,
}

impl RecentReading {
    pub const NONE: Self = Self { wall: UnixMillis::MIN, taken_at: 0, stands_for: 0 };

    /// The clock was read after the counter showed `cycles`, and was `nanos` into the millisecond `wall`.
    #[inline]
    pub fn new(cycles: u64, wall: UnixMillis, nanos: u32) -> Self {
        let nanos_left = SAFE_NANOS.saturating_sub(nanos);
        Self { wall, taken_at: cycles, stands_for: nanos_left.min(MOST_CYCLES).into() }
    }

    /// The wall clock's millisecond, if it must still be the same when the counter shows `cycles`.
    #[inline(always)]
    pub fn at(&self, cycles: u64) -> Option<UnixMillis> {
        (cycles.wrapping_sub(self.taken_at) < self.stands_for).then_some(self.wall)
    }
}
