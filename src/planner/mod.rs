//! What the extension tells the planner. Each function here is a support function in SQL.

mod copy_swap;
mod layout_rule;
mod origins;
mod subscribed;
mod time;

use crate::errors::OrRaise;
use crate::pg::support::{Answer, Request};
use crate::pg::table_hook;

/// For the generators.
pub fn copy_support(request: Request) -> Option<Answer> {
    copy_swap::swap(&request.simplify()?)
}

/// For `snowflake_series`, whose first argument is the number of its rows.
pub fn series_support(request: Request) -> Option<Answer> {
    let call = request.rows()?;
    let count = call.first_argument()?;
    Some(call.answer(count.max(0) as f64))
}

/// For the functions whose layout may be left out, but for the next two.
pub fn default_layout_support(request: Request) -> Option<Answer> {
    layout_rule::apply(&request.simplify()?).or_raise()
}

/// For `snowflake_timestamp`. The planner simplifies calls before it has finished with any table, so
/// the hook is in time for this very query.
pub fn time_support(request: Request) -> Option<Answer> {
    let call = request.simplify()?;
    table_hook::for_this_statement(time::rewrite);
    layout_rule::apply(&call).or_raise()
}

/// For `snowflake_watermark`.
pub fn watermark_support(request: Request) -> Option<Answer> {
    crate::poll::raw::attachments::start_watching();
    let call = request.simplify()?;
    if let Some(query) = call.query() {
        subscribed::refuse_comparison(query).or_raise();
    }
    layout_rule::apply(&call).or_raise()
}
