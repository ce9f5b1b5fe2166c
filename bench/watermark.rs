//! What polling with the watermark costs, and what it saves.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use harness::{Server, sleep_ms};

use crate::measure::{heading, interleave, seconds};

const POLLS: [(&str, &str); 2] = [
    ("id > $1", ""),
    ("id > $1 AND id <= snowflake_watermark()", "AND id <= snowflake_watermark()"),
];

pub fn polling(server: &Server) {
    let mut db = server.connect();
    db.run("CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
    let seen = POLLS.map(|(_, bound)| follow(server, bound));
    let times = interleave(&POLLS, 31, |(_, bound)| {
        let sql =
            format!("SELECT id FROM outbox WHERE id > 9000000000000000000 {bound} ORDER BY id");
        [(0..200).map(|_| seconds(&mut db, &sql)).sum::<f64>() * 1e6 / 200.0]
    });
    heading(
        "Polling an outbox",
        "Condition | Rows missed | Of | An empty poll, µs | Against the first",
    );
    for (((name, _), (polled, stored)), runs) in POLLS.iter().zip(seen).zip(&times) {
        let (missed, [time], ratio) = (stored - polled, runs.medians(), runs.against(&times[0])[1]);
        println!("| `{name}` | {missed} | {stored} | {time:.0} | {ratio:.2}× |");
    }
}

/// Polls while six writers commit up to 50 ms late. Returns the rows that it saw, and all rows.
fn follow(server: &Server, bound: &str) -> (i64, i64) {
    let (mut db, done) = (server.connect(), AtomicBool::new(false));
    db.run("TRUNCATE outbox");
    let (mut last, mut polled) = (-1, 0);
    let mut poll = || {
        sleep_ms(5);
        for id in
            db.run(&format!("SELECT id FROM outbox WHERE id > {last} {bound} ORDER BY id")).lines()
        {
            (last, polled) = (id.parse::<i64>().expect("an ID"), polled + 1);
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
