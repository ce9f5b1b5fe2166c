//! Whatever a release stored opens whole: databases, dumps and files.

use harness::manual::example;
use harness::*;

use crate::{RELEASES, released, upgrade};

const UPDATE: &str = "ALTER EXTENSION snowflake_id UPDATE";
const NODE: &str = "SELECT node_id FROM snowflake_decode(snowflake_nextval())";

const STORED: &str = "
    CREATE ROLE app LOGIN;
    CREATE TABLE t (
        id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
        small bigint UNIQUE DEFAULT snowflake_nextval_as(3, 'js53'),
        own bigint DEFAULT snowflake_nextval('time=41 worker=10 sequence=12 epoch=0'),
        made timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED,
        layout snowflake_layout DEFAULT 'time=40 sequence=9 worker=3 unit=7ms epoch=2021-02-03',
        n serial);
    CREATE INDEX ON t (snowflake_timestamp(id));
    INSERT INTO t SELECT FROM generate_series(1, 100);
    CREATE VIEW uses AS
    SELECT (SELECT node_id FROM snowflake_status), (SELECT count(*) FROM snowflake_series(3)) AS series,
           (SELECT max(note) FROM snowflake_nodes);
    CREATE VIEW findings AS SELECT * FROM snowflake_check();
    GRANT EXECUTE ON FUNCTION snowflake_nextval_as, snowflake_check, snowflake_id.claim_node TO app;
    REVOKE EXECUTE ON FUNCTION snowflake_series FROM PUBLIC;
    SELECT snowflake_reserve_node(900, 'kept')";

/// Everything of the extension's that a database stores, with each function's whole definition.
const DEFINITIONS: &str = "
    SELECT pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::name),
           CASE classid WHEN 'pg_proc'::regclass THEN pg_get_functiondef(objid) END
    FROM pg_depend
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'snowflake_id')
    UNION ALL SELECT 'extension', obj_description(oid, 'pg_extension'), extversion
    FROM pg_extension WHERE extname = 'snowflake_id'
    ORDER BY 1";

fn assert_intact(db: &mut Db) {
    db.run("INSERT INTO t SELECT FROM generate_series(1, 100)");
    for column in ["id", "small", "own"] {
        db.holds(&format!("array_agg(n ORDER BY {column}) = array_agg(n ORDER BY n) FROM t"));
    }
    db.holds("bool_and(layout = 'time=40 sequence=9 worker=3 unit=7ms epoch=2021-02-03') FROM t");
    db.holds("count(*) = max(n) FROM t WHERE snowflake_timestamp(id) > '2020-01-01'");
    db.expect("SELECT node_id, series, max FROM uses", "7|3|kept");
    db.expect("SELECT count(*) FROM snowflake_adopt('t', dry_run => true)", "0");
    db.holds(
        "has_function_privilege('app', 'snowflake_check()', 'EXECUTE')
         AND has_function_privilege('app', 'snowflake_id.claim_node'::regproc, 'EXECUTE')
         AND NOT has_function_privilege('app', 'snowflake_series'::regproc, 'EXECUTE')",
    );
}

#[test]
fn databases_and_dumps_open_before_and_after_the_update() {
    for release in RELEASES {
        let (_turn, mut server) = released(release, "snowflake_id.worker_id = 7");
        server.connect().run(STORED);
        let dump = server.dump("postgres");
        upgrade(&mut server);

        let mut db = server.connect();
        for step in ["", UPDATE] {
            db.run(step);
            assert_intact(&mut db);
            db.run("COPY t (n) FROM PROGRAM 'true'");
            db.expect(NODE, "7");
            db.holds("bool_and(snowflake_from_base62(snowflake_to_base62(id)) = id) FROM t");
            db.holds("bool_and(node_id = 3) FROM t, snowflake_decode(small, 'js53')");
        }
        db.expect("TABLE findings", "");
        assert_intact(&mut server.restore("restored", &dump));
    }
}

