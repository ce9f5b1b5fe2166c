//! The watermark: an ID at or below which a snapshot will never be missing a row.
//!
//! An ID is missing from a snapshot for one of three reasons, and a reader rules them out in the
//! order in which an ID passes through them (I9, I10):
//!
//! 1. It has not been drawn yet. The reader finds where the [undrawn] IDs begin, and keeps them there.
//! 2. Its transaction is open. The backend's [`Slot`] shows the oldest ID that it has drawn.
//! 3. Its transaction is prepared, or ended after the snapshot was taken. The [commit log](log)
//!    has it, since a transaction enters that before it leaves its slot.
//!
//! A reader may know that an open or prepared transaction has written none of the rows that it
//! follows, and would draw new IDs for any that it writes later. That transaction does not count.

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
    pub party: Party,
    pub drawn: Drawn,
}

/// An open transaction is known by its backend's process ID, and any other by its own ID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Party {
    Backend(i64),
    Transaction(Xid),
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
    /// Reads the watermark of this session's database. `counts` is asked only once the undrawn IDs
    /// are known, and may also deny a backend whose transaction has ended since.
    pub fn read(
        &self,
        shared: Shared,
        host: &(impl DatabaseHost + Transactions),
        snapshot: &Snapshot,
        layout: &Layout,
        counts: impl Fn(Party) -> bool,
    ) -> Result<Watermark> {
        let undrawn = Undrawn::find(shared, host, CounterKey::of(layout))?;
        let database = host.database();
        let open = self.open().filter(|it| it.drawn.database == database && counts(it.party));
        let open = open.map(|holder| holder.drawn.oldest).min();
        let counts = |xid| counts(Party::Transaction(xid));
        let ended = self.log.oldest_missed_by(host, snapshot, database, counts);
        let missing = open.into_iter().chain(ended).map(|stamp| undrawn.id_below(stamp, layout));
        let id = missing.fold(undrawn.id_below(undrawn.stamp(), layout), i64::min);
        let is_provisional = undrawn.behind_counter || ended.is_some();
        Ok(Watermark { id, is_provisional, is_held: open.or(ended).is_some() })
    }

    fn open(&self) -> impl Iterator<Item = Holder> {
        self.slots.iter().filter_map(|slot| {
            Some(Holder { drawn: Drawn::of(slot)?, party: Party::Backend(slot.pid()) })
        })
    }

    /// The open and prepared transactions, of all databases, that have drawn an ID.
    pub fn holders(&self, server: &impl Transactions) -> Vec<Holder> {
        let mut holders: Vec<Holder> = self.open().collect();
        let prepared = self.log.prepared(server).into_iter();
        holders
            .extend(prepared.map(|(xid, drawn)| Holder { party: Party::Transaction(xid), drawn }));
        holders
    }
}

pub struct Watermark {
    /// It is -1 if no ID can be passed.
    pub id: i64,
    /// Whether a later look may pass more rows, even if no open transaction ends before it.
    pub is_provisional: bool,
    /// Whether any transaction holds it back.
    pub is_held: bool,
}
