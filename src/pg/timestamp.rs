//! Dates and timestamps as the server reads them when it compares one with a `timestamptz`: in the
//! connection's time zone, and as an infinity if they are out of that type's range.

use pgrx::datetime::{Date, Timestamp, TimestampWithTimeZone};
use pgrx::pg_sys;
#[cfg(not(feature = "pg19"))]
use pgrx::pg_sys::{
    date2timestamptz_opt_overflow as from_date,
    timestamp2timestamptz_opt_overflow as from_timestamp,
};
#[cfg(feature = "pg19")]
use pgrx::pg_sys::{
    date2timestamptz_safe as from_date, timestamp2timestamptz_safe as from_timestamp,
};

pub fn date_in_zone(date: Date) -> TimestampWithTimeZone {
    let mut note = overflow_note();
    // SAFETY: the pointer is valid for the call.
    from_raw(unsafe { from_date(date.into(), (&raw mut note).cast()) })
}

pub fn timestamp_in_zone(timestamp: Timestamp) -> TimestampWithTimeZone {
    let mut note = overflow_note();
    // SAFETY: the pointer is valid for the call.
    from_raw(unsafe { from_timestamp(timestamp.into(), (&raw mut note).cast()) })
}

/// A place in which the server notes an overflow, so that it raises no error.
#[cfg(not(feature = "pg19"))]
fn overflow_note() -> std::ffi::c_int {
    0
}

#[cfg(feature = "pg19")]
fn overflow_note() -> pg_sys::ErrorSaveContext {
    pg_sys::ErrorSaveContext { type_: pg_sys::NodeTag::T_ErrorSaveContext, ..Default::default() }
}

fn from_raw(raw: pg_sys::TimestampTz) -> TimestampWithTimeZone {
    raw.try_into().expect("the server returns a valid timestamptz")
}
