//! Dates and timestamps as the server reads them when it compares one with a `timestamptz`: in the
//! connection's time zone, and as an infinity if they are out of that type's range.

use pgrx::datetime::{Date, Timestamp, TimestampWithTimeZone};
use pgrx::pg_sys;

pub fn date_in_zone(date: Date) -> TimestampWithTimeZone {
    let mut overflow = 0;
    // SAFETY: the pointer is valid for the call.
    from_raw(unsafe { pg_sys::date2timestamptz_opt_overflow(date.into(), &mut overflow) })
}

pub fn timestamp_in_zone(timestamp: Timestamp) -> TimestampWithTimeZone {
    let mut overflow = 0;
    // SAFETY: the pointer is valid for the call.
    from_raw(unsafe { pg_sys::timestamp2timestamptz_opt_overflow(timestamp.into(), &mut overflow) })
}

fn from_raw(raw: pg_sys::TimestampTz) -> TimestampWithTimeZone {
    raw.try_into().expect("the server returns a valid timestamptz")
}
