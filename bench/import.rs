//! How the CPU time of an import by `snowflake_backdate()` grows with its rows.

use harness::Server;

use crate::functions::PLAIN_SQL;
use crate::measure::{cpu_seconds, heading};

const TIMES: [(&str, &str); 2] = [
    ("all equal", "interval '0'"),
    // The factor is prime, so this is every second once, in a scattered order.
    ("all different", "n::bigint * 7919 % 1000000 * interval '1 second'"),
];

pub fn backdate(server: &Server) {
    heading(
        "INSERT with snowflake_backdate()",
        "Edition | Times | Rows | CPU, s | For each row, µs",
    );
    server.connect().run("CREATE DATABASE import_plain");
    server.connect_to("import_plain").run(PLAIN_SQL);
    for (edition, database) in [("extension", "postgres"), ("plain SQL", "import_plain")] {
        let mut db = server.connect_to(database);
        let pid = db.int("SELECT pg_backend_pid()");
        for (name, offset) in TIMES {
            for rows in [100_000, 1_000_000] {
                db.run("CREATE TABLE imported (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
                let before = cpu_seconds(pid);
                db.run(&format!(
                    "INSERT INTO imported SELECT snowflake_backdate('imported', '2024-03-01Z'::timestamptz + {offset})
                     FROM generate_series(1, {rows}) AS n"
                ));
                let time = cpu_seconds(pid) - before;
                let each = time * 1e6 / f64::from(rows);
                println!("| {edition} | {name} | {rows} | {time:.1} | {each:.0} |");
                db.run("DROP TABLE imported");
            }
        }
    }
}
