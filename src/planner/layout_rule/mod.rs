//! The rule for a call that leaves its layout out. In a database that has other layouts than the
//! default one, such a call fails unless it is known to be right.
//!
//! The layout then defaults to `snowflake_id.default_layout()`. The planner shows every such call to
//! its function's support function, wherever the call came from, and that decides it here.

mod call;
mod functions;
mod statement;
mod stored;

use std::ops::RangeInclusive;

use pgrx::pg_sys::CommandTag::*;
use pgrx::pg_sys::Oid;
use snowflake_id_core::error::Result;
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::layout::{Layout, mask};

use self::call::{BareCall, Verdict};
use super::origins::Value;
use crate::catalog::layouts::other_layouts;
use crate::own;
use crate::pg::query::Query;
use crate::pg::server;
use crate::pg::support::{Answer, Simplify};

/// The IDs of a wider layout reach those that the default layout has had since 2019.
const NARROW_BITS: u8 = 60;

pub fn layout_type() -> Option<Oid> {
    Some(own::function(c"default_layout", &[])?.result_type())
}

/// Has a saved plan made again when `snowflake_id.forget_plans()` reports a change to some table.
pub fn depend_on_definitions(query: Query) {
    own::relation(c"horizon").inspect(|horizon| query.depend_on_relation(*horizon));
}

/// Gives a bare call the default layout, with a check of its ID's value if that is needed.
pub fn apply(request: &Simplify) -> Result<Option<Answer>> {
    let Some(call) = BareCall::parse(request.call()) else { return Ok(None) };
    let (build, others) = (request.builder(), other_layouts());
    let layout = |layout: Layout| build.sixteen_bytes(call.layout_type, layout.to_bytes());
    request.query().inspect(|query| depend_on_definitions(*query));

    let mut arguments = call.arguments.clone();
    arguments.push(layout(TWITTER));
    if !others.is_empty() && !is_restoring() {
        let narrow = ids_of(&others);
        let is_known = match request.query().filter(|query| !query.is_simplified()) {
            None => stored::is_trusted(&call, narrow.is_some()),
            Some(query) => match is_known_in(query, &call)? {
                Some(is_known) => is_known,
                None => return Ok(None),
            },
        };
        if !is_known {
            let check = || {
                let ids = narrow.as_ref()?;
                let (lowest, highest) = (build.bigint(*ids.start()), build.bigint(*ids.end()));
                let with = [call.id()?, lowest, highest, layout(others[0]?)];
                own::call(build, c"unless_in_other_layout", &with)
            };
            arguments[0] = check().ok_or_else(|| call.not_known(others[0]))?;
        }
    }
    Ok(Some(request.answer_with_arguments(&arguments)))
}

/// The range that holds every ID of these layouts, if it leaves room for the default layout's.
fn ids_of(layouts: &[Option<Layout>]) -> Option<RangeInclusive<i64>> {
    let layouts: Vec<Layout> = layouts.iter().copied().collect::<Option<_>>()?;
    let bits = layouts.iter().map(Layout::bits).max().filter(|bits| *bits <= NARROW_BITS)?;
    Some(layouts.iter().map(Layout::first_timed_id).min()?..=mask(bits) as i64)
}

/// A dump may hold a definition that breaks the rule, and must still be restored.
fn is_restoring() -> bool {
    let commands = [
        CMDTAG_CREATE_TABLE,
        CMDTAG_ALTER_TABLE,
        CMDTAG_COPY,
        CMDTAG_INSERT,
        CMDTAG_CREATE_INDEX,
        CMDTAG_REFRESH_MATERIALIZED_VIEW,
    ];
    !server::checks_function_bodies() && commands.into_iter().any(server::running)
}

/// Whether a call in a query is known to be right, or `None` if the planner will ask again.
fn is_known_in<'a>(query: Query<'a>, call: &BareCall<'a>) -> Result<Option<bool>> {
    if let Some(id) = call.id() {
        let origins = Value::of_query(query.tree()).beside(id).origins();
        if call.judge(&origins)? == Verdict::Right {
            return Ok(Some(true));
        }
    }
    statement::covers(query.statement(), call)
}
