//! Finds the calls of generators in a column's default.

use pgrx::pg_sys::Oid;
use pgrx::prelude::*;
use snowflake_id_core::error::Result;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;

use crate::sys::datum::{NodeTree, SqlLayout};
use crate::sys::expression::Expression;

/// A row for each call of one of `generators`. Its first four columns are null unless the layout is a
/// constant. `from_text` is the function that casts a string to a layout.
#[pg_extern(sql = false)]
#[allow(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn generator_calls<'a>(
    tree: NodeTree<'a>,
    generators: Vec<Oid>,
    from_text: Oid,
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
    let mut pending = vec![(tree.0, Some(Vec::new()))];
    while let Some((expression, mut casts)) = pending.pop() {
        if let Some((_, arguments)) =
            expression.call().filter(|call| generators.contains(&call.0.oid()))
        {
            // Arguments are told apart by type, since named ones may come in any order.
            let (node, layout): (Vec<_>, Vec<_>) = arguments
                .into_iter()
                .partition(|argument| argument.result_type() == pg_sys::INT4OID);
            let parsed =
                layout.first().map_or(Some(Ok(TWITTER)), |it| constant_layout(*it, from_text));
            let layout = parsed.clone().and_then(Result::ok);
            let (cast_types, cast_typmods) = casts.iter().flatten().copied().unzip();
            rows.push((
                layout.map(SqlLayout),
                layout.map(|_| node.is_empty()),
                layout.and(node.first()).and_then(|node| constant_node(*node)),
                layout.map(|_| casts.is_some()),
                cast_types,
                cast_typmods,
                parsed.and_then(Result::err).map(|error| error.message),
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

fn constant_node(expression: Expression) -> Option<i32> {
    match expression.cast_operand() {
        Some(operand) => constant_node(operand),
        None => expression.integer().or_else(|| expression.bigint()?.try_into().ok()),
    }
}

/// Nothing is evaluated, since a superuser's check must not run a table owner's functions.
fn constant_layout(mut expression: Expression, from_text: Oid) -> Option<Result<Layout>> {
    loop {
        let cast = expression
            .call()
            .filter(|call| call.0.oid() == from_text)
            .and_then(|call| call.1.first().copied());
        match cast.or(expression.cast_operand()) {
            Some(operand) => expression = operand,
            None => {
                return expression
                    .layout()
                    .map(Ok)
                    .or_else(|| expression.text().map(Layout::parse));
            }
        }
    }
}
