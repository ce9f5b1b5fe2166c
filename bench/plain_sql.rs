//! The plain-SQL edition's inserts, against the keys that a host without extensions offers.

use std::time::Duration;

use harness::{Setup, sleep_ms};

use crate::contenders::{BIGSERIAL, Contender, SNOWFLAKE, UUID_V7, key};
use crate::functions::cost;
use crate::inserts::pgbench;
use crate::measure::{heading, interleave};

const KEY_FILE: &str = include_str!("../sql/portable/snowflake_id_key.sql");
const INSTAGRAM: Contender = key("Instagram-style", "bigint", "instagram_style()");
const OWN_EPOCH: Contender =
    key("With a spec", "bigint", "snowflake_id('time=41 worker=10 sequence=12 epoch=2025-01-01')");

const SETUP: &str = "
    CREATE SEQUENCE plain;
    CREATE SEQUENCE low_bits;
    CREATE FUNCTION instagram_style() RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE low bigint; millis bigint;
    BEGIN
        SELECT nextval('low_bits') % 1024 INTO low;
        SELECT floor(extract(epoch FROM clock_timestamp()) * 1000) INTO millis;
        RETURN (millis - 1314220021721) << 23 | 5120 | low;
    END $$";

pub fn inserts(conf: &str) {
    let mut server = Setup::new(&format!("{conf}\nsynchronous_commit = off")).init();
    server.start();
    let mut db = server.connect();
    db.run(&format!("{KEY_FILE}; {SETUP}"));
    let mut rivals = vec![BIGSERIAL, SNOWFLAKE, OWN_EPOCH, UUID_V7, INSTAGRAM];
    rivals.retain(|rival| rival.exists(&mut db));
    for rival in &rivals {
        rival.create(&mut db, &format!("\"{}\"", rival.name));
    }
    // A connection notes its columns' layouts at its first call.
    let mut db = server.connect();
    let insert = |rival: &Contender, rows| format!("INSERT INTO \"{}\" (n) {rows}", rival.name);
    let one_row = |rival: &Contender| insert(rival, "VALUES (1)");

    let names: Vec<&str> = rivals[1..].iter().map(|rival| rival.name).collect();
    heading("The plain-SQL edition, against bigserial", &format!("Work | {}", names.join(" | ")));
    row("CPU time of one insert", &rivals, 41, |rival| {
        cost(&mut db, &one_row(rival), Duration::from_millis(20))
    });
    row("The same, after a pause of 2 ms", &rivals, 301, |rival| {
        sleep_ms(2);
        cost(&mut db, &one_row(rival), Duration::ZERO)
    });
    row("The same, as a connection's first", &rivals, 41, |rival| {
        cost(&mut server.connect(), &one_row(rival), Duration::ZERO)
    });
    row("CPU time of `INSERT ... SELECT`", &rivals, 15, |rival| {
        cost(&mut db, &insert(rival, "SELECT generate_series(1, 20000)"), Duration::ZERO)
    });
    row("Inserts a second with 64 clients", &rivals, 3, |rival| pgbench(&server, rival, 64)[0]);
}

/// Prints each rival's figure against the first one's.
fn row(name: &str, rivals: &[Contender], rounds: usize, mut work: impl FnMut(&Contender) -> f64) {
    let runs = interleave(rivals, rounds, |rival| [work(rival)]);
    let ratios = runs[1..].iter().map(|rival| format!(" {:.2}× |", rival.against(&runs[0])[1]));
    println!("| {name} |{}", ratios.collect::<String>());
}
