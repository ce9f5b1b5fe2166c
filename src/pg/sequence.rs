//! The pages of the extension's sequences, which are read and written as PostgreSQL's sequence.c does it.
//!
//! No function of the server gives a page's place in the WAL, or sets a sequence only if it is unchanged.
//! This way also needs no privilege and no transaction ID, and works in the leader of a parallel query.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Buffer, Oid};
use snowflake_id_core::host::DatabaseHorizon;
use snowflake_id_core::time::UnixMillis;

use super::buffer::Place;
use super::compat::{self, RelationFile};
use super::server;

/// `SEQ_MAGIC`, which ends a sequence's page, and `XLOG_SEQ_LOG`, the kind of its WAL record.
const MAGIC: u32 = 0x1717;
const RECORD_KIND: u8 = 0;

/// Locks a sequence until the transaction ends, as `nextval` and `setval` do. Doing so delivers the
/// news of a concurrent `DROP` or `ALTER`.
pub fn lock(oid: Oid) {
    // SAFETY: any OID may be locked.
    unsafe { pg_sys::LockRelationOid(oid, pg_sys::RowExclusiveLock as pg_sys::LOCKMODE) };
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

/// What a page held when it was last read, and where it was in shared buffers.
#[derive(Clone, Copy)]
pub struct LastRead {
    pub content: DatabaseHorizon,
    place: Place,
    offset: usize,
}

impl LastRead {
    /// Whether that buffer still has the page, unchanged. A look at half a write finds a difference,
    /// and the caller then reads properly.
    #[inline]
    pub fn still_holds(&self) -> bool {
        // SAFETY: the sequence's tuple never moves within its page, and every page is as long.
        self.place.peek(|page| unsafe { content(page, self.offset) }) == Some(self.content)
    }
}

/// A sequence's page, pinned and locked.
pub struct Page {
    /// There is none for a page that was reached by its file.
    relation: Option<pg_sys::Relation>,
    buffer: Buffer,
    exclusive: bool,
    tuple: *mut pg_sys::HeapTupleHeaderData,
    tuple_length: u32,
    /// Where in the page the tuple's data is.
    offset: usize,
}

impl Page {
    /// The caller has locked the relation.
    pub fn open(oid: Oid, exclusive: bool) -> Self {
        assert!(!exclusive || !server::in_recovery(), "a standby sets no sequence");
        // SAFETY: the relation stays open with the page.
        unsafe {
            let relation = pg_sys::relation_open(oid, pg_sys::NoLock as pg_sys::LOCKMODE);
            assert!((*(*relation).rd_rel).relkind as u8 == pg_sys::RELKIND_SEQUENCE);
            Self::lock(Some(relation), pg_sys::ReadBuffer(relation, 0), exclusive)
        }
    }

    /// For reading a logged sequence that the caller has locked. It spares a new connection the
    /// relation cache's entry, which takes scans of the catalogs to build.
    pub fn open_file(file: RelationFile) -> Self {
        let (fork, mode) = (pg_sys::ForkNumber::MAIN_FORKNUM, pg_sys::ReadBufferMode::RBM_NORMAL);
        // SAFETY: the caller's lock keeps the file from being dropped.
        unsafe {
            let buffer = pg_sys::ReadBufferWithoutRelcache(file, fork, 0, mode, null_mut(), true);
            Self::lock(None, buffer, false)
        }
    }

    /// # Safety
    /// The buffer is pinned.
    unsafe fn lock(relation: Option<pg_sys::Relation>, buffer: Buffer, exclusive: bool) -> Self {
        let mode =
            if exclusive { pg_sys::BUFFER_LOCK_EXCLUSIVE } else { pg_sys::BUFFER_LOCK_SHARE };
        // SAFETY: the server checks a page's header as it reads it. With the right magic number, the
        // page of a sequence holds one tuple of sequence data.
        unsafe {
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

    pub fn content(&self) -> DatabaseHorizon {
        // SAFETY: the buffer is pinned, and `lock` found the offset.
        unsafe { content(pg_sys::BufferGetPage(self.buffer), self.offset) }
    }

    /// Does what `setval` does. No flush is needed: a row that holds an ID comes later in the WAL
    /// than the ID's horizon, so whatever has the row has the horizon.
    pub fn set(&mut self, value: i64) {
        let relation = self.relation.filter(|_| self.exclusive).expect("it was opened to be set");
        // SAFETY: this is the server's protocol for changing a page, and the record is the one that
        // `seq_redo` reads: the relation's file, and then the tuple.
        unsafe {
            let page = pg_sys::BufferGetPage(self.buffer);
            pg_sys::CritSectionCount += 1;
            let data = page.add(self.offset).cast::<SequenceData>();
            ((*data).last_value, (*data).log_cnt, (*data).is_called) = (value, 0, true);
            pg_sys::MarkBufferDirty(self.buffer);
            if compat::needs_wal(relation) {
                let mut file = compat::file_of(&*relation);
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
    pub fn close(self) {
        // SAFETY: the page holds both, and nothing uses them after this.
        unsafe {
            pg_sys::UnlockReleaseBuffer(self.buffer);
            if let Some(relation) = self.relation {
                pg_sys::relation_close(relation, pg_sys::NoLock as pg_sys::LOCKMODE);
            }
        }
    }

    pub fn last_read(&self) -> LastRead {
        // SAFETY: the buffer is pinned.
        let place = unsafe { Place::of(self.buffer) };
        LastRead { content: self.content(), place, offset: self.offset }
    }
}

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
