//! A member of a cluster does not generate with a number that nobody set.

use std::thread;

use harness::citus::{Citus, address, node, set_number};
use harness::{Db, Server, wait_until};

use crate::{FILL, NO_NUMBER, TABLES, assert_distinct_events, run_each};

#[track_caller]
fn assert_refused<T>(outcome: Result<T, postgres::Error>) {
    let Err(error) = outcome else { panic!("it generated") };
    assert!(error.as_db_error().unwrap().message().contains(NO_NUMBER), "{error:?}");
}

#[track_caller]
fn assert_every_path_refuses(db: &mut Db) {
    for call in [
        "snowflake_nextval()",
        "snowflake_nextval('js53')",
        "snowflake_id()",
        "snowflake_id('discord')",
        "snowflake_series(3)",
        "snowflake_nextval_as(7)",
    ] {
        db.fails(&format!("SELECT {call}"), "55000", NO_NUMBER);
    }
    db.run("CREATE TEMP TABLE copied (id bigint DEFAULT snowflake_nextval(), n int)");
    assert_refused(db.copy("copied (n)", 10));
    db.run("DROP TABLE copied");
    // A call in the same millisecond as a refused one must not get through by the fast path.
    db.run(
        "DO $$ BEGIN FOR i IN 1..2000 LOOP BEGIN
             RAISE 'drew %', snowflake_nextval();
         EXCEPTION WHEN object_not_in_prerequisite_state THEN END; END LOOP; END $$",
    );
}

fn each_node_refuses_until_it_has_a_number(conf: &str) {
    let mut cluster = Citus::bare(conf);
    let mut db = cluster.connect();
    db.run("CREATE EXTENSION snowflake_id");
    run_each(&mut db, TABLES);
    cluster.nodes.iter().for_each(|server| assert_every_path_refuses(&mut server.connect()));

    // A 0 that somebody set is a number like any other.
    for (index, number) in [(0, 0), (1, 1), (2, 2)] {
        db.fails(FILL, "55000", NO_NUMBER);
        set_number(&mut cluster.nodes[index], Some(number));
        cluster.nodes[index].connect().nextval();
    }
    db.run(FILL);
    assert_distinct_events(&mut db, 40_000);

    set_number(&mut cluster.nodes[2], None);
    wait_until("the pooled connection has reloaded", || db.try_text(FILL).is_err());
    db.fails(FILL, "55000", NO_NUMBER);
}

#[test]
fn without_preloading() {
    each_node_refuses_until_it_has_a_number("");
}

#[test]
fn with_preloading() {
    each_node_refuses_until_it_has_a_number("shared_preload_libraries = 'citus, snowflake_id'");
}

/// An idle connection, and one in an open transaction, which have both generated.
fn early_connections(server: &Server) -> [Db; 2] {
    let mut both = [server.connect(), server.connect()];
    both[1].run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    for db in &mut both {
        db.nextval();
        db.nextval();
    }
    both
}

#[test]
fn connections_from_before_the_join_refuse_too() {
    let (coordinator, worker) = (node(""), node(""));
    for server in [&coordinator, &worker] {
        server.connect().run("CREATE EXTENSION snowflake_id");
    }
    let mut db = coordinator.connect();
    db.run(&format!("SELECT citus_set_coordinator_host({})", address(&coordinator)));
    let early = [&coordinator, &worker].map(early_connections);
    let mut busy = worker.connect();
    let pid = busy.int("SELECT pg_backend_pid()");
    let running = thread::spawn(move || {
        busy.try_text("SELECT snowflake_nextval(), pg_sleep(0.1) FROM generate_series(1, 600)")
    });
    let drawing = format!("SELECT count(*) FROM snowflake_backends WHERE pid = {pid}");
    wait_until("the long statement has generated", || worker.connect().int(&drawing) == 1);

    db.run(&format!("SELECT citus_add_node({})", address(&worker)));
    assert_refused(running.join().unwrap());
    for mut db in early.into_iter().flatten() {
        assert_refused(db.try_text("SELECT snowflake_nextval()"));
    }

    // Another database of the same server is in no cluster, and the last node of one is alone again.
    coordinator.add_database("other").nextval();
    db.fails("SELECT snowflake_nextval()", "55000", NO_NUMBER);
    db.run(&format!("SELECT citus_remove_node({})", address(&worker)));
    db.nextval();
}

