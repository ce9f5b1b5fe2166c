//! Reads the wall clock, and notices when it steps back ([`rollback`]) or jumps ahead ([`jump`]).

pub mod jump;
pub mod recent;
pub mod rollback;

use self::jump::{Clocks, JumpWatch};
use self::rollback::RollbackWatch;
use crate::host::Host;
use crate::time::{Millis, UnixMillis};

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

/// What all sessions know of the clock. It lives in shared memory.
#[derive(Default)]
#[repr(C)]
pub struct ClockWatch {
    rollback: RollbackWatch,
    jump: JumpWatch,
}

impl ClockWatch {
    /// Starts watching. `highest` is the clock's highest reading in any earlier run.
    pub(crate) fn start(&self, host: &impl Host, highest: UnixMillis) {
        self.rollback.reset(highest);
        self.jump.start(host, highest);
    }

    /// Forgets that the clock was ever ahead of `now`.
    pub(crate) fn rewind_to(&self, now: UnixMillis) {
        self.jump.forget_highest();
        self.rollback.reset(now);
    }

    /// Reads the clock, and records and reports what it did. IDs are above `floor` already.
    #[inline(always)]
    pub fn read(&self, host: &impl Host, floor: UnixMillis) -> Reading {
        let earlier = self.rollback.earlier();
        let clocks = Clocks::read(host);
        let wall = clocks.wall;
        match self.jump.substitute(clocks, floor, host.rules().max_clock_jump) {
            // The reading goes no further, so that the clock's return is no rollback.
            Some(now) => {
                self.jump.ignore(host, clocks);
                Reading { wall, now, behind: Millis::ZERO }
            }
            None => {
                self.jump.believe(host, clocks);
                Reading { wall, now: wall, behind: self.rollback.observe(host, earlier, wall) }
            }
        }
    }

    /// Reads the clock, and changes nothing.
    pub fn peek(&self, host: &impl Host, floor: UnixMillis) -> Reading {
        let (highest, clocks) = (self.highest(), Clocks::read(host));
        let now = self.jump.substitute(clocks, floor, host.rules().max_clock_jump);
        let behind = (highest - clocks.wall).max(Millis::ZERO);
        Reading { wall: clocks.wall, now: now.unwrap_or(clocks.wall), behind }
    }

    pub fn highest(&self) -> UnixMillis {
        self.rollback.highest()
    }

    /// How often the clock has stepped back in this run.
    pub fn rollbacks(&self) -> i64 {
        self.rollback.rollbacks()
    }
}
