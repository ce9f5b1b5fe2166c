//! Between IDs and times. `snowflake_timestamp` enters through `entry`.

use pgrx::prelude::*;
use snowflake_id_core::layout::ranges::Sign;
use snowflake_id_core::time::UnixMillis;

use super::raw::layout::SqlLayout;
use crate::errors::OrRaise;
use crate::pg::datum::{Record, column};
use crate::pg::timestamp::{date_in_zone, timestamp_in_zone};
use crate::time::{timestamp, unix_micros};

#[pg_extern(sql = false)]
fn snowflake_decode(id: i64, layout: SqlLayout) -> Record<5> {
    let fields = layout.decode(id).or_raise();
    let int = |field: u32| column(field as i32);
    Record([
        column(layout.issued_at(id).map(timestamp)),
        int(fields.node),
        int(fields.datacenter),
        int(fields.worker),
        int(fields.sequence),
    ])
}

#[pg_extern(sql = false)]
fn snowflake_make(
    at: TimestampWithTimeZone,
    node_id: i32,
    sequence: i32,
    layout: SqlLayout,
) -> i64 {
    layout.make(unix_micros(at), node_id.into(), sequence.into()).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_min_id(ts: TimestampWithTimeZone, layout: SqlLayout) -> i64 {
    layout.min_id(unix_micros(ts))
}

#[pg_extern(sql = false)]
fn snowflake_max_id(ts: TimestampWithTimeZone, layout: SqlLayout) -> i64 {
    layout.max_id(unix_micros(ts))
}

#[pg_extern(sql = false)]
fn layout_epoch(layout: SqlLayout) -> TimestampWithTimeZone {
    timestamp(UnixMillis(layout.parts().epoch))
}

#[pg_extern(sql = false)]
fn first_timed_id(layout: SqlLayout, since: TimestampWithTimeZone) -> i64 {
    layout.first_timed_id().max(layout.min_id(unix_micros(since)))
}

#[pg_extern(sql = false)]
fn lowest_id(
    ts: TimestampWithTimeZone,
    inclusive: bool,
    layout: SqlLayout,
    negative: bool,
) -> Option<i64> {
    layout.lowest_id(unix_micros(ts) + i128::from(!inclusive), sign(negative))
}

#[pg_extern(sql = false)]
fn highest_id(
    ts: TimestampWithTimeZone,
    inclusive: bool,
    layout: SqlLayout,
    negative: bool,
) -> Option<i64> {
    layout.highest_id(unix_micros(ts) - i128::from(!inclusive), sign(negative))
}

fn sign(negative: bool) -> Sign {
    if negative { Sign::Negative } else { Sign::NonNegative }
}

#[pg_extern(sql = false)]
fn comparable_date(date: Date) -> TimestampWithTimeZone {
    date_in_zone(date)
}

#[pg_extern(sql = false)]
fn comparable_timestamp(timestamp: Timestamp) -> TimestampWithTimeZone {
    timestamp_in_zone(timestamp)
}
