//! The page of a sequence, which is read and written as PostgreSQL's sequence.c does it.
//!
//! No function of the server gives a page's place in the WAL, or sets a sequence only if it is unchanged.
//! This way also needs no privilege and no transaction ID, and works in the leader of a parallel query.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Buffer, ForkNumber::MAIN_FORKNUM, Oid};

use super::catalog::class_row;
use super::compat::{self, RelationFile};
use super::server;

/// `SEQ_MAGIC`, which ends a sequence's page, and `XLOG_SEQ_LOG`, the kind of its WAL record.
const MAGIC: u32 = 0x1717;
const RECORD_KIND: u8 = 0;

/// `FormData_pg_sequence_data`, the tuple of a sequence.
#[repr(C)]
struct SequenceData {
    last_value: i64,
    log_cnt: i64,
    is_called: bool,
}

/// A sequence's value, and the place in the WAL of its page's last change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Content {
    pub value: i64,
    pub lsn: u64,
}

/// The field `pd_lsn` at the start of a page: the upper half, and then the lower.
type PageLsn = [u32; 2];

/// # Safety
/// The buffer is pinned, and `offset` is that of a sequence's data. Unless the buffer is locked, the
/// two fields may be from either side of a write.
#[inline]
unsafe fn content(buffer: Buffer, offset: usize) -> Content {
    // SAFETY: both are aligned integers within the page, for which any bits are valid.
    unsafe {
        let page = pg_sys::BufferGetPage(buffer);
        let value =
            (&raw const (*page.add(offset).cast::<SequenceData>()).last_value).read_volatile();
        let [high, low] = page.cast::<PageLsn>().read_volatile();
        Content { value, lsn: u64::from(high) << 32 | u64::from(low) }
    }
}

/// What a page held when it was last read, and where it was in shared buffers.
#[derive(Clone, Copy)]
pub struct LastRead {
    pub content: Content,
    file: RelationFile,
    buffer: Buffer,
    offset: usize,
}

impl LastRead {
    /// Whether that buffer still has the page, unchanged. A look at half a write finds a difference,
    /// and the caller then reads properly.
    #[inline]
    pub fn still_holds(&self) -> bool {
        // SAFETY: the server pins the buffer only if it still has that page, within which the
        // sequence's tuple never moves.
        unsafe {
            if !pg_sys::ReadRecentBuffer(self.file, MAIN_FORKNUM, 0, self.buffer) {
                return false;
            }
            let found = content(self.buffer, self.offset);
            pg_sys::ReleaseBuffer(self.buffer);
            found == self.content
        }
    }
}

/// A sequence's page, pinned and locked.
pub struct Page {
    /// A page that is only read has none. That spares a new connection the relation cache's entry,
    /// which takes scans of the catalogs to build.
    relation: Option<pg_sys::Relation>,
    file: RelationFile,
    buffer: Buffer,
    tuple: *mut pg_sys::HeapTupleHeaderData,
    tuple_length: u32,
    /// Where in the page the tuple's data is.
    offset: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Locks a sequence until the transaction ends, as `nextval` and `setval` do. Doing so delivers the
/// news of a concurrent `DROP` or `ALTER`.
pub fn lock(oid: Oid) {
    // SAFETY: any OID may be locked.
    unsafe { pg_sys::LockRelationOid(oid, pg_sys::RowExclusiveLock as pg_sys::LOCKMODE) };
}

impl Page {
    /// Lends the page of a sequence to `work`. After an error, the abort releases it.
    pub fn with<T>(oid: Oid, access: Access, work: impl FnOnce(&mut Self) -> T) -> T {
        let no_lock = pg_sys::NoLock as pg_sys::LOCKMODE;
        assert!(access == Access::Read || !server::in_recovery(), "a standby sets no sequence");
        lock(oid);
        let row = class_row(oid).filter(|row| row.relkind as u8 == pg_sys::RELKIND_SEQUENCE);
        let row = row.expect("the relation is a sequence");
        let file = compat::file_of_sequence(&row);
        let is_logged = row.relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT;
        // SAFETY: the lock keeps the file from being dropped or replaced. The relation and the buffer
        // are released once, after their last use.
        unsafe {
            let relation = (access == Access::Write || !is_logged)
                .then(|| pg_sys::relation_open(oid, no_lock));
            let mode = pg_sys::ReadBufferMode::RBM_NORMAL;
            let buffer = match relation {
                Some(relation) => pg_sys::ReadBuffer(relation, 0),
                None => {
                    pg_sys::ReadBufferWithoutRelcache(file, MAIN_FORKNUM, 0, mode, null_mut(), true)
                }
            };
            compat::lock_buffer(buffer, access == Access::Write);
            let writable = relation.filter(|_| access == Access::Write);
            let result = work(&mut Self::in_buffer(writable, file, buffer));
            pg_sys::UnlockReleaseBuffer(buffer);
            relation.inspect(|relation| pg_sys::relation_close(*relation, no_lock));
            result
        }
    }

