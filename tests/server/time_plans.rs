//! The plans of conditions on `snowflake_timestamp()`.

use harness::*;

/// The last hour before the frozen clock, which has 180 of the tables' rows.
const LAST_HOUR: &str = "snowflake_timestamp(id) > now() - interval '1 hour'";

/// A server at noon on 5 January 2040. Table `t` has a row for every 20 seconds of that year until
/// then, and so has `parted`, in the daily partitions `day_1` to `day_5`.
fn server() -> Server {
    let server = Server::frozen_at(
        "2040-01-05 12:00:00",
        "max_parallel_workers_per_gather = 0\nautovacuum = off",
    );
    let mut db = server.connect();
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY, n int);
         INSERT INTO t SELECT snowflake_make(at, 0, 0), extract(day FROM at)
         FROM generate_series(timestamptz '2040-01-01', now(), '20 s') AS at;
         CREATE TABLE parted (n int, id bigint PRIMARY KEY) PARTITION BY RANGE (id)",
    );
    for day in 1..=5 {
        db.run(&format!(
            "CREATE TABLE day_{day} PARTITION OF parted FOR VALUES
             FROM (snowflake_min_id('2040-01-0{day}')) TO (snowflake_min_id('2040-01-0{}'))",
            day + 1
        ));
    }
    db.run("INSERT INTO parted SELECT n, id FROM t; ANALYZE");
    server
}

#[track_caller]
fn assert_plan(db: &mut Db, query: &str, present: &[&str], absent: &[&str]) {
    let plan = db.run(&format!("EXPLAIN {query}"));
    assert!(present.iter().all(|words| plan.contains(words)), "{query}\n{plan}");
    assert!(!absent.iter().any(|words| plan.contains(words)), "{query}\n{plan}");
}

#[track_caller]
fn assert_uses_key(db: &mut Db, query: &str) {
    assert_plan(db, query, &["_pkey", "Index Cond: "], &["snowflake_timestamp", "Seq Scan"]);
}

#[track_caller]
fn assert_left_alone(db: &mut Db, query: &str) {
    assert_plan(db, query, &["snowflake_timestamp("], &["lowest_id", "id >= "]);
}

