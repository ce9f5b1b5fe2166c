//! The database's horizon, `snowflake_id.horizon`.
//!
//! It is a sequence because setting one is logged in the WAL, outlives a rollback, and is dumped.

use std::sync::Once;

use pgrx::pg_sys::{self, Datum, Oid};
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::host::DatabaseHorizon;
use snowflake_id_core::time::UnixMillis;

use crate::pg::compat::{self, RelationFile};
use crate::pg::local::LocalCell;
use crate::pg::sequence::{self, LastRead, Page};
use crate::pg::server;

/// The catalog cache of `pg_class`'s rows, by name and schema.
const CACHE: i32 = pg_sys::SysCacheIdentifier::RELNAMENSP as i32;

/// What the horizon's row of `pg_class` says.
#[derive(Clone, Copy)]
struct Row {
    oid: Oid,
    /// Its hash in that cache.
    hash: u32,
    file: RelationFile,
    is_logged: bool,
}

static ROW: LocalCell<Option<Row>> = LocalCell::new(None);
static LAST_READ: LocalCell<Option<LastRead>> = LocalCell::new(None);

/// False at first, and after DDL or a rollback that may have replaced the horizon.
#[inline(always)]
pub fn known() -> bool {
    ROW.get().is_some()
}

/// Whatever drops a sequence or gives it another file changes its row of `pg_class`. So it is enough
/// to watch that cache, which has 64 places for callbacks where the relation cache has 10.
unsafe extern "C-unwind" fn invalidate(_argument: Datum, _cache: i32, hash: u32) {
    if hash == 0 || ROW.get().is_some_and(|row| row.hash == hash) {
        ROW.set(None);
    }
}

fn look_up() -> Option<Row> {
    static REGISTER: Once = Once::new();
    let (name, schema) = (c"horizon".as_ptr().into(), server::own_schema().into());
    let none = Datum::from(0);
    // SAFETY: the callback can't fail. The cache has these two keys, and its row starts with this
    // struct and stays until it is released.
    unsafe {
        REGISTER.call_once(|| pg_sys::CacheRegisterSyscacheCallback(CACHE, Some(invalidate), none));
        let hash = pg_sys::GetSysCacheHashValue(CACHE, name, schema, none, none);
        // No invalidation may be taken in between this search and the storing of the row, since the
        // callback would miss it. So the hash comes first.
        let tuple = pg_sys::SearchSysCache2(CACHE, name, schema);
        let form: &pg_sys::FormData_pg_class = &*pg_sys::heap_tuple_get_struct(tuple.as_mut()?);
        let row = (form.relkind as u8 == pg_sys::RELKIND_SEQUENCE).then(|| Row {
            oid: form.oid,
            hash,
            file: compat::file_of_sequence(form),
            is_logged: form.relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT,
        });
        pg_sys::ReleaseSysCache(tuple);
        row
    }
}

/// Locks the horizon until the transaction ends. Its row is up to date from then on.
fn lock() -> Result<Row> {
    loop {
        if !known() {
            LAST_READ.set(None);
            ROW.set(look_up());
        }
        let Some(row) = ROW.get() else {
            return Err(Kind::Refused.error(
                "sequence snowflake_id.horizon does not exist",
                "Create the extension, or give its schema and sequence their names back.",
            ));
        };
        sequence::lock(row.oid);
        if known() {
            return require_logged(row);
        }
    }
}

fn require_logged(row: Row) -> Result<Row> {
    if row.is_logged {
        return Ok(row);
    }
    Err(Kind::Refused.error(
        "sequence snowflake_id.horizon is unlogged, so IDs could repeat after a failover",
        "Run ALTER SEQUENCE snowflake_id.horizon SET LOGGED. It is written about once a second.",
    ))
}

/// The horizon. While that stays the same, this takes no lock.
#[inline]
pub fn read() -> Result<DatabaseHorizon> {
    match LAST_READ.get() {
        Some(last) if known() && last.still_holds() => Ok(last.content),
        _ => read_page(),
    }
}

#[cold]
fn read_page() -> Result<DatabaseHorizon> {
    Ok(remember_and_close(Page::open_file(lock()?.file)))
}

/// See `DatabaseHost::replace_database`.
#[cold]
pub fn replace(
    old: DatabaseHorizon,
    time: UnixMillis,
    written: impl FnOnce(DatabaseHorizon),
) -> Result<bool> {
    let mut page = Page::open(lock()?.oid, true);
    let unchanged = page.content() == old;
    if unchanged {
        page.set(time.0);
        written(page.content());
    }
    remember_and_close(page);
    Ok(unchanged)
}

fn remember_and_close(page: Page) -> DatabaseHorizon {
    let last = page.last_read();
    LAST_READ.set(Some(last));
    page.close();
    last.content
}
