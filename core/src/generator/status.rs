//! Where the generator stands, for one database and layout. Looking moves nothing.

use super::counter::CounterKey;
use super::horizon::{retry_unless, retrying};
use super::host::Host;
use super::operate::horizons;
use super::shared::{Reading, Shared};
use super::written::Purpose;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::time::{Millis, UnixMillis};

pub struct Status {
    pub clock: Reading,
    /// The earliest time that the layout's next ID can have.
    pub next_time: UnixMillis,
    /// The highest time that any counter has reached, or will at this database's next ID.
    pub reached: UnixMillis,
    /// This database's horizon, if it has one.
    pub horizon: Option<UnixMillis>,
    pub fault: Option<HorizonFault>,
}

/// What is wrong with this database's horizon.
pub enum HorizonFault {
    /// It is not believed, so the database can't generate.
    Refused(Error),
    /// A rewind gave it up. This server ignores it, but another would not.
    Rewound,
    /// It was at this time, and something other than the generator lowered it.
    Fell { from: UnixMillis },
}

impl Status {
    pub fn read(shared: Shared, host: &impl Host, layout: &Layout) -> Result<Self> {
        retrying(|| {
            let horizons = horizons(shared, host)?;
            // The record is read on both sides of the horizon, since a session may write both.
            let written = shared.written.last(host.database());
            let horizon = host.read_database()?;
            retry_unless(shared.written.last(host.database()) == written)?;
            let own = horizons.purpose_of(horizon).is_some();
            let floor = if own {
                Ok(shared.floor())
            } else {
                horizons.trusted_floor(horizon, UnixMillis::MIN)
            };
            let fault = match (&floor, written) {
                (Err(error), _) => Some(HorizonFault::Refused(error.clone())),
                _ if !own && shared.rewound(horizon).is_some() => Some(HorizonFault::Rewound),
                (_, Some((written, Purpose::Cover))) if horizon.time < written.time => {
                    Some(HorizonFault::Fell { from: written.time })
                }
                _ => None,
            };
            let floor = floor.unwrap_or_default().max(shared.floor());
            let (key, clock) = (CounterKey::of(layout), shared.peek_clock(host));
            let held = shared.position(key).max(key.last_at(floor));
            let status = Self {
                clock,
                next_time: key.time_of(held.plus(1).max(key.first_at(clock.now))),
                reached: shared.reached().max(floor),
                horizon: Some(horizon.time).filter(|time| time.0 > 0),
                fault,
            };
            horizons.require_same_generation().map(|()| status)
        })
    }

    /// How far the foremost counter is ahead of the clock.
    pub fn lead(&self) -> Millis {
        (self.reached - self.clock.now).max(Millis::ZERO)
    }
}
