//! Turns conditions on `snowflake_timestamp(id)` into conditions on `id`.
//!
//! `snowflake_timestamp(id) > t` becomes `id >= lowest_id(t)`, which can use the key's index, prune
//! partitions, and be estimated from the key's statistics. The old condition is removed, or the
//! planner would count its selectivity on top.
//!
//! The new condition is true for exactly the rows for which the old one was. It can be null where
//! that was false, so only conditions under `AND` and `OR` are replaced, where the two act alike.
//! An ID that is outside its layout, for which the old condition raised an error, does not match.

use pgrx::pg_sys::{Index, TIMESTAMPTZOID};
use snowflake_id_core::layout::ranges::Sign;

use super::time_call::TimeCall;
use super::time_keys::TimeKeys;
use crate::settings;
use crate::sys::expression::{Comparison, Expression, Shape};
use crate::sys::query::{Conditions, Query};

/// Rewrites the conditions on the times of one relation's IDs.
pub fn rewrite(query: &Query, relation: Index, clauses: Vec<Conditions>) {
    if !settings::time_conditions() {
        return;
    }
    let mut rewriter = Rewriter { query, relation, keys: TimeKeys::default() };
    for clause in clauses {
        if let Some(conditions) = rewriter.rewrite_all(&clause.get()) {
            clause.set(&conditions);
            // The rewrite was subject to this role's right to call the old and the new functions.
            query.depend_on_role();
        }
    }
}

/// The right side of `snowflake_timestamp(id) > time`, or of another comparison.
#[derive(Clone, Copy)]
struct Bound<'a> {
    comparison: Comparison,
    time: Expression<'a>,
}

/// The conditions on one call that are joined by `AND`, such as the two halves of a `BETWEEN`.
struct TimeRange<'a> {
    call: TimeCall<'a>,
    bounds: Vec<Bound<'a>>,
}

struct Rewriter<'a> {
    query: &'a Query,
    relation: Index,
    keys: TimeKeys,
}

