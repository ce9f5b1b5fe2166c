//! How the time of an import by `snowflake_backdate()` grows with its rows.

use harness::Server;

use crate::measure::{heading, seconds};

const TIMES: [(&str, &str); 2] = [
    ("all equal", "interval '0'"),
    // The factor is prime, so this is every second once, in a scattered order.
    ("all different", "n::bigint * 7919 % 1000000 * interval '1 second'"),
];

pub fn backdate(server: &Server) {
    heading("INSERT with snowflake_backdate()", "Times | Rows | s | For each row, µs");
    let mut db = server.connect();
    for (name, offset) in TIMES {
        for rows in [100_000, 1_000_000] {
            db.run("CREATE TABLE imported (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
            let import = format!(
                "INSERT INTO imported SELECT snowflake_backdate('imported', '2024-03-01Z'::timestamptz + {offset})
                 FROM generate_series(1, {rows}) AS n"
            );
            let time = seconds(&mut db, &import);
            println!("| {name} | {rows} | {time:.1} | {:.0} |", time * 1e6 / f64::from(rows));
            db.run("DROP TABLE imported");
        }
    }
}
