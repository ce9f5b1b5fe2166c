//! Ordinary work on a cluster whose nodes have numbers.

use std::thread;

use harness::citus::{Citus, address, node, set_number};
use harness::manual::example;
use harness::{Db, sleep_ms, wait_until};

use crate::{FILL, NO_NUMBER, TABLES, assert_distinct_events, nodes_in_events, run_each};

#[test]
fn the_manuals_set_up_works() {
    let mut cluster = Citus::bare("");
    for (server, number) in cluster.nodes.iter_mut().zip(1..) {
        set_number(server, Some(number));
    }
    let printed = cluster.nodes[0].psql("postgres", &example("docs/operate/citus.md", "sql citus"));
    assert_eq!(printed, "", "the check has findings");
    for server in &cluster.nodes {
        server.connect().run("INSERT INTO events (tenant) VALUES (1)");
    }
    assert_eq!(nodes_in_events(&mut cluster.connect()), "1 2 3");
}

#[test]
fn every_node_inserts_and_copies_at_once() {
    let cluster = Citus::numbered("");
    let mut db = cluster.connect();
    run_each(&mut db, TABLES);
    db.run("CREATE TABLE counted (tenant int, id bigserial)");
    db.run("SELECT create_distributed_table('counted', 'tenant')");
    let pulls = |db: &mut Db, fill: &str| db.run(&format!("EXPLAIN {fill}")).contains("pull to");
    assert!(!pulls(&mut db, FILL) && pulls(&mut db, &FILL.replace("events", "counted")));

    thread::scope(|scope| {
        for mut db in cluster.nodes.iter().map(|server| server.connect()) {
            scope.spawn(move || {
                let prepared =
                    db.client.prepare("INSERT INTO events (tenant) VALUES ($1)").unwrap();
                for tenant in 0..100 {
                    db.client.execute(&prepared, &[&(tenant % 2)]).unwrap();
                }
                db.run("INSERT INTO events (tenant) VALUES (1), (2), (3)");
                db.copy("events (tenant)", 10_000).unwrap();
                db.run("INSERT INTO events (tenant) SELECT generate_series(1, 1000)");
                db.run(FILL);
            });
        }
    });
    assert_distinct_events(&mut db, 3 * 51_103);
    assert_eq!(nodes_in_events(&mut db), "1 2 3");
}

#[test]
fn a_key_can_be_the_distribution_column_or_in_a_reference_table() {
    let cluster = Citus::numbered("");
    let mut db = cluster.connect();
    run_each(
        &mut db,
        "CREATE TABLE by_key (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'), n int);
         SELECT create_distributed_table('by_key', 'id');
         CREATE TABLE copies (LIKE by_key INCLUDING ALL);
         SELECT create_reference_table('copies')",
    );
    for table in ["by_key", "copies"] {
        for mut db in cluster.nodes.iter().map(|server| server.connect()) {
            let id = db.int(&format!("INSERT INTO {table} (n) VALUES (0) RETURNING id"));
            db.expect(&format!("SELECT n FROM {table} WHERE id = {id}"), "0");
            db.copy(&format!("{table} (n)"), 100).unwrap();
            db.run(&format!("INSERT INTO {table} (n) SELECT generate_series(1, 100)"));
        }
        db.expect(&format!("SELECT count(DISTINCT id) FROM {table}"), "603");
    }
    db.run("INSERT INTO copies (n) SELECT n FROM copies");
    let sums = "run_command_on_placements('copies', 'SELECT sum(id) FROM %s')";
    db.expect(&format!("SELECT count(*), count(DISTINCT result) FROM {sums} WHERE success"), "3|1");
}

