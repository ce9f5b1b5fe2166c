//! Keeps both horizons at or beyond every ID (I3).
//!
//! The file's horizon covers all databases through restarts and crashes. A database's horizon
//! travels with its data, and counters rise to any that this run of the server did not write (I5).

use super::locked::{Locked, STEP};
use super::shared::Shared;
use crate::error::{Error, Kind, Result};
use crate::horizon::TRUST;
use crate::horizon::written::Purpose;
use crate::host::{DatabaseHorizon, DatabaseHost, Event, Host};
use crate::layout::presets::TWITTER;
use crate::time::{Micros, Millis, UnixMillis};

/// How long before it is reached a session moves the file's horizon, so that others need not wait.
pub const MARGIN: Millis = Millis(250);
/// The least by which a database's horizon is put beyond an ID's time.
const LEAST_REACH: Millis = Millis(10);

/// Why a step toward an ID did not finish.
pub enum Interruption {
    /// Something moved, or time passed. The caller starts again from its first step.
    Retry,
    Failure(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Failure(error)
    }
}

pub type Step<T> = std::result::Result<T, Interruption>;

/// Runs `attempt` until it finishes or fails.
#[inline]
pub fn retrying<T>(mut attempt: impl FnMut() -> Step<T>) -> Result<T> {
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Interruption::Retry) => {}
            Err(Interruption::Failure(error)) => return Err(error),
        }
    }
}

#[inline]
pub fn retry_unless(condition: bool) -> Step<()> {
    if condition { Ok(()) } else { Err(Interruption::Retry) }
}

/// The lead that bursts and restarts can leave.
pub fn ordinary_lead(host: &impl Host) -> Millis {
    host.rules().max_drift + STEP + STEP + STEP
}

/// A database's horizon that the counters have allowed for.
#[derive(Clone, Copy)]
pub struct Absorbed {
    pub horizon: DatabaseHorizon,
    /// Whether IDs may be issued up to it. Otherwise it has to be written first.
    pub in_force: bool,
}

impl Absorbed {
    #[inline]
    pub fn covers(&self, time: UnixMillis) -> bool {
        self.in_force && time <= self.horizon.time
    }
}

/// How long the file took to write, within one call.
#[derive(Default)]
pub struct WriteTimes([Micros; 2]);

impl WriteTimes {
    /// How much further the next write must reach, or a slow disk would never get ahead of the
    /// clock. One slow write may be a mishap, so it takes two in a row.
    fn allowance(&self) -> Millis {
        self.0[0].min(self.0[1]).millis()
    }
}

/// The horizons as one session sees them, within one generation.
pub struct Horizons<'a, 'h, H> {
    pub shared: Shared<'a>,
    pub host: &'h H,
    pub generation: u64,
}

impl<H: DatabaseHost> Horizons<'_, '_, H> {
    #[inline]
    pub fn require_same_generation(&self) -> Step<()> {
        retry_unless(self.shared.generation() == self.generation)
    }

    /// Why this run wrote `horizon`, if it did.
    pub(super) fn purpose_of(&self, horizon: DatabaseHorizon) -> Option<Purpose> {
        let (written, purpose) = self.shared.written.last(self.host.database())?;
        (written == horizon).then_some(purpose)
    }

    /// The latest time that the clock or an operator stands for. Databases' horizons don't move it,
    /// or each could take the server another 30 days ahead.
    fn trusted_time(&self) -> UnixMillis {
        let shared = self.shared;
        let confirmed = shared.file_horizon() - shared.state.file.unconfirmed.get();
        shared.peek_clock(self.host).now.max(shared.state.clock.highest()).max(confirmed)
    }

    /// The floor that a horizon from elsewhere calls for. `confirmed` is a time that the operator
    /// vouches for in this call.
    pub(super) fn trusted_floor(
        &self,
        horizon: DatabaseHorizon,
        confirmed: UnixMillis,
    ) -> Result<UnixMillis> {
        let rewind = self.shared.state.file.rewind.get();
        let time = if rewind.gave_up(horizon) { rewind.to } else { horizon.time };
        let by_script = self.host.was_set_by_script();
        // If this run wrote the horizon that the script replaced, the counters are where they belong.
        if by_script && self.shared.written.last(self.host.database()).is_some() {
            return Ok(self.shared.floor());
        }
        let trust = if by_script { ordinary_lead(self.host) } else { TRUST };
        if time <= self.shared.floor() || time <= self.trusted_time().max(confirmed) + trust {
            return Ok(time);
        }
        let confirm = match TWITTER.expires_at() {
            Some(end) if time >= end => String::new(),
            _ => format!(
                "If it holds IDs of that time, confirm with \
                 snowflake_advance(snowflake_max_id('{time}', 'twitter'), 'twitter'). "
            ),
        };
        if by_script {
            return Err(Kind::Refused.error(
                format!("the sequences of snowflake_id were set, and this database's horizon is now {time}"),
                confirm + "Otherwise run ALTER SEQUENCE snowflake_id.horizon RESTART.",
            ));
        }
        Err(Kind::Refused.error(
            format!("this database's horizon, {time}, is over 30 days ahead of the clock"),
            confirm + "If a wrong clock wrote it, discard it with snowflake_rewind().",
        ))
    }

