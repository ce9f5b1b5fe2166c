//! What most applications do: one ID in a transaction, often on a new connection.

use harness::{Server, Setup, output, sleep_ms};

use crate::contenders::{BIGSERIAL, Contender, SNOWFLAKE, key};
use crate::inserts::pgbench;
use crate::measure::{Runs, heading, interleave, quantile, seconds};

const RIVALS: [Contender; 2] = [BIGSERIAL, SNOWFLAKE];

fn print_ratio(name: &str, unit: &str, runs: &[Runs<1>]) {
    let ([theirs], [ours]) = (runs[0].medians(), runs[1].medians());
    let [low, ratio, high] = runs[1].against(&runs[0]);
    println!("| {name}, {unit} | {theirs:.0} | {ours:.0} | {ratio:.2}× | {low:.2}–{high:.2} |");
}

fn table(title: &str) {
    heading(title, "Measure | bigserial | snowflake_id | Against bigserial | Quartiles");
}

pub fn calls(server: &Server) {
    table("One ID at a time");
    print_ratio("one call in a transaction", "net ns", &one_in_a_transaction(server));

    let first = interleave(&RIVALS, 301, |contender| {
        let mut db = server.connect();
        db.run("SELECT pg_backend_pid()");
        [seconds(&mut db, &format!("SELECT {}", contender.call)) * 1e6]
    });
    print_ratio("first call on a connection", "µs", &first);

    let script = server.write("insert.sql", "INSERT INTO t (n) VALUES (1)");
    let rates = interleave(&RIVALS, 31, |contender| {
        contender.create(&mut server.connect(), "t");
        let printed = output(server.tool("pgbench").args(["-nC", "-t200", "-f"]).arg(&script));
        let rate = printed.split_once("tps = ").and_then(|(_, rest)| rest.split(' ').next());
        [rate.and_then(|rate| rate.parse().ok()).expect("pgbench's rate")]
    });
    print_ratio("a connection for each insert", "a second", &rates);
}

/// The time of a call and its commit, after a pause, less that of a function that does nothing.
/// It is taken in the server, since a round trip takes many times as long.
fn one_in_a_transaction(server: &Server) -> Vec<Runs<1>> {
    let mut db = server.connect();
    db.run("SET synchronous_commit = off");
    let calls = [key("", "", "pg_backend_pid()"), BIGSERIAL, SNOWFLAKE];
    for (n, contender) in calls.iter().enumerate() {
        db.run(&format!(
            "CREATE OR REPLACE PROCEDURE paused_{n}(INOUT total interval = '0') LANGUAGE plpgsql AS $$
             DECLARE id bigint; start timestamptz; finish timestamptz;
             BEGIN
                 FOR i IN 1..64 LOOP
                     PERFORM pg_sleep(0.001);
                     start := clock_timestamp();
                     id := {};
                     COMMIT;
                     finish := clock_timestamp();
                     total := total + (finish - start);
                 END LOOP;
             END $$",
            contender.call
        ));
    }
    let times = interleave(&[0, 1, 2], 101, |n| {
        let total = db.run(&format!("CALL paused_{n}()"));
        [total.trim_start_matches("00:00:").parse::<f64>().expect("seconds") * 1e9 / 64.0]
    });
    times[1..].iter().map(|runs| runs.less(&times[0])).collect()
}

/// Many short rounds, since the difference is far smaller than the noise of one.
pub fn crowd(server: &Server) {
    table("Single-row inserts at 64 clients");
    let rates = interleave(&RIVALS, 41, |contender| [pgbench(server, contender, 64)[0]]);
    print_ratio("inserts", "a second", &rates);
}

pub fn slow_disk() {
    let mut server = Setup::new("fsync = on\nsynchronous_commit = off").start();
    server.shim_disk();
    let mut db = server.connect();
    for contender in RIVALS {
        contender.create(&mut db, contender.name);
    }
    server.disk().delay(20);
    let mut times = [const { Vec::new() }; 2];
    for _ in 0..60 {
        for (contender, times) in RIVALS.iter().zip(&mut times) {
            sleep_ms(500);
            times.push(
                seconds(&mut db, &format!("INSERT INTO {} (n) VALUES (1)", contender.name)) * 1e3,
            );
        }
    }
    heading(
        "One insert a second for a minute, with each fsync 20 ms slower",
        "Key | Median, ms | Inserts over 20 ms",
    );
    for (contender, times) in RIVALS.iter().zip(times) {
        let slow = times.iter().filter(|time| **time > 20.0).count();
        println!("| {} | {:.2} | {slow} |", contender.name, quantile(times, 0.5));
    }
}
