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