    /// # Safety
    /// The buffer is pinned and locked for as long as the result lives, exclusively if there is a relation.
    unsafe fn in_buffer(
        relation: Option<pg_sys::Relation>,
        file: RelationFile,
        buffer: Buffer,
    ) -> Self {
        // SAFETY: the server checks a page's header as it reads it. With the right magic number, the
        // page of a sequence holds one tuple of sequence data.
        unsafe {
            let page = pg_sys::BufferGetPage(buffer);
            let header = page.cast::<pg_sys::PageHeaderData>();
            let special = usize::from((*header).pd_special);
            let sound = special + size_of_val(&MAGIC) <= pg_sys::BLCKSZ as usize
                && page.add(special).cast::<u32>().read() == MAGIC;
            assert!(sound, "the page of a sequence is damaged");
            let item = &*(*header).pd_linp.as_ptr();
            let tuple = page.add(item.lp_off() as usize).cast::<pg_sys::HeapTupleHeaderData>();
            let offset = item.lp_off() as usize + usize::from((*tuple).t_hoff);
            Self { relation, file, buffer, tuple, tuple_length: item.lp_len(), offset }
        }
    }

    pub fn content(&self) -> Content {
        // SAFETY: the buffer is pinned, and `in_buffer` found the offset.
        unsafe { content(self.buffer, self.offset) }
    }

    /// Does what `setval` does, and likewise does not flush the WAL.
    pub fn set(&mut self, value: i64) {
        let relation = self.relation.expect("it was opened to be written");
        // SAFETY: this is the server's protocol for changing a page, and the record is the one that
        // `seq_redo` reads: the relation's file, and then the tuple.
        unsafe {
            let page = pg_sys::BufferGetPage(self.buffer);
            pg_sys::CritSectionCount += 1;
            let data = page.add(self.offset).cast::<SequenceData>();
            ((*data).last_value, (*data).log_cnt, (*data).is_called) = (value, 0, true);
            pg_sys::MarkBufferDirty(self.buffer);
            if compat::needs_wal(relation) {
                pg_sys::XLogBeginInsert();
                pg_sys::XLogRegisterBuffer(0, self.buffer, pg_sys::REGBUF_WILL_INIT as u8);
                pg_sys::XLogRegisterData((&raw mut self.file).cast(), size_of_val(&self.file) as _);
                pg_sys::XLogRegisterData(self.tuple.cast(), self.tuple_length as _);
                let end = pg_sys::XLogInsert(pg_sys::RmgrIds::RM_SEQ_ID as u8, RECORD_KIND);
                page.cast::<PageLsn>().write([(end >> 32) as u32, end as u32]);
                // The WAL writer then sends the record on, even if this transaction never commits.
                pg_sys::XLogSetAsyncXactLSN(end);
            }
            pg_sys::CritSectionCount -= 1;
        }
    }

    pub fn last_read(&self) -> LastRead {
        let Self { file, buffer, offset, .. } = *self;
        LastRead { content: self.content(), file, buffer, offset }
    }
}
