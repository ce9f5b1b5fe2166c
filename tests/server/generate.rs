//! The main job: unique, ascending IDs, straight after CREATE EXTENSION.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;

use harness::*;

#[test]
fn sixty_four_connections_draw_ten_million() {
    // A healthy clock must never look like a rollback, which here would be an error.
    let server = Server::new("snowflake_id.on_clock_rollback = error");
    let drawn: Vec<Vec<i64>> = thread::scope(|scope| {
        let spawn = |mut db: Db| {
            scope
                .spawn(move || (0..25).flat_map(|_| db.draw("snowflake_nextval()", 6250)).collect())
        };
        let dbs: Vec<Db> = (0..64).map(|_| server.connect()).collect();
        let threads: Vec<_> = dbs.into_iter().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    drawn.iter().for_each(|ids| assert_ascending(ids));
    let all = assert_distinct(drawn.concat());
    assert_eq!(all.len(), 10_000_000);
    server.connect().expect(
        "SELECT ids_issued, last_id, clock_rollbacks FROM snowflake_status",
        &format!("10000000|{}|0", all[all.len() - 1]),
    );
}

#[test]
fn a_later_call_gets_a_larger_id_on_any_connection() {
    let (server, returned) = (Server::new(""), &AtomicI64::new(0));
    thread::scope(|scope| {
        for mut db in [server.connect(), server.connect(), server.add_database("other")] {
            scope.spawn(move || {
                for _ in 0..2000 {
                    let before = returned.load(SeqCst);
                    let id = db.nextval();
                    assert!(id > before);
                    returned.fetch_max(id, SeqCst);
                }
            });
        }
    });
}

#[test]
fn an_id_holds_the_time_of_its_call() {
    let server = Server::new("");
    let mut db = server.connect();
    // The hash keeps the rate below the layout's so that no tick is borrowed. The planner would
    // drop it if it were not used.
    db.holds(
        "bool_and(snowflake_timestamp(id) BETWEEN date_trunc('milliseconds', before) AND after
                  AND hash <> '')
         FROM (SELECT clock_timestamp() AS before, snowflake_nextval() AS id,
                      clock_timestamp() AS after, md5(repeat('x', 300 + n % 1000)) AS hash
               FROM generate_series(1, 100000) AS n OFFSET 0) AS drawn",
    );
    db.holds(
        "bool_and(snowflake_timestamp(id, 'mastodon') >= date_trunc('milliseconds', before))
         FROM (SELECT id, lag(after) OVER () AS before
               FROM (SELECT id, clock_timestamp() AS after
                     FROM (SELECT snowflake_series(100000, 'mastodon')) AS s (id)) AS timed
              ) AS drawn",
    );
}

#[test]
fn it_works_preloaded_and_with_many_backends() {
    for conf in ["max_connections = 2000", "shared_preload_libraries = snowflake_id"] {
        let server = Server::new(&format!("{conf}\nsnowflake_id.worker_id = 9"));
        let load = Load::start(&server, 4, "snowflake_nextval()");
        load.progress();
        assert_eq!(load.finish()[0] >> 12 & 1023, 9);
    }
}

#[test]
fn it_works_after_the_lock_table_took_the_spare_memory() {
    let server = Server::new("");
    let mut db = server.connect();
    db.fails("SELECT pg_advisory_xact_lock(n) FROM generate_series(1, 9999999) AS n", "53200", "");
    assert!(db.nextval() < server.connect().nextval());
}

#[test]
fn slots_show_live_backends_and_are_freed() {
    let server = Server::new("max_connections = 10");
    let mut watcher = server.connect();
    for count in 1..=30 {
        let mut db = server.connect();
        db.fails("SELECT snowflake_lastval()", "55000", "RETURNING");
        let last = *db.draw("snowflake_nextval()", count).last().unwrap();
        let pid = db.run("SELECT pg_backend_pid()");
        watcher.expect("SELECT * FROM snowflake_backends", &format!("{pid}|{count}|{last}|0"));
        assert_eq!(db.int("SELECT snowflake_lastval()"), last);
        drop(db);
        wait_until("the slot is free", || watcher.run("TABLE snowflake_backends").is_empty());
    }
    watcher.expect("SELECT ids_issued FROM snowflake_status", "465");
}

/// Four IDs a millisecond, so that any statement is a burst.
const SLOW: &str = "'time=45 sequence=2 epoch=2020-01-01'";

#[test]
fn a_burst_borrows_up_to_max_drift_and_then_waits() {
    for drift in [0, 200] {
        let server = Server::new(&format!("snowflake_id.max_drift = {drift}"));
        let mut db = server.connect();
        let lead = db.int(&format!(
            "SELECT max(ceil(extract(epoch FROM lead) * 1000))
             FROM (SELECT snowflake_timestamp(snowflake_nextval({SLOW}), {SLOW}) - clock_timestamp()
                   FROM generate_series(1, 4000)) AS drawn (lead)"
        ));
        assert!((drift / 2..=drift).contains(&lead), "a lead of {lead} ms at max_drift {drift}");
        db.holds("waits > 0 FROM snowflake_status");
    }
}

#[test]
fn a_wait_shows_and_can_be_cancelled() {
    let server = Server::new("");
    let (mut db, mut watcher) = (server.connect(), server.connect());
    let event =
        if db.int("SHOW server_version_num") >= 170000 { "SnowflakeClock" } else { "Extension" };
    let cancel = format!(
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = '{event}' AND backend_type = 'client backend'"
    );
    thread::scope(|scope| {
        scope.spawn(|| wait_until("it waits", || watcher.run(&cancel) == "t"));
        db.fails(
            &format!("SELECT snowflake_nextval({SLOW}) FROM generate_series(1, 1000000)"),
            "57014",
            "",
        );
    });
    assert!(db.nextval() > 0);
}

#[test]
fn an_ordinary_role_generates_and_does_no_more() {
    let server = Setup::new("").start();
    let mut app = server.connect_as("app");
    let mut admin = server.connect();
    // Even where it is given everything that is created.
    admin.run(
        "DROP EXTENSION snowflake_id;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app;
         CREATE EXTENSION snowflake_id;
         GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO app",
    );
    assert_eq!(app.nextval(), app.int("SELECT snowflake_lastval()"));
    app.expect("SELECT current_user, count(*) FROM snowflake_layouts", "app|14");
    for sql in [
        "TABLE snowflake_status",
        "TABLE snowflake_backends",
        "SELECT snowflake_check()",
        "SELECT snowflake_nextval_as(1)",
        "SELECT snowflake_advance(1)",
        "SELECT snowflake_rewind()",
        "SELECT snowflake_reserve_node(1)",
        "SELECT snowflake_release_node(1)",
        "SELECT snowflake_set_node_limit(1)",
        "SELECT snowflake_id.claim_node('h', 1, 1, '', true, 0)",
        "SELECT setval('snowflake_id.horizon', 1)",
        "DELETE FROM snowflake_nodes",
        "DELETE FROM snowflake_id.nodes",
        "ALTER SYSTEM SET snowflake_id.worker_id = 1",
    ] {
        app.fails(sql, "42501", "");
    }
    admin.run("GRANT pg_monitor TO app; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO app");
    app.expect("SELECT ids_issued FROM snowflake_status", "1");
    app.expect("SELECT count(*) FROM snowflake_backends, snowflake_check()", "1");
    app.fails("SELECT snowflake_rewind()", "42501", "superuser");
}

#[test]
fn a_read_only_transaction_decodes_and_does_not_generate() {
    let server = Server::new("");
    let mut db = server.connect();
    for call in
        ["nextval()", "nextval('js53')", "series(1)", "nextval_as(1)", "advance(1)", "rewind()"]
    {
        db.fails(
            &format!(
                "SELECT snowflake_nextval(); SET TRANSACTION READ ONLY; SELECT snowflake_{call}"
            ),
            "25006",
            "",
        );
    }
    db.expect("BEGIN READ ONLY; SELECT worker_id FROM snowflake_decode(1541815603606036480)", "26");
}
