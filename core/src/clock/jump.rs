//! Tells a clock that jumped ahead from time that has passed.
//!
//! The wall clock less the machine's uptime is the boot time: when the machine started, by that
//! clock. It stays the same while time passes, and moves when the clock is set.

use crate::host::{Event, Host};
use crate::sync::Atomic;
use crate::time::{Millis, UnixMillis};

/// How long a jump has to last before IDs follow it.
pub const PROBATION: Millis = Millis::seconds(600);
/// Two jumps that end this close together are taken for the same one.
const SAME_JUMP: Millis = Millis::seconds(60);
/// 2026-01-01. A clock before that is one that was never set, so setting it is no jump.
const EARLIEST_PLAUSIBLE: UnixMillis = UnixMillis(1_767_225_600_000);
/// The two clocks are not read at once, so the boot time varies by this much.
const JITTER: Millis = Millis(2);

#[derive(Default)]
#[repr(C)]
pub struct JumpWatch {
    /// The boot time by the last reading that was believed.
    boot_time: Atomic<UnixMillis>,
    /// The highest that was ever believed. Returning to it only undoes a step back.
    highest_boot_time: Atomic<UnixMillis>,
    /// The boot time by the jump that is being ignored, or 0, and the uptime when it was first seen.
    suspect: Atomic<UnixMillis>,
    suspect_since: Atomic<Millis>,
}

/// The wall clock, and then the uptime. In this order a delay between them can't look like a jump.
#[derive(Clone, Copy)]
pub struct Clocks {
    pub wall: UnixMillis,
    uptime: Millis,
}

impl Clocks {
    #[inline]
    pub fn read(host: &impl Host) -> Self {
        Self { wall: host.now(), uptime: host.uptime() }
    }

    fn boot_time(self) -> UnixMillis {
        self.wall - self.uptime
    }
}

fn apart(a: UnixMillis, b: UnixMillis) -> Millis {
    a.max(b) - a.min(b)
}

impl JumpWatch {
    /// Starts watching. `highest` is the clock's highest reading in any earlier run.
    pub(super) fn start(&self, host: &impl Host, highest: UnixMillis) {
        let clocks = Clocks::read(host);
        let boot_time = host.boot_time_at_start().unwrap_or(clocks.boot_time());
        self.boot_time.set(boot_time);
        self.highest_boot_time.set(boot_time.max(highest - clocks.uptime));
    }

    /// Forgets that the clock was ever ahead of where it is believed to be now.
    pub(super) fn forget_highest(&self) {
        self.highest_boot_time.set(self.boot_time.get());
    }

    /// The time by the steady clock, if the wall clock has jumped and is not believed. IDs are
    /// above `floor` already, so a jump is measured from there if that is later.
    #[inline]
    pub fn substitute(
        &self,
        clocks: Clocks,
        floor: UnixMillis,
        limit: Millis,
    ) -> Option<UnixMillis> {
        let expected = (self.highest_boot_time.get() + clocks.uptime).max(floor);
        let jumped = limit > Millis::ZERO
            && clocks.wall - expected > limit
            && expected >= EARLIEST_PLAUSIBLE;
        (jumped && !self.has_lasted(clocks)).then(|| self.boot_time.get() + clocks.uptime)
    }

    fn is_suspect(&self, clocks: Clocks) -> bool {
        apart(self.suspect.get(), clocks.boot_time()) <= SAME_JUMP
    }

    fn has_lasted(&self, clocks: Clocks) -> bool {
        self.is_suspect(clocks) && clocks.uptime - self.suspect_since.get() >= PROBATION
    }

    /// Notes a reading that is not believed. Of all the sessions that see a jump, one reports it.
    #[cold]
    pub fn ignore(&self, host: &impl Host, clocks: Clocks) {
        let suspect = self.suspect.get();
        if !self.is_suspect(clocks) {
            // The start goes first, or the new jump could be judged by an old one's age.
            self.suspect_since.set(clocks.uptime);
            if self.suspect.replace(suspect, clocks.boot_time()) {
                host.report(Event::ClockJumpIgnored { to: clocks.wall });
            }
        }
    }

    /// Notes a reading that is believed. It writes only if the clock was set.
    #[inline]
    pub fn believe(&self, host: &impl Host, clocks: Clocks) {
        if apart(self.boot_time.get(), clocks.boot_time()) > JITTER {
            self.boot_time.set(clocks.boot_time());
            self.highest_boot_time.raise(clocks.boot_time());
        }
        let suspect = self.suspect.get();
        if suspect != UnixMillis(0)
            && self.suspect.replace(suspect, UnixMillis(0))
            && apart(suspect, clocks.boot_time()) <= SAME_JUMP
        {
            host.report(Event::ClockJumpFollowed { to: clocks.wall });
        }
    }
}
