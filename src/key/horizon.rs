//! The database's horizon, `snowflake_id.horizon`.
//!
//! It is a sequence because setting one is logged in the WAL, outlives a rollback, and is dumped. No
//! write needs a flush: a row that holds an ID comes later in the WAL than the ID's horizon, so
//! whatever has the row has the horizon.

use pgrx::pg_sys::{self, Oid};
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::host::DatabaseHorizon;
use snowflake_id_core::time::UnixMillis;

use crate::own;
use crate::pg::local::LocalCell;
use crate::pg::sequence::{self, Access, Content, LastRead, Page};
use crate::pg::watch::WatchedRelation;

/// Whatever drops a sequence or gives it another file changes its row of `pg_class`.
static SEQUENCE: WatchedRelation = WatchedRelation::new();
static LAST_READ: LocalCell<Option<LastRead>> = LocalCell::new(None);

/// False at first, and after DDL or a rollback that may have replaced the horizon.
#[inline(always)]
pub fn known() -> bool {
    SEQUENCE.is_unchanged()
}

/// Locks the horizon until the transaction ends, and returns its OID.
pub fn lock() -> Result<Oid> {
    loop {
        if !known() {
            LAST_READ.set(None);
        }
        let row = SEQUENCE.look_up(own::schema(), c"horizon");
        let Some(row) = row.filter(|row| row.relkind as u8 == pg_sys::RELKIND_SEQUENCE) else {
            return Err(Kind::Refused.error(
                "sequence snowflake_id.horizon does not exist",
                "Create the extension, or give its schema and sequence their names back.",
            ));
        };
        sequence::lock(row.oid);
        if !known() {
            continue;
        }
        if row.relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT {
            return Ok(row.oid);
        }
        return Err(Kind::Refused.error(
            "sequence snowflake_id.horizon is unlogged, so IDs could repeat after a failover",
            "Run ALTER SEQUENCE snowflake_id.horizon SET LOGGED. It is written about once a second.",
        ));
    }
}

fn horizon(Content { value, lsn }: Content) -> DatabaseHorizon {
    DatabaseHorizon { time: UnixMillis(value), lsn }
}

/// The horizon. While that stays the same, this takes no lock.
#[inline]
pub fn read() -> Result<DatabaseHorizon> {
    match LAST_READ.get() {
        Some(last) if known() && last.still_holds() => Ok(horizon(last.content)),
        _ => read_page(),
    }
}

#[cold]
fn read_page() -> Result<DatabaseHorizon> {
    let last = Page::with(lock()?, Access::Read, |page| page.last_read());
    LAST_READ.set(Some(last));
    Ok(horizon(last.content))
}

/// See `DatabaseHost::replace_database`.
#[cold]
pub fn replace(
    old: DatabaseHorizon,
    time: UnixMillis,
    written: impl FnOnce(DatabaseHorizon),
) -> Result<bool> {
    Ok(Page::with(lock()?, Access::Write, |page| {
        let unchanged = horizon(page.content()) == old;
        if unchanged {
            page.set(time.0);
            written(horizon(page.content()));
        }
        LAST_READ.set(Some(page.last_read()));
        unchanged
    }))
}
