//! Spares most calls in a tight loop the reading of the wall clock, which is half of their cost.
//!
//! The last reading stands while the processor's cycle counter shows that its millisecond can't
//! have ended, at any rate from 500 MHz up, so there is nothing to calibrate. The kernel's coarse
//! clock must not have moved either. It does when the clock is set, and at each tick of the kernel's
//! timer, which bounds the error of a cycle counter that stalls. Only the accuracy of an ID's time
//! depends on this, and not its uniqueness.

use crate::time::UnixMillis;

/// A millisecond counts as this many nanoseconds, since the counter may be read out of order.
const SAFE_NANOS: u32 = 995_000;

/// Seconds since 1970, and nanoseconds.
pub type Timespec = (i64, u32);

pub fn unix_millis((seconds, nanos): Timespec) -> UnixMillis {
    UnixMillis(seconds * 1000 + i64::from(nanos / 1_000_000))
}

pub struct ClockCache {
    now: UnixMillis,
    coarse: Timespec,
    cycles: u64,
    good_for: u64,
}

impl ClockCache {
    pub const EMPTY: Self = Self { now: UnixMillis(0), coarse: (0, 0), cycles: 0, good_for: 0 };

    /// The wall clock's millisecond. `read` is called only if that may have changed.
    #[inline(always)]
    pub fn now(
        &mut self,
        cycles: u64,
        coarse: Timespec,
        read: impl Fn() -> Timespec,
    ) -> UnixMillis {
        if cycles.wrapping_sub(self.cycles) >= self.good_for || coarse != self.coarse {
            let time = read();
            let nanos_left = SAFE_NANOS.saturating_sub(time.1 % 1_000_000);
            *self =
                Self { now: unix_millis(time), coarse, cycles, good_for: (nanos_left / 2).into() };
        }
        self.now
    }
}
