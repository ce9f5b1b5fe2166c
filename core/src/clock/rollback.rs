//! Tells a clock that stepped back from a reading that is merely stale.

use crate::host::{Event, Host};
use crate::sync::Atomic;
use crate::time::{Millis, UnixMillis};

#[derive(Default)]
#[repr(C, align(64))]
pub struct RollbackWatch {
    last: Atomic<UnixMillis>,
    highest: Atomic<UnixMillis>,
    rollbacks: Atomic<i64>,
}

/// What other sessions had read off the clock before this one reads it. A healthy clock can't be
/// below these, however long this session is descheduled in between.
#[derive(Clone, Copy)]
pub struct Earlier {
    last: UnixMillis,
    highest: UnixMillis,
}

impl RollbackWatch {
    pub fn earlier(&self) -> Earlier {
        Earlier { last: self.last.get(), highest: self.highest.get() }
    }

    /// Records a reading that was taken after `earlier`. Returns how far it is below the highest.
    pub fn observe(&self, host: &impl Host, earlier: Earlier, now: UnixMillis) -> Millis {
        // Of all the sessions that see a step, one wins the exchange.
        if now != earlier.last && self.last.replace(earlier.last, now) && now < earlier.last {
            self.rollbacks.add(1);
            host.report(Event::ClockRollback { by: earlier.last - now });
        }
        if now > earlier.highest {
            self.highest.raise(now);
        }
        (earlier.highest - now).max(Millis::ZERO)
    }

    /// Takes `time` as the latest and the highest reading.
    pub(super) fn reset(&self, time: UnixMillis) {
        self.last.set(time);
        self.highest.set(time);
    }

    pub fn highest(&self) -> UnixMillis {
        self.highest.get()
    }

    pub fn rollbacks(&self) -> i64 {
        self.rollbacks.get()
    }
}
