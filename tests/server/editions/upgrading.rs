//! The plain-SQL file, run over the one that was released as 0.2.0.

use harness::*;

use super::{Edition, PLAIN_SQL, TABLE, insert_stays_in_order};

const RELEASED: &str = include_str!("plain-0.2.0.sql");

const FUNCTIONS: &str = "
    SELECT oid::regprocedure, md5(pg_get_functiondef(oid)), proacl FROM pg_proc WHERE oid >= 16384";

#[test]
fn it_keeps_the_number_the_position_and_what_uses_it() {
    let server = Edition::PlainSql.bare_server(Setup::new(""));
    let mut db = server.connect_as("owner");
    db.run(RELEASED);
    db.run(&format!(
        "{TABLE};
         CREATE VIEW forgetful AS SELECT snowflake_timestamp(small) FROM t;
         SELECT snowflake_set_node_id(7), snowflake_advance(snowflake_max_id(now() + interval '1 day'))"
    ));
    insert_stays_in_order(&mut db);

    // It finds the schema that it was installed in, while inserts go on.
    let load = Load::start(&server, 2, "snowflake_nextval()");
    load.progress();
    db.run(&format!("CREATE SCHEMA elsewhere; SET search_path = elsewhere; {PLAIN_SQL}"));
    db.expect("SHOW search_path", "elsewhere");
    db.run("RESET search_path");
    load.progress();
    load.finish();

    insert_stays_in_order(&mut db);
    db.expect("SELECT DISTINCT (snowflake_decode(id)).node_id FROM t", "7");
    db.fails("TABLE forgetful", "22023", "'js53'");

    server.connect().run("CREATE DATABASE fresh OWNER owner");
    let mut fresh = Db::open(server.config().user("owner").dbname("fresh")).unwrap();
    fresh.run(PLAIN_SQL);
    assert_same_lines(&db.run(FUNCTIONS), &fresh.run(FUNCTIONS));

    let dump = output(server.tool("pg_dump").arg("postgres"));
    insert_stays_in_order(&mut server.restore("restored", &dump));
}

#[test]
fn it_names_what_stores_a_time_and_the_changelog_repairs_it() {
    let server = Edition::PlainSql.bare_server(Setup::new(""));
    let mut db = server.connect_as("owner");
    db.run(RELEASED);
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
                         at timestamptz NOT NULL GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED);
         CREATE INDEX by_time ON t (snowflake_timestamp(id));
         INSERT INTO t VALUES (1), (DEFAULT)",
    );
    db.run(PLAIN_SQL);
    let notices = db.notices();
    let named =
        notices.lines().filter_map(|line| Some(line.split_once(" depends on the times")?.0));
    assert_eq!(named.collect::<Vec<_>>(), ["generated column public.t.at", "index public.by_time"]);

    server.psql("postgres", &manual::example("CHANGELOG.md", "sql first hour"));
    db.run(PLAIN_SQL);
    assert_eq!(db.notices(), "");
    let timeless = "SET enable_seqscan = off; SELECT id FROM t WHERE snowflake_timestamp(id) IS NULL AND at IS NULL";
    db.expect(timeless, "1");
    server.restore("restored", &server.dump("postgres")).expect(timeless, "1");
}
