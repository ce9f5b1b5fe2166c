//! The manual's recipe that makes a table the first partition of another.

use harness::*;

#[test]
fn a_table_becomes_the_first_partition_without_a_rewrite_or_a_scan_under_the_lock() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE events (id bigserial PRIMARY KEY, kind text CHECK (kind <> ''));
         CREATE INDEX ON events (kind);
         INSERT INTO events (kind) SELECT 'old' FROM generate_series(1, 1000);
         SELECT snowflake_adopt('events');
         INSERT INTO events (kind) VALUES ('adopted')",
    );
    let files = |table: &str| {
        format!(
            "SELECT relfilenode FROM pg_class WHERE oid = '{table}'::regclass
                 OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = '{table}'::regclass)
             ORDER BY 1"
        )
    };
    let before = db.run(&files("events"));

    let scans = "SELECT pg_stat_get_xact_numscans(min(oid)) FROM pg_class WHERE relname IN ('events', 'events_first')";
    let recipe = manual::example("docs/guides/importing.md", "sql first partition")
        .replace("BEGIN;", &format!("BEGIN; {scans} \\gset before_\n"))
        .replace(
            "COMMIT;",
            &format!("SELECT ({scans}) - :before_pg_stat_get_xact_numscans; COMMIT;"),
        );
    assert_eq!(server.psql("postgres", &recipe).lines().last(), Some("0"));

    db.expect(&files("events_first"), &before);
    db.run(
        "INSERT INTO events (kind) VALUES ('new');
         INSERT INTO events VALUES (snowflake_min_id(now() + interval '70 days', 'twitter'), 'later')",
    );
    db.expect(
        "SELECT tableoid = 'events_first'::regclass, count(*) FROM events GROUP BY 1 ORDER BY 1",
        "f|1\nt|1002",
    );
}
