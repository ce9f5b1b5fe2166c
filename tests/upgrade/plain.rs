//! The plain-SQL file, run over those of earlier releases.

use std::process::Command;
use std::thread;

use harness::*;

const WHOLE: &str = include_str!("../../sql/portable/snowflake_id.sql");
const SMALL: &str = include_str!("../../sql/portable/snowflake_id_key.sql");
const RELEASES: [&str; 2] = ["0.2.0", "0.3.0"];

const OBJECTS: &str = "
    SELECT oid::regprocedure::text, md5(pg_get_functiondef(oid)), ARRAY(SELECT unnest(proacl)::text ORDER BY 1)
    FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT oid::regclass::text, relkind::text, relacl::text[] FROM pg_class
    WHERE oid::regclass::text ~ '^snowflake_'";

/// Node 7, a day ahead of the clock, with a key in each layout. `n` records the order of the rows.
const IN_USE: &str = "
    SELECT snowflake_set_node_id(7), snowflake_advance(snowflake_max_id(now() + interval '1 day'));
    CREATE TABLE t (
        id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
        small bigint UNIQUE DEFAULT snowflake_id('js53'),
        made timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED,
        n serial);
    CREATE VIEW forgetful AS SELECT snowflake_timestamp(small) FROM t;
    CREATE VIEW cutoff AS SELECT snowflake_min_id(now())";

pub fn released_file(release: &str) -> String {
    let commit = if release == "0.2.0" { "5be52a5" } else { "35bbfc9" };
    let file = format!("{commit}:sql/portable/snowflake_id.sql");
    output(Command::new("git").current_dir(manual::root()).args(["show", &file]))
}

/// A server without either edition, and with an ordinary role `owner`.
pub fn stock_server() -> Server {
    let bindir = std::env::var_os("SNOWFLAKE_STOCK_BINDIR").map(Into::into);
    let mut server = Setup { bindir, ..Setup::new("") }.init();
    server.start();
    server.connect().run("CREATE ROLE owner LOGIN; ALTER DATABASE postgres OWNER TO owner");
    server
}

pub fn new_database(server: &Server, name: &str) -> Db {
    server.connect().run(&format!("CREATE DATABASE {name} OWNER owner"));
    Db::open(server.config().user("owner").dbname(name)).unwrap()
}

/// Adds rows, and asserts that both keys ascend through all rows, and all have node number 7.
#[track_caller]
fn insert_goes_on(db: &mut Db) {
    db.run("INSERT INTO t SELECT FROM generate_series(1, 600)");
    for (column, layout) in [("id", "twitter"), ("small", "js53")] {
        db.holds(&format!(
            "array_agg(n ORDER BY {column}) = array_agg(n ORDER BY n) AND every(node_id = 7)
             FROM t, snowflake_decode({column}, '{layout}')"
        ));
    }
}

#[test]
fn in_place_it_keeps_the_number_and_the_position_while_inserts_go_on() {
    for release in RELEASES {
        let server = stock_server();
        let mut db = server.connect_as("owner");
        db.run(&format!("{}; {IN_USE}", released_file(release)));
        let mut writer = server.connect();
        insert_goes_on(&mut writer);

        // It finds the schema that it was installed in.
        let loads = ["snowflake_nextval()", "snowflake_id('js53')"]
            .map(|call| Load::start(&server, 2, call));
        loads.iter().for_each(Load::progress);
        db.notices();
        db.run(&format!("BEGIN; CREATE SCHEMA elsewhere; SET search_path = elsewhere; {WHOLE}"));
        thread::scope(|scope| {
            scope.spawn(|| insert_goes_on(&mut writer));
            let waiting = "SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted";
            wait_until("all five wait for the upgrade", || db.int(waiting) == 5);
            db.run("COMMIT");
        });
        assert!(db.notices().contains("view cutoff leaves out a layout"), "{release}");
        db.expect("SHOW search_path", "elsewhere");
        db.run("RESET search_path");
        for load in loads {
            load.progress();
            load.finish();
        }

        insert_goes_on(&mut db);
        db.fails("TABLE forgetful", "22023", "'js53'");
        db.fails("TABLE cutoff", "22023", "'js53'");
        let mut fresh = new_database(&server, "fresh");
        fresh.run(&format!("{WHOLE}; SELECT snowflake_set_node_id(7)"));
        assert_same_lines(&db.run(OBJECTS), &fresh.run(OBJECTS));
        insert_goes_on(&mut server.restore("restored", &server.dump("postgres")));
    }
}

