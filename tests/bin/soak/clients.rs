//! The writers and the readers, which reconnect whenever they must.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastrand::Rng;
use harness::{Db, sleep_ms};

use crate::site::{LAYOUTS, Site};

pub const IMPORT: &str = "BEGIN; INSERT INTO imported DEFAULT VALUES";

/// Runs `work` over and over. It returns whether to keep its connection.
fn keep_working(
    site: &Site,
    database: &str,
    done: &AtomicBool,
    mut work: impl FnMut(&mut Db) -> Result<bool, postgres::Error>,
) {
    let (mut connection, mut since) = (None, site.outages());
    while !done.load(SeqCst) {
        let primary = site.primary.read().unwrap();
        let mut attempt = || {
            let db = match &mut connection {
                Some(db) => db,
                none => {
                    since = site.outages();
                    none.insert(Db::open(primary.clone().dbname(database))?)
                }
            };
            work(db)
        };
        match attempt() {
            Ok(true) => continue,
            Ok(false) => {}
            // A server that goes down ends its connections. Nothing else may go wrong.
            Err(error) => {
                let disconnected = error.code().is_none_or(|code| code.code().starts_with("57P"));
                assert!(disconnected && site.was_down(since), "failed without cause: {error:?}");
            }
        }
        connection = None;
        drop(primary);
        sleep_ms(20);
    }
}

/// Keeps a transaction open on a table that nobody follows, for half of the time.
pub fn import(site: &Site, done: &AtomicBool) {
    let mut round = 0;
    keep_working(site, "postgres", done, |db| {
        round += 1;
        db.try_text(if round % 2 == 0 { "COMMIT" } else { IMPORT })?;
        sleep_ms(300);
        Ok(true)
    });
}

pub fn write(site: &Site, database: &str, mut rng: Rng, done: &AtomicBool) {
    keep_working(site, database, done, |db| {
        let (layout, rows, cache) = (rng.usize(..2), rng.u32(1..4000), [1, 1, 500][rng.usize(..3)]);
        let text = LAYOUTS[layout].text;
        let call = format!("snowflake_nextval('{text}')");
        let (kind, recent) = (rng.u8(..12), rng.u8(..3));
        let source = match (kind, layout) {
            (0..3, 0) => "INSERT INTO outbox SELECT FROM generate_series(1, 3) RETURNING id".into(),
            (0, _) => "INSERT INTO accounts DEFAULT VALUES RETURNING version".into(),
            // Only recent rows change, so no later update makes up for one that the reader missed.
            (1..3, _) => format!(
                "UPDATE accounts SET balance = balance + 1
                 WHERE id = (SELECT id FROM accounts ORDER BY id DESC OFFSET {recent} LIMIT 1)
                 RETURNING version"
            ),
            (3, _) => {
                format!("INSERT INTO t SELECT {call} FROM generate_series(1, 10) RETURNING id")
            }
            (4, 0) => "INSERT INTO events SELECT FROM generate_series(1, 3) RETURNING id".into(),
            // The value that it sends is replaced.
            (5, 0) => format!(
                "INSERT INTO changes (tenant, position) VALUES ({recent} % 2, {rows}) RETURNING position"
            ),
            (4..8, _) => format!("SELECT snowflake_series({rows}, '{text}')"),
            _ => format!("SELECT {call} FROM generate_series(1, {rows})"),
        };
        db.try_text(&format!("BEGIN; SET LOCAL snowflake_id.cache_size = {cache}"))?;
        site.draw(db, layout, &source, cache > 1)?;
        // Some commit late, which is what a reader without the watermark can't cope with.
        if kind < 6 {
            sleep_ms(rng.u64(..30) >> rng.u8(..5));
        }
        db.try_text(if rng.u8(..4) > 0 { "COMMIT" } else { "ROLLBACK" })?;
        if site.ahead.load(SeqCst) {
            sleep_ms(rng.u64(..60));
        }
        Ok(rng.u8(..100) > 0)
    });
}

/// The tables that are followed, each with its polled column and any tenant: one of inserts, one of
/// updates, a partitioned one, and a stamped one.
pub const FOLLOWED: [(&str, &str, Option<u8>); 5] = [
    ("outbox", "id", None),
    ("accounts", "version", None),
    ("events", "id", None),
    ("changes", "position", Some(0)),
    ("changes", "position", Some(1)),
];

/// A copy of a table, or of one tenant's rows, which `snowflake_poll` keeps current.
pub struct Reader {
    table: &'static str,
    column: &'static str,
    pub tenant: Option<u8>,
    place: Option<i64>,
    /// The text of each row, by its key.
    rows: BTreeMap<i64, String>,
}

impl Reader {
    pub fn new((table, column, tenant): (&'static str, &'static str, Option<u8>)) -> Self {
        Self { table, column, tenant, place: None, rows: BTreeMap::new() }
    }

    fn wanted(&self) -> String {
        self.tenant.map_or("{}".into(), |tenant| format!(r#"{{"tenant": {tenant}}}"#))
    }

    /// Returns how many rows it got.
    fn poll(&mut self, db: &mut Db, wait: &str) -> Result<usize, postgres::Error> {
        let (table, column, wanted) = (self.table, self.column, self.wanted());
        let sql = format!(
            "SELECT {column}, id, polled::text
             FROM snowflake_poll(NULL::{table}, $1, 20, '{wait}', '{column}', '{wanted}') AS polled"
        );
        let rows = db.client.query(&sql, &[&self.place])?;
        for row in &rows {
            assert!(Some(row.get(0)) > self.place, "a row of {table} came twice, or out of order");
            self.place = Some(row.get(0));
            self.rows.insert(row.get(1), row.get(2));
        }
        Ok(rows.len())
    }

    pub fn follow(&mut self, site: &Site, done: &AtomicBool) {
        keep_working(site, "postgres", done, |db| self.poll(db, "200 ms").map(|_| true));
    }

    /// Asserts that it ends with exactly the table's content, and returns the number of rows.
    pub fn finish(&mut self, site: &Site) -> usize {
        let mut db = Db::open(&site.primary.read().unwrap()).unwrap();
        while self.poll(&mut db, "200 ms").unwrap() > 0 {}
        let (table, wanted) = (self.table, self.wanted());
        let sql = format!(
            "SELECT id, stored::text FROM {table} AS stored WHERE to_jsonb(stored) @> '{wanted}'"
        );
        let stored = db.client.query(&sql, &[]).unwrap();
        let stored: BTreeMap<i64, String> = stored.iter().map(|r| (r.get(0), r.get(1))).collect();
        let wrong = stored.iter().filter(|(id, row)| self.rows.get(id) != Some(row)).count();
        assert!(self.rows == stored, "{wrong} of {} rows of {} differ", stored.len(), self.table);
        stored.len()
    }
}
