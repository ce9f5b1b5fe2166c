//! Faults that lie in a column's default, or in what a role's connections start with.

use harness::*;

use super::{HEALTH, NUMBERED};

const INSERT: &str = "INSERT INTO t DEFAULT VALUES";

#[test]
fn a_constant_argument_that_is_refused_only_at_the_insert() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run("CREATE TABLE t (id bigint DEFAULT snowflake_nextval('t_id_seq'::text))");
    db.fails(INSERT, "22023", "no preset");
    db.expect(HEALTH, "error|layout_invalid|public.t.id");
    for node in ["5000::smallint", "5000::bigint::int", "'5000'::bigint::int"] {
        db.run(&format!("ALTER TABLE t ALTER id SET DEFAULT snowflake_nextval_as({node})"));
        db.fails(INSERT, "22003", "does not fit");
    }
    db.run("ALTER TABLE t ALTER id SET DEFAULT snowflake_nextval_as(5::smallint, 'js53'::text)");
    db.expect(&format!("{INSERT}; {HEALTH}"), "");
}

#[test]
fn a_setting_that_stops_the_inserts_of_another_role() {
    let mut server = Server::new(NUMBERED);
    let generate = "SELECT snowflake_nextval()";
    server.connect().run(
        "CREATE ROLE app LOGIN; CREATE ROLE nologin; ALTER ROLE nologin SET snowflake_id.node_id = 3;
         ALTER ROLE app SET snowflake_id.cache_size = 8;
         ALTER ROLE app IN DATABASE template1 SET snowflake_id.node_id = 3",
    );
    server.connect().expect(HEALTH, "");
    for (name, words) in [("worker_id", "was set for"), ("cach_size", "is not a setting")] {
        server.connect().run(&format!("ALTER ROLE app SET snowflake_id.{name} = 3"));
        server.connect_as("app").fails(generate, "55000", words);
        server.connect().expect(HEALTH, "error|setting_refused|app");
        server.connect().run(&format!("ALTER ROLE app RESET snowflake_id.{name}"));
        server.connect().expect(HEALTH, "");
    }

    // With the library preloaded, PostgreSQL itself passes over such a value.
    server.connect().run("ALTER ROLE app SET snowflake_id.worker_id = 3");
    server.configure(&format!("{NUMBERED}\nshared_preload_libraries = snowflake_id"));
    server.restart();
    server.connect_as("app").run(generate);
    server.connect().expect(HEALTH, "");
}

#[test]
fn the_numbers_of_a_former_sequence_need_no_horizon() {
    let server = Server::new("snowflake_id.worker_id = 0");
    let mut db = server.connect();
    db.run("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval()); INSERT INTO t VALUES (7)");
    db.expect(HEALTH, "");
}
