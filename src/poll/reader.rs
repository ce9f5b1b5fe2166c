//! Following a table: `snowflake_poll`, and the trigger `snowflake_touch` that shows it updates.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::rc::Rc;

use pgrx::pg_sys::{AttrNumber, Oid};
use pgrx::prelude::*;
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::generator::session::Request;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::time::{Micros, Millis, Steady};
use snowflake_id_core::watermark::transactions::{Snapshot, Xid};

use super::raw::call::{Call, Rows};
use super::raw::signal::Listener;
use super::raw::snapshot;
use super::raw::statement::{self, CatalogWatch, SavedQuery};
use super::watermark;
use crate::errors::OrRaise;
use crate::key::raw::{clock, wait};
use crate::key::{backend, segment};
use crate::pg::local::Local;
use crate::pg::transaction;

/// The least time between two looks that both find nothing. The commits of other tables wake a
/// reader too, and on a busy server it would otherwise do nothing but look.
const REST: Millis = Millis(2);
/// How often a reader checks for the two things that send no signal: the end of a prepared
/// transaction, and the rise of a provisional watermark.
const UNSIGNALLED: Millis = Millis(10);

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
        let (column, rows) = (call.name_argument(4), call.return_rows());
        let joined = call.statement_reads_other_tables();
        let joined_under = joined
            .then(|| snapshot::of_statement().ok_or_else(watermark::no_snapshot))
            .transpose()?;
        let poll = Poll { table, column, after, max_rows, rows, joined_under };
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
    after: Option<i64>,
    max_rows: i64,
    rows: Rows<'a>,
    /// The calling statement's snapshot, if it reads other tables. A join would lose a row that
    /// was committed after that, and the reader would move past it.
    joined_under: Option<Snapshot>,
}

/// What one look at the table came to.
struct Look {
    /// Whether there is a row, even one that only the next statement may get.
    found: bool,
    is_provisional: bool,
}

impl Poll<'_> {
    fn look(&self) -> Result<Look> {
        // The lock goes before the snapshot, to which a table that was rewritten later would look empty.
        transaction::lock_for_reading(self.table);
        let source = SOURCES.get(self.table, self.column, Source::read)?;
        check_after(self.after, &source.layout)?;
        let look = snapshot::as_new_statement(|snapshot| {
            let watermark = watermark::read(snapshot, &source.layout)?;
            let lowest = self.after.map_or(Some(i64::MIN), |after| after.checked_add(1));
            let run = |highest, max_rows, rows| {
                lowest.is_some_and(|lowest| source.query.run([lowest, highest, max_rows], rows) > 0)
            };
            let highest = match &self.joined_under {
                Some(older) => watermark::read(older, &source.layout)?.id.min(watermark.id),
                None => watermark.id,
            };
            let found = run(highest, self.max_rows, Some(&self.rows))
                || highest < watermark.id && run(watermark.id, 1, None);
            Ok(Look { found, is_provisional: watermark.is_provisional })
        });
        look.unwrap_or_else(|| Err(watermark::no_snapshot()))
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
            // Listening goes before looking, so a commit is either seen or heard.
            let mut alarm = Alarm::set()?;
            let mut was_altered = false;
            // A lock that was held during the wait would stop ALTER TABLE, and writers behind that.
            let found = transaction::unlock_unless_found(|| {
                transaction::lock_for_reading(self.table);
                was_altered = !self.rows.has_current_columns();
                if was_altered {
                    return Ok(false);
                }
                let look = self.look()?;
                // A prepared transaction makes it provisional too, but is watched at less cost.
                alarm.is_provisional = look.is_provisional && alarm.prepared.is_empty();
                Ok(look.found)
            })?;
            // After ALTER TABLE only a new call can return the new rows.
            if found || was_altered || clock::steady() >= deadline {
                return Ok(());
            }
            if backend::holds_watermark_back() {
                return Err(Kind::Refused.error(
                    "waiting can't help, because this transaction has drawn an ID, and so holds the watermark back",
                    "Commit first, or poll before the transaction's first insert.",
                ));
            }
            if was_woken {
                wait::for_rows(REST);
            }
            alarm.sleep_until(deadline);
            was_woken = true;
        }
    }
}

/// All that can let the watermark pass another row.
struct Alarm {
    /// Hears of the end of each transaction that drew an ID, and of its `PREPARE`.
    listener: Listener,
    /// `COMMIT PREPARED` may run in a backend that has not loaded this library.
    prepared: Vec<Xid>,
    is_provisional: bool,
}

