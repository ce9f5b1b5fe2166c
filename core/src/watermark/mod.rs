//! The watermark: an ID at or below which a snapshot will never be missing a row.
//!
//! An ID is missing from a snapshot for one of three reasons, and a reader rules them out in the
//! order in which an ID passes through them (I9, I10):
//!
//! 1. It has not been drawn yet. The reader finds where the [undrawn] IDs begin, and keeps them there.
//! 2. Its transaction is open. The backend's [`Slot`] shows the oldest ID that it has drawn.
//! 3. Its transaction is prepared, or ended after the snapshot was taken. The [commit log](log)
//!    has it, since a transaction enters that before it leaves its slot.

pub mod log;
pub mod transactions;
pub mod undrawn;

use self::log::{CommitLog, Drawn};
use self::transactions::{Snapshot, Transactions, Xid};
use self::undrawn::Undrawn;
use crate::error::Result;
use crate::generator::counter::CounterKey;
use crate::generator::shared::Shared;
use crate::generator::slot::Slot;
use crate::host::DatabaseHost;
use crate::layout::Layout;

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
    /// Reads the watermark of this session's database.
    pub fn read(
        &self,
        shared: Shared,
        host: &(impl DatabaseHost + Transactions),
        snapshot: &Snapshot,
        layout: &Layout,
    ) -> Result<Watermark> {
        let undrawn = Undrawn::find(shared, host, CounterKey::of(layout))?;
        let database = host.database();
        let open = self.slots.iter().filter_map(Drawn::of);
        let open = open.filter(|drawn| drawn.database == database).map(|drawn| drawn.oldest).min();
        let ended = self.log.oldest_missed_by(host, snapshot, database);
        let missing = open.into_iter().chain(ended).map(|stamp| undrawn.id_below(stamp, layout));
        let id = missing.fold(undrawn.id_below(undrawn.stamp(), layout), i64::min);
        Ok(Watermark { id, is_provisional: undrawn.behind_counter || ended.is_some() })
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
    /// It is -1 if no ID can be passed.
    pub id: i64,
    /// Whether a later look may pass more rows, even if no open transaction ends before it.
    pub is_provisional: bool,
}
