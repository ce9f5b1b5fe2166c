//! Turns conditions on `snowflake_timestamp(id)`, or on a column that stores it, into conditions
//! on `id`.
//!
//! `snowflake_timestamp(id) > t` becomes `id >= lowest_id(t)`, which can use the key's index, prune
//! partitions, and be estimated from the key's statistics. The old condition is removed, or the
//! planner would count its selectivity on top.
//!
//! The new condition is true for exactly the rows for which the old one was. One can be null where
//! the other is false, so only conditions under `AND` and `OR` are replaced, where the two act alike.
//! An ID that is outside its layout, for which the old condition raised an error, does not match.

use pgrx::pg_sys::{Index, TIMESTAMPTZOID};
use snowflake_id_core::layout::ranges::Sign;

use super::bounds::{self, Position};
use super::call::TimeCall;
use super::keys::TimeKeys;
use crate::pg::expression::{Builder, Comparison, Expression, Shape};
use crate::pg::query::{Conditions, Query};
use crate::{own, settings};

/// Rewrites the conditions on the times of one relation's IDs.
pub fn rewrite<'a>(query: Query<'a>, relation: Index, clauses: Vec<Conditions<'a>>) {
    if !settings::time_conditions() {
        return;
    }
    let mut rewriter =
        Rewriter { query, build: query.builder(), relation, keys: TimeKeys::default() };
    for clause in clauses {
        if let Some(conditions) = rewriter.rewrite_all(&clause.get(), 0) {
            clause.set(&conditions);
            // The rewrite was subject to this role's right to call the old and the new functions.
            query.depend_on_role();
        }
    }
}

/// How many `OR`s may lie above a condition that is rewritten. The planner's own search for index
/// scans takes more than linear time and memory in that number, so deeper conditions stay as they are.
const DEEPEST_OR: u8 = 8;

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
    /// Where the first of them stood.
    place: usize,
}

struct Rewriter<'a> {
    query: Query<'a>,
    build: Builder<'a>,
    relation: Index,
    keys: TimeKeys,
}

impl<'a> Rewriter<'a> {
    /// Replacements for conditions that are joined by `AND` and lie under `depth` `OR`s, or `None` to
    /// leave them as they are. They keep their order, since one may guard the next.
    fn rewrite_all(
        &mut self,
        conditions: &[Expression<'a>],
        depth: u8,
    ) -> Option<Vec<Expression<'a>>> {
        let position = if depth == 0 { Position::Top } else { Position::UnderOr };
        let mut replacements: Vec<_> =
            conditions.iter().map(|condition| vec![*condition]).collect();
        let (mut new, mut ranges) = (Vec::new(), Vec::<TimeRange>::new());
        for (place, &condition) in conditions.iter().enumerate() {
            if let Some((call, bound)) = self.parse(condition, position) {
                replacements[place].clear();
                match ranges.iter_mut().find(|range| range.call.same_as(&call)) {
                    Some(range) => range.bounds.push(bound),
                    None => ranges.push(TimeRange { call, bounds: vec![bound], place }),
                }
            } else if let Some(rewritten) = self.rewrite_or(condition, depth + 1) {
                new.push((place, rewritten));
            }
        }
        for range in ranges {
            new.push((range.place, self.id_condition(&range, position)?));
        }
        // Simplifying copies all that lies below, so it is done once, at the top.
        for &(place, condition) in &new {
            replacements[place] =
                if depth == 0 { self.query.simplify(condition) } else { vec![condition] };
        }
        (!new.is_empty()).then(|| replacements.concat())
    }

