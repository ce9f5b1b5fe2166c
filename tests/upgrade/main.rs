//! What version 0.1.0 stored keeps opening, and its backends go on beside this version's.
//!
//! `SNOWFLAKE_RELEASED` names a build of that version. These tests swap the extension's files, so
//! they take turns at a copy of the server of their own, which `SNOWFLAKE_UPGRADE_BINDIR` names.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use harness::manual::example;
use harness::*;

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
    SELECT (SELECT count(*) FROM snowflake_check()) AS findings, (SELECT node_id FROM snowflake_status),
           (SELECT count(*) FROM snowflake_series(3)) AS series, (SELECT max(note) FROM snowflake_nodes),
           (SELECT count(*) FROM snowflake_adopt('t', dry_run => true)) AS statements;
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

fn folder(bindir: &Path, option: &str) -> PathBuf {
    output(Command::new(bindir.join("pg_config")).arg(option)).into()
}

/// Replaces the extension's files, as a package does: by renaming, under backends that use the old.
fn install(library: &Path, scripts: &Path) {
    let target = bindir("SNOWFLAKE_UPGRADE_BINDIR");
    let ours = |folder: &Path| {
        let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        files
            .filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("snowflake_id"))
            .collect::<Vec<_>>()
    };
    let extensions = folder(&target, "--sharedir").join("extension");
    ours(&extensions).into_iter().for_each(|file| fs::remove_file(file).unwrap());
    for file in ours(scripts) {
        fs::copy(&file, extensions.join(file.file_name().unwrap())).unwrap();
    }
    let libraries = folder(&target, "--pkglibdir");
    fs::copy(library.join("snowflake_id.so"), libraries.join("incoming")).unwrap();
    fs::rename(libraries.join("incoming"), libraries.join("snowflake_id.so")).unwrap();
}

fn install_current() {
    let current = bindir("SNOWFLAKE_BINDIR");
    install(&folder(&current, "--pkglibdir"), &folder(&current, "--sharedir").join("extension"));
}

/// A server that runs the released version, and the turn at its files.
fn released(conf: &str) -> (Server, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let build = bindir("SNOWFLAKE_RELEASED").join("0.1.0");
    install(&build.join("lib"), &build.join("extension"));
    let bindir = Some(bindir("SNOWFLAKE_UPGRADE_BINDIR"));
    (Setup { bindir, ..Setup::new(conf) }.clock(0.0).start(), turn)
}

fn assert_intact(db: &mut Db) {
    db.run("INSERT INTO t SELECT FROM generate_series(1, 100)");
    for column in ["id", "small", "own"] {
        db.holds(&format!("array_agg(n ORDER BY {column}) = array_agg(n ORDER BY n) FROM t"));
    }
    db.holds("bool_and(layout = 'time=40 sequence=9 worker=3 unit=7ms epoch=2021-02-03') FROM t");
    db.holds("count(*) = max(n) FROM t WHERE snowflake_timestamp(id) > '2020-01-01'");
    db.expect("SELECT node_id, series, max, statements FROM uses", "7|3|kept|0");
    db.holds(
        "has_function_privilege('app', 'snowflake_check()', 'EXECUTE')
         AND has_function_privilege('app', 'snowflake_id.claim_node'::regproc, 'EXECUTE')
         AND NOT has_function_privilege('app', 'snowflake_series'::regproc, 'EXECUTE')",
    );
}

