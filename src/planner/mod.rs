//! What the extension tells the planner. Each function here is a support function in SQL.

mod copy_swap;
pub mod layout_check;
mod origins;
mod time_bounds;
mod time_call;
mod time_conditions;
mod time_keys;

use snowflake_id_core::layout::presets::TWITTER;

use crate::errors::OrRaise;
use crate::pg::query;
use crate::pg::support::{Answer, Request};

/// For the generators. A database that has not been updated from 0.2.0 also sends the requests about
/// `snowflake_timestamp` and `snowflake_series` here. They have no twin, and so are declined.
pub fn copy_support(request: Request) -> Option<Answer> {
    copy_swap::swap(&request.simplify()?)
}

/// For `snowflake_series`, whose first argument is the number of its rows.
pub fn series_support(request: Request) -> Option<Answer> {
    let call = request.rows()?;
    let count = call.first_argument()?;
    Some(call.answer(count.max(0) as f64))
}

/// For `snowflake_timestamp`. The call stays as it is, but the planner simplifies calls before it
/// looks at any table, so the hook is in time for this very query.
pub fn time_support(request: Request) -> Option<Answer> {
    request.simplify()?;
    query::hook_tables_of_this_statement(time_conditions::rewrite);
    None
}

/// For `snowflake_id.default_layout`, which stands for a layout that was left out. Once the query has
/// passed the check, it becomes the constant that the user could have written.
pub fn default_layout_support(request: Request) -> Option<Answer> {
    let call = request.simplify()?;
    let is_checked = call.query().is_none_or(|query| layout_check::run(query).or_raise());
    is_checked.then(|| call.layout_constant(TWITTER))
}

/// For `snowflake_watermark`, whose comparisons are checked whether it has a layout or not.
pub fn watermark_support(request: Request) -> Option<Answer> {
    crate::poll::raw::attachments::start_watching();
    layout_check::run(request.simplify()?.query()?).or_raise();
    None
}