impl Alarm {
    fn set() -> Result<Self> {
        let listener = segment::get()?.header.transaction_ends.listen();
        Ok(Self { listener, prepared: watermark::prepared_holders()?, is_provisional: false })
    }

    fn sleep_until(&self, deadline: Steady) {
        loop {
            let left = (deadline - clock::steady()).millis();
            let all_signalled = self.prepared.is_empty() && !self.is_provisional;
            self.listener.sleep(if all_signalled { left } else { left.min(UNSIGNALLED) });
            if self.listener.has_heard()
                || self.is_provisional
                || clock::steady() >= deadline
                || !self.prepared.iter().all(|xid| transaction::is_running(*xid))
            {
                return;
            }
        }
    }
}

/// How to read a polled column.
struct Source {
    query: SavedQuery<3>,
    layout: Layout,
}

impl Source {
    fn read(table: Oid, column: Option<&CStr>) -> Result<Self> {
        let ask = c"SELECT query, layout FROM snowflake_id.poll_source($1, $2)";
        let [query, layout] = statement::row_about(ask, table, column);
        Ok(Self { query: SavedQuery::new(&query), layout: Layout::parse(layout.as_bytes())? })
    }
}

#[pg_extern(sql = false)]
fn snowflake_touch(call: Call<'_>) -> pgrx::Internal {
    let touch = || {
        let row = call.new_row().ok_or_else(|| misused_trigger("fire before each row's update"))?;
        let [column] = row.trigger_arguments()[..] else {
            return Err(misused_trigger("have one argument, the column's name"));
        };
        let target = TARGETS.get(row.table(), Some(column), Target::read)?;
        // An ID from a reserved block could be below the one that it replaces. The node number is the
        // server's even if the default names another, as the caller may have no right to that one.
        let request = Request { layout: &target.layout, node: None, batch: 1 };
        let id = backend::next_fast(request).map_or_else(|| backend::next_slow(request), Ok)?;
        Ok(row.with_bigint(target.column, id))
    };
    touch().or_raise()
}

fn misused_trigger(rule: &str) -> Error {
    Kind::BadArgument.error(
        format!("a trigger that calls snowflake_touch must {rule}"),
        "Write CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW \
         EXECUTE FUNCTION snowflake_touch('version').",
    )
}

/// The column that a trigger renews.
struct Target {
    column: AttrNumber,
    layout: Layout,
}

impl Target {
    fn read(table: Oid, column: Option<&CStr>) -> Result<Self> {
        let ask = c"SELECT attnum, layout FROM snowflake_id.touch_target($1, $2)";
        let [number, layout] = statement::row_about(ask, table, column);
        let column = number.to_string_lossy().parse().expect("a column's number");
        Ok(Self { column, layout: Layout::parse(layout.as_bytes())? })
    }
}

static SOURCES: Answers<Source> = Answers(Local::new(BTreeMap::new()));
static TARGETS: Answers<Target> = Answers(Local::new(BTreeMap::new()));

/// What the catalogs said about columns, which is asked again after any change to them.
struct Answers<T>(Local<BTreeMap<Question, Answer<T>>>);

/// A table's OID, and a column as the user spelled it.
type Question = (u32, Option<CString>);

struct Answer<T> {
    watch: CatalogWatch,
    /// Shared, because a row security policy may poll while this is in use.
    value: Rc<T>,
}

impl<T> Answers<T> {
    fn get(
        &self,
        table: Oid,
        column: Option<&CStr>,
        read: fn(Oid, Option<&CStr>) -> Result<T>,
    ) -> Result<Rc<T>> {
        let question = (table.to_u32(), column.map(CStr::to_owned));
        if let Some(answer) = self.0.borrow().get(&question)
            && !answer.watch.saw_change()
        {
            return Ok(Rc::clone(&answer.value));
        }
        // The watch starts first, so that a change during the reading leads to another.
        let watch = CatalogWatch::new(table);
        let value = Rc::new(snapshot::as_of_now(|| read(table, column))?);
        let mut answers = self.0.borrow_mut();
        // A committed change makes every answer lapse, so this also forgets tables that were dropped.
        if answers.values().next().is_some_and(|answer| answer.watch.saw_change()) {
            answers.clear();
        }
        answers.insert(question, Answer { watch, value: Rc::clone(&value) });
        Ok(value)
    }
}
