//! What snowflake_check() reports.

use harness::*;

const CHECK: &str =
    "SELECT severity, regexp_replace(problem, '\\d{8,}', 'N') FROM snowflake_check()";

#[test]
fn an_unset_node_is_the_only_finding_on_a_new_server() {
    let mut server = Server::new("");
    server.connect().expect(CHECK, "warning|nobody set the node number, so it is 0");
    server.configure("snowflake_id.worker_id = 0");
    server.connect().run(
        "CREATE TABLE t (
             id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
             uuid uuid UNIQUE DEFAULT snowflake_to_uuid(snowflake_nextval('js53'), 'js53'),
             hidden bigint UNIQUE DEFAULT snowflake_encrypt(snowflake_nextval(), sha256('')),
             bucket int DEFAULT snowflake_nextval() % 16,
             exact float8 DEFAULT snowflake_nextval('js53'),
             digits numeric(19) DEFAULT snowflake_nextval(),
             letters varchar(16) DEFAULT snowflake_nextval('js53'),
             chosen bigint UNIQUE DEFAULT snowflake_nextval(current_setting('app.layout', true)),
             shard bigint UNIQUE DEFAULT snowflake_nextval_as(3, 'instagram'),
             words text DEFAULT 'public.snowflake_nextval(''x''::snowflake_layout)');
         INSERT INTO t SELECT FROM generate_series(1, 5000)",
    );
    server.restart();
    server.connect().expect(CHECK, "");
}

#[test]
fn it_finds_faults_in_tables() {
    let server = Server::new("snowflake_id.node_id = 40");
    let mut db = server.connect();
    db.run(
        "CREATE DOMAIN small_id AS int DEFAULT snowflake_nextval();
         CREATE TABLE \"Narrow\" (id int DEFAULT snowflake_nextval(), by_domain small_id,
             n numeric(20, 2) DEFAULT snowflake_nextval(), v varchar(18) DEFAULT snowflake_nextval()::varchar(18));
         CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
         CREATE TABLE t_all PARTITION OF t DEFAULT;
         CREATE TABLE child (t_id int REFERENCES t);
         INSERT INTO t VALUES (snowflake_min_id(now() + '1 day'));
         CREATE TABLE old (id bigint DEFAULT snowflake_nextval('baidu'), js bigint DEFAULT snowflake_nextval('js53'),
             early bigint DEFAULT snowflake_nextval('time=41 worker=9 sequence=9 epoch=2199-01-01'))",
    );
    db.expect(
        CHECK,
        "error|layout \"baidu\" ran out at 2024-11-20 13:24:16+00
error|layout \"time=41 worker=9 sequence=9 unit=1ms epoch=2199-01-01T00:00:00Z\" does not start until 2199-01-01 00:00:00+00
error|node number 40 does not fit layout \"js53\"
error|public.\"Narrow\".by_domain is public.small_id, which is too narrow for snowflake IDs
error|public.\"Narrow\".id is integer, which is too narrow for snowflake IDs
error|public.\"Narrow\".n is numeric(20,2), which is too narrow for snowflake IDs
error|public.\"Narrow\".v is character varying(18), which is too narrow for snowflake IDs
error|public.child.t_id is integer, which is too narrow for snowflake IDs
error|public.t_all.id holds ID N, which is above the counter",
    );

    db.run("DROP TABLE \"Narrow\", child, old; CREATE ROLE watcher LOGIN IN ROLE pg_monitor");
    server.connect_as("watcher").expect(
        CHECK,
        "notice|the IDs in public.t_all.id were not checked: permission denied for table t_all",
    );
    db.run("SELECT snowflake_advance(max(id)) FROM t");
    assert!(db.run(CHECK).starts_with("warning|IDs lead the clock by 86"));
    db.expect("SELECT count(*) FROM snowflake_check()", "1");
}

#[test]
fn its_work_is_linear_in_the_tables_and_it_keeps_no_lock_on_them() {
    let server = Server::new("snowflake_id.worker_id = 1\ntrack_functions = all");
    let mut db = server.connect();
    for n in 0..300 {
        db.run(&format!("CREATE TABLE t{n} (id bigint PRIMARY KEY DEFAULT snowflake_nextval())"));
    }
    db.expect(&format!("BEGIN; {CHECK}"), "");
    db.holds("max(calls) BETWEEN 300 AND 3000 FROM pg_stat_xact_user_functions");
    db.holds("count(*) = 0 FROM pg_locks WHERE relation::regclass::text ~ '^t\\d'");
}

#[test]
fn it_warns_five_years_before_a_layout_ends() {
    let server = Server::with_clock("snowflake_id.worker_id = 1");
    server.freeze_clock("2075-07-01 00:00:00");
    server.connect().expect(CHECK, "");
    server.freeze_clock("2075-08-01 00:00:00");
    server
        .connect()
        .expect(CHECK, "warning|layout \"twitter\" runs out at 2080-07-10 17:30:30.209+00");
}

#[test]
fn it_finds_a_layout_however_the_default_spells_it() {
    let server = Server::new("snowflake_id.worker_id = 1");
    let mut db = server.connect();
    db.run("CREATE FUNCTION trap() RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END'");
    db.run("CREATE SCHEMA s; CREATE FUNCTION s.snowflake_nextval() RETURNS bigint RETURN 1");
    for (default, found) in [
        ("snowflake_nextval()", "twitter|t|t"),
        ("snowflake_nextval('js53'::text)", "js53|t|t"),
        ("snowflake_nextval(layout => ' JS53'::varchar::text)::numeric(30)", "js53|t|t"),
        ("snowflake_nextval_as(layout => 'js53', node_id => 3)", "js53|f|t"),
        ("snowflake_nextval_as(length('a, b)'))", "twitter|f|t"),
        ("coalesce(NULL, 1 + snowflake_nextval('discord'))", "discord|t|f"),
        ("snowflake_nextval('js53') + snowflake_nextval('discord')", "discord|t|f\njs53|t|f"),
        ("snowflake_nextval(trap())", "||"),
        ("s.snowflake_nextval() + length('snowflake_nextval()')", ""),
    ] {
        db.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id bigint DEFAULT {default})"));
        db.expect("SELECT layout, own_node, bare FROM snowflake_id.generated_columns() ORDER BY layout::text", found);
    }
}
