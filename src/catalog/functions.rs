//! What the catalogs say of a column.

use std::ffi::CStr;

use pgrx::memcx::MemCx;
use pgrx::pg_sys::Oid;
use pgrx::prelude::*;
use snowflake_id_core::error::Result;

use super::defaults::GeneratorCall;
use crate::catalog;
use crate::key::raw::layout::SqlLayout;
use crate::pg::catalog::TableColumn;
use crate::pg::datum::NodeTree;

/// `column` is a `name`, which is stored as a C string is.
#[pg_extern(sql = false)]
fn column_layout(table: Oid, column: &CStr) -> Option<SqlLayout> {
    match catalog::layouts::column_layouts(TableColumn::named(table, column)?)[..] {
        [layout] => Some(SqlLayout(layout)),
        _ => None,
    }
}

#[pg_extern(sql = false)]
fn is_subscribed(table: Oid) -> bool {
    catalog::is_subscribed(table)
}

/// A row for each call of a generator. Its first four columns are null unless the layout is a constant.
#[pg_extern(sql = false)]
#[allow(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn generator_calls<'a>(
    tree: NodeTree,
    memory: &MemCx<'a>,
) -> TableIterator<
    'static,
    (
        name!(layout, Option<SqlLayout>),
        name!(own_node, Option<bool>),
        name!(node, Option<i32>),
        name!(bare, Option<bool>),
        name!(cast_types, Vec<Oid>),
        name!(cast_typmods, Vec<i32>),
        name!(layout_error, Option<String>),
    ),
> {
    let mut rows = Vec::new();
    // Each expression that is still to be looked at, and the casts above it, if nothing else is.
    let mut pending = vec![(tree.parse(memory), Some(Vec::new()))];
    while let Some((expression, mut casts)) = pending.pop() {
        if let Some(call) = GeneratorCall::parse(expression) {
            let layout = call.layout.clone().and_then(Result::ok);
            let (cast_types, cast_typmods) = casts.iter().flatten().copied().unzip();
            rows.push((
                layout.map(SqlLayout),
                layout.map(|_| call.node.is_none()),
                layout.and_then(|_| call.constant_node()),
                layout.map(|_| casts.is_some()),
                cast_types,
                cast_typmods,
                call.layout.and_then(Result::err).map(|error| error.message),
            ));
        }
        if let Some(operand) = expression.cast_operand() {
            if let Some(casts) = &mut casts {
                casts.push((expression.result_type(), expression.result_typmod()));
            }
            pending.push((operand, casts));
        } else {
            pending.extend(expression.children().into_iter().map(|child| (child, None)));
        }
    }
    TableIterator::new(rows)
}