fn estimate(db: &mut Db, query: &str) -> f64 {
    let plan = db.run(&format!("EXPLAIN {query}"));
    plan.split_once("rows=").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn conditions_use_the_key_prune_partitions_and_are_estimated_well() {
    let server = server();
    for (condition, rows) in [
        (LAST_HOUR, 180),
        ("now() - interval '1 hour' <= snowflake_timestamp(id)", 181),
        ("snowflake_timestamp(id) BETWEEN '2040-01-05 01:00' AND '2040-01-05 02:00'", 181),
        ("snowflake_timestamp(id) = '2040-01-05 01:00'", 1),
        (
            "snowflake_timestamp(id) >= current_date AND snowflake_timestamp(id) < localtimestamp - interval '11 h'",
            180,
        ),
        ("NOT snowflake_timestamp(layout => 'twitter'::text, id => id) <= '2040-01-05 11:00'", 180),
        (
            "snowflake_timestamp(id) = '2040-01-05 01:00' OR snowflake_timestamp(id) > '2040-01-05 11:00'",
            181,
        ),
        (
            "snowflake_timestamp(id, 'pgedge') > snowflake_timestamp(snowflake_min_id(now()), 'pgedge') - interval '1 h'",
            180,
        ),
        (
            "snowflake_timestamp(id, 'discord') > snowflake_timestamp(snowflake_min_id(now()), 'discord') - interval '1 h'",
            180,
        ),
    ] {
        for table in ["t", "parted"] {
            // A new connection, in which nothing has loaded the library.
            let (mut db, query) =
                (server.connect(), format!("SELECT * FROM {table} WHERE {condition}"));
            assert_plan(&mut db, &query, &["_pkey"], &["Seq Scan", "day_1", "day_4"]);
            assert_eq!(db.run(&query).lines().count(), rows, "{query}");
            let error = estimate(&mut db, &query) - rows as f64;
            assert!(error.abs() < 20.0, "{query} is estimated {error} rows off");
        }
    }

    let mut db = server.connect();
    db.run(
        "CREATE VIEW timed AS SELECT *, snowflake_timestamp(id) AS at FROM t;
         CREATE VIEW both_tables AS SELECT id, n FROM t UNION ALL SELECT id, n FROM parted;
         CREATE DOMAIN key AS bigint;
         CREATE TABLE keyed (id key PRIMARY KEY); INSERT INTO keyed SELECT id FROM t; ANALYZE keyed;
         SET plan_cache_mode = force_generic_plan;
         PREPARE span (timestamptz, date) AS SELECT * FROM parted WHERE snowflake_timestamp(id) BETWEEN $1 AND $2;
         PREPARE before (timestamptz) AS SELECT * FROM t WHERE snowflake_timestamp(id) < $1",
    );
    for query in [
        "SELECT * FROM timed WHERE at < '2040-01-01 01:00'",
        "SELECT max(id) FROM t WHERE snowflake_timestamp(id) < '2040-01-03'",
        &format!("SELECT * FROM both_tables WHERE {LAST_HOUR}"),
        &format!("SELECT * FROM keyed WHERE {LAST_HOUR}"),
        &format!("DELETE FROM parted WHERE {LAST_HOUR}"),
        &format!(
            "SELECT * FROM generate_series(1, 5) AS day LEFT JOIN t ON n = day AND {LAST_HOUR}"
        ),
        "SELECT * FROM t WHERE snowflake_timestamp(id) BETWEEN (SELECT now() - interval '1 h') AND (SELECT now())",
        "SELECT * FROM t WHERE snowflake_timestamp(id) BETWEEN now() - (SELECT 2) * interval '1 h' AND now()",
        "SELECT * FROM generate_series(timestamptz '2040-01-02', '2040-01-03', '1 day') AS day
         JOIN t ON snowflake_timestamp(id) BETWEEN day AND day + '1 min'",
    ] {
        assert_uses_key(&mut db, query);
    }
    assert_plan(
        &mut db,
        "EXECUTE span ('2040-01-02', '2040-01-03')",
        &["Subplans Removed: 3"],
        &[],
    );
    let share = estimate(&mut db, "EXECUTE before (now())") / estimate(&mut db, "TABLE t");
    assert!((0.3..0.4).contains(&share), "{share}");

    // An index scan computes a bound once, and a filter does so for every row. A constant costs
    // a filter nothing, so the table is then read directly.
    let every_row = "SELECT * FROM t WHERE snowflake_timestamp(id)";
    for bound in ["> now() - interval '10 years'", "<= now()"] {
        assert_plan(&mut db, &format!("{every_row} {bound}"), &["Index Scan"], &["Filter"]);
    }
    assert_plan(&mut db, &format!("{every_row} > '2030-01-01'"), &["Seq Scan"], &["lowest_id"]);

    // Row security lets the new condition reach the index, and a policy may itself be one.
    let mut app = server.connect_as("app");
    db.run("GRANT SELECT ON t TO app; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (n > 0)");
    assert_uses_key(&mut app, &format!("SELECT * FROM t WHERE {LAST_HOUR}"));
    db.run(&format!("ALTER POLICY p ON t USING ({LAST_HOUR})"));
    assert_uses_key(&mut app, "TABLE t");
}

#[test]
fn parallel_workers_prune_by_the_leaders_time_zone() {
    let server = server();
    let mut db = server.connect();
    db.run(
        "SET max_parallel_workers_per_gather = 2; SET parallel_leader_participation = off;
         SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
         SET min_parallel_table_scan_size = 0; SET min_parallel_index_scan_size = 0;
         SET TimeZone = 'Asia/Tokyo'",
    );
    // In Tokyo, today began at 15:00 UTC yesterday.
    let today = "SELECT count(*) FROM parted WHERE snowflake_timestamp(id) >= current_date";
    assert_plan(&mut db, today, &["Parallel Append", "Subplans Removed: 3"], &[]);
    assert_eq!(db.int(today), 21 * 180 + 1);
}

#[test]
fn whatever_is_built_on_the_time_stays_in_use() {
    let server = server();
    let mut db = server.connect();
    let mut check = |setup: &str, table: &str, present: &[&str], absent: &[&str]| {
        db.run(&format!("BEGIN; {setup}; ANALYZE"));
        let condition = "snowflake_timestamp(id) > '2040-01-05 11:00'";
        assert_plan(&mut db, &format!("SELECT * FROM {table} WHERE {condition}"), present, absent);
        db.run("ROLLBACK");
    };
    let by_time = "Cond: (snowflake_timestamp(id";
    check("CREATE INDEX ON t (snowflake_timestamp(id))", "t", &[by_time], &[]);
    check("CREATE INDEX ON parted (snowflake_timestamp(id))", "parted", &[by_time], &[]);
    check(
        "ALTER TABLE parted DROP CONSTRAINT parted_pkey; CREATE INDEX ON day_5 (snowflake_timestamp(id))",
        "parted",
        &[by_time],
        &[],
    );
    check(
        "CREATE FUNCTION id_time(id bigint) RETURNS timestamptz IMMUTABLE LANGUAGE sql
         AS 'SELECT public.snowflake_timestamp(id)'; CREATE INDEX ON t (id_time(id))",
        "t",
        &[by_time],
        &[],
    );
    check(
        "CREATE INDEX recent ON t (n) WHERE snowflake_timestamp(id) > '2040-01-05 10:00'",
        "t",
        &["recent"],
        &[],
    );
    check(
        "CREATE TABLE p (id bigint) PARTITION BY RANGE (snowflake_timestamp(id)); CREATE INDEX ON p (id);
         CREATE TABLE early PARTITION OF p FOR VALUES FROM (MINVALUE) TO ('2040-01-01');
         CREATE TABLE late PARTITION OF p FOR VALUES FROM ('2040-01-01') TO (MAXVALUE)",
        "p",
        &["late"],
        &["early"],
    );
    check(
        "CREATE TABLE early (CHECK (snowflake_timestamp(id) < '2040-01-01')) INHERITS (t)",
        "t",
        &[],
        &["early"],
    );

    let early_table = "CREATE TABLE early (id bigint PRIMARY KEY, n int, CHECK (snowflake_timestamp(id) < '2040-01-01'))";
    for union in
        ["TABLE early UNION ALL TABLE t", "TABLE t UNION ALL (TABLE t UNION ALL TABLE early)"]
    {
        check(early_table, &format!("({union}) AS u"), &[], &["early"]);
    }
    check(
        &format!("{early_table}; SET LOCAL constraint_exclusion = on"),
        "early",
        &["One-Time Filter: false"],
        &["Filter: ("],
    );
    check(
        "CREATE TABLE p (id bigint, n int) PARTITION BY LIST (n); CREATE INDEX ON p (id);
         CREATE TABLE early PARTITION OF p (CHECK (snowflake_timestamp(id) < '2040-01-01')) FOR VALUES IN (1);
         CREATE TABLE late PARTITION OF p DEFAULT",
        "p",
        &["late"],
        &["early"],
    );
    check(
        "CREATE INDEX ON t (snowflake_timestamp(id))",
        "(SELECT id FROM day_5 UNION ALL SELECT id FROM t WHERE n > 0) AS u",
        &[by_time],
        &[],
    );

    // These are no reason to leave the condition alone.
    check(
        "CREATE INDEX ON t (snowflake_timestamp(id, 'discord'), snowflake_timestamp(n))",
        "t",
        &["t_pkey"],
        &[],
    );
    check(
        "ALTER TABLE t ADD CHECK (snowflake_timestamp(id) > '2020-01-01')",
        "t",
        &["t_pkey"],
        &[],
    );
    check("ALTER TABLE parted DROP CONSTRAINT parted_pkey", "parted", &["day_5"], &["day_4"]);

    db.run("BEGIN; SELECT FROM parted WHERE snowflake_timestamp(id) > '2040-01-05 11:00'");
    db.expect("SELECT count(*) FROM pg_locks WHERE relation = 'day_1'::regclass", "0");
}

#[test]
fn in_doubt_the_plan_is_left_alone() {
    let server = server();
    let mut db = server.connect();
    let last_hour = format!("SELECT * FROM t WHERE {LAST_HOUR}");
    db.run(
        "CREATE TABLE unindexed AS TABLE t;
         CREATE SCHEMA mine;
         CREATE FUNCTION mine.snowflake_timestamp(bigint, snowflake_layout DEFAULT 'twitter') RETURNS timestamptz
         IMMUTABLE STRICT LANGUAGE plpgsql AS $$ BEGIN RETURN '2040-01-05 12:00Z'; END $$",
    );
    assert_uses_key(&mut db, &last_hour);
    for query in [
        "SELECT * FROM t WHERE snowflake_timestamp(id) > clock_timestamp()",
        "SELECT * FROM t WHERE snowflake_timestamp(id) > to_timestamp(n)",
        "SELECT * FROM t WHERE snowflake_timestamp(id) <> now()",
        "SELECT * FROM t WHERE snowflake_timestamp(id + 1) > now()",
        "SELECT * FROM t WHERE (snowflake_timestamp(id) > now()) IS NOT NULL",
        "SELECT * FROM t, snowflake_layouts WHERE snowflake_timestamp(id, name) > now()",
        "SELECT * FROM t FULL JOIN generate_series(now(), now(), '1 s') AS at ON snowflake_timestamp(id) = at",
        "SELECT * FROM t, parted AS p WHERE snowflake_timestamp(t.id) > (SELECT max(to_timestamp(n)) FROM t WHERE n = p.n)",
        &format!("SELECT * FROM unindexed WHERE {LAST_HOUR}"),
        &format!("SELECT * FROM t WHERE mine.{LAST_HOUR}"),
    ] {
        assert_left_alone(&mut db, query);
    }
    // These plan with no join tree.
    db.run("CLUSTER t USING t_pkey; CREATE INDEX ON t (n)");

    // The setting may come from the role, and that is no reason to refuse IDs.
    db.run("CREATE ROLE app LOGIN; GRANT SELECT ON t TO app; ALTER ROLE app SET snowflake_id.time_conditions = off");
    let mut app = server.connect_as("app");
    assert_left_alone(&mut app, &last_hour);
    app.nextval();
    app.run("SET snowflake_id.time_conditions = on");
    assert_uses_key(&mut app, &last_hour);

    db.run("REVOKE EXECUTE ON FUNCTION snowflake_id.lowest_id FROM PUBLIC");
    assert_left_alone(&mut app, &last_hour);
    db.run(&format!(
        "PREPARE saved AS {last_hour}; EXECUTE saved; SET ROLE app; EXECUTE saved; RESET ROLE"
    ));
    db.run("GRANT EXECUTE ON FUNCTION snowflake_id.lowest_id TO PUBLIC");
    db.run("REVOKE EXECUTE ON FUNCTION snowflake_timestamp FROM PUBLIC");
    app.fails(&last_hour, "42501", "function snowflake_timestamp");

    // The hook outlives the extension in this connection.
    db.run(
        "DROP EXTENSION snowflake_id CASCADE;
         CREATE FUNCTION snowflake_timestamp(bigint, uuid DEFAULT '01290505-0c00-0001-0000-012c148d03c1')
         RETURNS timestamptz IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$",
    );
    assert_left_alone(&mut db, &last_hour);
}

#[test]
fn a_removed_self_join_and_a_guarded_cast_give_the_right_rows() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE a (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), pinned boolean);
         INSERT INTO a (pinned) VALUES (true), (false);
         CREATE TABLE f (kind text, val text); INSERT INTO f VALUES ('since', '2020-01-01'), ('tag', 'red');
         SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
         PREPARE filtered (text, text) AS SELECT count(*) FROM a
         WHERE $1 = 'since' AND snowflake_timestamp(id) > $2::timestamptz OR $1 = 'tag' AND id > 0",
    );
    db.expect(
        "SELECT count(u.id) FROM a JOIN a b USING (id), LATERAL (SELECT id, 1 kind FROM a c UNION ALL SELECT a.id, 2) u
         WHERE snowflake_timestamp(u.id) > '2020-01-01' AND u.kind = 1",
        "4",
    );
    let since = "f.kind = 'since' AND snowflake_timestamp(a.id) > f.val::timestamptz";
    db.expect(
        &format!("SELECT count(*) FROM f, a WHERE {since} OR f.kind = 'tag' AND a.pinned"),
        "3",
    );
    db.expect(&format!("SELECT count(a.id) FROM f LEFT JOIN a ON {since}"), "2");
    db.expect("EXECUTE filtered ('tag', 'red')", "2");
}

