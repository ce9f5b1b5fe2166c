//! The database's horizon: the sequence `snowflake_id.horizon`.
//!
//! It is a sequence because setting one is logged in the WAL, outlives a rollback, and is dumped.
//! Its page is read and written here, as PostgreSQL's sequence.c does it. No function of the server
//! gives the page's place in the WAL, or sets a sequence only if it is unchanged.

use std::ptr::NonNull;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering, fence};

use pgrx::pg_sys::{self, Datum, Oid};
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::host::DatabaseHorizon;
use snowflake_id_core::time::UnixMillis;

use super::local::Local;
use super::{compat, server};

/// `SEQ_MAGIC`, which ends a sequence's page, and `XLOG_SEQ_LOG`, the kind of its WAL record.
const MAGIC: u32 = 0x1717;
const RECORD_KIND: u8 = 0;

/// The sequence's OID, or 0 when it has to be looked up.
static OID: AtomicU32 = AtomicU32::new(0);
static LAST_READ: Local<Option<Sighting>> = Local::new(None);

/// False at first, and after DDL or a rollback that may have replaced the sequence.
#[inline(always)]
pub fn known() -> bool {
    OID.load(Ordering::Relaxed) != 0
}

unsafe extern "C-unwind" fn invalidate(_argument: Datum, relation: Oid) {
    if relation == Oid::INVALID || relation.to_u32() == OID.load(Ordering::Relaxed) {
        OID.store(0, Ordering::Relaxed);
    }
}

fn look_up() -> Oid {
    static REGISTER: Once = Once::new();
    *LAST_READ.borrow_mut() = None;
    // SAFETY: the callback can't fail, and any OID's kind may be asked for.
    unsafe {
        REGISTER.call_once(|| pg_sys::CacheRegisterRelcacheCallback(Some(invalidate), 0.into()));
        let oid = server::own_relation(c"horizon");
        let is_sequence = pg_sys::get_rel_relkind(oid) as u8 == pg_sys::RELKIND_SEQUENCE;
        if is_sequence { oid } else { Oid::INVALID }
    }
}

/// Locks the sequence until the transaction ends, as `nextval` and `setval` do.
fn lock() -> Result<Oid> {
    loop {
        if !known() {
            OID.store(look_up().to_u32(), Ordering::Relaxed);
        }
        let oid = Oid::from(OID.load(Ordering::Relaxed));
        if oid == Oid::INVALID {
            return Err(Kind::Refused.error(
                "sequence snowflake_id.horizon does not exist",
                "Create the extension, or give its schema and sequence their names back.",
            ));
        }
        // SAFETY: any OID may be locked. Doing so delivers the news of a concurrent DROP.
        unsafe { pg_sys::LockRelationOid(oid, pg_sys::RowExclusiveLock as pg_sys::LOCKMODE) };
        if known() {
            return Ok(oid);
        }
    }
}

/// `FormData_pg_sequence_data`, the tuple of a sequence.
#[repr(C)]
struct SequenceData {
    last_value: i64,
    log_cnt: i64,
    is_called: bool,
}

/// Where the horizon was last found in shared buffers, and what it was.
struct Sighting {
    horizon: DatabaseHorizon,
    descriptor: NonNull<pg_sys::BufferDesc>,
    tag: Tag,
    header: NonNull<pg_sys::PageHeaderData>,
    data: NonNull<SequenceData>,
}

/// A `BufferTag`, which says which page a buffer holds. Its fields' names vary with the version.
type Tag = [u32; size_of::<pg_sys::BufferTag>() / 4];

impl Sighting {
    /// Reads the horizon's place in the buffer, whatever is there now.
    #[inline]
    fn content(&self) -> DatabaseHorizon {
        // SAFETY: shared buffers stay mapped, and any bits are valid for these aligned integers.
        let (time, lsn) = unsafe {
            let time = (&raw const (*self.data.as_ptr()).last_value).read_volatile();
            (time, (&raw const (*self.header.as_ptr()).pd_lsn).read_volatile())
        };
        let lsn = u64::from(lsn.xlogid) << 32 | u64::from(lsn.xrecoff);
        DatabaseHorizon { time: UnixMillis(time), lsn }
    }

    /// Whether the buffer still holds the same page, unchanged. It takes no lock and no pin. The
    /// content is read first: a buffer gets its new tag before it gets another page's content.
    #[inline]
    fn still_holds(&self) -> bool {
        let content = self.content();
        fence(Ordering::Acquire);
        let descriptor = self.descriptor.as_ptr();
        // SAFETY: as above.
        let (tag, state) = unsafe {
            let tag = (&raw const (*descriptor).tag).cast::<Tag>().read_volatile();
            (tag, (&raw const (*descriptor).state.value).read_volatile())
        };
        content == self.horizon && tag == self.tag && state & pg_sys::BM_VALID != 0
    }
}

/// The sequence's page, pinned and locked.
struct Page {
    relation: pg_sys::Relation,
    buffer: pg_sys::Buffer,
    tuple: *mut pg_sys::HeapTupleHeaderData,
    tuple_length: u32,
    sighting: Sighting,
}

