//! The `snowflake_layout` type.

use std::ffi::{CStr, CString};

use pgrx::prelude::*;
use snowflake_id_core::time::UnixMillis;

use super::raw::layout::SqlLayout;
use crate::errors::OrRaise;
use crate::pg::datum::{Record, UnreadBytes, column};
use crate::time::timestamp;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::PRESETS;

#[pg_extern(sql = false)]
fn layout_in(text: &CStr) -> SqlLayout {
    SqlLayout(Layout::parse(text.to_bytes()).or_raise())
}

#[pg_extern(sql = false)]
fn layout_from_text(text: &[u8]) -> SqlLayout {
    SqlLayout(Layout::parse(text).or_raise())
}

#[pg_extern(sql = false)]
fn layout_out(layout: SqlLayout) -> CString {
    CString::new(layout.to_string()).expect("a spec has no NUL")
}

#[pg_extern(sql = false)]
fn layout_recv(message: UnreadBytes) -> SqlLayout {
    SqlLayout(Layout::from_bytes(&message.0).or_raise())
}

#[pg_extern(sql = false)]
fn layout_facts(layout: SqlLayout) -> Record<5> {
    Record([
        column(layout.spec()),
        column(i32::from(layout.bits())),
        column(layout.ids_per_second()),
        column(1i64 << layout.node_bits()),
        column(timestamp(layout.expires_at().unwrap_or(UnixMillis::MAX))),
    ])
}

#[pg_extern(sql = false)]
fn layout_presets() -> SetOfIterator<'static, SqlLayout> {
    SetOfIterator::new(PRESETS.map(|(_, layout)| SqlLayout(layout)))
}