#[test]
fn a_shard_moves_to_a_new_node_under_writes() {
    let mut cluster = Citus::numbered("");
    let mut db = cluster.connect();
    run_each(&mut db, TABLES);
    db.run(FILL);
    cluster.add(node(""));
    let target = address(&cluster.nodes[3]);
    let move_shard = |tenant: u32, mode: &str| {
        format!(
            "SELECT citus_move_shard_placement(shardid, nodename, nodeport, {target}, '{mode}')
             FROM pg_dist_shard_placement
             WHERE shardid = get_shard_id_for_distribution_column('events', {tenant})"
        )
    };
    db.run(&move_shard(1, "block_writes"));
    db.fails(FILL, "55000", NO_NUMBER);

    set_number(&mut cluster.nodes[3], Some(4));
    let mut db = cluster.connect();
    db.run("ALTER TABLE source REPLICA IDENTITY FULL");
    let mut mover = cluster.connect();
    let moving = move_shard(2, "force_logical");
    let mut inserted = 0;
    thread::scope(|scope| {
        let mover = scope.spawn(move || mover.run(&moving));
        while inserted == 0 || !mover.is_finished() {
            db.run("INSERT INTO events (tenant) VALUES (2)");
            inserted += 1;
            sleep_ms(10);
        }
    });
    db.run(FILL);
    assert_distinct_events(&mut db, 80_000 + inserted);
    assert_eq!(nodes_in_events(&mut db), "1 2 3 4");
}

#[test]
fn connections_of_one_transaction_that_wait_for_a_slow_disk_are_no_deadlock() {
    let mut cluster = Citus::numbered("deadlock_timeout = 50ms");
    let mut db = cluster.connect();
    run_each(&mut db, TABLES);
    let worker = &mut cluster.nodes[1];
    worker.configure(&format!("{}\nfsync = on", worker.setup.conf));
    worker.shim_disk();

    let (disk, mut db) = (cluster.nodes[1].disk(), cluster.connect());
    disk.hold(true);
    db.run("SET citus.force_max_query_parallelization = on");
    thread::scope(|scope| {
        let fill = scope.spawn(|| db.run(FILL));
        wait_until("a shard is at the disk", || !disk.callers().is_empty());
        // Citus looks for deadlocks ten times a second here.
        sleep_ms(1500);
        let ended_early = fill.is_finished();
        disk.hold(false);
        assert!(!ended_early, "the insert ended while the disk was held");
    });
    assert_distinct_events(&mut db, 40_000);
}

#[test]
fn a_killed_worker_repeats_no_id() {
    let mut cluster = Citus::numbered("");
    let mut db = cluster.connect();
    run_each(&mut db, TABLES);
    db.run(FILL);
    let last = cluster.nodes[1].connect().nextval();
    cluster.nodes[1].kill();
    assert!(db.try_text(FILL).is_err());
    db.nextval();

    cluster.nodes[1].start();
    assert!(cluster.nodes[1].connect().nextval() > last);
    db.run(FILL);
    assert_distinct_events(&mut db, 80_000);
}

#[test]
fn time_conditions_use_the_shards_indexes() {
    let cluster = Citus::numbered("");
    let mut db = cluster.connect();
    run_each(&mut db, TABLES);
    db.run("CREATE INDEX ON events (id)");
    db.run(
        "INSERT INTO events SELECT n % 100, snowflake_min_id('2024-01-01'::timestamptz + n * interval '1 minute')
         FROM generate_series(0, 39999) AS n",
    );
    db.run("INSERT INTO events (tenant) VALUES (1), (2), (3)");
    db.run("ANALYZE events");
    for (condition, rows) in [
        ("snowflake_timestamp(id) < '2024-01-01 01:00'", "60"),
        ("snowflake_timestamp(id) > now() - interval '1 hour'", "3"),
        ("id >= snowflake_min_id(now() - interval '1 hour')", "3"),
    ] {
        let query = format!("SELECT count(*) FROM events WHERE {condition}");
        for mut db in cluster.nodes.iter().map(|server| server.connect()) {
            db.expect(&query, rows);
            let plan = db.run(&format!("EXPLAIN {query}"));
            assert!(plan.contains("Citus Adaptive") && plan.contains("Index Cond:"), "{plan}");
        }
    }
}
