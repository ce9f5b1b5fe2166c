//! Refuses a statement that would read a column's IDs in the wrong layout because none was given,
//! or that compares a watermark with a column which it does not cover.
//!
//! A layout that is left out defaults to `snowflake_id.default_layout()`. The planner asks that
//! function's support function to simplify it, which loads the library if need be, and starts this
//! check. The planner puts a simplified expression in its tree only afterwards, so at the first such
//! request the tree still has every call as it was written. Other statements never come here.

use std::collections::HashMap;

use pgrx::pg_sys::{INT8OID, INTERNALOID, Oid};
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;

use super::origins::{Bodies, Origin, Value};
use crate::catalog;
use crate::pg::catalog::{TableColumn, relation_name};
use crate::pg::expression::Expression;
use crate::pg::function::Function;
use crate::pg::query::{Query, Task};
use crate::pg::query_tree::QueryTree;
use crate::pg::{planning, restore};

/// Checks the statement that a query is a part of. It gives `false` if the planner has shown only a
/// piece of it: a `LATERAL` subquery that it is about to merge with the rest, and then simplifies again.
pub fn run(query: Query) -> Result<bool> {
    // A dump may hold such a statement as a materialized view, and must still be restored.
    if restore::is_refreshing_a_view() {
        return Ok(true);
    }
    let statement = query.levels().last().unwrap_or(query);
    let is_whole = check_once(statement)?;
    // A subquery is planned from a copy, which gains the virtual columns that it reads.
    check_once(query)?;
    Ok(is_whole)
}

/// Checks an expression that is stored with a table, such as a generated column's.
pub fn run_on_stored(expression: Expression, table: Oid) -> Result<()> {
    let value = Value::of_query(QueryTree::around(expression, table), Bodies::Skip);
    Check::new(None).walk(value).map(|_| ())
}

/// Checks a level with all its subqueries, and again only if the planner has added relations to it.
fn check_once(query: Query) -> Result<bool> {
    let task = Task::Check(query.tree().relation_count());
    if query.has_done(task) {
        return Ok(true);
    }
    let is_whole = Check::new(Some(query)).walk(Value::of_query(query.tree(), Bodies::Read))?;
    if is_whole || query.levels().count() > 1 {
        query.mark_done(task);
    }
    Ok(is_whole)
}

struct Check<'a> {
    /// The query whose plan depends on the outcome.
    query: Option<Query<'a>>,
    default_layout: Option<Function>,
    watermark_support: Option<Function>,
    /// For each column so far, a layout that it holds other than the default one.
    other_layouts: HashMap<TableColumn, Option<Layout>>,
}

impl<'a> Check<'a> {
    fn new(query: Option<Query<'a>>) -> Self {
        Self {
            query,
            default_layout: Function::helper(c"default_layout", &[]),
            watermark_support: Function::helper(c"watermark_support", &[INTERNALOID]),
            other_layouts: HashMap::new(),
        }
    }

    /// Checks a query and all that is in it. It gives `false` if that reads columns of a query outside.
    fn walk(mut self, query: Value<'a>) -> Result<bool> {
        let (mut pending, mut is_whole) = (vec![query], true);
        while let Some(value) = pending.pop() {
            is_whole &= !value.is_out_of_sight();
            self.reading(&value)?;
            for (left, right) in value.expression.operand_pairs() {
                self.comparison(&value.beside(left).origins(), &value.beside(right).origins())?;
            }
            pending.extend(value.parts());
        }
        Ok(is_whole)
    }

    /// The function and its first argument, if this is a call whose layout was left out.
    fn without_layout(&self, call: Expression<'a>) -> Option<(Function, Expression<'a>)> {
        let (function, _) = call.call().filter(|(function, _)| !function.is_built_in())?;
        let arguments = call.all_arguments()?;
        let (last, _) = arguments.last()?.call()?;
        (Some(last) == self.default_layout).then(|| (function, arguments[0]))
    }

    /// Checks a call of a function that takes an ID first, such as `snowflake_timestamp`.
    fn reading(&mut self, value: &Value<'a>) -> Result<()> {
        match self.without_layout(value.expression) {
            Some((function, id)) if id.result_type() == INT8OID => {
                columns(&value.beside(id).origins())
                    .try_for_each(|it| self.require_default(it, function))
            }
            _ => Ok(()),
        }
    }

    /// Checks the columns on each side against the calls on the other that make an ID or a bound.
    fn comparison(&mut self, left: &[Origin<'a>], right: &[Origin<'a>]) -> Result<()> {
        for (one, other) in [(left, right), (right, left)] {
            for call in calls(one).filter(|call| call.result_type() == INT8OID) {
                if let Some((function, _)) = self.without_layout(call) {
                    columns(other).try_for_each(|column| self.require_default(column, function))?;
                }
                if self.is_watermark(call) {
                    columns(other).try_for_each(require_local_writers)?;
                }
            }
        }
        Ok(())
    }

    fn is_watermark(&self, call: Expression) -> bool {
        let support = call.call().and_then(|(function, _)| function.support());
        support.is_some() && support == self.watermark_support
    }

    fn require_default(&mut self, column: TableColumn, function: Function) -> Result<()> {
        let query = self.query;
        let other = self.other_layouts.entry(column).or_insert_with(|| {
            let layouts = catalog::column_layouts(column, |table| {
                query.iter().for_each(|query| query.depend_on_table(table))
            });
            layouts.into_iter().find(|layout| *layout != TWITTER)
        });
        other.map_or(Ok(()), |layout| Err(forgotten(column, layout, function)))
    }
}

fn columns(origins: &[Origin]) -> impl Iterator<Item = TableColumn> {
    origins.iter().filter_map(|origin| match origin {
        Origin::Column { column, .. } => Some(*column),
        Origin::Call(_) => None,
    })
}

fn calls<'a>(origins: &[Origin<'a>]) -> impl Iterator<Item = Expression<'a>> {
    origins.iter().filter_map(|origin| match origin {
        Origin::Call(call) => Some(*call),
        Origin::Column { .. } => None,
    })
}

fn forgotten(column: TableColumn, layout: Layout, function: Function) -> Error {
    let function = function.name().unwrap_or_default();
    let function = function.to_string_lossy();
    Kind::BadArgument.error(
        format!(
            "column {} holds IDs in layout \"{layout}\", but {function}() was called without a layout",
            column.qualified_name()
        ),
        format!(
            "Pass layout => '{layout}' to {function}(), in the statement or in the view or function \
             that calls it. Without a layout it uses 'twitter', which gives wrong times for this column."
        ),
    )
}

fn require_local_writers(column: TableColumn) -> Result<()> {
    planning::replan_when_subscriptions_change();
    if !catalog::is_subscribed(column.table) {
        return Ok(());
    }
    Err(Kind::Refused.error(
        format!(
            "the watermark does not cover table {}, which a subscription writes",
            relation_name(column.table)
        ),
        "Its IDs are drawn on the publisher, and can arrive here late. Poll the publisher.",
    ))
}