#[test]
fn what_the_owner_has_revoked_stays_revoked() {
    let open_to_all =
        "SELECT DISTINCT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
         AND has_function_privilege('public', oid, 'EXECUTE')";
    for release in RELEASES {
        let server = stock_server();
        let mut db = server.connect_as("owner");
        db.run(&released_file(release));
        let revoked = db.run(open_to_all);
        db.run("REVOKE ALL ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC");
        db.run(WHOLE);
        let open = db.run(open_to_all);
        assert!(open.contains("snowflake_backdate") && revoked.contains("snowflake_nextval"));
        for name in open.lines() {
            assert!(!revoked.lines().any(|old| old == name), "{release}: {name}");
        }
    }
}

#[test]
fn an_old_dump_restores_and_is_then_upgraded() {
    for release in RELEASES {
        let server = stock_server();
        let mut db = server.connect_as("owner");
        db.run(&format!("{}; {IN_USE}", released_file(release)));
        insert_goes_on(&mut db);
        let rows = db.run("TABLE t");

        let mut db = server.restore("restored", &server.dump("postgres"));
        db.run(WHOLE);
        db.expect("TABLE t", &rows);
        insert_goes_on(&mut db);
    }
}

#[test]
fn only_the_whole_file_upgrades_and_it_keeps_the_users_own_functions() {
    let own = "CREATE FUNCTION snowflake_id.of_the_users() RETURNS int RETURN 1";
    for release in RELEASES {
        let (server, released) = (stock_server(), released_file(release));
        let mut db = server.connect_as("owner");
        db.run(&released);
        let before = db.run(OBJECTS);
        db.fails(SMALL, "55000", &format!("cannot replace release {release}"));
        assert_same_lines(&db.run(OBJECTS), &before);

        // A migration tool may run the files of two releases in one transaction.
        let (mut at_once, mut fresh) =
            (new_database(&server, "at_once"), new_database(&server, "fresh"));
        at_once.run(&format!("{released}; {own}; {WHOLE}"));
        fresh.run(&format!("{WHOLE}; {own}"));
        assert_same_lines(&at_once.run(OBJECTS), &fresh.run(OBJECTS));
        at_once.holds("snowflake_timestamp(snowflake_nextval()) > now() - interval '1 s'");
    }
}

#[test]
fn it_names_what_stores_a_time_and_the_changelog_repairs_it() {
    let server = stock_server();
    let mut db = server.connect_as("owner");
    db.run(&released_file("0.2.0"));
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
                         at timestamptz NOT NULL GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED);
         CREATE INDEX by_time ON t (snowflake_timestamp(id));
         INSERT INTO t VALUES (1), (DEFAULT)",
    );
    db.run(WHOLE);
    let notices = db.notices();
    let named =
        notices.lines().filter_map(|line| Some(line.split_once(" depends on the times")?.0));
    assert_eq!(named.collect::<Vec<_>>(), ["generated column public.t.at", "index public.by_time"]);

    server.psql("postgres", &manual::example("CHANGELOG.md", "sql first hour"));
    db.run(WHOLE);
    assert_eq!(db.notices(), "");
    let timeless = "SET enable_seqscan = off; SELECT id FROM t WHERE snowflake_timestamp(id) IS NULL AND at IS NULL";
    db.expect(timeless, "1");
    server.restore("restored", &server.dump("postgres")).expect(timeless, "1");
}
