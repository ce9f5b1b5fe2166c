//! `snowflake_poll`.

use std::ffi::{CStr, CString};
use std::rc::Rc;

use pgrx::pg_sys::Oid;
use pgrx::prelude::*;
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::time::Micros;
use snowflake_id_core::watermark::transactions::Snapshot;
use snowflake_id_core::watermark::{Party, Watermark};

use super::alarm::Alarm;
use super::answers::{Answer, Answers};
use super::raw::call::{Call, Jsonb, Rows};
use super::raw::statement::{self, SavedQuery};
use super::raw::{locks, snapshot};
use super::watermark;
use crate::errors::OrRaise;
use crate::key::backend;
use crate::key::raw::clock;
use crate::pg::local::Local;
use crate::pg::{catalog, server, transaction};

#[pg_extern(sql = false)]
fn snowflake_poll(
    _tbl: Option<pgrx::AnyElement>,
    after: Option<i64>,
    max_rows: Option<i32>,
    wait: Option<Interval>,
    call: Call<'_>,
) {
    let poll = || {
        let (max_rows, wait) = (check_max_rows(max_rows)?, check_wait(wait)?);
        let table = call.relation_of_argument(0).map_err(not_a_row_type)?;
        watermark::require_primary()?;
        let (column, wanted, rows) =
            (call.name_argument(4), call.jsonb_argument(5), call.return_rows());
        let joined_under =
            snapshot::oldest_that_may_join(&call).ok_or_else(watermark::no_snapshot)?;
        let poll = Poll { table, column, wanted, after, max_rows, rows, joined_under };
        if wait == Micros::ZERO { poll.look().map(drop) } else { poll.look_until_found(wait) }
    };
    poll().or_raise();
}

fn check_max_rows(max_rows: Option<i32>) -> Result<i64> {
    max_rows.filter(|rows| *rows > 0).map(i64::from).ok_or_else(|| {
        let given = max_rows.map_or("null".into(), |rows| rows.to_string());
        Kind::BadArgument.error(
            format!("max_rows must be at least 1, and is {given}"),
            "Leave it out to get up to 1000 rows.",
        )
    })
}

fn check_wait(wait: Option<Interval>) -> Result<Micros> {
    let micros = wait.map(|wait| wait.as_micros()).filter(|micros| *micros >= 0);
    micros.map(|micros| Micros(micros.try_into().unwrap_or(i64::MAX))).ok_or_else(|| {
        let given = wait.map_or("null".into(), |wait| wait.to_string());
        Kind::BadArgument.error(
            format!("wait must be 0 or more, and is {given}"),
            "Give a length of time such as '30 s', or leave it out to return at once.",
        )
    })
}

/// A place from a table with a wider layout would give no rows for ever.
fn check_after(after: Option<i64>, layout: &Layout) -> Result<()> {
    match after.filter(|after| *after > 0 && layout.bits() < 63 && after >> layout.bits() > 0) {
        None => Ok(()),
        Some(after) => Err(Kind::OutOfRange.error(
            format!(
                "after is {after}, which is above every ID of the column's layout \"{layout}\""
            ),
            "Pass the highest ID that you have read from this column, or null to start again.",
        )),
    }
}

fn not_a_row_type(type_name: String) -> Error {
    Kind::BadArgument.error(
        format!("snowflake_poll needs a table's row type, and got the type {type_name}"),
        "Write a null of the table's type: snowflake_poll(NULL::outbox).",
    )
}

struct Poll<'a> {
    table: Oid,
    column: Option<&'a CStr>,
    /// The argument `match`.
    wanted: Option<Jsonb<'a>>,
    after: Option<i64>,
    max_rows: i64,
    rows: Rows<'a>,
    /// The oldest snapshot of a calling query that may read a table. A join there would lose a row
    /// that was committed later, and the reader would move past it.
    joined_under: Option<Snapshot>,
}

/// What one look at the table came to.
struct Look {
    /// Whether there is a row, even one that only the next statement may get.
    found: bool,
    /// Whether there are only such rows.
    withheld: bool,
    watermark: Watermark,
    source: Rc<Answer<Source>>,
}

