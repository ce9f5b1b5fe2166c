//! Reads a generator's call in a column's default. Nothing is evaluated, since a superuser's check
//! must not run a table owner's functions.

use pgrx::pg_sys::{INT4OID, TEXTOID};
use snowflake_id_core::error::Result;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;

use crate::own;
use crate::pg::catalog::{self, TableColumn};
use crate::pg::expression::Expression;

/// A call of `snowflake_nextval`, `snowflake_nextval_as` or `snowflake_id`.
pub struct GeneratorCall<'a> {
    /// `None` unless it is a constant, and an error if that is a string which is no layout.
    pub layout: Option<Result<Layout>>,
    /// The argument of `snowflake_nextval_as`.
    pub node: Option<Expression<'a>>,
}

impl<'a> GeneratorCall<'a> {
    pub fn parse(expression: Expression<'a>) -> Option<Self> {
        let (function, arguments) = expression.call()?;
        if !own::is_supported_by(function, c"copy_support") {
            return None;
        }
        // Arguments are told apart by type, since named ones may come in any order.
        let (node, layout): (Vec<_>, Vec<_>) =
            arguments.into_iter().partition(|argument| argument.result_type() == INT4OID);
        let layout = layout.first().map_or(Some(Ok(TWITTER)), |layout| constant_layout(*layout));
        Some(Self { layout, node: node.first().copied() })
    }

    pub fn constant_node(&self) -> Option<i32> {
        let node = self.node?.without_casts();
        node.integer().or_else(|| node.bigint()?.try_into().ok())
    }
}

/// The layout of a default that stores an ID as it was drawn, if the layout is a constant.
pub fn drawn_layout(default: Expression) -> Option<Layout> {
    GeneratorCall::parse(default.without_casts())?.layout?.ok()
}

/// What `read` makes of a column's own default or generation expression, if it has one.
pub fn with_default<T>(column: TableColumn, read: impl Fn(Expression) -> T) -> Option<T> {
    let of_column = |row: &catalog::Row| {
        (row.smallint(c"adnum")? == column.number).then(|| row.expression(c"adbin").map(&read))?
    };
    catalog::DEFAULTS.rows(column.table, of_column).pop()
}

pub fn constant_layout(expression: Expression) -> Option<Result<Layout>> {
    let expression = expression.without_casts();
    match expression.call() {
        Some((function, arguments))
            if Some(function) == own::function(c"layout_from_text", &[TEXTOID]) =>
        {
            arguments.first()?.without_casts().text().map(Layout::parse)
        }
        _ => Some(Layout::from_bytes(&expression.sixteen_bytes()?)),
    }
}