#[test]
fn a_worker_without_metadata_refuses() {
    let mut cluster = Citus::numbered("");
    let mut db = cluster.connect();
    run_each(&mut db, TABLES);
    set_number(&mut cluster.nodes[1], None);
    let worker = &cluster.nodes[1];
    db.run(&format!("SELECT stop_metadata_sync_to_node({})", address(worker)));
    let mut direct = worker.connect();
    direct.holds("NOT EXISTS (TABLE pg_dist_node) AND (TABLE pg_dist_local_group) = 0");
    direct.run("VACUUM (FULL, FREEZE) pg_dist_local_group");
    assert_every_path_refuses(&mut direct);
    cluster.connect().fails(FILL, "55000", NO_NUMBER);

    // As after pg_upgrade, which inserts the row anew.
    direct.run("DELETE FROM pg_dist_local_group; INSERT INTO pg_dist_local_group VALUES (0)");
    cluster.connect().fails(FILL, "55000", NO_NUMBER);
}

#[test]
fn a_single_node_needs_no_number() {
    let server = node("");
    let mut db = server.connect();
    db.run("CREATE EXTENSION snowflake_id");
    db.nextval();
    run_each(&mut db, TABLES);
    db.run(FILL);
    db.copy("events (tenant)", 1000).unwrap();
    assert_distinct_events(&mut db, 41_000);
    db.expect("SELECT severity FROM snowflake_check()", "warning");

    db.run("SELECT snowflake_watermark()");
    db.fails("SELECT id FROM events WHERE id <= snowflake_watermark()", "55000", "each shard");
    db.fails("SELECT * FROM snowflake_poll(NULL::events, col => 'id')", "55000", "each shard");
}

#[test]
fn the_watermark_refuses_on_every_node() {
    let cluster = Citus::numbered("");
    run_each(&mut cluster.connect(), TABLES);
    cluster.connect().run(FILL);
    for server in &cluster.nodes {
        for poll in [
            "SELECT snowflake_watermark()",
            "SELECT id FROM events WHERE id <= snowflake_watermark()",
            "SELECT id FROM events WHERE tenant = 1 AND id <= snowflake_watermark('twitter')",
        ] {
            server.connect().fails(poll, "55000", "the IDs that the other nodes draw");
        }
    }
}

#[test]
fn a_node_that_takes_the_number_of_another_refuses() {
    let mut cluster = Citus::numbered("");
    let mut db = cluster.connect();
    run_each(&mut db, TABLES);
    db.run(FILL);
    // It takes a worker's number, and then the coordinator's.
    for (index, taken, own) in [(2, 2, 3), (1, 1, 2), (0, 3, 1)] {
        let mut app = cluster.nodes[index].connect_as("app");
        app.nextval();
        set_number(&mut cluster.nodes[index], Some(taken));
        let words = format!("has node number {taken}, and so has 127.0.0.1:");
        app.fails("SELECT snowflake_nextval()", "55000", &words);
        cluster.nodes[index].connect().fails("SELECT snowflake_nextval()", "55000", &words);
        if index > 0 {
            db.fails(FILL, "55000", &words);
        }
        set_number(&mut cluster.nodes[index], Some(own));
        app.nextval();
    }
    db.run(FILL);
    assert_distinct_events(&mut db, 80_000);

    // A newcomer refuses, although it has generated under its number before.
    let newcomer = node("snowflake_id.node_id = 2");
    let mut early = newcomer.connect();
    early.run("CREATE EXTENSION snowflake_id");
    early.nextval();
    cluster.add(newcomer);
    early.fails("SELECT snowflake_nextval()", "55000", "has node number 2, and so has");

    // A node that is down stops no other.
    set_number(&mut cluster.nodes[3], Some(4));
    cluster.nodes[1].kill();
    early.nextval();
}

#[test]
fn the_copies_of_a_table_are_not_filled_with_different_ids() {
    let cluster = Citus::numbered("");
    let mut db = cluster.connect();
    run_each(&mut db, "CREATE TABLE copies (n bigint); SELECT create_reference_table('copies')");
    // With no rows, there is nothing to fill.
    db.run("ALTER TABLE copies ADD first bigint DEFAULT snowflake_nextval()");
    db.run("INSERT INTO copies (n) VALUES (1)");
    for change in [
        "ADD id bigint DEFAULT snowflake_nextval()",
        "ADD id text DEFAULT snowflake_to_base62(snowflake_id('js53'))",
    ] {
        db.fails(&format!("ALTER TABLE copies {change}"), "55000", "each would get different IDs");
    }
    // Other rewrites are no obstacle to later IDs, and a shard with one copy can be filled.
    run_each(
        &mut db,
        "BEGIN; ALTER TABLE copies ALTER n TYPE integer; SELECT snowflake_nextval(); COMMIT",
    );
    run_each(&mut db, TABLES);
    db.run("ALTER TABLE source ADD id bigint DEFAULT snowflake_nextval()");
    db.expect("SELECT count(DISTINCT id) FROM source", "40000");
}
