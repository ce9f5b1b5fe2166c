//! How the health check's time grows with the number of partitions.

use harness::{Db, Server};

use crate::measure::{heading, quantile, seconds};

const CHECK: &str = "SELECT count(*) FROM snowflake_health()";

pub fn growth(server: &Server) {
    heading("snowflake_health(), on a new connection", "Partitions | s | For each partition, µs");
    let mut db = server.add_database("health");
    for (before, count) in [(0, 1000), (1000, 10_000)] {
        // In groups of 100, since adding one partition takes time in proportion to its siblings.
        (before / 100..count / 100).for_each(|tenant| add_group(&mut db, tenant));
        // Otherwise the server would be writing out the new partitions during the rounds.
        db.run("CHECKPOINT");
        let time = quantile(
            (0..7).map(|_| seconds(&mut server.connect_to("health"), CHECK)).collect(),
            0.5,
        );
        println!("| {count} | {time:.2} | {:.0} |", time * 1e6 / count as f64);
    }
}

/// Adds a tenant with 100 daily partitions, the first of which holds a row.
fn add_group(db: &mut Db, tenant: i64) {
    db.run(&format!(
        "CREATE TABLE IF NOT EXISTS t (id bigint DEFAULT snowflake_nextval(), tenant int, PRIMARY KEY (id, tenant))
             PARTITION BY LIST (tenant);
         CREATE TABLE t{tenant} PARTITION OF t FOR VALUES IN ({tenant}) PARTITION BY RANGE (id);
         SELECT snowflake_partition('t{tenant}', '1 day', '99 days');
         INSERT INTO t (tenant) VALUES ({tenant})"
    ));
}