impl Poll<'_> {
    /// The order of the steps matters. The locks go before the snapshot, to which a table that was
    /// rewritten later would look empty. The watermark passes only commits that have sent their
    /// invalidations. So if the tables are unchanged after it was read, the query reads them all.
    fn look(&self) -> Result<Look> {
        transaction::lock_for_reading(self.table);
        loop {
            let source = self.source()?;
            source.watch.tree.iter().copied().for_each(transaction::lock_for_reading);
            let (layout, stamped) = (&source.value.layout, stamped_tables(&source));
            check_after(self.after, layout)?;
            let look = snapshot::as_new_statement(|snapshot| {
                let watermark = watermark::read(snapshot, layout, stamped)?;
                let highest = match self.joined_under.as_ref().filter(|older| *older != snapshot) {
                    Some(older) => watermark::read(older, layout, stamped)?.id.min(watermark.id),
                    None => watermark.id,
                };
                if source.watch.saw_change() {
                    return Ok(None);
                }
                self.require_same_files(&source.value)?;
                let returned = self.read(&source.value, highest, self.max_rows, Some(&self.rows));
                let withheld = !returned
                    && highest < watermark.id
                    && self.read(&source.value, watermark.id, 1, None);
                Ok(Some(Look {
                    found: returned || withheld,
                    withheld,
                    watermark,
                    source: Rc::clone(&source),
                }))
            });
            if let Some(look) = look.unwrap_or_else(|| Err(watermark::no_snapshot()))? {
                return Ok(look);
            }
        }
    }

    /// Adds the rows up to an ID to any `rows`, and tells whether there were some.
    fn read(&self, source: &Source, highest: i64, max_rows: i64, rows: Option<&Rows>) -> bool {
        let lowest = self.after.map_or(Some(i64::MIN), |after| after.checked_add(1));
        lowest.is_some_and(|lowest| {
            source.query.run([lowest, highest, max_rows], self.wanted, rows) > 0
        })
    }

    /// No lock can go before a snapshot that the transaction has had all along.
    fn require_same_files(&self, source: &Source) -> Result<()> {
        if snapshot::is_fixed_for_transaction() && source.rewritten.run([0; 3], None, None) > 0 {
            let table = catalog::relation_name(self.table);
            return Err(Kind::Refused.error(
                format!("cannot poll {table}: it, or a part of it, was rewritten after this transaction's snapshot was taken"),
                "The snapshot may not see the rewritten rows. Poll again in a new transaction.",
            ));
        }
        Ok(())
    }

    fn look_until_found(&self, wait: Micros) -> Result<()> {
        if snapshot::is_fixed_for_transaction() {
            return Err(Kind::Refused.error(
                "waiting can't help under REPEATABLE READ or SERIALIZABLE, which never see a later commit",
                "Poll in a READ COMMITTED transaction, or leave out wait.",
            ));
        }
        let (deadline, mut was_woken) = (clock::steady() + wait, false);
        loop {
            let (alarm, mut look) = (Alarm::set(self.table, deadline)?, None);
            // A lock that was held during the wait would stop ALTER TABLE, and writers behind that.
            transaction::unlock_unless_found(|| {
                transaction::lock_for_reading(self.table);
                // After ALTER TABLE only a new call can return the new rows.
                look = self.rows.has_current_columns().then(|| self.look()).transpose()?;
                Ok(look.as_ref().is_some_and(|look| look.found))
            })?;
            if look.as_ref().is_some_and(|look| look.withheld) {
                return self.require_no_endless_loop();
            }
            let Some(look) = look.filter(|look| !look.found && clock::steady() < deadline) else {
                return Ok(());
            };
            let stamped = stamped_tables(&look.source);
            let is_writer =
                |tables| locks::writers_of(tables).contains(&Party::Backend(server::pid().into()));
            if backend::holds_watermark_back() && stamped.is_none_or(is_writer) {
                return Err(Kind::Refused.error(
                    "waiting can't help, because this transaction has drawn an ID, and so holds the watermark back",
                    "Commit first, or poll before the transaction's first insert.",
                ));
            }
            if was_woken {
                alarm.rest(stamped.is_some());
            }
            alarm.sleep(&look.watermark, stamped.is_some());
            was_woken = true;
        }
    }

    /// A function that waits again and again under one calling query would never get the rows that
    /// are withheld from that query. A few such calls may just be for different tenants.
    fn require_no_endless_loop(&self) -> Result<()> {
        const MOST_WAITS: u32 = 1000;
        static WAITS_IN_VAIN: Local<(Option<Snapshot>, u32)> = Local::new((None, 0));
        let (under, count) = &mut *WAITS_IN_VAIN.borrow_mut();
        *count = if *under == self.joined_under { *count + 1 } else { 1 };
        under.clone_from(&self.joined_under);
        if *count <= MOST_WAITS {
            return Ok(());
        }
        Err(Kind::Refused.error(
            "waiting again can't help, because the query that called this function does not see the new rows",
            "Return from the function between polls, or loop in a procedure.",
        ))
    }

    fn source(&self) -> Result<Rc<Answer<Source>>> {
        let question = (self.column.map(CStr::to_owned), self.wanted.map(Jsonb::keys));
        Answers::get(&SOURCES, self.table, question, |watch| {
            // Or a partition could be dropped while its column is being looked at.
            watch.tree.iter().copied().for_each(transaction::lock_for_reading);
            // A database that has not been updated has neither the third argument nor the fourth field.
            let ask = match self.wanted {
                Some(_) => c"SELECT * FROM snowflake_id.poll_source($1, $2, $3)",
                None => c"SELECT * FROM snowflake_id.poll_source($1, $2)",
            };
            let row = snapshot::as_of_now(|| {
                statement::row_about(ask, self.table, self.column, self.wanted)
            });
            let tables: Vec<_> =
                watch.tree.iter().map(|table| table.to_u32().to_string()).collect();
            Ok(Source {
                query: SavedQuery::new(&row[0]),
                layout: Layout::parse(row[1].as_bytes())?,
                is_stamped: row.get(3).is_some_and(|stamped| stamped.as_bytes() == b"t"),
                rewritten: SavedQuery::from_text(&format!(
                    "SELECT FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) ANY ('{{{}}}') \
                     AND relfilenode OPERATOR(pg_catalog.<>) pg_catalog.pg_relation_filenode(oid)",
                    tables.join(",")
                )),
            })
        })
    }
}

/// How to read a polled column.
struct Source {
    query: SavedQuery,
    layout: Layout,
    is_stamped: bool,
    /// Finds the tables that have another file than the snapshot knows of.
    rewritten: SavedQuery,
}

fn stamped_tables(source: &Answer<Source>) -> Option<&[Oid]> {
    source.value.is_stamped.then_some(&source.watch.tree)
}

/// The column as the user spelled it, and the keys of any `match`.
type Question = (Option<CString>, Option<Option<Vec<(Vec<u8>, bool)>>>);

static SOURCES: Local<Answers<Question, Source>> = Answers::none();
