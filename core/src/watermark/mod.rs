//! The watermark: an ID at or below which a snapshot will never be missing a row.
//!
//! An ID is missing from a snapshot for one of three reasons, and a reader rules them out in the
//! order in which an ID passes through them (I9, I10):
//!
//! 1. It has not been drawn yet. The reader [seals](seal) the counter, so later IDs are higher.
//! 2. Its transaction is open. The backend's [`Writer`] shows the oldest time that it has drawn.
//! 3. Its transaction is prepared, or ended after the snapshot was taken. The [commit log](log)
//!    has it, since a transaction enters that before it leaves its `Writer`.

pub mod log;
pub mod seal;
pub mod transactions;

use self::log::{CommitLog, Drawn};
use self::transactions::{Snapshot, Transactions, Xid};
use crate::error::{Kind, Result};
use crate::generator::counter::CounterKey;
use crate::generator::host::Host;
use crate::generator::shared::Shared;
use crate::generator::slot::{OldestDrawn, Slot};
use crate::layout::Layout;
use crate::sync::Atomic;
use crate::time::UnixMillis;

/// What the watermark knows of one backend. It has the same index as the backend's [`Slot`].
#[derive(Default)]
#[repr(C, align(64))]
pub struct Writer {
    pub oldest_drawn: OldestDrawn,
    database: Atomic<u64>,
    /// The last owner of the slot that kept this up to date, which version 0.1.0 does not.
    pid: Atomic<i64>,
    /// How many of the slot's IDs are accounted for, while it has no owner.
    accounted: Atomic<i64>,
}

/// A transaction that holds the watermark back.
pub struct Holder {
    /// Its backend, unless it is prepared.
    pub pid: Option<i64>,
    /// Its ID, if it is prepared.
    pub xid: Option<Xid>,
    pub drawn: Drawn,
}

/// The shared state of the watermark.
#[derive(Clone, Copy)]
pub struct Watermarks<'a> {
    pub slots: &'a [Slot],
    pub writers: &'a [Writer],
    pub log: CommitLog<'a>,
}

impl Writer {
    /// What the backend's open transaction has drawn, if anything.
    pub fn drawn(&self) -> Option<Drawn> {
        let oldest = self.oldest_drawn.get()?;
        Some(Drawn { database: self.database.get(), oldest })
    }
}

impl Watermarks<'_> {
    /// Takes the slot and the writer at `index` for a backend.
    pub fn occupy(&self, server: &impl Transactions, index: usize, pid: i64, database: u64) {
        let (slot, writer) = (&self.slots[index], &self.writers[index]);
        self.account_for_departed(server, slot, writer);
        writer.database.set(database);
        // The writer goes first, so that the slot's owner is never taken for a 0.1.0 backend.
        writer.pid.set(pid);
        slot.occupy(pid);
    }

    pub fn vacate(&self, index: usize) {
        self.writers[index].accounted.raise(self.slots[index].total());
        self.slots[index].vacate();
    }

    /// Notices a 0.1.0 backend that drew IDs and has gone. Its commits are in no log.
    fn account_for_departed(&self, server: &impl Transactions, slot: &Slot, writer: &Writer) {
        // In this order, an owner that comes and goes meanwhile is not mistaken for one.
        let total = slot.total();
        if slot.pid() == 0 && total > writer.accounted.get() {
            self.log.note_unlogged_before(server.next_xid());
            writer.accounted.raise(total);
        }
    }

    /// Fails if a backend draws IDs without telling the watermark.
    fn require_every_writer(&self, server: &impl Transactions) -> Result<()> {
        for (slot, writer) in self.slots.iter().zip(self.writers) {
            let pid = slot.pid();
            if pid != 0 && pid != writer.pid.get() && pid == slot.pid() {
                return Err(Kind::Refused.error(
                    format!("process {pid} still generates IDs with snowflake_id 0.1.0"),
                    "The watermark can't see its transactions. End the connections that are \
                     older than the upgrade.",
                ));
            }
            self.account_for_departed(server, slot, writer);
        }
        Ok(())
    }

    /// Reads the watermark of this session's database. See [`Watermark::id`] for its value.
    pub fn read(
        &self,
        shared: Shared,
        host: &(impl Host + Transactions),
        snapshot: &impl Snapshot,
        layout: &Layout,
    ) -> Result<Watermark> {
        let sealed = seal::seal_past_ticks(shared, host, CounterKey::of(layout))?;
        self.require_every_writer(host)?;
        let database = host.database();
        let open = self.writers.iter().filter_map(Writer::drawn);
        let open = open.filter(|drawn| drawn.database == database).map(|drawn| drawn.oldest).min();
        let ended = self.log.oldest_missed_by(host, snapshot, database);
        Ok(Watermark { sealed, oldest_missing: open.into_iter().chain(ended).min() })
    }

    /// The open and prepared transactions, of all databases, that have drawn an ID.
    pub fn holders(&self, server: &impl Transactions) -> Vec<Holder> {
        let open = self.writers.iter().filter_map(|writer| {
            Some(Holder { drawn: writer.drawn()?, pid: Some(writer.pid.get()), xid: None })
        });
        let mut holders: Vec<Holder> = open.collect();
        let prepared = self.log.prepared(server).into_iter();
        holders.extend(prepared.map(|(xid, drawn)| Holder { pid: None, xid: Some(xid), drawn }));
        holders
    }
}

pub struct Watermark {
    /// The start of the last tick that no ID can still be drawn in.
    sealed: UnixMillis,
    /// The earliest time of any drawn ID that the snapshot may not see.
    oldest_missing: Option<UnixMillis>,
}

impl Watermark {
    /// The last ID of the last tick that is both sealed and complete, or -1 if there is none.
    /// It is a whole tick, because within one, IDs with other node numbers don't ascend.
    pub fn id(&self, layout: &Layout) -> i64 {
        let complete =
            self.oldest_missing.map_or(i64::MAX, |time| layout.max_id(time.micros() - 1));
        layout.max_id(self.sealed.micros()).min(complete)
    }
}
