//! Refuses to compare the watermark with a table that a subscription writes.

use snowflake_id_core::error::{Kind, Result};

use super::origins::{Origin, Value};
use crate::pg::catalog::relation_name;
use crate::pg::per_query::PerQuery;
use crate::pg::query::Query;
use crate::pg::{live_catalog, planning};
use crate::{catalog, own};

/// Checks a statement that calls the watermark, once.
pub fn refuse_comparison(query: Query) -> Result<()> {
    static CHECKED: PerQuery<Result<()>> = PerQuery::new();
    planning::replan_when_subscriptions_change();
    let statement = query.statement();
    CHECKED.with(statement, || check(statement), |outcome| outcome.clone())
}

fn check(statement: Query) -> Result<()> {
    if !live_catalog::has_subscribed_tables() {
        return Ok(());
    }
    let comparisons = Value::of_query(statement.tree()).all_parts().flat_map(|it| it.comparisons());
    let sides =
        comparisons.flat_map(|[left, right]| [(left.clone(), right.clone()), (right, left)]);
    let compared = sides.filter(|(one, _)| one.iter().any(may_be_watermark)).flat_map(|it| it.1);
    for origin in compared {
        if let Origin::Column { column, .. } = origin
            && catalog::is_subscribed(column.table)
        {
            let table = relation_name(column.table);
            return Err(Kind::Refused.error(
                format!("the watermark does not cover table {table}, which a subscription writes"),
                "Its IDs are drawn on the publisher, and can arrive here late. Poll the publisher.",
            ));
        }
    }
    Ok(())
}

/// The planner may have found the watermark in the body of a user's function.
fn may_be_watermark(origin: &Origin) -> bool {
    let Origin::Call(call) = origin else { return false };
    call.function().is_some_and(|function| {
        own::is_supported_by(function, c"watermark_support")
            || function.support().is_none() && function.may_expand()
    })
}