#[test]
fn what_it_stored_opens_before_and_after_the_update() {
    let (mut server, _turn) = released("snowflake_id.worker_id = 7");
    let (mut old, mut seen) = (server.connect(), Seen::default());
    old.run(STORED);
    let dump = server.dump("postgres");
    let mut untouched = server.add_database("untouched");
    untouched.run("ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app");
    server.add_database("later");

    install_current();
    assert_intact(&mut server.connect());
    server.connect().run("ALTER EXTENSION snowflake_id UPDATE");
    assert_intact(&mut server.connect());
    old.run(
        "INSERT INTO t DEFAULT VALUES; COPY t (n) FROM PROGRAM 'true'; SELECT snowflake_series(2)",
    );
    old.holds("count(*) > 0 FROM t WHERE snowflake_timestamp(id) > '2020-01-01'");
    assert_intact(&mut server.restore("restored", &dump));

    let mut fresh = server.add_database("fresh");
    fresh
        .run("DROP EXTENSION snowflake_id; ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app");
    fresh.run("CREATE EXTENSION snowflake_id");
    let mut updated = server.connect_to("later");
    updated.run("ALTER EXTENSION snowflake_id UPDATE");
    let surface = |database| server.psql(database, include_str!("../surface/describe.sql"));
    assert_eq!(
        surface("later"),
        server
            .psql("restored", "DROP EXTENSION snowflake_id CASCADE; CREATE EXTENSION snowflake_id")
            + &surface("restored")
    );
    assert!(updated.run(DEFINITIONS) == fresh.run(DEFINITIONS), "run scripts/write-upgrade");
    server.connect_to("untouched").run("ALTER EXTENSION snowflake_id UPDATE");
    for db in [&mut untouched, &mut fresh] {
        db.holds("NOT has_function_privilege('app', 'snowflake_watermark_holders()', 'EXECUTE')");
    }

    // The old library writes the file last, and only the file knows of these IDs.
    server.set_clock(HOUR);
    seen.draw(&mut old);
    server.set_clock(0.0);
    server.restart();
    seen.draw(&mut server.connect_to("later"));
}

#[test]
fn old_and_new_connections_generate_side_by_side() {
    let registry = Server::new("");
    let (mut server, _turn) = released(&format!(
        "fsync = on\nsnowflake_id.node_source = registry\nsnowflake_id.registry_reuse = off\nsnowflake_id.registry = '{}'",
        registry.conninfo()
    ));
    let (old_load, mut old, mut seen) =
        (Load::start(&server, 2, "snowflake_nextval()"), server.connect(), Seen::default());
    old_load.progress();
    seen.draw(&mut old);

    install_current();
    let (new_load, mut new) = (Load::start(&server, 2, "snowflake_nextval()"), server.connect());
    new.holds("snowflake_node_id() = 1 AND current_setting('snowflake_id.max_clock_jump') = '7d'");
    old.fails("SHOW snowflake_id.max_clock_jump", "42704", "");
    for offset in [0.0, 2.0, 4.0, 6.0, -HOUR] {
        server.set_clock(offset);
        server.configure(&server.setup.conf.clone());
        seen.draw(&mut new);
        seen.draw(&mut old);
        old_load.progress();
        new_load.progress();
    }
    let ids = assert_distinct([old_load.finish(), new_load.finish()].concat());
    assert!(ids.iter().all(|id| id >> 12 & 1023 == 1));
    registry.connect().expect("SELECT node_id, claims FROM snowflake_id.nodes", "1|1");

    new.run("ALTER EXTENSION snowflake_id UPDATE");
    new.fails(
        "SELECT snowflake_watermark()",
        "55000",
        "still generates IDs with snowflake_id 0.1.0",
    );
    // Its commit is in no log, and it is gone by the time of the call.
    new.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    let id = old.int("CREATE TABLE late AS SELECT snowflake_nextval() AS id; TABLE late");
    drop(old);
    let mut watcher = server.connect();
    wait_until("the old connections end", || {
        watcher.try_text("SELECT snowflake_watermark()").is_ok()
    });
    assert!(new.int("SELECT snowflake_watermark()") < id);
    wait_until("the watermark passes", || watcher.int("SELECT snowflake_watermark()") >= id);
}

#[test]
fn a_number_that_an_old_connection_loses_is_put_back_and_its_rows_are_found() {
    let (server, _turn) = released("snowflake_id.worker_id = 7\nmin_parallel_table_scan_size = 0");
    server.connect().run(
        "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
         INSERT INTO orders SELECT FROM generate_series(1, 1000)",
    );
    let mut old = server.connect();
    old.run("CREATE INDEX ON orders (snowflake_timestamp(id))");

    install_current();
    let mut new = server.connect();
    new.expect(NODE, "7");
    old.holds("true; INSERT INTO orders DEFAULT VALUES RETURNING id >> 12 & 1023 = 0");
    new.expect(NODE, "7");
    old.expect(NODE, "7");
    assert!(server.log().contains("the node number is 7 (old number: 0, source: settings)"));
    let found = server.psql("postgres", &example("docs/operate/upgrading.md", "sql wrong-node"));
    assert!(found.starts_with("0|1|") && found.lines().count() == 1, "{found}");
}
