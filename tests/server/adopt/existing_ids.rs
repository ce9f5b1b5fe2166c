//! Adopting a table whose IDs are already large, or whose partitions follow its serial.

use harness::*;

use super::{FRESH, all_refuse, assert_mentions, new_server, pasted};

fn table_with(db: &mut Db, id: &str) {
    db.run(&format!(
        "{FRESH}; CREATE TABLE t (id bigint PRIMARY KEY); INSERT INTO t VALUES ({id})"
    ));
    db.notices();
}

#[test]
fn the_preset_that_made_the_ids_is_named() {
    let server = Server::frozen_at("2027-01-01 00:00:00", "");
    let mut db = server.connect();
    let calls =
        ["snowflake_adopt('t')", "snowflake_adopt_all('{t}')", "snowflake_adopt_online('t')"];

    // These IDs are above the default layout's.
    for preset in ["instagram", "clickhouse"] {
        table_with(&mut db, &format!("snowflake_min_id(now() - interval '1 hour', '{preset}')"));
        for call in calls {
            let error =
                db.fails(&format!("SELECT {call}"), "55000", &format!("layout => '{preset}'"));
            assert!(!error.hint().unwrap().contains("advance"));
        }
        db.run("BEGIN; ALTER TABLE t ALTER id SET DEFAULT snowflake_nextval()");
        let hint = db.run("SELECT hint FROM snowflake_check() WHERE severity = 'error'; ROLLBACK");
        assert!(hint.contains(&format!("layout => '{preset}'")) && !hint.contains("advance"));

        db.run(&format!("SELECT snowflake_adopt('t', layout => '{preset}')"));
        assert_eq!(db.notices(), "");
    }
    // A wrong clock is likelier than the preset twitter, which dates this ID years ago.
    table_with(&mut db, "snowflake_min_id(now() + interval '2 months', 'discord')");
    db.fails("SELECT snowflake_adopt('t', layout => 'discord')", "55000", "snowflake_advance(");

    // These IDs are below the default layout's.
    for preset in ["pgedge", "tsid", "sonyflake2", "js53", "mastodon"] {
        table_with(&mut db, &format!("snowflake_min_id(now() - interval '1 hour', '{preset}')"));
        let words = format!("another layout: preset \"{preset}\" dates it 2026-12-31 23:00");
        assert_mentions(&all_refuse(&mut db, "55000", &words), &[&format!("layout => '{preset}'")]);
    }

    // The default layout dates this one only four years ago.
    table_with(&mut db, "snowflake_min_id(now() - interval '3 weeks', 'discord')");
    all_refuse(&mut db, "55000", "preset \"discord\" dates it");

    // A time that is merely plausible is no evidence, and one that the row agrees with is.
    let own = "time=41 node=10 sequence=12 epoch=1764184395000";
    for (made, layout, named) in [("now()", own, false), ("'2026-03-01'", "snowid", true)] {
        table_with(&mut db, &format!("snowflake_min_id({made}, '{layout}')"));
        db.run(&format!("ALTER TABLE t ADD created_at timestamp DEFAULT {made}"));
        let error = all_refuse(&mut db, "55000", "keep_narrow");
        assert_eq!(error.contains("preset \"snowid\""), named, "{error}");
        assert_eq!(error.contains("their times may decode wrongly"), !named, "{error}");
    }
    table_with(&mut db, "4060554520248194098");
    let error = db.fails("SELECT snowflake_adopt('t')", "55000", "another layout made it");
    assert!(!error.hint().unwrap().contains("instagram"));

    table_with(&mut db, "9000000000000000000");
    let error = db.fails("SELECT snowflake_adopt('t')", "55000", "another layout made it");
    assert!(!error.hint().unwrap().contains("advance"));

    table_with(&mut db, "2000000000");
    db.run("SELECT snowflake_adopt('t')");
    assert_eq!(
        db.notices(),
        "rows from before adoption have no time in their IDs, so no time condition on the key matches them"
    );
    db.run(
        "CREATE TABLE heap (id bigserial); SELECT snowflake_adopt('heap', 'id', dry_run => true)",
    );
    assert_mentions(&db.notices(), &["greatest ID of s.heap needs a full scan"]);

    // The clock stands still, so the newest ID is of the same tick as the next, or of a later one than the clock's.
    for newest in [
        "snowflake_nextval()",
        "(SELECT max(id) FROM snowflake_series(10000) AS id)",
        "snowflake_nextval() + (5 << 12)",
    ] {
        table_with(&mut db, newest);
        db.run("SELECT snowflake_adopt('t', dry_run => true); SELECT snowflake_adopt('t')");
        assert_eq!(db.notices(), "");
        db.holds("true; INSERT INTO t DEFAULT VALUES RETURNING id > (SELECT max(id) FROM t)");
    }
}

#[test]
fn ranges_of_the_serial_are_pointed_out() {
    let server = new_server("");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE t (id bigserial PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (1000); CREATE TABLE rest PARTITION OF t DEFAULT;
         SELECT snowflake_adopt_all()",
    );
    assert_mentions(&db.notices(), &["public.t is partitioned by ranges of id"]);

    // TimescaleDB is stood in for by the columns of its view that adoption reads.
    db.run(
        "CREATE TABLE hyper (id bigserial PRIMARY KEY); CREATE SCHEMA timescaledb_information;
         CREATE VIEW timescaledb_information.dimensions AS
             SELECT name 'public' AS hypertable_schema, name 'hyper' AS hypertable_name, name 'id' AS column_name,
                    current_setting('test.interval')::bigint AS integer_interval;
         ALTER EXTENSION plpgsql ADD VIEW timescaledb_information.dimensions;
         SET test.interval = 100000",
    );
    db.fails(
        "SELECT snowflake_adopt('hyper')",
        "55000",
        "set_chunk_time_interval('public.hyper', 362387865600000)",
    );
    db.run("SET test.interval = 362387865600000; SELECT snowflake_adopt('hyper')");
}

#[test]
fn a_serial_that_would_read_as_old_is_refused() {
    let server = new_server("");
    let mut db = server.connect();
    db.run("CREATE TABLE t (id bigserial PRIMARY KEY); INSERT INTO t VALUES (1e11)");
    let call = "SELECT snowflake_adopt('t', layout => 'js53'";
    let error = db.fails(&format!("{call})"), "55000", "would take such rows for old");
    db.run(&format!("BEGIN; {call}, {}); ROLLBACK", pasted(error.hint().unwrap(), "keep_narrow")));
    db.run("SELECT snowflake_adopt('t')");
    db.expect("SELECT count(*) FROM t WHERE snowflake_timestamp(id) < now()", "0");
}

#[test]
fn ids_that_the_layout_dates_years_ago_need_a_decision() {
    let server = new_server("");
    let mut db = server.connect();
    let id = |age: &str| format!("snowflake_min_id(now() - interval '{age}', 'twitter')");
    table_with(&mut db, &id("61 months"));
    db.run("CREATE TABLE u (id bigint PRIMARY KEY); INSERT INTO u TABLE t");
    all_refuse(&mut db, "55000", "their times may decode wrongly");

    // One hint covers every table.
    let error = db.fails("SELECT snowflake_adopt_all('{t,u}')", "55000", "s.t holds large IDs");
    assert!(error.detail().unwrap().starts_with("Also, s.u holds large IDs"), "{error:?}");
    let keep = pasted(error.hint().unwrap(), "keep_narrow");
    db.run(&format!("SELECT snowflake_adopt_all('{{t,u}}', {keep})"));

    table_with(&mut db, &id("59 months"));
    db.run("SELECT snowflake_adopt('t')");
}
