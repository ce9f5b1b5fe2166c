//! `make demo`: fills a table from several connections, and shows what the IDs hold.

use std::io::{IsTerminal, stdin, stdout};

use harness::Server;
use nix::sys::signal::{SigSet, Signal};

/// The tables' names differ from the README's, so that its examples can be pasted into the demo's psql.
const CREATE: &str =
    "CREATE TABLE visits (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), connection int)";

fn main() {
    let server = Server::new("snowflake_id.datacenter_id = 1\nsnowflake_id.worker_id = 7");
    let show =
        |sql: &str| println!("\n{}", harness::output(server.tool("psql").args(["-Xec", sql])));
    println!("Started a throwaway server as datacenter 1, worker 7, and created the extension.");
    show(CREATE);

    println!("\nEight connections insert 50,000 rows each.");
    std::thread::scope(|scope| {
        for connection in 1..=8 {
            let mut db = server.connect();
            let insert = format!(
                "INSERT INTO visits (connection) SELECT {connection} FROM generate_series(1, 1000)"
            );
            scope.spawn(move || (0..50).for_each(|_| drop(db.run(&insert))));
        }
    });
    show("SELECT count(*) AS rows, count(DISTINCT id) AS distinct_ids FROM visits");
    show("SELECT * FROM visits TABLESAMPLE BERNOULLI (0.01), snowflake_decode(id) LIMIT 8");
    show("SELECT node_id, ids_issued, last_id, lead, clock_rollbacks FROM snowflake_status");

    println!("\nThe key is also an index on time, and a partition key.");
    show(
        "EXPLAIN (COSTS off) SELECT * FROM visits \
         WHERE snowflake_timestamp(id) BETWEEN '2025-01-01' AND '2025-02-01'",
    );
    show("CREATE TABLE daily_visits (LIKE visits INCLUDING ALL) PARTITION BY RANGE (id)");
    show(
        "SELECT count(*) AS statements FROM snowflake_partition('daily_visits', '1 day', '2 days')",
    );
    show("SELECT relid AS partition FROM pg_partition_tree('daily_visits') WHERE isleaf");

    println!("\nA transaction draws an ID and stays open, while a later one commits.");
    let mut late = server.connect();
    late.run("BEGIN; INSERT INTO visits (connection) VALUES (9)");
    show("INSERT INTO visits (connection) VALUES (10)");
    let poll = "SELECT id, connection FROM visits \
                WHERE connection > 8 AND id <= snowflake_watermark() ORDER BY id";
    println!(
        "\nThe watermark keeps a poller from passing the first, until that has committed too."
    );
    show(poll);
    late.run("COMMIT");
    show(poll);

    if stdin().is_terminal() && stdout().is_terminal() {
        println!(
            "\nThis is psql on that server, which has the extension already. \\q stops it and removes it."
        );
        let mut psql = server.tool("psql").spawn().expect("psql starts");
        // Ctrl-C is for psql.
        SigSet::from(Signal::SIGINT).thread_block().expect("a signal can be blocked");
        psql.wait().expect("psql ends");
    }
}
