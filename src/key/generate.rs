//! The generators. Those that are called once a row enter through `entry`.

use pgrx::prelude::*;
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::session::Request;

use super::backend;
use super::raw::layout::SqlLayout;
use crate::errors::{OrRaise, raise};
use crate::{node, settings};

pub fn series_length(count: i64) -> Result<u64> {
    let negative =
        || Kind::BadArgument.error(format!("count {count} is negative"), "Ask for 0 or more.");
    count.try_into().map_err(|_| negative())
}

#[pg_extern(sql = false)]
fn snowflake_nextval_as(node_id: i32, layout: SqlLayout) -> i64 {
    let request =
        Request { layout: &layout, node: Some(node_id.into()), batch: settings::cache_size() };
    backend::next_fast(request).unwrap_or_else(|| backend::next_slow(request).or_raise())
}

#[pg_extern(sql = false)]
fn snowflake_lastval() -> i64 {
    backend::last_id().unwrap_or_else(|| {
        raise(Kind::Refused.error(
            "this connection has not generated a snowflake ID yet",
            "Use INSERT ... RETURNING, which also works behind a connection pooler.",
        ))
    })
}

#[pg_extern(sql = false)]
fn snowflake_node_id() -> i32 {
    node::number().or_raise() as i32
}
