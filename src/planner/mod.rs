//! What the extension tells the planner.

mod copy_swap;
mod time_call;
mod time_conditions;
mod time_keys;

use pgrx::pg_sys::TIMESTAMPTZOID;

use crate::sys::query;
use crate::sys::support::{Answer, Request};

/// Answers a request to one of the extension's support functions.
pub fn support(request: Request) -> Option<Answer> {
    match request {
        // Only `snowflake_timestamp` returns a time. The call stays as it is, but the planner
        // simplifies calls before it looks at any table, so the hook is in time for this very query.
        Request::Simplify(call) if call.result_type() == TIMESTAMPTZOID => {
            query::hook_tables_of_this_statement(time_conditions::rewrite);
            None
        }
        Request::Simplify(call) => copy_swap::swap(&call),
        // Only `snowflake_series` returns a set, and its first argument is the count.
        Request::Rows(call) => call.first_argument().map(|count| call.answer(count.max(0) as f64)),
        Request::Other => None,
    }
}
