//! Decides whether a table is better searched by ID than by time.
//!
//! A rewritten condition no longer mentions `snowflake_timestamp`. So it is a loss wherever the
//! planner would have used an index, a partition key or a constraint that is built on that function.

use std::ffi::CStr;

use pgrx::pg_sys::{AttrNumber, BOOLOID, RELKIND_COMPOSITE_TYPE};
use snowflake_id_core::layout::Layout;

use super::call::TimeCall;
use crate::pg::catalog::{TableColumn, check_count, descendants, may_have_children, relation_kind};
use crate::pg::expression::{Expression, Shape};
use crate::pg::planning::excludes_by_constraints;
use crate::pg::query::Query;
use crate::pg::query_tree::Input;
use crate::pg::table::{Key, Table};
use crate::planner::origins::{Origin, Value};

/// What tables can be searched by. Of several findings, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum KeyedBy {
    Neither,
    Id,
    Time,
}

/// The answers so far for one relation, so that many conditions cost one look at its tables.
#[derive(Default)]
pub struct TimeKeys(Vec<((AttrNumber, Layout, bool), bool)>);

impl TimeKeys {
    /// Whether something is keyed by the call's column, and nothing by the call itself.
    pub fn prefer_ids<'a>(&mut self, query: Query<'a>, call: &TimeCall<'a>) -> bool {
        let question = (call.column.number, call.layout, call.stored_in.is_some());
        if let Some((_, answer)) = self.0.iter().find(|(asked, _)| *asked == question) {
            return *answer;
        }
        let input = query.tree().input(call.column.relation, call.column.number);
        let in_union = !matches!(input, Some(Input::Table { .. }));
        let origins = Value::of_query(query.tree()).beside(call.id).origins();
        let findings = origins.into_iter().filter_map(|origin| match origin {
            Origin::Column { column, with_descendants } => {
                examine_tree(column, call, with_descendants, in_union)
            }
            Origin::Call(_) | Origin::Unknown => None,
        });
        let answer = findings.max() == Some(KeyedBy::Id);
        self.0.push((question, answer));
        answer
    }
}

fn examine_tree(
    column: TableColumn,
    call: &TimeCall,
    with_descendants: bool,
    in_union: bool,
) -> Option<KeyedBy> {
    let name = column.name().filter(|_| relation_kind(column.table) != RELKIND_COMPOSITE_TYPE)?;
    let stored_in = call.stored_in.and_then(TableColumn::name);
    let search = Search { column: &name, layout: call.layout, stored_in: stored_in.as_deref() };
    let has_members = with_descendants && may_have_children(column.table);
    let (is_partitioned, indexes, partitioning, checks) = Table::with(column.table, |table| {
        (
            table.is_partitioned(),
            search.in_keys(table, table.indexes()),
            search.in_keys(table, [table.partition_key()]),
            search.in_checks(table, in_union || has_members),
        )
    });
    let own = indexes.max(partitioning).max(checks);
    if !has_members || own == KeyedBy::Time {
        return Some(own);
    }
    // Opening a partition costs time and a lock, even if it will be pruned. Each has its parent's
    // indexes, so if those serve, only a constraint of its own can do better, and not even that if
    // the partitions are pruned by ID.
    if is_partitioned && indexes == KeyedBy::Id {
        if partitioning == KeyedBy::Id {
            return Some(own);
        }
        let inherited = check_count(column.table);
        let special =
            descendants(column.table).into_iter().filter(|it| check_count(*it) > inherited);
        let findings = special.map(|it| Table::with(it, |child| search.in_checks(child, true)));
        return Some(findings.fold(own, KeyedBy::max));
    }
    let examine = |child: &Table| {
        let keys = child.indexes().into_iter().chain([child.partition_key()]);
        search.in_keys(child, keys).max(search.in_checks(child, true))
    };
    let findings = descendants(column.table).into_iter().map(|child| Table::with(child, examine));
    Some(findings.fold(own, KeyedBy::max))
}

/// A column, by the name that it has in a table and in all its descendants, and a layout.
struct Search<'a> {
    column: &'a CStr,
    layout: Layout,
    /// The generated column that the condition reads the time from, if it does.
    stored_in: Option<&'a CStr>,
}

impl Search<'_> {
    fn in_keys<'a>(&self, table: &Table, keys: impl IntoIterator<Item = Key<'a>>) -> KeyedBy {
        let column = table.column_number(self.column);
        let stored_in = self.stored_in.map(|name| table.column_number(name));
        let findings = keys.into_iter().map(|key| {
            if stored_in.is_some_and(|time| key.columns.contains(&time))
                || key.expressions.iter().any(|it| self.uses_time(*it, column, stored_in))
            {
                KeyedBy::Time
            } else if key.columns.contains(&column) {
                KeyedBy::Id
            } else {
                KeyedBy::Neither
            }
        });
        findings.fold(KeyedBy::Neither, KeyedBy::max)
    }

    fn in_checks(&self, table: &Table, is_member: bool) -> KeyedBy {
        let expressions =
            if excludes_by_constraints(is_member) { table.checks() } else { Vec::new() };
        self.in_keys(table, [Key { columns: Vec::new(), expressions }])
    }

    /// Whether an expression is the time of the column, or a condition on that time.
    fn uses_time(&self, node: Expression, id: AttrNumber, stored_in: Option<AttrNumber>) -> bool {
        match (TimeCall::parse(node), node.shape()) {
            (Some(call), _) if stored_in.is_none() => {
                call.column.number == id && call.layout == self.layout
            }
            (_, Shape::Column(column)) => Some(column.number) == stored_in,
            _ => {
                node.has_base_type(&[BOOLOID])
                    && node.children().into_iter().any(|part| self.uses_time(part, id, stored_in))
            }
        }
    }
}
