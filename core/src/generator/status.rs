//! Where the generator stands, for one database and layout. Looking moves nothing.

use super::counter::CounterKey;
use super::horizon::{retry_unless, retrying};
use super::operate::horizons;
use super::shared::Shared;
use crate::clock::Reading;
use crate::error::{Error, Result};
use crate::horizon::written::Purpose;
use crate::host::DatabaseHost;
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
    /// A rewind gave it up. This server ignores it here, but not in a copy of the database.
    Rewound,
    /// It was at this time, and something other than the generator lowered it.
    Fell { from: UnixMillis },
}

impl Status {
    pub fn read(shared: Shared, host: &impl DatabaseHost, layout: &Layout) -> Result<Self> {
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
            // A horizon that this run wrote can be beyond the file only after a rewind.
            let covering = written.filter(|(_, purpose)| *purpose == Purpose::Cover);
            let covered = covering.map(|(written, _)| written.time);
            let rewound = |time: UnixMillis| time > shared.file_horizon();
            let given_up = if own {
                covered.is_some_and(rewound)
            } else {
                shared.state.file.rewind.get().gave_up(horizon)
            };
            let fault = match (&floor, covered) {
                (Err(error), _) => Some(HorizonFault::Refused(error.clone())),
                _ if given_up => Some(HorizonFault::Rewound),
                (_, Some(from)) if horizon.time < from && !rewound(from) => {
                    Some(HorizonFault::Fell { from })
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