    /// A replacement for an `OR` with time conditions among its alternatives.
    fn rewrite_or(&mut self, condition: Expression<'a>, depth: u8) -> Option<Expression<'a>> {
        let Shape::Or(mut alternatives) = condition.shape() else { return None };
        if depth > DEEPEST_OR {
            return None;
        }
        let mut changed = false;
        for alternative in &mut alternatives {
            let rewritten = match alternative.shape() {
                Shape::And(conditions) => self.rewrite_all(&conditions, depth),
                _ => self.rewrite_all(&[*alternative], depth),
            };
            if let Some(conditions) = rewritten {
                (*alternative, changed) = (self.build.and(&conditions), true);
            }
        }
        changed.then(|| self.build.or(&alternatives))
    }

    /// The parts of a time condition on this relation, if it can and should be rewritten.
    fn parse(
        &mut self,
        condition: Expression<'a>,
        position: Position,
    ) -> Option<(TimeCall<'a>, Bound<'a>)> {
        let Shape::Operator(operator, operands) = condition.shape() else { return None };
        let [left, right] = operands[..] else { return None };
        let own_call = |side| {
            let call = TimeCall::parse(side).or_else(|| TimeCall::behind(self.query, side));
            call.filter(|call| call.column.relation == self.relation)
        };
        let (call, comparison, time) = match own_call(left) {
            Some(call) => (call, Comparison::of_times(operator)?, right),
            None => (own_call(right)?, Comparison::of_times(operator)?.commuted(), left),
        };

        // An equality with another table's column can drive a hash or merge join, and a range can't.
        let is_equijoin = comparison == Comparison::Equal && self.query.reads_any_relation(time);
        if is_equijoin
            || self.query.reads_relation(time, self.relation)
            || !bounds::may_move(self.query, time, position)
            || !call.function.may_execute()
            || !self.keys.prefer_ids(self.query, &call)
        {
            return None;
        }
        let time = match time.result_type() {
            TIMESTAMPTZOID => time,
            _ => own::call(self.build, c"comparable_time", &[time])?,
        };
        Some((call, Bound { comparison, time }))
    }

    /// The condition that an ID is in the range: among the non-negative IDs, or else among the
    /// negative ones, if its layout has any.
    fn id_condition(&self, range: &TimeRange<'a>, position: Position) -> Option<Expression<'a>> {
        let mut alternatives = Vec::new();
        for sign in [Sign::NonNegative, Sign::Negative] {
            if range.call.layout.timed_ids(sign).is_some() {
                let mut conditions = self.bound_conditions(range, sign, position)?;
                conditions.extend(self.edge_condition(range, sign));
                alternatives.push(self.build.and(&conditions));
            }
        }
        Some(self.build.or(&alternatives))
    }

    /// The conditions that a range's bounds put on IDs of one sign, or `None` if this role may not
    /// call the functions that they need.
    fn bound_conditions(
        &self,
        range: &TimeRange<'a>,
        sign: Sign,
        position: Position,
    ) -> Option<Vec<Expression<'a>>> {
        let (build, call) = (self.build, &range.call);
        let lower = range.bounds.iter().filter(|bound| bound.is_lower());
        let upper = range.bounds.iter().filter(|bound| bound.is_upper());
        let lower = lower.map(|bound| (bound, Comparison::AtLeast, c"lowest_id"));
        let upper = upper.map(|bound| (bound, Comparison::AtMost, c"highest_id"));
        let mut conditions = Vec::new();
        for (bound, comparison, function) in lower.chain(upper) {
            let (inclusive, negative) =
                (build.boolean(bound.is_inclusive()), build.boolean(sign == Sign::Negative));
            let limit = own::call(
                build,
                function,
                &[bound.time, inclusive, call.layout_constant, negative],
            )?;
            conditions.push(build.compare_bigints(call.id, comparison, limit));
            // The limit is null if no ID qualifies. Under an OR, only false stops the conditions
            // that follow, as the old one did.
            if position == Position::UnderOr {
                conditions.push(build.is_not_null(limit));
            }
        }
        Some(conditions)
    }

    /// Where a range is open, the condition that ends it with the IDs of that sign that have a time.
    fn edge_condition(&self, range: &TimeRange<'a>, sign: Sign) -> Option<Expression<'a>> {
        let TimeCall { id, layout, .. } = range.call;
        let ids = layout.timed_ids(sign)?;
        let (comparison, limit) =
            if !range.bounds.iter().any(Bound::is_lower) && *ids.start() > i64::MIN {
                (Comparison::AtLeast, *ids.start())
            } else if !range.bounds.iter().any(Bound::is_upper) && *ids.end() < i64::MAX {
                (Comparison::AtMost, *ids.end())
            } else {
                return None;
            };
        let edge = self.build.compare_bigints(id, comparison, self.build.bigint(limit));
        // The planner takes a pair of bounds with an unknown value for a narrow range, where one
        // alone is a third of the rows. IS TRUE hides the edge from that guess, and from the index.
        // The index needs it only if there are IDs of the other sign to stop at.
        let hide = layout.timed_ids(Sign::Negative).is_none()
            && !range.bounds.iter().all(|bound| self.query.can_estimate(bound.time));
        Some(if hide { self.build.is_true(edge) } else { edge })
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
