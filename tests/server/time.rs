//! Time queries on the key.

use harness::*;

#[test]
fn during_uses_the_key_and_prunes_partitions() {
    let server = Server::frozen_at("2040-01-05 12:00:00", "");
    let mut db = server.connect();
    db.run("CREATE TABLE t (id bigint PRIMARY KEY) PARTITION BY RANGE (id)");
    for day in 1..9 {
        db.run(&format!(
            "CREATE TABLE day_{day} PARTITION OF t FOR VALUES
             FROM (snowflake_min_id('2040-01-0{day}')) TO (snowflake_min_id('2040-01-0{}'))",
            day + 1
        ));
    }
    db.run(
        "INSERT INTO t SELECT snowflake_make(at, 0, 0)
         FROM generate_series(timestamptz '2040-01-01', '2040-01-08 23:59', '20 s') AS at;
         ANALYZE t;
         SET plan_cache_mode = force_generic_plan;
         PREPARE p (timestamptz, timestamptz) AS SELECT * FROM t WHERE snowflake_during(id, $1, $2)",
    );
    for query in [
        "SELECT * FROM t WHERE snowflake_during(id, '2040-01-05 11:00', '2040-01-05 12:00')",
        "SELECT * FROM t WHERE snowflake_during(id, now() - interval '1 hour', now())",
        "EXECUTE p ('2040-01-05 11:00', '2040-01-05 12:00')",
    ] {
        let plan = db.run(&format!("EXPLAIN {query}"));
        assert!(plan.contains("day_5_pkey") && plan.contains("Index Cond: ((id >= "), "{plan}");
        assert_eq!(plan.matches("day_").count(), plan.matches("day_5").count(), "{plan}");
        assert_eq!(db.run(query).lines().count(), 180);
    }
}

#[test]
fn ranges_equal_filtering_on_the_timestamp() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "SELECT setseed(0.25);
         CREATE TABLE ids AS
         SELECT name::snowflake_layout AS layout, id, snowflake_timestamp(id, name) AS at
         FROM snowflake_layouts,
              LATERAL (SELECT least(snowflake_max_id('infinity', name), 9223372036854775806) AS top) AS bound,
              LATERAL (SELECT (random() * 0.999 * top)::bigint FROM generate_series(1, 6)
                       UNION ALL VALUES (snowflake_id.first_timed_id(name)), (top)) AS sample (id);
         CREATE TABLE bounds AS
         SELECT layout, at + shift * interval '1 microsecond' AS ts
         FROM ids, unnest('{-1000, -1, 0, 1, 999, 1000, 10000}'::int[]) AS shift
         UNION ALL
         SELECT name::snowflake_layout, ts FROM snowflake_layouts,
                unnest('{-infinity, infinity, 1960-01-01, 4713-01-01 BC, 294276-12-31}'::timestamptz[]) AS ts",
    );
    db.expect(
        "SELECT count(*), bool_and(snowflake_during(id, a.ts, b.ts, layout) = (a.ts <= at AND at < b.ts))
         FROM ids JOIN bounds AS a USING (layout) JOIN bounds AS b USING (layout)",
        "416752|t",
    );
    db.holds(
        "bool_and((id >= snowflake_min_id(ts, layout)) = (at >= ts) AND (id <= snowflake_max_id(ts, layout)) = (at <= ts))
         FROM ids JOIN bounds USING (layout)",
    );
}

#[test]
fn make_refuses_what_does_not_fit() {
    let server = Server::new("");
    let mut db = server.connect();
    for (arguments, words) in [
        ("'2010-01-01', 0, 0", "runs from 2010-11-04T01:42:54.657Z until 2080"),
        ("'2081-01-01', 0, 0", "time 2081-01-01T00:00:00Z is outside"),
        ("'infinity', 0, 0", "time infinity is outside"),
        ("'2100-01-01', 0, 0, 'discord'", "until 2084"),
        ("now(), 1024, 0", "node number 1024"),
        ("now(), 0, 4096", "sequence 4096"),
        ("now(), 0, -1", "sequence -1"),
    ] {
        db.fails(&format!("SELECT snowflake_make({arguments})"), "22003", words);
    }
}

