//! Keeps `COPY`'s batched inserts.
//!
//! `COPY` inserts row by row if a default is volatile, `nextval` excepted. So while it prepares
//! its defaults, and at no other time, a generator is swapped for its twin: the same code, labelled
//! `STABLE`. Anywhere else the label would be believed, and `ADD COLUMN` would give every row the
//! same ID. A twin has a last argument of type `internal`, so no SQL can call it.

use pgrx::pg_sys::CommandTag;

use crate::own;
use crate::pg::server;
use crate::pg::support::{self, Answer, Simplify};

pub fn swap(call: &Simplify) -> Option<Answer> {
    let preparing_copy =
        !call.in_query() && server::running(CommandTag::CMDTAG_COPY) && support::at_top_level();
    // The twin's cost stops a wrapper that uses its argument twice from being inlined. Cost is
    // counted in operators, so that fails if they are free.
    if !preparing_copy || support::operators_are_free() {
        return None;
    }
    let (generator, mut arguments) = call.call().call()?;
    arguments.push(call.builder().unused_internal());
    // The executor will check the caller's right to the twin alone.
    let twin = own::call(call.builder(), c"copy_twin", &arguments)?;
    generator.may_execute().then(|| call.answer(twin))
}
