//! The cost of one call, and sustained rates.

use harness::{Db, Server};

use crate::contenders::{Contender, key};
use crate::measure::{Ratios, heading, interleave, seconds};

const CALLS: u32 = 1_000_000;
const ROUNDS: usize = 21;

/// Nanoseconds for each call, net of the first's.
fn net_nanos(server: &Server, calls: &[Contender], rows: &str, rounds: usize) -> Vec<f64> {
    let mut db = server.connect();
    let times = interleave(calls, rounds, |contender| {
        // Four to a row, so that pg_snowid's limit of 4,096 a millisecond a table is not met.
        let counts = [1, 2, 3, 4].map(|n| format!("count({})", contender.call(n))).join(", ");
        [seconds(&mut db, &format!("SELECT {counts} FROM {rows}"))]
    });
    times[1..]
        .iter()
        .map(|runs| runs.less(&times[0]).medians()[0] * 1e9 / f64::from(CALLS))
        .collect()
}

pub fn cost(server: &Server, contenders: &[Contender]) -> Ratios {
    let with_layout = key("snowflake_id, constant layout", "", "snowflake_nextval('pgedge')");
    let calls = [&[key("", "", "empty()")], contenders, &[with_layout]].concat();
    let rows = format!("(SELECT generate_series(1, {})) AS s", CALLS / 4);
    let nanos = net_nanos(server, &calls, &rows, ROUNDS);
    heading(
        "One call, net of an empty function",
        "Generator | ns | Against nextval | snowflake_id against it",
    );
    for (contender, time) in calls[1..].iter().zip(&nanos) {
        println!(
            "| {} | {time:.0} | {:.2}× | {:.2}× |",
            contender.name,
            time / nanos[0],
            nanos[1] / time
        );
    }
    contenders
        .iter()
        .zip(&nanos)
        .map(|(contender, time)| (contender.name, time / nanos[0]))
        .collect()
}

/// Ten million IDs a round, against as many numbers. `query` has `{}` where the set goes.
fn series_rates(db: &mut Db, place: &str, query: &str) {
    let wide = "'time=41 worker=5 sequence=17 epoch=2025-01-01'";
    let sets =
        ["generate_series(1, 10000000)".into(), format!("snowflake_series(10000000, {wide})")];
    let rates = interleave(&sets, 41, |set| [10.0 / seconds(db, &query.replace("{}", set))]);
    let ([theirs], [ours]) = (rates[0].medians(), rates[1].medians());
    let [low, ratio, high] = rates[1].against(&rates[0]);
    println!("| {place} | {theirs:.2} | {ours:.2} | {ratio:.2}× | {low:.2}–{high:.2} |");
}

pub fn rates(server: &Server) {
    let mut db = server.connect();
    heading(
        "A series, in millions a second",
        "Place | generate_series | snowflake_series | Ratio | Quartiles",
    );
    series_rates(&mut db, "In `FROM`", "SELECT count(*) FROM {}");
    series_rates(&mut db, "In the select list", "SELECT count(*) FROM (SELECT {}) AS s");

    let calls = "SELECT count(snowflake_nextval()) FROM (SELECT generate_series(1, 10000000)) AS s";
    // The first run uses up max_drift, so that the second can borrow nothing.
    db.run(calls);
    heading("Sustained rate, on one connection", "Call | Million a second");
    println!("| snowflake_nextval() | {:.2} |", 10.0 / seconds(&mut db, calls));

    let pair =
        |n| format!("snowflake_to_uuid(snowflake_nextval()) AS u{n}, snowflake_nextval() AS s{n}");
    let columns = [1, 2, 3, 4].map(pair).join(", ");
    db.run(&format!(
        "CREATE TABLE decoded AS SELECT {columns}, true AS last FROM generate_series(1, {})",
        CALLS / 4
    ));
    db.run("VACUUM decoded");
    let mut calls =
        vec![key("", "", "s{n}"), key("snowflake_timestamp()", "", "snowflake_timestamp(s{n})")];
    if db.int("SHOW server_version_num") >= 180000 {
        calls.push(key("uuid_extract_timestamp()", "", "uuid_extract_timestamp(u{n})"));
    }
    heading("Reading the time, net of reading a column", "Call | ns");
    // The last column is read too, so that every query unpacks the whole row.
    let nanos = net_nanos(server, &calls, "decoded WHERE last", 15 * ROUNDS);
    for (contender, time) in calls[1..].iter().zip(nanos) {
        println!("| {} | {time:.1} |", contender.name);
    }

    let calls = [key("", "", "s{n}"), key("", "", "snowflake_encrypt(s{n}, sha256(''))")];
    heading("Encrypting, net of reading a column", "Call | ns");
    println!(
        "| snowflake_encrypt() | {:.0} |",
        net_nanos(server, &calls, "decoded WHERE last", 5)[0]
    );
}
