//! Moves the file's horizon ahead of need, so that calls don't wait for the disk.
//!
//! A keeper does nothing that a session would not do a little later. So no guarantee depends on it,
//! and it may be absent, late or killed.

use super::locked::{Locked, STEP, read_consistent};
use super::shared::Shared;
use crate::error::Result;
use crate::host::Host;
use crate::time::{Millis, Steady, UnixMillis};

/// How often a keeper looks at the horizon.
pub const INTERVAL: Millis = Millis(100);
/// How long it goes on after a counter last moved.
pub const LINGER: Millis = Millis::seconds(60);
/// How long before it is reached a keeper moves the horizon. It is well above the sessions' margin.
const MARGIN: Millis = Millis(550);

pub struct Keeper<'a> {
    shared: Shared<'a>,
    /// The highest time that the counters had reached at the last look, and since when.
    reached: UnixMillis,
    since: Steady,
}

impl<'a> Keeper<'a> {
    pub fn new(shared: Shared<'a>) -> Self {
        Self { shared, reached: UnixMillis::MIN, since: Steady(0) }
    }

    /// Looks once, and writes the file if that is due. Returns whether to go on.
    pub fn look(&mut self, host: &impl Host) -> Result<bool> {
        let shared = self.shared;
        // The lock is not waited for: whoever has it is writing the file, or soon done.
        if shared.complete_generation().is_none() && Locked::try_acquire(shared, host)?.is_none() {
            return Ok(true);
        }
        let (generation, reached) = read_consistent(shared, host, || shared.reached())?;
        if reached != self.reached {
            (self.reached, self.since) = (reached, host.steady());
        }
        let idle = (host.steady() - self.since).millis();
        // The next ID's time, unless the clock has stepped ahead. Only a call may follow a step,
        // or one that no call ever saw would leave its mark.
        let expected = shared.peek_clock(host).now.min(reached + idle + STEP).max(reached);
        let due = || expected + MARGIN > shared.file_horizon();
        if due()
            && let Some(locked) = Locked::try_acquire(shared, host)?
            && shared.generation() == generation
            && due()
        {
            locked.extend_file(expected)?;
        }
        Ok(idle < LINGER)
    }
}
