//! The time of a value in its layout's first hour. It has none, unless that would stop a restore.
//!
//! Up to 0.2.0 such a value read as a time just after the epoch. A dump from then can hold it in a
//! partition for that time, or beside a `NOT NULL` column that is generated from it. While a restore
//! copies rows into such a table they read as they did, so the database ends up as one that was
//! updated in place, and needs the same repair. Later dumps have no such rows in such tables.

use pgrx::Spi;
use pgrx::pg_sys::{Oid, REGCLASSOID, TimestampTz};
use snowflake_id_core::error::Result;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::time::UnixMillis;

use crate::errors::warn;
use crate::pg::catalog::relation_name;
use crate::pg::function::Function;
use crate::pg::local::LocalCell;
use crate::pg::{restore, server};

/// The last `COPY` that was asked about, by its start and its table, and the answer.
static LAST_COPY: LocalCell<Option<((TimestampTz, Oid), bool)>> = LocalCell::new(None);

/// The time that SQL shows for an ID, or an error if it is outside its layout.
pub fn shown_time(layout: &Layout, id: i64) -> Result<Option<UnixMillis>> {
    let tick_start = layout.time_of(id)?;
    Ok(layout.issued_at(id).or_else(|| restore_needs_time().then_some(tick_start)))
}

fn restore_needs_time() -> bool {
    let Some(table) = restore::table_being_loaded() else { return false };
    let copy = (server::statement_start(), table);
    if let Some((_, answer)) = LAST_COPY.get().filter(|(last, _)| *last == copy) {
        return answer;
    }
    let answer = refuses_null_times(table);
    LAST_COPY.set(Some((copy, answer)));
    if answer {
        warn(
            format!(
                "table {} can't hold IDs without a time, so they are restored with their layout's epoch",
                relation_name(table)
            ),
            "After the restore, run the statements that snowflake_id.first_hour_repairs() returns.",
        );
    }
    answer
}

fn refuses_null_times(table: Oid) -> bool {
    // A database that has not been updated lacks the function.
    let query = format!("SELECT snowflake_id.refuses_null_times('{}')", table.to_u32());
    Function::helper(c"refuses_null_times", &[REGCLASSOID]).is_some()
        && Spi::connect(|client| client.select(&query, None, &[])?.first().get_one())
            == Ok(Some(true))
}
