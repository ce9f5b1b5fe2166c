//! The findings of `snowflake_health()` that concern no table.

use pgrx::prelude::*;

use super::findings;

#[pg_extern(sql = false)]
#[allow(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn server_findings() -> TableIterator<
    'static,
    (
        name!(code, &'static str),
        name!(severity, &'static str),
        name!(object, Option<String>),
        name!(problem, String),
        name!(hint, String),
    ),
> {
    TableIterator::new(findings().map(|it| (it.code, it.severity, None, it.problem, it.hint)))
}
