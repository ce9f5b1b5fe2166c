//! Between PostgreSQL's times and Unix times.

use pgrx::datetime::{Interval, TimestampWithTimeZone};

/// PostgreSQL counts microseconds from 2000-01-01, which is this in Unix milliseconds.
const POSTGRES_EPOCH: i64 = 946_684_800_000;

/// A raw `timestamptz` in Unix milliseconds.
pub fn unix_millis(raw: i64) -> i64 {
    raw.div_euclid(1000) + POSTGRES_EPOCH
}

/// Unix microseconds. The infinities come out beyond every layout.
pub fn unix_micros(time: TimestampWithTimeZone) -> i128 {
    match time.into_inner() {
        raw @ (i64::MIN | i64::MAX) => i128::from(raw) << 32,
        raw => i128::from(raw) + i128::from(POSTGRES_EPOCH) * 1000,
    }
}

/// The raw `timestamptz` of Unix milliseconds.
#[inline]
pub fn raw_timestamp(millis: i64) -> i64 {
    (millis - POSTGRES_EPOCH).saturating_mul(1000)
}

/// The `timestamptz` of Unix milliseconds, which is infinity for a time that it can't hold.
pub fn timestamp(millis: i64) -> TimestampWithTimeZone {
    raw_timestamp(millis).try_into().unwrap_or_else(|_| TimestampWithTimeZone::positive_infinity())
}

/// An interval in days and time, as subtracting two timestamps gives.
pub fn interval(millis: i64) -> Interval {
    Interval::from_micros(millis.saturating_mul(1000).min(i64::MAX - 1)).justify_hours()
}