impl<'a> Rewriter<'a> {
    /// Replacements for conditions that are joined by `AND`, or `None` to leave them as they are.
    fn rewrite_all(&mut self, conditions: &[Expression<'a>]) -> Option<Vec<Expression<'a>>> {
        let (mut kept, mut new, mut ranges) = (Vec::new(), Vec::new(), Vec::<TimeRange>::new());
        for &condition in conditions {
            if let Some((call, bound)) = self.parse(condition) {
                match ranges.iter_mut().find(|range| range.call.same_as(&call)) {
                    Some(range) => range.bounds.push(bound),
                    None => ranges.push(TimeRange { call, bounds: vec![bound] }),
                }
            } else if let Some(rewritten) = self.rewrite_or(condition) {
                new.push(rewritten);
            } else {
                kept.push(condition);
            }
        }
        for range in ranges {
            new.push(self.id_condition(&range)?);
        }
        (!new.is_empty()).then(|| [self.query.simplify(Expression::and(&new)), kept].concat())
    }

    /// A replacement for an `OR` with time conditions among its alternatives.
    fn rewrite_or(&mut self, condition: Expression<'a>) -> Option<Expression<'a>> {
        let Shape::Or(mut alternatives) = condition.shape() else { return None };
        let mut changed = false;
        for alternative in &mut alternatives {
            let rewritten = match alternative.shape() {
                Shape::And(conditions) => self.rewrite_all(&conditions),
                _ => self.rewrite_all(&[*alternative]),
            };
            if let Some(conditions) = rewritten {
                (*alternative, changed) = (Expression::and(&conditions), true);
            }
        }
        changed.then(|| Expression::or(&alternatives))
    }

    /// The parts of a time condition on this relation, if it can and should be rewritten.
    fn parse(&mut self, condition: Expression<'a>) -> Option<(TimeCall<'a>, Bound<'a>)> {
        let Shape::Operator(operator, operands) = condition.shape() else { return None };
        let [left, right] = operands[..] else { return None };
        let own_call =
            |side| TimeCall::parse(side).filter(|call| call.column.relation == self.relation);
        let (call, comparison, time) = match own_call(left) {
            Some(call) => (call, Comparison::of_times(operator)?, right),
            None => (own_call(right)?, Comparison::of_times(operator)?.commuted(), left),
        };

        // An equality with another table's column can drive a hash or merge join, and a range can't.
        let is_equijoin = comparison == Comparison::Equal && self.query.reads_any_relation(time);
        if is_equijoin
            || self.query.reads_relation(time, self.relation)
            || !time.is_repeatable()
            || !call.function.may_execute()
            || !self.keys.prefer_ids(self.query, &call)
        {
            return None;
        }
        let time = match time.result_type() {
            TIMESTAMPTZOID => time,
            _ => Expression::helper_call(c"comparable_time", &[time])?,
        };
        Some((call, Bound { comparison, time }))
    }

    /// The condition that an ID is in the range: among the non-negative IDs, or else among the
    /// negative ones, if its layout has any.
    fn id_condition(&self, range: &TimeRange<'a>) -> Option<Expression<'a>> {
        let mut alternatives = Vec::new();
        for sign in [Sign::NonNegative, Sign::Negative] {
            if range.call.layout.decodable_ids(sign).is_some() {
                let conditions = [range.bound_conditions(sign)?, self.edge_conditions(range, sign)];
                alternatives.push(Expression::and(&conditions.concat()));
            }
        }
        Some(Expression::or(&alternatives))
    }

    /// Where a range is open, the conditions that end it with the layout's IDs of that sign.
    fn edge_conditions(&self, range: &TimeRange<'a>, sign: Sign) -> Vec<Expression<'a>> {
        let TimeCall { id, layout, .. } = range.call;
        let Some(ids) = layout.decodable_ids(sign) else { return Vec::new() };
        let edge = if !range.bounds.iter().any(Bound::is_lower) && *ids.start() > i64::MIN {
            Expression::compare_bigints(
                id,
                Comparison::AtLeast,
                Expression::bigint_constant(*ids.start()),
            )
        } else if !range.bounds.iter().any(Bound::is_upper) && *ids.end() < i64::MAX {
            Expression::compare_bigints(
                id,
                Comparison::AtMost,
                Expression::bigint_constant(*ids.end()),
            )
        } else {
            return Vec::new();
        };
        // The planner takes a pair of bounds with an unknown value for a narrow range, where one
        // alone is a third of the rows. IS TRUE hides the edge from that guess, and from the index.
        // The index needs it only if there are IDs of the other sign to stop at.
        let hide = layout.decodable_ids(Sign::Negative).is_none()
            && !range.bounds.iter().all(|bound| self.query.can_estimate(bound.time));
        vec![if hide { Expression::is_true(edge) } else { edge }]
    }
}

impl<'a> TimeRange<'a> {
    /// The conditions that its bounds put on IDs of one sign, or `None` if this role may not call
    /// the functions that they need.
    fn bound_conditions(&self, sign: Sign) -> Option<Vec<Expression<'a>>> {
        let negative = Expression::boolean_constant(sign == Sign::Negative);
        let condition = |bound: &Bound<'a>, comparison, function| {
            let inclusive = Expression::boolean_constant(bound.is_inclusive());
            let arguments = [bound.time, inclusive, self.call.layout_constant, negative];
            Some(Expression::compare_bigints(
                self.call.id,
                comparison,
                Expression::helper_call(function, &arguments)?,
            ))
        };
        let lower = self.bounds.iter().filter(|bound| bound.is_lower());
        let upper = self.bounds.iter().filter(|bound| bound.is_upper());
        lower
            .map(|bound| condition(bound, Comparison::AtLeast, c"lowest_id"))
            .chain(upper.map(|bound| condition(bound, Comparison::AtMost, c"highest_id")))
            .collect()
    }
}

impl Bound<'_> {
    fn is_lower(&self) -> bool {
        matches!(self.comparison, Comparison::Greater | Comparison::AtLeast | Comparison::Equal)
    }

    fn is_upper(&self) -> bool {
        matches!(self.comparison, Comparison::Less | Comparison::AtMost | Comparison::Equal)
    }

    fn is_inclusive(&self) -> bool {
        !matches!(self.comparison, Comparison::Less | Comparison::Greater)
    }
}
