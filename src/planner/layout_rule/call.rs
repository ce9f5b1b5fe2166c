//! A call that leaves its layout out, and what the columns that it meets say of it.

use pgrx::pg_sys::{INT8OID, Oid};
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;

use crate::catalog::defaults::drawn_layout;
use crate::catalog::layouts::layouts_shown_by;
use crate::own;
use crate::pg::expression::Expression;
use crate::pg::function::Function;
use crate::planner::origins::Origin;

/// A call without a layout. Its function either reads an ID, or makes a value that is compared with
/// IDs or stored as one. Such a value is called a bound here.
pub struct BareCall<'a> {
    pub function: Function,
    /// All but the layout. An ID comes first.
    pub arguments: Vec<Expression<'a>>,
    pub layout_type: Oid,
}

/// Of several verdicts, the greatest counts. A call that is known to be wrong is an error.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Right,
    Unknown,
}

impl<'a> BareCall<'a> {
    /// It takes a call as it was written, or with the defaults that the planner has added.
    pub fn parse(expression: Expression<'a>) -> Option<Self> {
        let (function, mut arguments) = expression.call().filter(|it| !it.0.is_built_in())?;
        let supports = [c"time_support", c"default_layout_support", c"watermark_support"];
        supports.into_iter().find(|name| own::is_supported_by(function, name))?;
        let default = own::function(c"default_layout", &[]).filter(|it| *it != function)?;
        let layout_type = default.result_type();
        arguments.retain(|argument| argument.function() != Some(default));
        // Named arguments may come in any order, so they are told apart by type.
        arguments.sort_by_key(|argument| argument.result_type() != INT8OID);
        let is_bare = arguments.iter().all(|argument| argument.result_type() != layout_type);
        is_bare.then_some(Self { function, arguments, layout_type })
    }

    /// The ID that it reads, unless it makes a bound.
    pub fn id(&self) -> Option<Expression<'a>> {
        self.arguments.first().copied().filter(|first| first.result_type() == INT8OID)
    }

    /// Judges the call by the origins of the ID that it reads, or of what its bound is compared with.
    pub fn judge(&self, origins: &[Origin]) -> Result<Verdict> {
        let verdicts: Result<Vec<_>> = origins.iter().map(|it| self.judge_one(*it)).collect();
        Ok(verdicts?.into_iter().max().unwrap_or(Verdict::Unknown))
    }

    fn judge_one(&self, origin: Origin) -> Result<Verdict> {
        let (layouts, holder) = match origin {
            Origin::Column { column, with_descendants } => {
                (layouts_shown_by(column, with_descendants), Some(column))
            }
            Origin::Call(call) => (Vec::from_iter(drawn_layout(call)), None),
            Origin::Unknown => (Vec::new(), None),
        };
        let Some(layout) = layouts.iter().find(|layout| **layout != TWITTER) else {
            return Ok(if layouts.is_empty() { Verdict::Unknown } else { Verdict::Right });
        };
        let holder =
            holder.map_or("its argument".into(), |it| format!("column {}", it.qualified_name()));
        let function = self.name();
        Err(Kind::BadArgument.error(
            format!(
                "{holder} holds IDs in layout \"{layout}\", but {function}() was called without a layout"
            ),
            format!(
                "Pass layout => '{layout}' to {function}(), in the statement or in the view or function \
                 that calls it. Without a layout it uses 'twitter', which gives wrong times for this column."
            ),
        ))
    }

    /// The error for a call that is not known to be right, in a database that has this other layout.
    pub fn not_known(&self, other: Option<Layout>) -> Error {
        let function = self.name();
        Kind::BadArgument.error(
            format!(
                "{function}() was called without a layout, in a database that has more than one"
            ),
            name_the_layout(other),
        )
    }

    fn name(&self) -> String {
        self.function.name().unwrap_or_default().to_string_lossy().into()
    }
}

pub fn name_the_layout(other: Option<Layout>) -> String {
    let other = other.map_or(String::new(), |other| format!("layout => '{other}' or "));
    format!(
        "Pass {other}layout => 'twitter', whichever the IDs have, in the statement or in the view or \
         function that makes the call."
    )
}
