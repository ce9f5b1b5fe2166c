//! Time conditions on the key, and the upkeep of partitions.

use std::thread;

use harness::{Db, Server, sleep_ms};

use crate::measure::{heading, interleave, medians, seconds};

const ROUNDS: usize = 15;

/// Milliseconds for each run of a query, with its planning, over about 50 ms.
fn millis_each(db: &mut Db, query: &str) -> f64 {
    let runs = (0.05 / seconds(db, query)).ceil() as usize;
    (0..runs).map(|_| seconds(db, query)).sum::<f64>() * 1e3 / runs as f64
}

pub fn conditions(server: &Server) {
    let mut db = server.connect();
    db.run(
        "CREATE TABLE timed (id bigint PRIMARY KEY, n int);
         INSERT INTO timed SELECT snowflake_make(now() - n * interval '30 s', 0, 0), n
         FROM generate_series(1000000, 1, -1) AS n",
    );
    db.run("VACUUM ANALYZE timed");

    let spans = [("the last hour", "1 hour"), ("every row", "1 year")];
    for (title, span) in spans {
        let typed = format!("snowflake_timestamp(id) > now() - interval '{span}'");
        let during = format!("snowflake_during(id, now() - interval '{span}', 'infinity')");
        let ways = [
            ("snowflake_during()", "on", &during),
            ("snowflake_timestamp(id) > ...", "on", &typed),
            ("the same, with time_conditions off", "off", &typed),
        ];
        let times = interleave(&ways, ROUNDS, |(_, setting, condition)| {
            db.run(&format!("SET snowflake_id.time_conditions = {setting}"));
            [millis_each(&mut db, &format!("SELECT sum(n) FROM timed WHERE {condition}"))]
        });
        heading(&format!("Reading {title} of 1M"), "Condition | ms | Against snowflake_during()");
        for ((name, ..), runs) in ways.iter().zip(&times) {
            println!("| {name} | {:.3} | {:.2}× |", runs.medians()[0], runs.against(&times[0])[1]);
        }
    }

    // Each run has a new connection, since two processes differ by more than the hook costs.
    let histories = [
        ("has not", "snowflake_during(id, now(), now())"),
        ("has", "snowflake_timestamp(id) > now()"),
    ];
    let times = interleave(&histories, 5 * ROUNDS, |(_, condition)| {
        let mut db = server.connect();
        let look_up = "SELECT n FROM timed WHERE id = 1";
        db.run(&format!("SELECT FROM timed WHERE {condition}; {look_up}"));
        [millis_each(&mut db, look_up)]
    });
    heading("A look-up by key, with its planning", "The connection | ms | Ratio | Quartiles");
    for ((name, _), runs) in histories.iter().zip(&times) {
        let ([time], [low, ratio, high]) = (runs.medians(), runs.against(&times[0]));
        println!(
            "| {name} used snowflake_timestamp() | {time:.3} | {ratio:.2}× | {low:.2}–{high:.2} |"
        );
    }
    db.run("DROP TABLE timed");
}

pub fn partitions(server: &Server) {
    let [mut db, mut report, mut writer] = [(); 3].map(|()| server.connect());
    let create = "DROP TABLE IF EXISTS parted;
                  CREATE TABLE parted (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id)";
    let maintain =
        |days: u32| format!("SELECT snowflake_partition('parted', '1 day', '{days} days')");

    let counts = [8, 90, 365];
    let times = medians(&counts, 5, |count| {
        db.run(create);
        [(); 2].map(|()| seconds(&mut db, &maintain(count - 1)) * 1e3)
    });
    heading("snowflake_partition()", "Partitions | Creating them, ms | With none missing, ms");
    for (count, [creating, idle]) in counts.iter().zip(times) {
        println!("| {count} | {creating:.0} | {idle:.1} |");
    }

    let by_hand = "CREATE TABLE by_hand PARTITION OF parted FOR VALUES FROM (0) TO (1)";
    let ways =
        [("snowflake_partition()", maintain(2)), ("CREATE TABLE ... PARTITION OF", by_hand.into())];
    let times = medians(&ways, 5, |(_, statement)| {
        db.run(&format!("{create}; {}", maintain(1)));
        writer.run("INSERT INTO parted DEFAULT VALUES");
        report.run("BEGIN; TABLE parted");
        thread::scope(|scope| {
            scope.spawn(|| report.run("SELECT pg_sleep(0.5); COMMIT"));
            scope.spawn(|| db.run(statement));
            sleep_ms(100);
            [seconds(&mut writer, "INSERT INTO parted DEFAULT VALUES") * 1e3]
        })
    });
    heading(
        "Adding a partition while a query runs for 500 ms",
        "With | An insert 100 ms later, ms",
    );
    for ((name, _), [time]) in ways.iter().zip(times) {
        println!("| {name} | {time:.1} |");
    }
    db.run("DROP TABLE parted");
}
