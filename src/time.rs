//! Between PostgreSQL's times and Unix times.

use pgrx::datetime::{Interval, TimestampWithTimeZone};
use pgrx::pg_sys::TimestampTz;
use snowflake_id_core::time::{Millis, UnixMillis};

/// PostgreSQL counts microseconds from 2000-01-01, which is this in Unix milliseconds.
const POSTGRES_EPOCH: i64 = 946_684_800_000;

pub fn unix_millis(raw: TimestampTz) -> UnixMillis {
    UnixMillis(raw.div_euclid(1000) + POSTGRES_EPOCH)
}

/// Unix microseconds. The infinities come out beyond every layout.
pub fn unix_micros(time: TimestampWithTimeZone) -> i128 {
    unix_micros_of(time.into_inner())
}

pub fn unix_micros_of(raw: TimestampTz) -> i128 {
    match raw {
        i64::MIN | i64::MAX => i128::from(raw) << 32,
        _ => i128::from(raw) + UnixMillis(POSTGRES_EPOCH).micros(),
    }
}

#[inline]
pub fn raw_timestamp(time: UnixMillis) -> TimestampTz {
    (time.0 - POSTGRES_EPOCH).saturating_mul(1000)
}

/// It is infinity for a time that a `timestamptz` can't hold.
pub fn timestamp(time: UnixMillis) -> TimestampWithTimeZone {
    raw_timestamp(time).try_into().unwrap_or_else(|_| TimestampWithTimeZone::positive_infinity())
}

/// An interval in days and time, as subtracting two timestamps gives.
pub fn interval(length: Millis) -> Interval {
    Interval::from_micros(length.micros().0.min(i64::MAX - 1)).justify_hours()
}
