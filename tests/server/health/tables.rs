//! Findings on columns, layouts and stored IDs.

use harness::*;

use super::{HEALTH, NUMBERED};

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
         CREATE TABLE t_all PARTITION OF t FOR VALUES FROM (0) TO (MAXVALUE);
         CREATE TABLE child (t_id int REFERENCES t);
         INSERT INTO t VALUES (snowflake_make(now() + '1 day', 40, 0));
         CREATE TABLE old (id bigint DEFAULT snowflake_nextval('baidu'), js bigint DEFAULT snowflake_nextval('js53'),
             early bigint DEFAULT snowflake_nextval('time=41 worker=9 sequence=9 epoch=2199-01-01'))",
    );
    db.expect(
        CHECK,
        "error|layout \"baidu\" ran out at 2024-11-20 13:24:16+00
error|layout \"time=41 worker=9 sequence=9 unit=1ms epoch=2199-01-01T00:00:00Z\" does not start until 2199-01-01 01:00:00+00
error|node number 40 does not fit layout \"js53\"
error|public.\"Narrow\".by_domain is public.small_id, which is too narrow for snowflake IDs
error|public.\"Narrow\".id is integer, which is too narrow for snowflake IDs
error|public.\"Narrow\".n is numeric(20,2), which is too narrow for snowflake IDs
error|public.\"Narrow\".v is character varying(18), which is too narrow for snowflake IDs
error|public.child.t_id is integer, which is too narrow for snowflake IDs
error|public.t_all.id holds ID N, which is above the counter",
    );

    db.run("DROP TABLE \"Narrow\", child, old");
    db.run("SELECT snowflake_advance(max(id)) FROM t");
    assert!(db.run(CHECK).starts_with("warning|IDs lead the clock by 86"));
    db.expect("SELECT count(*) FROM snowflake_check()", "1");
}

#[test]
fn it_sees_a_length_in_a_domain_or_a_cast() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run(
        "CREATE DOMAIN short AS varchar(10); CREATE DOMAIN nested AS short; CREATE DOMAIN long AS varchar(19);
         CREATE DOMAIN few AS numeric(12) DEFAULT snowflake_nextval();
         CREATE TABLE t (a short DEFAULT snowflake_nextval(), b nested DEFAULT snowflake_nextval(), c few,
             d text DEFAULT snowflake_nextval()::char(10), e bigint DEFAULT snowflake_nextval()::float8,
             f long UNIQUE DEFAULT snowflake_nextval(), g nested REFERENCES t (f))",
    );
    db.expect(
        "SELECT string_agg(object, ' ' ORDER BY object) FROM snowflake_health() WHERE code = 'column_too_narrow'",
        "public.t.a public.t.b public.t.c public.t.d public.t.e public.t.g",
    );
    db.fails("INSERT INTO t DEFAULT VALUES", "22001", "too long");
}

#[test]
fn a_narrow_partition_is_reported_as_its_root_and_an_inheritance_child_as_itself() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run(
        "CREATE TABLE root (id int, n int) PARTITION BY LIST (n);
         CREATE TABLE middle PARTITION OF root DEFAULT PARTITION BY LIST (n);
         CREATE TABLE one PARTITION OF middle (id DEFAULT snowflake_nextval()) FOR VALUES IN (1);
         CREATE TABLE two PARTITION OF middle (id DEFAULT snowflake_nextval()) FOR VALUES IN (2);
         CREATE TABLE parent (id int);
         CREATE TABLE child (id int DEFAULT snowflake_nextval()) INHERITS (parent);
         CREATE TABLE grandchild () INHERITS (child);
         ALTER TABLE grandchild ALTER id DROP DEFAULT",
    );
    db.expect(
        "SELECT string_agg(object, ' ' ORDER BY object) FROM snowflake_health() WHERE code = 'column_too_narrow'",
        "public.child.id public.grandchild.id public.root.id",
    );
}

#[test]
fn it_finds_the_greatest_live_id_in_any_order_of_index() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run("CREATE DOMAIN key AS bigint");
    for order in ["id", "id DESC", "id NULLS FIRST, n", "id DESC NULLS LAST"] {
        db.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (n int, id key DEFAULT snowflake_nextval()); CREATE INDEX ON t ({order});
             INSERT INTO t SELECT FROM generate_series(1, 1000);
             INSERT INTO t VALUES (0, NULL), (0, 9e18), (0, 8e18), (0, 7e18); DELETE FROM t WHERE id = 9e18"
        ));
        db.expect(
            "SELECT problem FROM snowflake_health()",
            "public.t.id holds ID 8000000000000000000, which is above the counter",
        );
        db.expect(&format!("DELETE FROM t WHERE n = 0; {HEALTH}"), "");
    }
}

#[test]
fn it_opens_only_the_partitions_that_can_hold_an_id_above_the_counter() {
    let server = Server::new(NUMBERED);
    let (mut db, mut other) = (server.connect(), server.connect());
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
         CREATE TABLE past PARTITION OF t FOR VALUES FROM (MINVALUE) TO (1000);
         CREATE TABLE present PARTITION OF t FOR VALUES FROM (1000) TO (9e18);
         INSERT INTO t VALUES (DEFAULT), (8e18)",
    );
    other.run("BEGIN; LOCK past");
    db.expect(HEALTH, "error|id_above_counter|public.present.id");
}

#[test]
fn it_finds_a_default_that_fails_by_its_node_or_by_a_lead() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run("CREATE TABLE t (id bigint DEFAULT snowflake_nextval_as(99, 'js53'))");
    db.fails("INSERT INTO t DEFAULT VALUES", "22003", "does not fit");
    db.expect(HEALTH, "error|node_does_not_fit|js53");
    db.run("ALTER TABLE t ALTER id SET DEFAULT snowflake_nextval('js53')");
    db.run("SELECT snowflake_advance(snowflake_min_id('2061-01-01', 'twitter'), 'twitter')");
    db.fails("INSERT INTO t DEFAULT VALUES", "2200H", "ran out");
    db.expect(HEALTH, "error|layout_ended|js53\nwarning|ids_lead_clock|");
}

#[test]
fn it_warns_five_years_before_a_layout_ends() {
    let server = Server::frozen_at("2075-07-01 00:00:00", &format!("{NUMBERED}\n{FOLLOWS_JUMPS}"));
    server.connect().expect(CHECK, "");
    server.freeze_clock("2075-08-01 00:00:00");
    server
        .connect()
        .expect(CHECK, "warning|layout \"twitter\" runs out at 2080-07-10 17:30:30.209+00");
}

#[test]
fn it_finds_a_layout_however_the_default_spells_it() {
    let server = Server::new(NUMBERED);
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
