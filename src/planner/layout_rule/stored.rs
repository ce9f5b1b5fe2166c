//! Judges a bare call that belongs to no query.
//!
//! It may be in an index, a constraint or a generated column, which was judged when it was made, and
//! must not start to fail because of another table. Or it may be an argument of `CALL` or `EXECUTE`,
//! or a partition's bound. The planner does not say which, so the catalogs are searched for its like.

use std::ffi::CStr;

use pgrx::pg_sys::{self, CommandTag, Oid};

use super::call::{BareCall, Verdict};
use super::statement::judge_all;
use crate::catalog::memo::Memo;
use crate::pg::catalog::{self, CatalogIndex, Row};
use crate::pg::expression::{Builder, Expression};
use crate::pg::function::Function;
use crate::pg::query_tree::QueryTree;
use crate::pg::server;

/// Where a table's expressions are: the catalog that `pg_depend` names, the one that has them, and
/// the columns of that with the table and with the expression.
const PLACES: [(Oid, CatalogIndex, &CStr, &CStr); 6] = [
    (pg_sys::AttrDefaultRelationId, catalog::DEFAULT, c"adrelid", c"adbin"),
    (pg_sys::ConstraintRelationId, catalog::CONSTRAINT, c"conrelid", c"conbin"),
    (pg_sys::RelationRelationId, catalog::INDEX, c"indrelid", c"indexprs"),
    (pg_sys::RelationRelationId, catalog::INDEX, c"indrelid", c"indpred"),
    (pg_sys::RelationRelationId, catalog::PARTITION_KEY, c"partrelid", c"partexprs"),
    (pg_sys::TriggerRelationId, catalog::TRIGGER, c"tgrelid", c"tgqual"),
];

/// `value_can_tell` says whether a check of the ID's value could take the place of this trust.
pub fn is_trusted(call: &BareCall, value_can_tell: bool) -> bool {
    match call.id() {
        Some(id) => id.reads_a_row() && (!value_can_tell || are_all_judged(call.function)),
        None if call.arguments.iter().any(|argument| argument.reads_a_row()) => true,
        // An index's condition is planned before it is stored, and is judged when the command ends.
        None => server::running(CommandTag::CMDTAG_CREATE_INDEX) || is_stored(call),
    }
}

/// Whether the tables' expressions have bare calls of a function, all on columns of a known layout.
fn are_all_judged(function: Function) -> bool {
    static MEMO: Memo<Function, bool> = Memo::new();
    let is_judged = |row: &Row, table, column| {
        // A partition has copies of its parent's.
        let expression = (!catalog::is_partition(table)).then(|| row.expression(column))??;
        // One that is known to be wrong is from before the rule, and the update has named it.
        let Ok(calls) = judge_all(QueryTree::around(expression, table, row.memory)) else {
            return Some(true);
        };
        let verdicts = calls.into_iter().filter(|(call, _)| call.function == function);
        verdicts.map(|(_, verdict)| verdict).max().map(|worst| worst == Verdict::Right)
    };
    MEMO.get(function, || expressions_with(function, is_judged).min() == Some(true))
}

/// Whether a table's expression has a bare call with the same arguments, which read no row.
fn is_stored(call: &BareCall) -> bool {
    // A definition is planned from its text only by the command that stores it.
    let is_from_text = call.arguments.iter().any(|argument| argument.is_from_text());
    let has_it = |row: &Row, _, column| {
        // The planner has simplified this call's arguments. Simplifying a stored one would run its
        // owner's functions with this role's rights, so one that calls any is taken to be equal.
        let is_same = |(stored, own): (&Expression, &Expression)| {
            let mut functions = stored.all_nodes().filter_map(Expression::function);
            !stored.reads_a_row()
                && (!functions.all(Function::is_built_in)
                    || Builder(row.memory).simplified(*stored).equals(*own))
        };
        let is_alike = |stored: BareCall| {
            stored.function == call.function
                && stored.arguments.iter().zip(&call.arguments).all(is_same)
        };
        let expression = (!is_from_text || row.is_new()).then(|| row.expression(column))??;
        Some(expression.all_nodes().filter_map(BareCall::parse).any(is_alike))
    };
    expressions_with(call.function, has_it).any(|found| found)
}

/// What `read` makes of each expression that uses a function. It gets a row, its table and its column.
fn expressions_with<T>(
    function: Function,
    read: impl Fn(&Row, Oid, &'static CStr) -> Option<T> + Copy,
) -> impl Iterator<Item = T> {
    catalog::users_of(function).into_iter().flat_map(move |(class, oid)| {
        PLACES.into_iter().filter(move |place| place.0 == class).flat_map(
            move |(_, index, table, column)| {
                index.rows(oid, |row| read(row, row.oid(table)?, column))
            },
        )
    })
}
