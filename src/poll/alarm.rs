//! Which readers a commit wakes, and how often they may look.
//!
//! The end of a transaction that drew an ID sends its database's signal, and that of each table in
//! which `snowflake_touch` set a column. Readers that were woken in vain take turns for their next
//! look, so that any number of them cost the server no more than one does.

use pgrx::pg_sys::Oid;
use snowflake_id_core::error::Result;
use snowflake_id_core::sync::Atomic;
use snowflake_id_core::time::{Micros, Millis, Steady};
use snowflake_id_core::watermark::Watermark;
use snowflake_id_core::watermark::transactions::{Transactions, Xid};

use super::raw::signal::{Listener, Signal, Signals};
use super::watermark;
use crate::key::host::Postgres;
use crate::key::raw::{clock, wait};
use crate::key::segment;
use crate::pg::local::LocalCell;
use crate::pg::server;

/// The time between the turns of readers that found nothing when they were last woken.
const LOOK_SPACING: Micros = Micros(2_000);
/// A trigger can be dropped or bypassed, and its table's signal is then not sent. So the commits of
/// other tables make a stamped column's reader check too, but only after a delay, and in slower turns.
const CHECK_DELAY: Micros = Micros(500_000);
const CHECK_SPACING: Micros = Micros(25_000);
/// How often a reader checks for the two things that send no signal: the end of a prepared
/// transaction, and the rise of a provisional watermark.
const UNSIGNALLED: Millis = Millis(10);

/// A set of tables' signals, with a bit for each.
#[derive(Clone, Copy)]
pub struct TableSignals(u128);

/// Those that this transaction sends when it ends.
static TOUCHED: LocalCell<u128> = LocalCell::new(0);

fn place_of(table: Oid) -> usize {
    (table.to_u32() as usize + server::database() as usize) % Signals::TABLES
}

impl TableSignals {
    pub fn of(tables: &[Oid]) -> Self {
        Self(tables.iter().fold(0, |set, table| set | 1 << place_of(*table)))
    }

    pub fn send_at_end_of_transaction(self) {
        TOUCHED.set(TOUCHED.get() | self.0);
    }
}

#[inline]
fn of_this_database(signals: &'static Signals) -> &'static Signal {
    &signals.of_databases[server::database() as usize % signals.of_databases.len()]
}

/// Called when a transaction that drew an ID has ended, or is prepared. The tables go first, so
/// that a reader whom the database's signal wakes can tell whether its own table was meant.
#[inline]
pub fn ring(signals: &'static Signals) {
    let mut touched = TOUCHED.take();
    while touched != 0 {
        signals.of_tables[touched.trailing_zeros() as usize].send();
        touched &= touched - 1;
    }
    of_this_database(signals).send();
}

/// All that can let the watermark pass another row of a table. It is set before a look, so that a
/// commit is either seen or heard.
pub struct Alarm {
    database: Listener,
    table: Listener,
    /// `COMMIT PREPARED` may run in a backend that has not loaded this library.
    prepared: Vec<Xid>,
    deadline: Steady,
}

impl Alarm {
    pub fn set(table: Oid, deadline: Steady) -> Result<Self> {
        let signals = &segment::get()?.header.signals;
        let (table, database) =
            (signals.of_tables[place_of(table)].listen(), of_this_database(signals).listen());
        Ok(Self { database, table, prepared: watermark::prepared_holders()?, deadline })
    }

    /// Sleeps until this reader's turn.
    pub fn rest(&self, is_stamped: bool) {
        let signal = if is_stamped { self.table.signal } else { self.database.signal };
        let turn = self.take_turn(&signal.last_look, LOOK_SPACING);
        while clock::steady() < turn {
            wait::for_rows((turn - clock::steady()).millis());
        }
    }

    /// Sleeps until another look may find more than the one that got this watermark.
    pub fn sleep(&self, watermark: &Watermark, is_stamped: bool) {
        let prepared = if watermark.is_held { &self.prepared[..] } else { &[] };
        // A prepared transaction makes the watermark provisional too, but is watched at less cost.
        let is_provisional = watermark.is_provisional && prepared.is_empty();
        while !self.database.has_heard() {
            let left = (self.deadline - clock::steady()).millis();
            let all_signalled = prepared.is_empty() && !is_provisional;
            self.database.sleep(if all_signalled { left } else { left.min(UNSIGNALLED) });
            if is_provisional
                || clock::steady() >= self.deadline
                || !prepared.iter().all(|xid| Postgres.is_running(*xid))
            {
                return;
            }
        }
        // A transaction that holds the watermark back may end without having touched a row.
        if is_stamped && !watermark.is_held && !is_provisional && !self.table.has_heard() {
            let turn = self.take_turn(&self.database.signal.last_check, CHECK_SPACING);
            let until = turn.max(clock::steady() + CHECK_DELAY).min(self.deadline);
            while !self.table.has_heard() && clock::steady() < until {
                self.table.sleep((until - clock::steady()).millis());
            }
        }
    }

    /// The time of the next free turn. A turn beyond the deadline is left to others.
    fn take_turn(&self, last_turn: &Atomic<Steady>, spacing: Micros) -> Steady {
        loop {
            let last = last_turn.get();
            let turn = last.max(clock::steady()) + spacing;
            if turn >= self.deadline || last_turn.replace(last, turn) {
                return turn.min(self.deadline);
            }
        }
    }
}