#[test]
fn planning_takes_memory_in_proportion_to_the_condition() {
    let server = server();
    let peak_kilobytes = |depth: usize, setting: &str| {
        let level =
            |n| format!("snowflake_timestamp(id) > now() - interval '{n} h' AND (n = {n} OR ");
        let condition = (0..depth).map(level).collect::<String>() + "n = 0" + &")".repeat(depth);
        let mut db = server.connect();
        db.run(&format!("SET snowflake_id.time_conditions = {setting}; EXPLAIN SELECT * FROM t WHERE {LAST_HOUR}"));
        let peak = "SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\\s*(\\d+)')";
        let before = db.int(peak);
        db.run(&format!("EXPLAIN SELECT * FROM t WHERE {condition}"));
        db.int(peak) - before
    };
    let (off, on) = (peak_kilobytes(400, "off"), peak_kilobytes(400, "on"));
    assert!(on < 2 * off + 4000, "{on} kB with the rewrite, and {off} kB without");
}

#[test]
fn a_condition_on_a_generated_time_uses_the_key_in_a_connection_that_calls_nothing_else() {
    let server = server();
    let mut db = server.connect();
    let generated = "GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED";
    db.run(&format!(
        "ALTER TABLE t ADD created_at timestamptz {generated};
         ALTER TABLE parted ADD created_at timestamptz(3) {generated};
         INSERT INTO t VALUES (42); ANALYZE; GRANT SELECT (n, created_at) ON t, parted TO PUBLIC"
    ));
    let recent = "created_at > now() - interval '1 hour'";
    for table in ["t", "parted"] {
        let query = format!("SELECT n FROM {table} WHERE {recent}");
        let mut report = server.connect_as("report");
        assert_plan(&mut report, &query, &["_pkey", "Index Cond: "], &["created_at", "day_4"]);
        report.expect(&format!("SELECT count(*) FROM ({query}) AS rows"), "180");
    }
    db.expect("SELECT count(*) FROM t WHERE created_at < '2040-01-01 00:01'", "3");
    let mut restored = server.restore("restored", &server.dump("postgres"));
    assert_uses_key(&mut restored, &format!("SELECT * FROM t WHERE {recent}"));

    // The column's own index serves better, and one that is no longer generated may hold anything.
    db.run("CREATE INDEX by_time ON t (created_at)");
    assert_plan(&mut db, &format!("SELECT * FROM t WHERE {recent}"), &["by_time"], &["lowest_id"]);
    db.run("DROP INDEX by_time; ALTER TABLE t ALTER created_at DROP EXPRESSION");
    db.run("UPDATE t SET created_at = now() WHERE id = 42");
    db.expect(&format!("SELECT count(*) FROM t WHERE {recent}"), "181");
    db.expect("SELECT stxrelid::regclass FROM pg_statistic_ext", "parted");

    db.run(
        "CREATE ROLE first; CREATE SCHEMA here; CREATE TABLE here.moved (LIKE parted INCLUDING ALL);
         ALTER TABLE here.moved OWNER TO first; ALTER TABLE here.moved OWNER TO postgres;
         ALTER TABLE here.moved SET SCHEMA public; DROP ROLE first; DROP SCHEMA here",
    );
    assert_plan(
        &mut server.connect(),
        &format!("SELECT * FROM moved WHERE {recent}"),
        &["lowest_id"],
        &[],
    );

    // A foreign table holds whatever its server sends.
    db.run(&format!(
        "CREATE EXTENSION postgres_fdw; CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{}');
         CREATE USER MAPPING FOR postgres SERVER here OPTIONS (user 'postgres');
         CREATE TABLE archive AS SELECT 42::bigint AS id, timestamptz '2015-05-05' AS created_at;
         CREATE TABLE mixed (id bigint, created_at timestamptz {generated}) PARTITION BY RANGE (id);
         CREATE FOREIGN TABLE archived PARTITION OF mixed FOR VALUES FROM (0) TO (1000)
         SERVER here OPTIONS (table_name 'archive')",
        server.dir().display()
    ));
    db.expect("SELECT count(*) FROM mixed WHERE created_at < '2020-01-01'", "1");

    // A child need not generate the column as its parent does.
    db.run(&format!(
        "CREATE TABLE parent (id bigint PRIMARY KEY, created_at timestamptz {generated});
         CREATE TABLE child () INHERITS (parent); ALTER TABLE child ADD PRIMARY KEY (id)"
    ));
    assert_plan(&mut db, &format!("SELECT * FROM parent WHERE {recent}"), &["lowest_id"], &[]);
    if db.int("SHOW server_version_num") >= 160_000 {
        db.run(
            "CREATE TABLE odd (created_at timestamptz GENERATED ALWAYS AS ('2050-01-01Z') STORED) INHERITS (parent);
             INSERT INTO odd VALUES (1)",
        );
        db.expect(&format!("SELECT count(*) FROM parent WHERE {recent}"), "1");
    }
}