    /// Raises the counters above whatever this database may hold from elsewhere (I5).
    pub fn absorb_database_horizon(&self, confirmed: UnixMillis) -> Step<Absorbed> {
        let horizon = self.host.read_database()?;
        if let Some(purpose) = self.purpose_of(horizon) {
            // It was not beyond the file when it was written. If it is now, a rewind gave it up.
            let in_force = purpose == Purpose::Cover && horizon.time <= self.shared.file_horizon();
            return Ok(Absorbed { horizon, in_force });
        }
        // Another session may have written a new one, and its record, since the read.
        retry_unless(self.host.read_database()? == horizon)?;
        let floor = self.trusted_floor(horizon, confirmed)?;
        if floor > self.shared.floor() {
            self.rise_to(floor)?;
            return Err(Interruption::Retry);
        }
        Ok(Absorbed { horizon, in_force: false })
    }

    #[cold]
    fn rise_to(&self, floor: UnixMillis) -> Step<()> {
        let (shared, host) = (self.shared, self.host);
        let locked = Locked::acquire(shared, host)?;
        self.require_same_generation()?;
        let (now, file) = (shared.peek_clock(host).now, shared.file_horizon());
        if floor - now > ordinary_lead(host) {
            // The file will go a step beyond the floor, and that must not count as trusted either.
            let beyond = floor.max(file) + STEP + MARGIN - self.trusted_time();
            locked.set_unconfirmed(beyond);
        }
        let from = now.max(shared.reached());
        locked.raise_floor(floor);
        drop(locked);

        // A new server has no file either. It is missed once a database's horizon is beyond it.
        if floor > file && shared.take_file_missing() {
            host.report(Event::FileMissing);
        }
        if floor - from > ordinary_lead(host) {
            host.report_rise(from, floor);
        }
        Ok(())
    }

    /// Moves the file's horizon if `time` is close to it, unless someone else has the lock.
    /// Usually the keeper has been there first.
    #[inline]
    pub fn keep_file_ahead(&self, time: UnixMillis, writes: &mut WriteTimes) -> Step<()> {
        if time + MARGIN > self.shared.file_horizon()
            && let Some(locked) = Locked::try_acquire(self.shared, self.host)?
        {
            return self.extend_file(locked, time, writes);
        }
        Ok(())
    }

    /// Always asks for a retry, since the write took time that the ID should show.
    #[cold]
    fn extend_file(
        &self,
        locked: Locked<H>,
        time: UnixMillis,
        writes: &mut WriteTimes,
    ) -> Step<()> {
        // After a rewind, `time` would undo it.
        self.require_same_generation()?;
        if time + MARGIN > self.shared.file_horizon() {
            let start = self.host.steady();
            locked.extend_file(time + writes.allowance())?;
            writes.0 = [writes.0[1], self.host.steady() - start];
            drop(locked);
            self.host.start_keeper();
        }
        Err(Interruption::Retry)
    }

    /// Moves both horizons to `time` or beyond. The file goes first, so that what this run writes
    /// to a database is never beyond the file.
    pub fn cover(&self, old: Absorbed, time: UnixMillis, writes: &mut WriteTimes) -> Step<()> {
        let (shared, host) = (self.shared, self.host);
        // The floor is at or above the value that is replaced, which is therefore not forgotten.
        let time = time.max(shared.floor());
        let file = shared.file_horizon();
        if time > file {
            return self.extend_file(Locked::acquire(shared, host)?, time, writes);
        }
        // A copy of this database will raise the floor to its horizon. If each went a whole step
        // beyond the floor, copies would take the server further and further ahead. So it reaches
        // only as far as the counter has come since the floor was raised, which soon is a step.
        let target = file.min(time + LEAST_REACH.max(time - shared.floor()));
        self.require_same_generation()?;
        // If a restore has set the horizon since it was absorbed, this leaves it alone.
        let record = |new| shared.written.record(host.database(), new, Purpose::Cover);
        retry_unless(host.replace_database(old.horizon, target, record)?)
    }
}
