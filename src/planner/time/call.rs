//! Recognises `snowflake_timestamp(column, constant layout)`, and a column that is generated from it.

use pgrx::pg_sys::{AttrNumber, INT8OID, Oid, RELKIND_FOREIGN_TABLE, TIMESTAMPTZOID};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;

use crate::catalog::defaults::{constant_layout, with_default};
use crate::catalog::memo::Memo;
use crate::own;
use crate::pg::catalog::{TableColumn, descendants, relation_kind};
use crate::pg::expression::{Column, Expression, Shape};
use crate::pg::function::Function;
use crate::pg::query::Query;
use crate::pg::query_tree::Input;
use crate::planner::layout_rule::{depend_on_definitions, layout_type};

pub struct TimeCall<'a> {
    pub function: Function,
    /// The first argument, and the column that it is.
    pub id: Expression<'a>,
    pub column: Column,
    /// The second argument, and its value.
    pub layout_constant: Expression<'a>,
    pub layout: Layout,
    /// The generated column that the query reads in place of the call, if it does.
    pub stored_in: Option<TableColumn>,
}

/// What a generated column holds the time of.
#[derive(Clone, Copy, PartialEq)]
struct Source {
    function: Function,
    id: AttrNumber,
    layout: Layout,
}

impl<'a> TimeCall<'a> {
    pub fn parse(expression: Expression<'a>) -> Option<Self> {
        let Shape::Call(function, arguments) = expression.shape() else { return None };
        let [id, layout_constant] = arguments[..] else { return None };
        let Shape::Column(column) = id.shape() else { return None };
        let layout = Layout::from_bytes(&layout_constant.sixteen_bytes()?).ok()?;
        own::is_supported_by(function, c"time_support").then_some(Self {
            function,
            id,
            column,
            layout_constant,
            layout,
            stored_in: None,
        })
    }

    /// The call whose result a column holds in every row that the query reads.
    pub fn behind(query: Query<'a>, time: Expression<'a>) -> Option<Self> {
        static MEMO: Memo<(TableColumn, bool), Option<Source>> = Memo::new();
        let Shape::Column(Column { relation, number }) = time.shape() else { return None };
        let Input::Table { column, with_descendants } = query.tree().input(relation, number)?
        else {
            return None;
        };
        let source = MEMO.get((column, with_descendants), || {
            let source = Source::of(column)?;
            let below = if with_descendants { descendants(column.table) } else { Vec::new() };
            below.into_iter().all(|table| source.holds_in(table, column)).then_some(source)
        })?;
        depend_on_definitions(query);
        let build = query.builder();
        Some(Self {
            function: source.function,
            id: build.bigint_beside(time, source.id)?,
            column: Column { relation, number: source.id },
            layout_constant: build.sixteen_bytes(layout_type()?, source.layout.to_bytes()),
            layout: source.layout,
            stored_in: Some(column),
        })
    }

    /// Whether two calls in one query give the same time.
    pub fn same_as(&self, other: &Self) -> bool {
        self.layout == other.layout && self.id.equals(other.id)
    }
}

impl Source {
    fn of(column: TableColumn) -> Option<Self> {
        // A foreign table holds whatever its server sends.
        let is_local = relation_kind(column.table) != RELKIND_FOREIGN_TABLE;
        let is_time = is_local && column.type_oid()? == TIMESTAMPTZOID && column.is_generated();
        is_time.then(|| with_default(column, Self::in_expression))??
    }

    fn in_expression(mut expression: Expression) -> Option<Self> {
        // A time has whole milliseconds, so a precision of three digits or more keeps it as it is.
        if expression.result_typmod() >= 3 {
            expression = expression.cast_operand()?;
        }
        let (function, arguments) = expression.call()?;
        let id = arguments.first().filter(|id| id.result_type() == INT8OID)?;
        let Shape::Column(id) = id.shape() else { return None };
        let layout = arguments.get(1).map_or(Some(TWITTER), |it| constant_layout(*it)?.ok())?;
        own::is_supported_by(function, c"time_support").then_some(Self {
            function,
            id: id.number,
            layout,
        })
    }

    /// Whether a descendant generates its copy of `time` in the same way, which it need not.
    fn holds_in(self, descendant: Oid, time: TableColumn) -> bool {
        let id = TableColumn { number: self.id, ..time }.namesake_in(descendant);
        let same = id.map(|id| Self { id: id.number, ..self });
        same.is_some() && time.namesake_in(descendant).and_then(Self::of) == same
    }
}
