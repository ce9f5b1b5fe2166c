//! Tells a clock that stepped back from a reading that is merely stale.

use std::sync::atomic::Ordering::SeqCst;

use super::host::{Event, Host};
use crate::sync::AtomicI64;

#[derive(Default)]
#[repr(C, align(64))]
pub struct Clock {
    /// The latest reading.
    last: AtomicI64,
    /// The highest reading.
    high: AtomicI64,
    rollbacks: AtomicI64,
}

pub struct Reading {
    pub now: i64,
    /// How far the clock is below its highest reading.
    pub behind: i64,
}

impl Clock {
    pub fn read(&self, host: &impl Host) -> Reading {
        // Both were read off the clock before it is read here, so a healthy one can't be below
        // them, however long this session is descheduled in between.
        let (last, high) = (self.last.load(SeqCst), self.high.load(SeqCst));
        let now = host.now();
        // Of all the sessions that see a step, one wins the exchange.
        if now != last
            && self.last.compare_exchange(last, now, SeqCst, SeqCst).is_ok()
            && now < last
        {
            self.rollbacks.fetch_add(1, SeqCst);
            host.report(Event::ClockRollback { ms: last - now });
        }
        if now > high {
            self.high.fetch_max(now, SeqCst);
        }
        Reading { now, behind: (high - now).max(0) }
    }

    /// Takes `time` as the latest and the highest reading.
    pub fn reset(&self, time: i64) {
        self.last.store(time, SeqCst);
        self.high.store(time, SeqCst);
    }

    pub fn high(&self) -> i64 {
        self.high.load(SeqCst)
    }

    pub fn rollbacks(&self) -> i64 {
        self.rollbacks.load(SeqCst)
    }
}
