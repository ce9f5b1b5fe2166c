//! Decides whether a table is better searched by ID than by time.
//!
//! A rewritten condition no longer mentions `snowflake_timestamp`. So it is a loss wherever an
//! index, a partition key or a constraint is built on that function.

use std::ffi::CStr;

use pgrx::pg_sys::AttrNumber;
use snowflake_id_core::layout::Layout;

use super::time_call::TimeCall;
use crate::sys::expression::{Expression, Shape};
use crate::sys::query::{Query, Source};
use crate::sys::table::{Key, Table};

/// What tables can be searched by. Of several findings, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum KeyedBy {
    Neither,
    Id,
    Time,
}

/// The answers so far for one relation, so that many conditions cost one look at its tables.
#[derive(Default)]
pub struct TimeKeys(Vec<((AttrNumber, Layout), bool)>);

impl TimeKeys {
    /// Whether something is keyed by the call's column, and nothing by the call itself.
    pub fn prefer_ids(&mut self, query: &Query, call: &TimeCall) -> bool {
        let question = (call.column.number, call.layout);
        if let Some((_, answer)) = self.0.iter().find(|(asked, _)| *asked == question) {
            return *answer;
        }
        let sources = query.sources(call.column);
        let keyed_by = sources.iter().map(|source| examine_tree(source, call.layout)).max();
        let answer = keyed_by == Some(KeyedBy::Id);
        self.0.push((question, answer));
        answer
    }
}

fn examine_tree(source: &Source, layout: Layout) -> KeyedBy {
    let table = Table::open(source.table);
    let name = table.column_name(source.column);
    let indexes = examine(&table, &name, layout, table.indexes());
    let own = indexes.max(examine(&table, &name, layout, [table.partition_key()]));
    // Every partition has its parent's indexes. If those settle it, the partitions are not opened,
    // which would cost time and a lock for each, even for those that will be pruned.
    if !source.with_descendants || table.is_partitioned() && indexes != KeyedBy::Neither {
        return own;
    }
    let findings = table.descendants().map(|child| {
        let mut keys = child.indexes();
        keys.push(child.partition_key());
        // The children of plain inheritance are pruned by their constraints.
        if !table.is_partitioned() {
            keys.push(Key { columns: Vec::new(), expressions: child.checks() });
        }
        examine(&child, &name, layout, keys)
    });
    findings.fold(own, KeyedBy::max)
}

fn examine<'a>(
    table: &Table,
    column: &CStr,
    layout: Layout,
    keys: impl IntoIterator<Item = Key<'a>>,
) -> KeyedBy {
    let column = table.column_number(column);
    let findings = keys.into_iter().map(|key| {
        if key.expressions.iter().any(|expression| uses_time(*expression, column, layout)) {
            KeyedBy::Time
        } else if key.columns.contains(&column) {
            KeyedBy::Id
        } else {
            KeyedBy::Neither
        }
    });
    findings.fold(KeyedBy::Neither, KeyedBy::max)
}

/// Whether an expression is the time of a column, or a condition on that time.
fn uses_time(expression: Expression, column: AttrNumber, layout: Layout) -> bool {
    match expression.shape() {
        Shape::And(parts) | Shape::Or(parts) | Shape::Operator(_, parts) => {
            parts.into_iter().any(|part| uses_time(part, column, layout))
        }
        _ => TimeCall::parse(expression)
            .is_some_and(|call| call.column.number == column && call.layout == layout),
    }
}
