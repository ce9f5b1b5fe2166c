//! `snowflake_poll` on a stamped column, against the usual cursor over transaction IDs.

use std::thread;
use std::time::Instant;

use harness::{Db, Server, sleep_ms};

use crate::measure::{cpu_seconds, heading, medians, quantile};

struct Cursor {
    name: &'static str,
    database: &'static str,
    table: &'static str,
    /// It gets a place of two numbers, and returns the places of the next rows.
    query: &'static str,
}

const TABLES: &str = "
    CREATE TABLE stamped (position bigint PRIMARY KEY DEFAULT snowflake_nextval(), payload text);
    CREATE TRIGGER touch BEFORE INSERT ON stamped FOR EACH ROW EXECUTE FUNCTION snowflake_touch('position');
    CREATE TABLE by_xid (xid xid8 DEFAULT pg_current_xact_id(), id bigserial, payload text, PRIMARY KEY (xid, id));
    CREATE TABLE unrelated (id bigint DEFAULT snowflake_nextval())";

/// Each edition's name, and the database that has it.
pub const EDITIONS: [(&str, &str); 2] =
    [("extension", "postgres"), ("plain SQL", "polled_plainly")];

const POLL: &str =
    "SELECT $1::bigint, position, payload FROM snowflake_poll(NULL::stamped, $2, 100, '1 s')";
const CURSORS: [Cursor; 3] = [
    Cursor { name: "`snowflake_poll`", database: EDITIONS[0].1, table: "stamped", query: POLL },
    Cursor { name: "the same in plain SQL", database: EDITIONS[1].1, table: "stamped", query: POLL },
    Cursor {
        name: "the `xid8` cursor",
        database: "postgres",
        table: "by_xid",
        query: "SELECT xid::text::bigint, id, payload FROM by_xid
                WHERE (xid, id) > ($1::bigint::text::xid8, $2::bigint) AND xid < pg_snapshot_xmin(pg_current_snapshot())
                ORDER BY by_xid.xid, id LIMIT 100",
    },
];

const ROWS: usize = 2000;
/// How long the transaction on another table stays open, and how often a cursor that can't wait asks.
const OPEN_MS: u64 = 200;
const ASK_MS: u64 = 1;

pub fn add_plain_database(server: &Server) {
    server.connect().run(&format!("CREATE DATABASE {}", EDITIONS[1].1));
    server.connect_to(EDITIONS[1].1).run(include_str!("../sql/portable/snowflake_id.sql"));
}

pub fn compare(server: &Server) {
    add_plain_database(server);
    for (_, database) in EDITIONS {
        server.connect_to(database).run(TABLES);
    }
    heading(
        "Against the xid8 cursor",
        "Reader | CPU to produce a row, µs | To consume it, µs | Delay, ms | While another table has an open transaction, ms",
    );
    let costs = medians(&CURSORS, 7, |cursor| cursor.cost(server));
    for (cursor, [produce, consume]) in CURSORS.iter().zip(costs) {
        let [alone, beside] = [false, true].map(|is_open| cursor.delay(server, is_open));
        println!("| {} | {produce:.1} | {consume:.2} | {alone:.2} | {beside:.2} |", cursor.name);
    }
}

impl Cursor {
    fn insert(&self) -> String {
        format!("INSERT INTO {} (payload) VALUES (repeat('x', 100))", self.table)
    }

    /// Reads that many rows from the start.
    fn consume(&self, db: &mut Db, mut rows: usize) {
        let (query, mut place) = (db.client.prepare(self.query).unwrap(), (0i64, 0i64));
        while rows > 0 {
            let batch = db.client.query(&query, &[&place.0, &place.1]).unwrap();
            match batch.last() {
                Some(last) => place = (last.get(0), last.get(1)),
                None if self.query == POLL => {}
                None => sleep_ms(ASK_MS),
            }
            rows -= batch.len();
        }
    }

    /// The server's microseconds of CPU for each row, which has a transaction of its own.
    fn cost(&self, server: &Server) -> [f64; 2] {
        let mut db = server.connect_to(self.database);
        db.run(&format!("TRUNCATE {}; {}", self.table, self.insert()));
        self.consume(&mut db, 1);
        let (insert, pid) =
            (db.client.prepare(&self.insert()).unwrap(), db.int("SELECT pg_backend_pid()"));
        let start = cpu_seconds(pid);
        (0..ROWS).for_each(|_| assert_eq!(db.client.execute(&insert, &[]).unwrap(), 1));
        let produced = cpu_seconds(pid);
        self.consume(&mut db, ROWS + 1);
        [produced - start, cpu_seconds(pid) - produced].map(|seconds| seconds * 1e6 / ROWS as f64)
    }

    /// The median time from the sending of an insert until the reader has the row.
    fn delay(&self, server: &Server, beside_open_transaction: bool) -> f64 {
        let [mut writer, mut reader, mut other] =
            [(); 3].map(|()| server.connect_to(self.database));
        let delays = (0..11).map(|_| {
            writer.run(&format!("DELETE FROM {}", self.table));
            if beside_open_transaction {
                other.run("BEGIN; INSERT INTO unrelated DEFAULT VALUES");
            }
            thread::scope(|scope| {
                let arrival = scope.spawn(|| {
                    self.consume(&mut reader, 1);
                    Instant::now()
                });
                sleep_ms(10);
                let sent = Instant::now();
                writer.run(&self.insert());
                sleep_ms(OPEN_MS);
                other.run("COMMIT");
                (arrival.join().unwrap() - sent).as_secs_f64() * 1e3
            })
        });
        quantile(delays.collect(), 0.5)
    }
}
