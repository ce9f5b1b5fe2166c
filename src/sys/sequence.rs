//! The extension's sequences, above all the database's horizon, `snowflake_id.horizon`.
//!
//! It is a sequence because setting one is logged in the WAL, outlives a rollback, and is dumped.
//! Its page is read and written here, as PostgreSQL's sequence.c does it. No function of the server
//! gives the page's place in the WAL, or sets a sequence only if it is unchanged. This way also needs
//! no privilege and no transaction ID, and works in the leader of a parallel query.

use std::sync::Once;

use pgrx::pg_sys::{self, Buffer, Datum, Oid};
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::host::DatabaseHorizon;
use snowflake_id_core::time::UnixMillis;

use super::buffer::Place;
use super::compat;
use super::local::LocalCell;
use super::server;

/// `SEQ_MAGIC`, which ends a sequence's page, and `XLOG_SEQ_LOG`, the kind of its WAL record.
const MAGIC: u32 = 0x1717;
const RECORD_KIND: u8 = 0;
/// The catalog cache of `pg_class`'s rows.
const CLASS_CACHE: i32 = pg_sys::SysCacheIdentifier::RELOID as i32;

/// The horizon's OID, or 0 when it has to be looked up, and its hash in that cache.
static OID: LocalCell<u32> = LocalCell::new(0);
static HASH: LocalCell<u32> = LocalCell::new(0);
static LAST_READ: LocalCell<Option<LastRead>> = LocalCell::new(None);

/// False at first, and after DDL or a rollback that may have replaced the horizon.
#[inline(always)]
pub fn known() -> bool {
    OID.get() != 0
}

/// Whatever drops a sequence or gives it another file changes its row of `pg_class`. So it is enough
/// to watch that cache, which has 64 places for callbacks where the relation cache has 10.
unsafe extern "C-unwind" fn invalidate(_argument: Datum, _cache: i32, hash: u32) {
    if hash == 0 || hash == HASH.get() {
        OID.set(0);
    }
}

fn look_up() -> Oid {
    static REGISTER: Once = Once::new();
    LAST_READ.set(None);
    let (oid, none) = (server::own_relation(c"horizon"), Datum::from(0));
    // SAFETY: the callback can't fail, the cache has one key, and any OID's kind may be asked for.
    unsafe {
        REGISTER.call_once(|| {
            pg_sys::CacheRegisterSyscacheCallback(CLASS_CACHE, Some(invalidate), none);
        });
        HASH.set(pg_sys::GetSysCacheHashValue(CLASS_CACHE, oid.into(), none, none, none));
        let is_sequence = pg_sys::get_rel_relkind(oid) as u8 == pg_sys::RELKIND_SEQUENCE;
        if is_sequence { oid } else { Oid::INVALID }
    }
}

/// Locks a sequence until the transaction ends, as `nextval` and `setval` do. Doing so delivers the
/// news of a concurrent `DROP` or `ALTER`.
fn lock(oid: Oid) {
    // SAFETY: any OID may be locked.
    unsafe { pg_sys::LockRelationOid(oid, pg_sys::RowExclusiveLock as pg_sys::LOCKMODE) };
}

fn lock_horizon() -> Result<Oid> {
    loop {
        if !known() {
            OID.set(look_up().to_u32());
        }
        let oid = Oid::from(OID.get());
        if oid == Oid::INVALID {
            return Err(Kind::Refused.error(
                "sequence snowflake_id.horizon does not exist",
                "Create the extension, or give its schema and sequence their names back.",
            ));
        }
        lock(oid);
        if known() {
            return require_logged(oid).map(|()| oid);
        }
    }
}

fn require_logged(horizon: Oid) -> Result<()> {
    // SAFETY: any OID may be asked about.
    if unsafe { pg_sys::get_rel_persistence(horizon) } as u8 == pg_sys::RELPERSISTENCE_PERMANENT {
        return Ok(());
    }
    Err(Kind::Refused.error(
        "sequence snowflake_id.horizon is unlogged, so IDs could repeat after a failover",
        "Run ALTER SEQUENCE snowflake_id.horizon SET LOGGED. It is written about once a second.",
    ))
}