impl Page {
    fn open(mode: u32) -> Result<Self> {
        let oid = lock()?;
        // SAFETY: the relation is a locked sequence in a schema of ours, so its one page is in shared
        // buffers. With the right magic number, that holds one tuple of sequence data.
        unsafe {
            let relation = pg_sys::relation_open(oid, pg_sys::NoLock as pg_sys::LOCKMODE);
            let buffer = pg_sys::ReadBuffer(relation, 0);
            pg_sys::LockBuffer(buffer, mode as i32);
            let page = pg_sys::BufferGetPage(buffer);
            let header = page.cast::<pg_sys::PageHeaderData>();
            let magic = page.add((*header).pd_special.into()).cast::<u32>().read();
            assert!(buffer > 0 && magic == MAGIC, "sequence snowflake_id.horizon is damaged");
            let item = &*(*header).pd_linp.as_ptr();
            let tuple = page.add(item.lp_off() as usize).cast::<pg_sys::HeapTupleHeaderData>();
            let descriptor =
                &raw mut (*pg_sys::BufferDescriptors.add(buffer as usize - 1)).bufferdesc;
            let mut sighting = Sighting {
                horizon: DatabaseHorizon::default(),
                descriptor: NonNull::new_unchecked(descriptor),
                tag: (&raw const (*descriptor).tag).cast::<Tag>().read(),
                header: NonNull::new_unchecked(header),
                data: NonNull::new_unchecked(tuple.byte_add((*tuple).t_hoff.into()).cast()),
            };
            sighting.horizon = sighting.content();
            Ok(Self { relation, buffer, tuple, tuple_length: item.lp_len(), sighting })
        }
    }

    /// Does what `setval` does, to a page that is locked exclusively. No flush is needed: a row
    /// that holds an ID comes later in the WAL than the ID's horizon, so whatever has the row has
    /// the horizon.
    fn set(&mut self, time: UnixMillis) {
        // SAFETY: this is the server's protocol for changing a page, and the record is the one that
        // `seq_redo` reads: the relation's file, and then the tuple.
        unsafe {
            pg_sys::CritSectionCount += 1;
            let data = self.sighting.data.as_mut();
            (data.last_value, data.log_cnt, data.is_called) = (time.0, 0, true);
            pg_sys::MarkBufferDirty(self.buffer);
            if compat::needs_wal(&*self.relation) {
                let mut file = compat::file_of(&*self.relation);
                pg_sys::XLogBeginInsert();
                pg_sys::XLogRegisterBuffer(0, self.buffer, pg_sys::REGBUF_WILL_INIT as u8);
                pg_sys::XLogRegisterData((&raw mut file).cast(), size_of_val(&file) as _);
                pg_sys::XLogRegisterData(self.tuple.cast(), self.tuple_length as _);
                let end = pg_sys::XLogInsert(pg_sys::RmgrIds::RM_SEQ_ID as u8, RECORD_KIND);
                let lsn = &mut self.sighting.header.as_mut().pd_lsn;
                (lsn.xlogid, lsn.xrecoff) = ((end >> 32) as u32, end as u32);
            }
            pg_sys::CritSectionCount -= 1;
        }
        self.sighting.horizon = self.sighting.content();
    }

    /// After an error, the abort does this.
    fn close(self) {
        // SAFETY: `open` took both, and nothing uses them after this.
        unsafe {
            pg_sys::UnlockReleaseBuffer(self.buffer);
            pg_sys::relation_close(self.relation, pg_sys::NoLock as pg_sys::LOCKMODE);
        }
        *LAST_READ.borrow_mut() = Some(self.sighting);
    }
}

/// While the horizon stays the same, this calls nothing in the server.
#[inline]
pub fn read() -> Result<DatabaseHorizon> {
    match &*LAST_READ.borrow() {
        Some(sighting) if known() && sighting.still_holds() => return Ok(sighting.horizon),
        _ => {}
    }
    read_page()
}

#[cold]
fn read_page() -> Result<DatabaseHorizon> {
    let page = Page::open(pg_sys::BUFFER_LOCK_SHARE)?;
    let horizon = page.sighting.horizon;
    page.close();
    Ok(horizon)
}

/// See `Host::replace_database`.
#[cold]
pub fn replace(
    old: DatabaseHorizon,
    time: UnixMillis,
    written: impl FnOnce(DatabaseHorizon),
) -> Result<bool> {
    assert!(!server::in_recovery(), "a standby writes no horizon");
    let mut page = Page::open(pg_sys::BUFFER_LOCK_EXCLUSIVE)?;
    let unchanged = page.sighting.horizon == old;
    if unchanged {
        page.set(time);
        written(page.sighting.horizon);
    }
    page.close();
    // SAFETY: it has the WAL writer send the record on, even if this transaction never commits.
    unsafe { pg_sys::XLogSetAsyncXactLSN(pg_sys::XactLastRecEnd) };
    Ok(unchanged)
}

pub fn flush_wal() -> u64 {
    // SAFETY: the server is not in recovery, as this transaction has written.
    unsafe {
        pg_sys::XLogFlush(pg_sys::XactLastRecEnd);
        pg_sys::GetFlushRecPtr(std::ptr::null_mut())
    }
}
