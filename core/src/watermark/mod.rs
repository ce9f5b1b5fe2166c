//! The watermark: an ID at or below which a snapshot will never be missing a row.
//!
//! An ID is missing from a snapshot for one of three reasons, and a reader rules them out in the
//! order in which an ID passes through them (I9, I10):
//!
//! 1. It has not been drawn yet. The reader [seals](seal) the counter, so later IDs are higher.
//! 2. Its transaction is open. The backend's [`Slot`] shows the oldest time that it has drawn.
//! 3. Its transaction is prepared, or ended after the snapshot was taken. The [commit log](log)
//!    has it, since a transaction enters that before it leaves its slot.

pub mod log;
pub mod seal;
pub mod transactions;

use self::log::{CommitLog, Drawn};
use self::transactions::{Snapshot, Transactions, Xid};
use crate::error::Result;
use crate::generator::counter::CounterKey;
use crate::generator::shared::Shared;
use crate::generator::slot::Slot;
use crate::host::DatabaseHost;
use crate::layout::Layout;
use crate::time::UnixMillis;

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
    pub log: CommitLog<'a>,
}

impl Drawn {
    /// What the open transaction of a slot's backend has drawn, if anything.
    pub fn of(slot: &Slot) -> Option<Self> {
        let oldest = slot.oldest_drawn.get()?;
        Some(Self { database: slot.database(), oldest })
    }
}

impl Watermarks<'_> {
    /// Reads the watermark of this session's database. See [`Watermark::id`] for its value.
    pub fn read(
        &self,
        shared: Shared,
        host: &(impl DatabaseHost + Transactions),
        snapshot: &impl Snapshot,
        layout: &Layout,
    ) -> Result<Watermark> {
        let sealed = seal::seal_past_ticks(shared, host, CounterKey::of(layout))?;
        let database = host.database();
        let open = self.slots.iter().filter_map(Drawn::of);
        let open = open.filter(|drawn| drawn.database == database).map(|drawn| drawn.oldest).min();
        let ended = self.log.oldest_missed_by(host, snapshot, database);
        Ok(Watermark { sealed, oldest_missing: open.into_iter().chain(ended).min() })
    }

    /// The open and prepared transactions, of all databases, that have drawn an ID.
    pub fn holders(&self, server: &impl Transactions) -> Vec<Holder> {
        let open = self.slots.iter().filter_map(|slot| {
            Some(Holder { drawn: Drawn::of(slot)?, pid: Some(slot.pid()), xid: None })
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
