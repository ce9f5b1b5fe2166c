//! What the extension tells the planner.

mod copy_swap;

use crate::sys::support::{Answer, Request};

/// Answers a request to one of the extension's support functions.
pub fn support(request: Request) -> Option<Answer> {
    match request {
        Request::Simplify(call) => copy_swap::swap(&call),
        // Only `snowflake_series` returns a set, and its first argument is the count.
        Request::Rows(call) => call.first_argument().map(|count| call.answer(count.max(0) as f64)),
        Request::Other => None,
    }
}
