//! The plain-SQL edition, against the PL/pgSQL function that people write in its place.

use harness::{Db, Server, sleep_ms};

use crate::measure::{heading, interleave, seconds};

const PLAIN_SQL: &str = include_str!("../sql/portable/snowflake_id.sql");
const CALLS: [&str; 2] = ["instagram_style()", "snowflake_nextval()"];
const LOOP: u32 = 20_000;

const SETUP: &str = "
    CREATE SEQUENCE low_bits;
    CREATE FUNCTION instagram_style() RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE low bigint; millis bigint;
    BEGIN
        SELECT nextval('low_bits') % 1024 INTO low;
        SELECT floor(extract(epoch FROM clock_timestamp()) * 1000) INTO millis;
        RETURN (millis - 1314220021721) << 23 | 5120 | low;
    END $$;
    SET synchronous_commit = off";

pub fn cost(server: &Server) {
    server.connect().run("CREATE DATABASE plain_sql");
    let mut db = server.connect_to("plain_sql");
    db.run(PLAIN_SQL);
    db.run(SETUP);
    for (n, call) in CALLS.iter().enumerate() {
        db.run(&format!(
            "CREATE TABLE t{n} (id bigint PRIMARY KEY DEFAULT {call});
             PREPARE insert{n} AS INSERT INTO t{n} DEFAULT VALUES"
        ));
    }

    heading("The plain-SQL edition", "Work | Instagram-style, µs | Plain-SQL edition, µs | Ratio");
    row(&mut db, "One call in a loop", 21, |db, n| {
        let sql = format!("SELECT count({}) FROM generate_series(1, {LOOP})", CALLS[n]);
        seconds(db, &sql) / f64::from(LOOP)
    });
    row(&mut db, "A one-row insert, back to back", 21, |db, n| {
        (0..500).map(|_| seconds(db, &format!("EXECUTE insert{n}"))).sum::<f64>() / 500.0
    });
    row(&mut db, "A one-row insert, after a pause of 2 ms", 501, |db, n| {
        sleep_ms(2);
        seconds(db, &format!("EXECUTE insert{n}"))
    });
}

/// `work` returns the seconds that it takes with one of `CALLS`.
fn row(db: &mut Db, name: &str, rounds: usize, work: impl Fn(&mut Db, usize) -> f64) {
    let runs = interleave(&[0, 1], rounds, |n| [work(db, *n) * 1e6]);
    let ([theirs], [ours]) = (runs[0].medians(), runs[1].medians());
    let [_, ratio, _] = runs[1].against(&runs[0]);
    println!("| {name} | {theirs:.1} | {ours:.1} | {ratio:.2}× |");
}
