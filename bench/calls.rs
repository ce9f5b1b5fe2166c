//! The cost of one call, and sustained rates.

use harness::Server;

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

pub fn rates(server: &Server) {
    let mut db = server.connect();
    let wide = "'time=41 worker=5 sequence=17 epoch=2025-01-01'";
    let queries = [
        (
            "generate_series()",
            "SELECT count(*) FROM (SELECT generate_series(1, 10000000)) AS s".into(),
        ),
        (
            "snowflake_series(), 17-bit sequence",
            format!("SELECT count(*) FROM (SELECT snowflake_series(10000000, {wide})) AS s"),
        ),
        (
            "snowflake_nextval()",
            "SELECT count(snowflake_nextval()) FROM (SELECT generate_series(1, 10000000)) AS s"
                .into(),
        ),
    ];
    let rates = interleave(&queries, 7, |(_, sql): &(&str, String)| {
        // The first run uses up max_drift, so that the second can borrow nothing.
        db.run(sql);
        [10.0 / seconds(&mut db, sql)]
    });
    heading(
        "Sustained rate, on one connection",
        "Call | Million a second | Against generate_series",
    );
    for ((name, _), runs) in queries.iter().zip(&rates) {
        println!("| {name} | {:.2} | {:.2}× |", runs.medians()[0], runs.against(&rates[0])[1]);
    }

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
