//! What most applications do: one ID in a transaction, often on a new connection.

use harness::{Server, Setup, output, sleep_ms};

use crate::contenders::{BIGSERIAL, Contender, SNOWFLAKE, key};
use crate::inserts::pgbench;
use crate::measure::{Runs, heading, interleave, quantile, seconds};

const RIVALS: [Contender; 2] = [BIGSERIAL, SNOWFLAKE];

/// What loading any library at all costs a connection: `soundex` is in one of the smallest.
const LIBRARY_ALONE: Contender = key("a call into fuzzystrmatch alone", "", "soundex('a')");
const ANY_LIBRARY: Contender = key(
    "bigserial, and a call into fuzzystrmatch",
    "bigint",
    "nextval('plain') + length(soundex('a'))",
);

fn print_ratios(title: &str, unit: &str, contenders: &[Contender], all: &[Runs<1>]) {
    heading(title, &format!("Key | {unit} | Against bigserial | Quartiles"));
    for (contender, runs) in contenders.iter().zip(all) {
        let ([value], [low, ratio, high]) = (runs.medians(), runs.against(&all[0]));
        println!("| {} | {value:.0} | {ratio:.2}× | {low:.2}–{high:.2} |", contender.name);
    }
}

pub fn lone_call(server: &Server) {
    print_ratios("One call in a transaction", "Net ns", &RIVALS, &one_in_a_transaction(server));
}

pub fn connections(server: &mut Server) {
    server.connect().run("CREATE EXTENSION fuzzystrmatch");
    first_call(server, "", &[BIGSERIAL, SNOWFLAKE, LIBRARY_ALONE]);
    connection_for_each_insert(server, "", &[BIGSERIAL, SNOWFLAKE, ANY_LIBRARY]);

    let conf = server.setup.conf.clone();
    server.setup.conf += "\nshared_preload_libraries = snowflake_id";
    server.restart();
    first_call(server, ", preloaded", &RIVALS);
    connection_for_each_insert(server, ", preloaded", &RIVALS);
    server.setup.conf = conf;
    server.restart();
}

fn first_call(server: &Server, condition: &str, contenders: &[Contender]) {
    let times = interleave(contenders, 301, |contender| {
        let mut db = server.connect();
        db.run("SELECT pg_backend_pid()");
        [seconds(&mut db, &format!("SELECT {}", contender.call)) * 1e6]
    });
    print_ratios(&format!("The first call on a connection{condition}"), "µs", contenders, &times);
}

fn connection_for_each_insert(server: &Server, condition: &str, contenders: &[Contender]) {
    let script = server.write("insert.sql", "INSERT INTO t (n) VALUES (1)");
    let rates = interleave(contenders, 21, |contender| {
        contender.create(&mut server.connect(), "t");
        let printed = output(server.tool("pgbench").args(["-nC", "-t100", "-f"]).arg(&script));
        let rate = printed.split_once("tps = ").and_then(|(_, rest)| rest.split(' ').next());
        [rate.and_then(|rate| rate.parse().ok()).expect("pgbench's rate")]
    });
    print_ratios(
        &format!("A connection for each insert{condition}"),
        "A second",
        contenders,
        &rates,
    );
}

/// The time of a call and its commit, after a pause, less that of a function that does nothing.
/// It is taken in the server, since a round trip takes many times as long. The contenders take
/// turns call by call, because the machine's speed drifts within a round by more than they differ.
fn one_in_a_transaction(server: &Server) -> Vec<Runs<1>> {
    const CALLS: u32 = 256;
    let turns = ["pg_backend_pid()", BIGSERIAL.call, SNOWFLAKE.call].into_iter().zip(1..).map(
        |(call, n)| {
            format!(
                "PERFORM pg_sleep(0.001);
                 start := clock_timestamp();
                 id := {call};
                 COMMIT;
                 finish := clock_timestamp();
                 totals[{n}] := totals[{n}] + date_part('epoch', finish - start);"
            )
        },
    );
    let mut db = server.connect();
    db.run(&format!(
        "SET synchronous_commit = off;
         CREATE PROCEDURE take_turns(INOUT totals float8[] = '{{0, 0, 0}}') LANGUAGE plpgsql AS $$
         DECLARE id bigint; start timestamptz; finish timestamptz;
         BEGIN FOR i IN 1..{CALLS} LOOP {} END LOOP; END $$",
        turns.collect::<String>()
    ));
    let rounds: Vec<Vec<f64>> = (0..41)
        .map(|_| db.client.query_one("CALL take_turns()", &[]).expect("the calls work").get(0))
        .collect();
    let [empty, rivals @ ..] = [0, 1, 2]
        .map(|n| Runs(rounds.iter().map(|totals| [totals[n] * 1e9 / f64::from(CALLS)]).collect()));
    rivals.iter().map(|runs| runs.less(&empty)).collect()
}

/// Many short rounds, since the difference is far smaller than the noise of one.
pub fn crowd(server: &Server) {
    let rates = interleave(&RIVALS, 41, |contender| [pgbench(server, contender, 64)[0]]);
    print_ratios("Single-row inserts at 64 clients", "A second", &RIVALS, &rates);
}

pub fn slow_disk() {
    let mut server = Setup::new("fsync = on\nsynchronous_commit = off").start();
    server.shim_disk();
    let mut db = server.connect();
    db.run("CREATE SEQUENCE plain");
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