#[test]
fn decoders_work_in_generated_columns_indexes_and_parallel_plans() {
    let server = Server::new("snowflake_id.worker_id = 4");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE t (
             id bigint DEFAULT snowflake_nextval(),
             at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED,
             worker int GENERATED ALWAYS AS ((snowflake_decode(id)).worker_id) STORED);
         CREATE INDEX ON t (snowflake_timestamp(id), ((snowflake_decode(id)).sequence));
         INSERT INTO t SELECT FROM generate_series(1, 20000);
         SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0; SET enable_indexscan = off",
    );
    let query =
        "SELECT count(*) FROM t WHERE worker = 4 AND at = (snowflake_decode(id)).generated_at";
    assert!(db.run(&format!("EXPLAIN {query}")).contains("Parallel Seq Scan"));
    db.expect(query, "20000");
}

#[test]
fn values_in_a_layouts_first_hour_have_no_time() {
    let server = Server::new("");
    let mut db = server.connect();
    let odd = "time=36 worker=10 sequence=14 unit=70ms epoch=2020-01-01";
    // The first tick that starts an hour or more after the epoch, and the bits below the time.
    for (layout, tick, low_bits, starts) in [
        ("twitter", 3_600_000i64, 22, "2010-11-04 02:42:54.657Z"),
        ("js53", 3_600_000, 13, "2026-01-01 01:00Z"),
        ("discord", 3_600_000, 22, "2015-01-01 01:00Z"),
        (odd, 51_429, 24, "2020-01-01 01:00:00.03Z"),
    ] {
        let (first, time) = (tick << low_bits, format!("snowflake_timestamp(id, '{layout}')"));
        db.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id bigint PRIMARY KEY);
             INSERT INTO t VALUES (0), (1), (2000000000), ({first} - 1), ({first})"
        ));
        for condition in [
            format!("{time} = '{starts}'"),
            format!("{time} IS NOT NULL"),
            format!("{time} < now()"),
            format!("{time} >= '-infinity'"),
            format!("NOT {time} > (SELECT now())"),
            format!("(snowflake_decode(id, '{layout}')).generated_at IS NOT NULL"),
            format!("snowflake_during(id, '-infinity', 'infinity', '{layout}')"),
            format!("NOT snowflake_during(id, now(), 'infinity', '{layout}')"),
        ] {
            for setting in ["on", "off"] {
                db.run(&format!("SET snowflake_id.time_conditions = {setting}"));
                db.expect(&format!("SELECT id FROM t WHERE {condition}"), &first.to_string());
            }
        }
    }
    db.expect("SELECT * FROM snowflake_decode(4097)", "|1|0|1|1");
    db.holds("snowflake_from_uuid(snowflake_to_uuid(7)) = 7");
    db.holds("snowflake_during(snowflake_nextval(), NULL, 'infinity') IS NULL");
}

#[test]
fn no_id_is_issued_in_a_layouts_first_hour() {
    let server = Server::frozen_at("2040-01-01 00:59:59", "");
    let mut db = server.connect();
    let layout = "'time=41 worker=10 sequence=12 epoch=2040-01-01'";
    for call in ["snowflake_nextval(", "snowflake_nextval_as(3, ", "snowflake_series(5, "] {
        db.fails(
            &format!("SELECT {call}{layout})"),
            "55000",
            "does not start until 2040-01-01T01:00:00Z",
        );
    }
    server.freeze_clock("2040-01-01 01:00:00");
    db.holds(&format!(
        "snowflake_timestamp(snowflake_nextval({layout}), {layout}) = '2040-01-01 01:00Z'"
    ));
}
