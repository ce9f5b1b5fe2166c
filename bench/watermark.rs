//! What following a table costs, what it saves, and how soon a waiting reader gets a row.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use harness::{Db, Server, sleep_ms};

use crate::measure::{heading, interleave, quantile};

/// The second is the bare query that `snowflake_poll` replaces.
const POLLS: [(&str, &str); 3] = [
    ("id > $1", "SELECT * FROM outbox WHERE id > $1 ORDER BY id LIMIT 1000"),
    (
        "id > $1 AND id <= snowflake_watermark()",
        "SELECT * FROM outbox WHERE id > $1 AND id <= snowflake_watermark() ORDER BY id LIMIT 1000",
    ),
    ("snowflake_poll", "SELECT * FROM snowflake_poll(NULL::outbox, $1)"),
];

pub fn polling(server: &Server) {
    let mut db = server.connect();
    db.run("CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), payload text)");
    heading("Polling an outbox", "Reader | Rows missed | Of");
    for (name, sql) in POLLS {
        let (polled, stored) = follow(server, sql);
        println!("| `{name}` | {} | {stored} |", stored - polled);
    }
    cost(&mut db);
    latency(server);
}

fn cost(db: &mut Db) {
    db.run("TRUNCATE outbox; INSERT INTO outbox (payload) SELECT repeat('x', 100) FROM generate_series(1, 100000)");
    db.run("VACUUM ANALYZE outbox");
    heading("One poll", "Statement | Rows | The bare query, µs | snowflake_poll, µs | Ratio");
    for (prepared, kind) in [(false, "planned each time"), (true, "prepared")] {
        for (rows, calls) in [(0, 200), (10, 200), (1000, 20)] {
            let after =
                db.int(&format!("SELECT id FROM outbox ORDER BY id DESC OFFSET {rows} LIMIT 1"));
            let times = interleave(&POLLS[1..], 31, |(_, sql)| {
                let (statement, text) =
                    (db.client.prepare(sql).unwrap(), sql.replace("$1", &after.to_string()));
                let mut poll = || match prepared {
                    true => {
                        db.client.execute(&statement, &[&after]).map(|got| assert_eq!(got, rows))
                    }
                    false => db.client.batch_execute(&text),
                };
                // The server plans a prepared statement anew for its first five runs.
                (0..6).for_each(|_| poll().unwrap());
                let start = Instant::now();
                (0..calls).for_each(|_| poll().unwrap());
                [start.elapsed().as_secs_f64() * 1e6 / f64::from(calls)]
            });
            let ([bare], [poll]) = (times[0].medians(), times[1].medians());
            let ratio = times[1].against(&times[0])[1];
            println!("| {kind} | {rows} | {bare:.0} | {poll:.0} | {ratio:.2}× |");
        }
    }
}

/// The time from the sending of `COMMIT` until a reader that was waiting has the row.
fn latency(server: &Server) {
    const COMMITS: usize = 300;
    let (mut writer, mut reader) = (server.connect(), server.connect());
    let mut place = reader.int("SELECT max(id) FROM outbox");
    let (arrived, arrivals) = mpsc::channel();
    let waiter = thread::spawn(move || {
        let sql = "SELECT id FROM snowflake_poll(NULL::outbox, $1, wait => '30 s')";
        let poll = reader.client.prepare(sql).unwrap();
        for _ in 0..COMMITS {
            place = reader.client.query_one(&poll, &[&place]).unwrap().get(0);
            arrived.send(Instant::now()).unwrap();
        }
    });
    let (mut commits, mut deliveries) = (Vec::new(), Vec::new());
    for _ in 0..COMMITS {
        sleep_ms(10);
        writer.run("BEGIN; INSERT INTO outbox DEFAULT VALUES");
        let sent = Instant::now();
        writer.run("COMMIT");
        commits.push(sent.elapsed().as_secs_f64() * 1e3);
        deliveries.push((arrivals.recv().unwrap() - sent).as_secs_f64() * 1e3);
    }
    waiter.join().unwrap();
    heading("A waiting reader", "From sending COMMIT until | Median, ms | 99th percentile, ms");
    for (name, times) in [("it returns", commits), ("the reader has the row", deliveries)] {
        let [median, tail] = [0.5, 0.99].map(|q| quantile(times.clone(), q));
        println!("| {name} | {median:.2} | {tail:.2} |");
    }
}

/// Polls while six writers commit up to 50 ms late. Returns the rows that it saw, and all rows.
fn follow(server: &Server, sql: &str) -> (i64, i64) {
    let (mut db, done) = (server.connect(), AtomicBool::new(false));
    db.run("TRUNCATE outbox");
    let (mut last, mut polled) = (-1, 0);
    let mut poll = || {
        sleep_ms(5);
        for row in db.client.query(sql, &[&last]).expect("the poll works") {
            (last, polled) = (row.get::<_, i64>(0), polled + 1);
        }
    };
    thread::scope(|scope| {
        for mut writer in (0..6).map(|_| server.connect()) {
            let done = &done;
            scope.spawn(move || {
                while !done.load(SeqCst) {
                    writer
                        .run("INSERT INTO outbox DEFAULT VALUES; SELECT pg_sleep(random() * 0.05)");
                }
            });
        }
        (0..1000).for_each(|_| poll());
        done.store(true, SeqCst);
    });
    poll();
    (polled, server.connect().int("SELECT count(*) FROM outbox"))
}