/// `FormData_pg_sequence_data`, the tuple of a sequence.
#[repr(C)]
struct SequenceData {
    last_value: i64,
    log_cnt: i64,
    is_called: bool,
}

/// A sequence's value, and the place in the WAL of its page's last change.
///
/// # Safety
/// `page` is that of a buffer, and `offset` that of a sequence's data. Unless the buffer is locked,
/// the two may be from either side of a write.
#[inline]
unsafe fn content(page: pg_sys::Page, offset: usize) -> DatabaseHorizon {
    // SAFETY: both are aligned integers within the page, for which any bits are valid.
    let (time, lsn) = unsafe {
        let (header, data) =
            (page.cast::<pg_sys::PageHeaderData>(), page.add(offset).cast::<SequenceData>());
        let time = (&raw const (*data).last_value).read_volatile();
        (time, (&raw const (*header).pd_lsn).read_volatile())
    };
    let lsn = u64::from(lsn.xlogid) << 32 | u64::from(lsn.xrecoff);
    DatabaseHorizon { time: UnixMillis(time), lsn }
}

/// What the horizon was when it was last read, and where it was in shared buffers.
#[derive(Clone, Copy)]
struct LastRead {
    horizon: DatabaseHorizon,
    place: Place,
    offset: usize,
}

impl LastRead {
    /// Whether that buffer still has the page, unchanged. A look at half a write finds a difference,
    /// and the caller then reads properly.
    #[inline]
    fn still_holds(&self) -> bool {
        // SAFETY: the sequence's tuple never moves within its page, and every page is as long.
        self.place.peek(|page| unsafe { content(page, self.offset) }) == Some(self.horizon)
    }
}

/// A sequence's page, pinned and locked.
struct Page {
    relation: pg_sys::Relation,
    buffer: Buffer,
    exclusive: bool,
    tuple: *mut pg_sys::HeapTupleHeaderData,
    tuple_length: u32,
    /// Where in the page the tuple's data is.
    offset: usize,
}

impl Page {
    /// The caller has locked the relation.
    fn open(oid: Oid, exclusive: bool) -> Self {
        assert!(!exclusive || !server::in_recovery(), "a standby sets no sequence");
        let mode =
            if exclusive { pg_sys::BUFFER_LOCK_EXCLUSIVE } else { pg_sys::BUFFER_LOCK_SHARE };
        // SAFETY: the server checks a page's header as it reads it. With the right magic number, the
        // page of a sequence holds one tuple of sequence data.
        unsafe {
            let relation = pg_sys::relation_open(oid, pg_sys::NoLock as pg_sys::LOCKMODE);
            assert!((*(*relation).rd_rel).relkind as u8 == pg_sys::RELKIND_SEQUENCE);
            let buffer = pg_sys::ReadBuffer(relation, 0);
            pg_sys::LockBuffer(buffer, mode as i32);
            let page = pg_sys::BufferGetPage(buffer);
            let header = page.cast::<pg_sys::PageHeaderData>();
            let special = usize::from((*header).pd_special);
            let sound = special + size_of_val(&MAGIC) <= pg_sys::BLCKSZ as usize
                && page.add(special).cast::<u32>().read() == MAGIC;
            assert!(sound, "a sequence of snowflake_id is damaged");
            let item = &*(*header).pd_linp.as_ptr();
            let tuple = page.add(item.lp_off() as usize).cast::<pg_sys::HeapTupleHeaderData>();
            let offset = item.lp_off() as usize + usize::from((*tuple).t_hoff);
            Self { relation, buffer, exclusive, tuple, tuple_length: item.lp_len(), offset }
        }
    }

