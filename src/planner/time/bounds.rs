//! Decides whether the time in a condition may be computed earlier than it was written.
//!
//! An index scan computes its bounds before it reads a row, and so before any condition that was
//! meant to guard them, as `kind = 'since'` guards `value::timestamptz`. A time that depends on what
//! such a guard tests is therefore moved only if it can't fail, short of the ends of the calendar.

use pgrx::pg_sys::{DATEOID, INTERVALOID, TIMESTAMPOID, TIMESTAMPTZOID};

use super::call::TimeCall;
use crate::pg::expression::{Expression, Flow, Parameter, Shape};
use crate::pg::query::Query;

/// Where a condition stands. `AND` and `OR` inside an `OR` are evaluated from left to right, while
/// the conditions at the top of a clause have no order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Top,
    UnderOr,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Risk {
    /// It has one value for the whole statement, and no guard can change whether it fails.
    Fixed,
    /// It varies, but can't fail.
    Harmless,
    MayFail,
}

pub fn may_move<'a>(query: Query<'a>, time: Expression<'a>, position: Position) -> bool {
    time.is_repeatable() && risk(query, time, position) != Risk::MayFail
}

fn risk<'a>(query: Query<'a>, expression: Expression<'a>, position: Position) -> Risk {
    // At the top, a guard that reads only the statement's parameters runs before the scan starts.
    let for_statement = |under_or| if position == Position::Top { Risk::Fixed } else { under_or };
    match expression.flow() {
        Flow::Parameter(Parameter::Argument(_)) => return for_statement(Risk::Harmless),
        Flow::Parameter(Parameter::Internal(number)) if query.is_subquery_result(number) => {
            return for_statement(Risk::MayFail);
        }
        Flow::Parameter(_) | Flow::Variable { .. } => return Risk::Harmless,
        _ => {}
    }
    // Only an ID outside its layout makes this fail, and joins by time depend on moving it.
    if position == Position::Top && TimeCall::parse(expression).is_some() {
        return Risk::Harmless;
    }
    let operands = expression.children().into_iter().map(|it| match risk(query, it, position) {
        Risk::Harmless if !(is_time_arithmetic(expression) && is_time(it)) => Risk::MayFail,
        risk => risk,
    });
    operands.max().unwrap_or(Risk::Fixed)
}

/// Whether the top node makes a time by a sum, a choice, a cast or one of PostgreSQL's functions.
fn is_time_arithmetic(expression: Expression) -> bool {
    let is_plain = match (expression.shape(), expression.flow()) {
        (Shape::Call(function, _), _) => function.is_built_in(),
        (_, Flow::OneOf(_)) => !expression.checks_a_domain(),
        _ => expression.summands().is_some(),
    };
    is_plain && is_time(expression)
}

fn is_time(expression: Expression) -> bool {
    expression.has_base_type(&[TIMESTAMPTZOID, TIMESTAMPOID, DATEOID, INTERVALOID])
}
