//! The machine's clocks.

use std::mem::MaybeUninit;

#[inline(always)]
fn read(clock: libc::clockid_t) -> (i64, u32) {
    let mut time = MaybeUninit::<libc::timespec>::uninit();
    // SAFETY: with a valid clock and address the call can't fail, and so fills `time`.
    let time = unsafe {
        libc::clock_gettime(clock, time.as_mut_ptr());
        time.assume_init()
    };
    (time.tv_sec, time.tv_nsec as u32)
}

fn millis((seconds, nanos): (i64, u32)) -> i64 {
    seconds * 1000 + i64::from(nanos / 1_000_000)
}

/// Unix milliseconds. This is `SystemTime`'s clock, without its checks and conversions.
#[inline]
pub fn now() -> i64 {
    millis(read(libc::CLOCK_REALTIME))
}

/// The same as [`now`], at less than half its cost when it is called many times a millisecond.
///
/// The last reading stands while the processor's cycle counter shows that its millisecond can't
/// have ended, at any rate from 500 MHz up, so there is nothing to calibrate. The coarse clock must
/// not have moved either: it does when the clock is set, and at each tick of the kernel's timer,
/// which bounds the error of a cycle counter that stalls.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn quick_now() -> i64 {
    use super::local::Local;

    /// A millisecond counts as this many nanoseconds, since the counter may be read out of order.
    const SAFE_NANOS: u32 = 995_000;
    struct Reading {
        now: i64,
        coarse: (i64, u32),
        cycles: u64,
        good_for: u64,
    }
    static LAST: Local<Reading> =
        Local::new(Reading { now: 0, coarse: (0, 0), cycles: 0, good_for: 0 });

    // SAFETY: every x86-64 processor has the instruction.
    let cycles = unsafe { std::arch::x86_64::_rdtsc() };
    let coarse = read(libc::CLOCK_REALTIME_COARSE);
    let mut last = LAST.borrow_mut();
    if cycles.wrapping_sub(last.cycles) >= last.good_for || coarse != last.coarse {
        let time = read(libc::CLOCK_REALTIME);
        let nanos_left = SAFE_NANOS.saturating_sub(time.1 % 1_000_000);
        *last = Reading { now: millis(time), coarse, cycles, good_for: u64::from(nanos_left / 2) };
    }
    last.now
}

#[cfg(not(target_arch = "x86_64"))]
pub use now as quick_now;

/// Microseconds on the steady clock, which unlike an `Instant` can be put in shared memory.
pub fn monotonic() -> i64 {
    let (seconds, nanos) = read(libc::CLOCK_MONOTONIC);
    seconds * 1_000_000 + i64::from(nanos / 1000)
}
