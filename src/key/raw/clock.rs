//! The machine's clocks.

use std::mem::MaybeUninit;

use snowflake_id_core::clock::recent::RecentReading;
use snowflake_id_core::time::{Millis, Steady, UnixMillis};

use crate::pg::local::LocalCell;

static RECENT: LocalCell<RecentReading> = LocalCell::new(RecentReading::NONE);

/// The clock that goes on while the machine is suspended. On macOS the monotonic clock does.
#[cfg(target_os = "linux")]
const UPTIME: libc::clockid_t = libc::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const UPTIME: libc::clockid_t = libc::CLOCK_MONOTONIC;

/// Seconds and nanoseconds.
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

#[inline(always)]
fn millis((seconds, nanos): (i64, u32)) -> i64 {
    seconds * 1000 + i64::from(nanos / 1_000_000)
}

/// The wall clock. This is `SystemTime`'s, without its checks and conversions.
#[inline]
pub fn now() -> UnixMillis {
    let (cycles, time) = (cycles(), read(libc::CLOCK_REALTIME));
    let wall = UnixMillis(millis(time));
    if let Some(cycles) = cycles {
        RECENT.set(RecentReading::new(cycles, wall, time.1 % 1_000_000));
    }
    wall
}

/// What [`now`] would return, if that can be told at once from its last reading. A processor without
/// a cycle counter reads the clock.
#[inline(always)]
pub fn recent() -> Option<UnixMillis> {
    cycles().map_or_else(|| Some(now()), |cycles| RECENT.get().at(cycles))
}

#[inline(always)]
fn cycles() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    return None;
}

/// The steady clock, which unlike an `Instant` can be put in shared memory.
pub fn steady() -> Steady {
    let (seconds, nanos) = read(libc::CLOCK_MONOTONIC);
    Steady(seconds * 1_000_000 + i64::from(nanos / 1000))
}

#[inline]
pub fn uptime() -> Millis {
    Millis(millis(read(UPTIME)))
}

/// The uptime at which a process started, where the system tells that, as Linux does.
pub fn uptime_at_start_of(pid: i32) -> Option<Millis> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // It is the 22nd field. The second is the name, in brackets, which may hold anything.
    let ticks: i64 = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    // SAFETY: it only reads a constant of the system.
    let per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) };
    Some(Millis(ticks * 1000 / per_second)).filter(|start| *start <= uptime())
}
