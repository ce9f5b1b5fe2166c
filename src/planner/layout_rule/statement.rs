//! Judges the bare calls of a whole statement.
//!
//! The planner shows a call without its surroundings, so the statement's tree is searched instead. It
//! puts a simplified expression in that tree only afterwards, so the tree still has the call. If all
//! the calls of a function there are right, then so is the one that the planner shows.

use std::collections::HashMap;

use snowflake_id_core::error::Result;

use super::call::{BareCall, Verdict};
use crate::pg::function::Function;
use crate::pg::per_query::PerQuery;
use crate::pg::query::Query;
use crate::pg::query_tree::QueryTree;
use crate::planner::origins::{Origin, Value};

/// What a statement's tree holds.
struct Survey {
    /// For each function, how many bare calls of it there are, unless one is not known to be right.
    right_calls: HashMap<Function, Option<usize>>,
    /// It calls a user's function, from which the planner may take bare calls that are not in the tree.
    may_grow: bool,
    /// It is only a piece of a statement: a `LATERAL` subquery that the planner is about to merge with
    /// the rest, and then simplifies again.
    is_piece: bool,
}

/// Whether the statement shows that a call is right, or `None` if the planner will ask again.
pub fn covers(statement: Query, call: &BareCall) -> Result<Option<bool>> {
    static SURVEYS: PerQuery<Result<Survey>> = PerQuery::new();
    SURVEYS.with(
        statement,
        || Survey::of(statement),
        |survey| Ok(survey.as_mut().map_err(|error| error.clone())?.covers(call)),
    )
}

impl Survey {
    fn of(statement: Query) -> Result<Self> {
        let (tree, mut right_calls, mut has_bound) = (statement.tree(), HashMap::new(), false);
        for (call, verdict) in judge_all(tree)? {
            has_bound |= call.id().is_none();
            let count = right_calls.entry(call.function).or_insert(Some(0));
            *count = count.filter(|_| verdict == Verdict::Right).map(|count| count + 1);
        }
        let parts = || Value::of_query(tree).all_parts();
        let is_piece = parts().any(|part| part.is_out_of_sight());
        let may_expand = |function: Function| {
            !function.is_built_in() && function.support().is_none() && function.may_expand()
        };
        let expanding: Vec<_> = parts()
            .map(|it| it.expression)
            .filter(|it| it.function().is_some_and(may_expand))
            .collect();
        // A bound from a function's body could pass for one of the tree's that the planner discards.
        // Simplified alone, such a function shows that bound outside any query, where it is refused.
        if has_bound && !is_piece {
            expanding.iter().for_each(|call| _ = statement.builder().simplified(*call));
        }
        Ok(Self { right_calls, may_grow: !expanding.is_empty(), is_piece })
    }

    fn covers(&mut self, call: &BareCall) -> Option<bool> {
        if self.is_piece {
            return None;
        }
        let Some(Some(count)) = self.right_calls.get_mut(&call.function) else {
            return Some(false);
        };
        if !self.may_grow {
            return Some(true);
        }
        // A call from a function's body then makes one too many. That proves nothing for those that
        // read an ID, which are often in a view's column that the planner leaves out.
        let is_one_of_them = call.id().is_none() && *count > 0;
        *count = count.saturating_sub(1);
        Some(is_one_of_them)
    }
}

/// Each bare call in a tree, with its verdict. A bound is right if it is used, and every use is right.
pub fn judge_all(tree: QueryTree) -> Result<Vec<(BareCall, Verdict)>> {
    let (mut judged, mut bounds) = (Vec::new(), HashMap::new());
    for part in Value::of_query(tree).all_parts() {
        let Some(call) = BareCall::parse(part.expression) else { continue };
        if let Some(id) = call.id() {
            let verdict = call.judge(&part.beside(id).origins())?;
            judged.push((call, verdict));
        } else {
            bounds.insert(part.expression.address(), (call, None));
        }
    }
    for (used, with) in if bounds.is_empty() { Vec::new() } else { uses(tree) } {
        for origin in used {
            if let Origin::Call(call) = origin
                && let Some((call, verdict)) = bounds.get_mut(&call.address())
            {
                *verdict = Some(call.judge(&with)?).max(*verdict);
            }
        }
    }
    let bounds = bounds.into_values().map(|(call, it)| (call, it.unwrap_or(Verdict::Unknown)));
    Ok(judged.into_iter().chain(bounds).collect())
}

/// The origins of each value that the tree uses, and of what that is compared with or stored in. For
/// any other use, the second list is empty.
fn uses(tree: QueryTree) -> Vec<(Vec<Origin>, Vec<Origin>)> {
    let whole = Value::of_query(tree);
    let returned = tree.results().into_iter().map(|it| (whole.beside(it).origins(), Vec::new()));
    let mut uses: Vec<_> = returned.collect();
    for part in whole.clone().all_parts().filter(|part| !part.passes_on()) {
        let comparisons = part.comparisons();
        let operands = match part.expression.as_query() {
            Some(query) => query.stored_values().into_iter().map(|it| part.beside(it)).collect(),
            None if comparisons.is_empty() => part.parts(),
            None => Vec::new(),
        };
        uses.extend(operands.iter().map(|it| (it.origins(), Vec::from_iter(it.destination()))));
        for [left, right] in comparisons {
            uses.extend([(left.clone(), right.clone()), (right, left)]);
        }
    }
    uses
}