    fn content(&self) -> DatabaseHorizon {
        // SAFETY: `open` pinned the buffer and found the offset.
        unsafe { content(pg_sys::BufferGetPage(self.buffer), self.offset) }
    }

    /// Does what `setval` does. No flush is needed: a row that holds an ID comes later in the WAL
    /// than the ID's horizon, so whatever has the row has the horizon.
    fn set(&mut self, value: i64) {
        assert!(self.exclusive);
        // SAFETY: this is the server's protocol for changing a page, and the record is the one that
        // `seq_redo` reads: the relation's file, and then the tuple.
        unsafe {
            let page = pg_sys::BufferGetPage(self.buffer);
            pg_sys::CritSectionCount += 1;
            let data = page.add(self.offset).cast::<SequenceData>();
            ((*data).last_value, (*data).log_cnt, (*data).is_called) = (value, 0, true);
            pg_sys::MarkBufferDirty(self.buffer);
            if compat::needs_wal(self.relation) {
                let mut file = compat::file_of(&*self.relation);
                pg_sys::XLogBeginInsert();
                pg_sys::XLogRegisterBuffer(0, self.buffer, pg_sys::REGBUF_WILL_INIT as u8);
                pg_sys::XLogRegisterData((&raw mut file).cast(), size_of_val(&file) as _);
                pg_sys::XLogRegisterData(self.tuple.cast(), self.tuple_length as _);
                let end = pg_sys::XLogInsert(pg_sys::RmgrIds::RM_SEQ_ID as u8, RECORD_KIND);
                (*page.cast::<pg_sys::PageHeaderData>()).pd_lsn =
                    pg_sys::PageXLogRecPtr { xlogid: (end >> 32) as u32, xrecoff: end as u32 };
                // The WAL writer then sends the record on, even if this transaction never commits.
                pg_sys::XLogSetAsyncXactLSN(end);
            }
            pg_sys::CritSectionCount -= 1;
        }
    }

    /// After an error, the abort does this.
    fn close(self) {
        // SAFETY: `open` took both, and nothing uses them after this.
        unsafe {
            pg_sys::UnlockReleaseBuffer(self.buffer);
            pg_sys::relation_close(self.relation, pg_sys::NoLock as pg_sys::LOCKMODE);
        }
    }

    /// Notes this page of the horizon for the next [`read`].
    fn remember(&self) {
        // SAFETY: `open` pinned the buffer.
        let place = unsafe { Place::of(self.buffer) };
        LAST_READ.set(Some(LastRead { horizon: self.content(), place, offset: self.offset }));
    }
}

/// The horizon. While that stays the same, this takes no lock.
#[inline]
pub fn read() -> Result<DatabaseHorizon> {
    match LAST_READ.get() {
        Some(last) if known() && last.still_holds() => Ok(last.horizon),
        _ => read_page(),
    }
}

#[cold]
fn read_page() -> Result<DatabaseHorizon> {
    let page = Page::open(lock_horizon()?, false);
    let horizon = page.content();
    page.remember();
    page.close();
    Ok(horizon)
}

/// See `DatabaseHost::replace_database`.
#[cold]
pub fn replace(
    old: DatabaseHorizon,
    time: UnixMillis,
    written: impl FnOnce(DatabaseHorizon),
) -> Result<bool> {
    let mut page = Page::open(lock_horizon()?, true);
    let unchanged = page.content() == old;
    if unchanged {
        page.set(time.0);
        written(page.content());
    }
    page.remember();
    page.close();
    Ok(unchanged)
}

/// The value of another sequence.
pub fn value_of(sequence: Oid) -> i64 {
    lock(sequence);
    let page = Page::open(sequence, false);
    let value = page.content().time.0;
    page.close();
    value
}

pub fn set_value(sequence: Oid, value: i64) {
    lock(sequence);
    let mut page = Page::open(sequence, true);
    page.set(value);
    page.close();
}
