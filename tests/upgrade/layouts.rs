//! Definitions from earlier releases that leave their layout out, or that store a time.

use harness::*;

use crate::{released, upgrade};

const UPDATE: &str = "ALTER EXTENSION snowflake_id UPDATE";

fn named(db: &mut Db) -> Vec<String> {
    let notices = db.notices();
    notices.lines().filter_map(|line| Some(line.split_once(" needs a layout")?.0.into())).collect()
}

#[test]
fn a_call_that_is_wrong_is_named_and_stops_nothing() {
    let (_turn, mut server) = released("0.2.0", "");
    server.connect().run(
        "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'),
                         at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED) PARTITION BY RANGE (id);
         SELECT snowflake_partition('t', '1 day'); INSERT INTO t DEFAULT VALUES;
         CREATE MATERIALIZED VIEW m AS SELECT snowflake_timestamp(id) FROM t",
    );
    let dump = server.dump("postgres");
    upgrade(&mut server);
    let mut db = server.connect();
    db.run(UPDATE);
    assert!(
        db.notices().contains(
            "column at of table t needs a layout: column t.id holds IDs in layout \"js53\""
        )
    );
    for db in [&mut db, &mut server.restore("restored", &dump)] {
        db.run("SELECT snowflake_partition('t', '1 day', ahead => '20 days'); INSERT INTO t DEFAULT VALUES");
        db.expect("SELECT count(*) FROM t, m", "2");
        db.fails("SELECT snowflake_timestamp(id) FROM t", "22023", "'js53'");
    }
}

#[test]
fn calls_that_are_no_longer_known_to_be_right_are_named_and_restored() {
    let (_turn, mut server) = released("0.3.0", "");
    server.connect().run(
        "CREATE TABLE web (id bigint DEFAULT snowflake_nextval('js53'));
         CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
                         at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED);
         CREATE TABLE loose (id bigint CONSTRAINT sane CHECK (id > snowflake_min_id('2020-01-01Z')));
         INSERT INTO t DEFAULT VALUES; INSERT INTO loose SELECT id FROM t;
         CREATE VIEW fine AS SELECT snowflake_timestamp(id) FROM t WHERE id > snowflake_min_id(now());
         CREATE MATERIALIZED VIEW cutoff AS SELECT snowflake_min_id('2030-01-01Z');
         CREATE POLICY recent ON loose USING (id > snowflake_min_id(now()));
         CREATE FUNCTION bound() RETURNS bigint RETURN snowflake_max_id(now())",
    );
    let dump = server.dump("postgres");
    upgrade(&mut server);
    let mut db = server.connect();
    db.run(UPDATE);
    assert_eq!(
        named(&mut db),
        [
            "constraint sane on table loose",
            "function bound()",
            "policy recent on table loose",
            "rule _RETURN on materialized view cutoff"
        ]
    );
    server.restore("restored", &dump).run(&manual::example("CHANGELOG.md", "sql stored times"));
    for database in ["postgres", "restored"] {
        let mut db = server.connect_to(database);
        let plan =
            db.run("SET enable_seqscan = off; EXPLAIN SELECT * FROM t WHERE at = '2030-01-01'");
        assert!(plan.contains("t_pkey"), "{plan}");
        db.run("INSERT INTO loose SELECT id FROM t; TABLE fine");
        db.expect("SELECT count(*) FROM loose, cutoff", "2");
        db.fails("SELECT bound()", "22023", "layout => 'twitter'");
    }
}
