//! The rule's SQL functions.

use pgrx::memcx::MemCx;
use pgrx::prelude::*;
use snowflake_id_core::error::Kind;
use snowflake_id_core::layout::presets::TWITTER;

use super::call::{Verdict, name_the_layout};
use super::ids_of;
use super::statement::judge_all;
use crate::catalog::layouts::other_layouts;
use crate::errors::{OrRaise, raise};
use crate::key::raw::layout::SqlLayout;
use crate::own;
use crate::pg::datum::NodeTree;
use crate::pg::planning;
use crate::pg::query_tree::QueryTree;

#[pg_extern(sql = false)]
fn default_layout() -> SqlLayout {
    SqlLayout(TWITTER)
}

#[pg_extern(sql = false)]
fn unless_in_other_layout(id: i64, lowest: i64, highest: i64, other: SqlLayout) -> i64 {
    if (lowest..=highest).contains(&id) {
        raise(Kind::BadArgument.error(
            format!("ID {id} may be in another layout than the default, but no layout was given"),
            name_the_layout(Some(other.0)),
        ));
    }
    id
}

#[pg_extern(sql = false)]
fn check_layouts<'a>(expression: NodeTree, table: pg_sys::Oid, memory: &MemCx<'a>) {
    let others = other_layouts();
    let Some(other) = others.first() else { return };
    let tree = QueryTree::around(expression.parse(memory), table, memory);
    for (call, verdict) in judge_all(tree).or_raise() {
        let value_can_tell = call.id().is_some() && ids_of(&others).is_some();
        if verdict == Verdict::Unknown && !value_can_tell {
            raise(call.not_known(*other));
        }
    }
}

#[pg_extern(sql = false)]
fn forget_plans() {
    own::relation(c"horizon").inspect(|horizon| planning::invalidate_plans_of(*horizon));
}