#[test]
fn a_function_that_gains_an_argument_keeps_its_grants_and_its_views_are_named() {
    let view =
        "CREATE VIEW plan AS SELECT * FROM snowflake_partition('p', '1 day', dry_run => true)";
    for release in ["0.2.0", "0.3.0"] {
        let (_turn, mut server) = released(release, "");
        server.connect().run(&format!(
            "CREATE TABLE p (id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (id); {view};
             CREATE ROLE app; REVOKE ALL ON FUNCTION snowflake_partition FROM PUBLIC;
             GRANT EXECUTE ON FUNCTION snowflake_partition TO app WITH GRANT OPTION"
        ));
        let old_dump = server.dir().join("old.sql");
        std::fs::write(&old_dump, server.dump("postgres")).unwrap();
        let mut step = std::process::Command::new("sh");
        let dump = output(
            step.arg("-c").arg(example("CHANGELOG.md", "sh old grants")).current_dir(server.dir()),
        );
        upgrade(&mut server);
        let mut db = server.connect();
        db.fails(UPDATE, "2BP01", "is used by: rule _RETURN on view plan");
        db.run(&format!("DROP VIEW plan; {UPDATE}; {view}"));
        for db in [&mut db, &mut server.restore("restored", &dump)] {
            db.holds("count(*) > 7 FROM plan");
            db.expect(
                "SELECT proacl FROM pg_proc WHERE proname = 'snowflake_partition'",
                "{postgres=X/postgres,app=X*/postgres}",
            );
        }
    }
}

#[test]
fn an_update_gives_the_objects_and_grants_of_a_fresh_install() {
    // A new object must not get these, though an old one keeps what it has.
    let generous = "ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app";
    for release in RELEASES {
        let (_turn, mut server) = released(release, "");
        server.connect().run("CREATE ROLE app");
        server.add_database("generous").run(generous);
        upgrade(&mut server);

        let mut fresh = server.add_database("fresh");
        let surface = |database| server.psql(database, include_str!("../surface/describe.sql"));
        for database in ["postgres", "generous"] {
            let mut updated = server.connect_to(database);
            updated.run(UPDATE);
            assert_same_lines(&updated.run(DEFINITIONS), &fresh.run(DEFINITIONS));
        }
        assert_same_lines(&surface("postgres"), &surface("fresh"));
        fresh.run(&format!(
            "DROP EXTENSION snowflake_id; {generous}; CREATE EXTENSION snowflake_id"
        ));
        for db in [&mut server.connect_to("generous"), &mut fresh] {
            db.holds(
                "NOT has_function_privilege('app', 'snowflake_watermark_holders()', 'EXECUTE')",
            );
        }
    }
}

#[test]
fn the_horizon_file_keeps_its_horizon_and_its_rewind() {
    for release in RELEASES {
        let ((_turn, mut server), mut seen) = (released(release, ""), Seen::default());
        server.add_database("unused");
        server
            .add_database("ahead")
            .run("SELECT snowflake_advance(snowflake_max_id(now() + '9 days'))");
        server.connect().run("SELECT snowflake_rewind()");
        server.set_clock(HOUR);
        seen.draw(&mut server.connect());
        server.set_clock(0.0);
        upgrade(&mut server);

        // In the second round, this version has written the file.
        for _ in 0..2 {
            // Only the file tells this database of the IDs that were seen.
            seen.draw(&mut server.connect_to("unused"));
            server.restart();
        }
        server
            .connect_to("ahead")
            .holds("snowflake_timestamp(snowflake_nextval()) < now() + '2 hours'");
        assert!(!server.log().contains("was damaged"));
    }
}

#[test]
fn a_claimed_number_serves_while_the_registry_is_down() {
    for release in RELEASES {
        let mut registry = Server::new("");
        registry.connect().run("SELECT snowflake_reserve_node(generate_series(1, 4))");
        let conf = format!(
            "snowflake_id.node_source = registry\nsnowflake_id.registry = '{}'",
            registry.conninfo()
        );
        let (_turn, mut server) = released(release, &conf);
        server.connect().expect(NODE, "5");
        registry.stop();
        upgrade(&mut server);
        server.connect().expect(NODE, "5");

        registry.start();
        server.restart();
        server.connect().expect(NODE, "5");
    }
}

/// Version 0.1.0 loses its number when a parallel index build loads it.
#[test]
fn the_manual_finds_rows_that_were_made_under_a_wrong_number() {
    let conf = "snowflake_id.worker_id = 7\nmin_parallel_table_scan_size = 0";
    let (_turn, mut server) = released("0.1.0", conf);
    server.connect().run(
        "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
         INSERT INTO orders SELECT FROM generate_series(1, 1000)",
    );
    let mut old = server.connect();
    old.run("CREATE INDEX ON orders (snowflake_timestamp(id))");
    old.holds("true; INSERT INTO orders DEFAULT VALUES RETURNING id >> 12 & 1023 = 0");

    upgrade(&mut server);
    server.connect().run(UPDATE);
    server.connect().expect(NODE, "7");
    let found = server.psql("postgres", &example("CHANGELOG.md", "sql wrong-node"));
    assert!(found.starts_with("0|1|") && found.lines().count() == 1, "{found}");
}
