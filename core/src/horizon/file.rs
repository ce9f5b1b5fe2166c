//! What the horizon file holds.
//!
//! Its fields are, in order: the horizon, the clock, the last rewind's time and place, the
//! unconfirmed length, a zero, and the end of the rewind's span. Version 0.1.0 wrote the first four.
//! Version 0.2.0 wrote four, or six and then five for each rewind, of which the first five count.

use super::rewind::Rewind;
use crate::error::Result;
use crate::record;
use crate::time::{Millis, UnixMillis};

pub const NAME: &str = "snowflake_id.horizon";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HorizonFile {
    pub horizon: UnixMillis,
    /// The clock's highest reading.
    pub clock: UnixMillis,
    pub rewind: Rewind,
    /// How much of the horizon came from databases' horizons that no operator has confirmed.
    pub unconfirmed: Millis,
}

impl HorizonFile {
    pub fn encode(&self) -> Vec<u8> {
        let Self { horizon, clock, rewind, unconfirmed } = self;
        let lsn = rewind.lsn.cast_signed();
        record::seal(&[horizon.0, clock.0, rewind.to.0, lsn, unconfirmed.0, 0, rewind.until.0], &[])
    }

    /// `None` if the file is damaged.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>> {
        let Some(([horizon, clock, to, lsn], tail)) = record::unseal(NAME, bytes)? else {
            return Ok(None);
        };
        let tail: Vec<i64> = tail.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect();
        let until = match tail[..] {
            [_, _, until] => UnixMillis(until),
            // A rewind of an earlier version gave up every older horizon.
            _ => UnixMillis::MAX,
        };
        Ok(Some(Self {
            horizon: UnixMillis(horizon),
            clock: UnixMillis(clock),
            rewind: Rewind::new(UnixMillis(to), until, lsn.cast_unsigned()),
            unconfirmed: Millis(tail.first().copied().unwrap_or(0)),
        }))
    }
}
