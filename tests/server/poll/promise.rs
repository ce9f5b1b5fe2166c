//! What a reader can rely on, in any edition. Each case takes a server that has [`CONF`].

use std::thread;

use harness::manual::example;
use harness::*;

use super::{OUTBOX, PAGE, delivered, insert, start_waiting, waiting_after};

pub const CONF: &str = "max_prepared_transactions = 4";

pub const CASES: [fn(&Server); 14] = [
    stops_below_an_open_transaction,
    returns_batches_in_order,
    reads_no_row_more_than_twice,
    finds_the_column_and_its_layout,
    refuses_bad_arguments,
    refuses_a_column_that_draws_no_ids,
    follows_partitions_and_changes_of_the_table,
    runs_with_the_callers_rights,
    waits_for_whatever_holds_a_row_back,
    says_when_waiting_cannot_help,
    touch_renews_the_column,
    many_partitions_cost_in_proportion,
    touch_refuses_a_wrong_trigger,
    a_copy_by_the_manuals_recipe_ends_current,
];

/// Runs a case in a schema of its own, which has the table `outbox`.
pub fn run(server: &Server, case: fn(&Server)) {
    server.connect().run(
        "CREATE SCHEMA polled; GRANT USAGE ON SCHEMA polled TO PUBLIC;
         ALTER DATABASE postgres SET search_path = polled, public",
    );
    server.connect().run(OUTBOX);
    case(server);
    server.connect().run("DROP SCHEMA polled CASCADE; ALTER DATABASE postgres RESET search_path");
}

const ALL: &str = "SELECT string_agg(n::text, ' ') FROM snowflake_poll(NULL::outbox)";

fn stops_below_an_open_transaction(server: &Server) {
    let (mut db, mut late) = (server.connect(), server.connect());
    db.run(&insert(1));
    // In the plain-SQL edition, an open transaction holds back its first ID's whole millisecond.
    sleep_ms(2);
    late.run(&format!("BEGIN; {}", insert(2)));
    db.run(&insert(3));
    db.expect(ALL, "1");
    late.run("COMMIT");
    db.expect(ALL, "1 2 3");
}

fn returns_batches_in_order(server: &Server) {
    let mut db = server.connect();
    // Keys from before an adoption.
    db.run("INSERT INTO outbox VALUES (7, 7), (0, 0), (-9223372036854775808, -9), (1, 1)");
    db.run("INSERT INTO outbox (n) SELECT generate_series(10, 1509)");
    let poll = |arguments: &str| {
        format!("SELECT string_agg(n::text, ' ') FROM snowflake_poll(NULL::outbox, {arguments})")
    };
    db.expect(&poll("max_rows => 5"), "0 1 7 10 11");
    db.expect(&poll("NULL, 2"), "-9 0");
    db.expect(&poll("1, 2"), "7 10");
    db.expect(&poll("9223372036854775807"), "");
    db.expect("SELECT count(*), max(n) FROM snowflake_poll(NULL::outbox, 7)", "1000|1009");
    db.expect("SELECT (snowflake_poll(NULL::outbox, 1, 1)).n", "7");

    db.run(
        "CREATE TABLE copies (id bigint DEFAULT snowflake_nextval());
         INSERT INTO copies VALUES (1), (2), (2), (2), (3), (NULL)",
    );
    db.expect(
        "SELECT * FROM snowflake_poll(NULL::copies, max_rows => 2, col => 'id')",
        "1\n2\n2\n2",
    );
}

fn reads_no_row_more_than_twice(server: &Server) {
    let mut db = server.connect();
    db.run(
        "ALTER TABLE outbox ADD unindexed bigint DEFAULT snowflake_nextval();
         INSERT INTO outbox (n) SELECT generate_series(1, 10000); ANALYZE outbox",
    );
    let read = "SELECT pg_stat_get_xact_tuples_returned('outbox'::regclass)
                     + pg_stat_get_xact_tuples_returned('outbox_pkey'::regclass)";
    // The planner reads a few entries of the index too.
    for (column, most) in [("id", 2 * 200 + 10), ("unindexed", 2 * 10000)] {
        let before = db.int(&format!("BEGIN; {read}"));
        let poll = format!("snowflake_poll(NULL::outbox, max_rows => 200, col => '{column}')");
        // The join has the poll check its rows against the statement's snapshot.
        db.expect(&format!("SELECT max(outbox.n) FROM {poll} AS outbox, pg_am"), "200");
        let rows = db.int(&format!("{read}; COMMIT")) - before;
        assert!((200..=most).contains(&rows), "{rows} rows were read by {column}");
    }
}

fn finds_the_column_and_its_layout(server: &Server) {
    let mut db = server.connect();
    db.run(
        r#"CREATE DOMAIN small_id AS bigint DEFAULT snowflake_nextval('js53');
           CREATE TABLE "Odd ""Table" (
               tenant int DEFAULT 1, "Key" small_id, "rowVersion" bigint DEFAULT snowflake_nextval(),
               n int, PRIMARY KEY (tenant, "Key"))"#,
    );
    let insert = |n| format!(r#"INSERT INTO "Odd ""Table" (n) VALUES ({n})"#);
    let mut late = server.connect();
    db.run(&insert(1));
    // Within one tick, the IDs of two layouts have no order.
    sleep_ms(2);
    late.run(&format!("BEGIN; {}", insert(2)));
    db.run(&insert(3));
    for column in ["NULL", "'Key'", "'rowVersion'", r#"'"rowVersion"'"#] {
        db.expect(
            &format!(r#"SELECT n FROM snowflake_poll(NULL::"Odd ""Table", col => {column})"#),
            "1",
        );
    }
    late.run("COMMIT");
    db.expect(r#"SELECT n FROM snowflake_poll(NULL::"Odd ""Table")"#, "1\n2\n3");
}

fn refuses_bad_arguments(server: &Server) {
    let mut db = server.connect();
    db.run("CREATE VIEW shown AS TABLE outbox; CREATE TYPE pair AS (id bigint, n int)");
    for (arguments, state, words) in [
        ("NULL::outbox, max_rows => 0", "22023", "max_rows must be at least 1, and is 0"),
        ("NULL::outbox, max_rows => NULL", "22023", "is null"),
        ("NULL::outbox, wait => '-1 s'", "22023", "wait must be 0 or more"),
        ("NULL::outbox, wait => NULL", "22023", "is null"),
        ("NULL::outbox, col => 'nope'", "42703", "nope"),
        ("'outbox'::regclass", "22023", "NULL::outbox"),
        ("NULL::shown", "42809", "not a table"),
        ("NULL::pair", "42809", "not a table"),
    ] {
        db.fails(&format!("SELECT * FROM snowflake_poll({arguments})"), state, words);
    }
}

fn refuses_a_column_that_draws_no_ids(server: &Server) {
    let mut db = server.connect();
    for (columns, state, words) in [
        ("id bigserial PRIMARY KEY", "55000", "does not tell its layout"),
        ("id bigint PRIMARY KEY REFERENCES outbox", "55000", "does not tell its layout"),
        ("id bigint PRIMARY KEY DEFAULT -snowflake_nextval()", "55000", "does not tell its layout"),
        ("id text PRIMARY KEY DEFAULT snowflake_nextval()", "42804", "has the type text"),
        ("id bigint DEFAULT snowflake_nextval()", "55000", "no primary key"),
        (
            "a bigint DEFAULT snowflake_nextval(), b bigint DEFAULT snowflake_nextval(), PRIMARY KEY (a, b)",
            "55000",
            "2 columns of its primary key (a, b)",
        ),
    ] {
        db.run(&format!("CREATE TABLE t ({columns})"));
        db.fails("SELECT * FROM snowflake_poll(NULL::t)", state, words);
        db.run("DROP TABLE t");
    }
}

fn follows_partitions_and_changes_of_the_table(server: &Server) {
    let (mut db, mut admin) = (server.connect(), server.connect());
    admin.run(
        "CREATE TABLE t (gone int, id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int) PARTITION BY HASH (id);
         CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         ALTER TABLE t DROP gone;
         CREATE TABLE t1 (n int, id bigint NOT NULL);
         ALTER TABLE t ATTACH PARTITION t1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         INSERT INTO t (n) SELECT generate_series(1, 50)",
    );
    let poll =
        "SELECT array_agg(n) = ARRAY(SELECT generate_series(1, 50)) FROM snowflake_poll(NULL::t)";
    db.expect(poll, "t");
    db.holds("(SELECT count(*) FROM snowflake_poll(NULL::t1)) = (SELECT count(*) FROM t1)");
    admin.run("ALTER TABLE t ADD extra text DEFAULT 'new'; ALTER TABLE t RENAME id TO key");
    db.expect("SELECT n, extra FROM snowflake_poll(NULL::t, max_rows => 1)", "1|new");
    admin.run("ALTER TABLE t0 ALTER key SET DEFAULT snowflake_nextval('js53')");
    db.fails(poll, "55000", "layout");
    admin.run("ALTER TABLE t0 ALTER key SET DEFAULT snowflake_nextval()");
    db.expect(poll, "t");
    db.fails(&format!("ALTER TABLE t ALTER key DROP DEFAULT; {poll}"), "55000", "does not tell");
    db.expect(poll, "t");
}

fn runs_with_the_callers_rights(server: &Server) {
    let (mut admin, mut app) = (server.connect(), server.connect_as("app"));
    admin.run("INSERT INTO outbox (n) SELECT generate_series(1, 6)");
    app.fails(ALL, "42501", "outbox");
    admin.run("GRANT SELECT ON outbox TO app");
    app.expect(ALL, "1 2 3 4 5 6");
    admin.run(
        "ALTER TABLE outbox ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON outbox USING (n % 2 = 0)",
    );
    app.expect(ALL, "2 4 6");
    admin.expect(ALL, "1 2 3 4 5 6");
    admin.expect(&format!("SET ROLE app; {ALL}"), "2 4 6");
}

fn waits_for_whatever_holds_a_row_back(server: &Server) {
    let (mut db, mut late) = (server.connect(), server.connect());
    db.expect("SELECT count(*) FROM snowflake_poll(NULL::outbox, wait => '50 ms')", "0");
    let (_, reading) = start_waiting(server, -1);
    let mut last = db.int(&insert(1));
    assert_eq!(delivered(&mut db, &waiting_after(-1), reading), "1");

    for (before, after) in [
        ("", "COMMIT"),
        ("", "ROLLBACK"),
        ("PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"),
        ("PREPARE TRANSACTION 'p'", "ROLLBACK PREPARED 'p'"),
    ] {
        late.run(&format!("BEGIN; CREATE TABLE t{last} AS SELECT snowflake_nextval(); {before}"));
        let held = db.int(&insert(2));
        let (_, reading) = start_waiting(server, last);
        late.run(after);
        assert_eq!(delivered(&mut db, &waiting_after(last), reading), "2", "{after}");
        last = held;
    }

    let (pid, reading) = start_waiting(server, last);
    db.holds(&format!("pg_cancel_backend({pid})"));
    assert_eq!(reading.join().unwrap().unwrap_err().code().unwrap().code(), "57014");
}

fn says_when_waiting_cannot_help(server: &Server) {
    let wait = "SELECT * FROM snowflake_poll(NULL::outbox, wait => '1 min')";
    for start in [
        "BEGIN ISOLATION LEVEL REPEATABLE READ",
        "BEGIN ISOLATION LEVEL SERIALIZABLE",
        &format!("BEGIN; {}", insert(1)),
        &format!("BEGIN; SAVEPOINT s; {}; ROLLBACK TO s", insert(1)),
    ] {
        let mut db = server.connect();
        db.fails(&format!("{start}; {wait}"), "55000", "waiting can't help");
        db.run("ROLLBACK");
    }
}

fn touch_renews_the_column(server: &Server) {
    let (mut db, mut late) = (server.connect(), server.connect());
    db.run(
        "CREATE TABLE t (id int, version bigint DEFAULT snowflake_nextval('js53'), n int) PARTITION BY LIST (id);
         CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
         CREATE TABLE t2 (version bigint, n int, id int);
         ALTER TABLE t ATTACH PARTITION t2 DEFAULT;
         CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION snowflake_touch('Version');
         INSERT INTO t (id, n) VALUES (1, 0), (2, 0)",
    );
    let place = db.int("SELECT max(version) FROM t");
    let poll = format!("SELECT id, n FROM snowflake_poll(NULL::t, {place}, col => 'version')");
    late.run("BEGIN; UPDATE t SET n = 1, version = 0 WHERE id = 2");
    db.run("UPDATE t SET n = 1 WHERE id = 1");
    db.expect(&poll, "");
    late.run("COMMIT");
    db.expect(&poll, "2|1\n1|1");
    db.run("UPDATE t SET id = 3, n = 2 WHERE id = 1");
    db.expect(&poll, "2|1\n3|2");

    let recent = |layout| {
        format!(
            "bool_and(snowflake_during(version, now() - interval '1 min', now() + interval '1 min', '{layout}')) FROM t"
        )
    };
    db.holds(&recent("js53"));
    db.run("ALTER TABLE t ALTER version SET DEFAULT snowflake_nextval(); UPDATE t SET n = 3");
    db.holds(&recent("twitter"));
}

fn many_partitions_cost_in_proportion(server: &Server) {
    const PARTITIONS: i64 = 300;
    let mut db = server.connect();
    // The rows come to each partition in turn, six times over.
    let upsert = format!(
        "INSERT INTO t (n) SELECT i % {PARTITIONS} * 6 + i / {PARTITIONS}
         FROM generate_series(0, 6 * {PARTITIONS} - 1) AS i
         ON CONFLICT (n) DO UPDATE SET version = 0"
    );
    db.run("CREATE TABLE t (n int PRIMARY KEY, version bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (n)");
    for i in 0..PARTITIONS {
        db.run(&format!(
            "CREATE TABLE t{i} PARTITION OF t FOR VALUES FROM ({i} * 6) TO ({i} * 6 + 6)"
        ));
    }
    db.run("CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION snowflake_touch('version')");
    db.run(&upsert);

    let mut db = server.connect();
    db.run(&format!("SET track_functions = pl; BEGIN; {upsert}"));
    let asked =
        db.int("SELECT pg_stat_get_xact_function_calls('snowflake_id.touch_target'::regproc)");
    // Autovacuum changes the catalogs too, after which they are asked again.
    assert!(
        (PARTITIONS..=3 * PARTITIONS).contains(&asked),
        "the catalogs were asked {asked} times"
    );
    db.run("COMMIT");

    let read = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_sys_tables";
    let before = db.int(&format!("BEGIN; {read}"));
    db.expect("SELECT count(*) FROM snowflake_poll(NULL::t, 0, col => 'version')", "1000");
    let rows = db.int(&format!("{read}; COMMIT")) - before;
    assert!(rows < 200 * PARTITIONS, "{rows} rows of the catalogs were read");
}

fn touch_refuses_a_wrong_trigger(server: &Server) {
    let mut db = server.connect();
    db.run(&insert(1));
    for (when, arguments, state, words) in [
        ("AFTER UPDATE ON outbox FOR EACH ROW", "'id'", "22023", "before each row's update"),
        ("BEFORE UPDATE ON outbox", "'id'", "22023", "before each row's update"),
        ("BEFORE UPDATE ON outbox FOR EACH ROW", "", "22023", "one argument"),
        (
            "BEFORE UPDATE ON outbox FOR EACH ROW",
            "'nope'",
            "42703",
            "calls snowflake_touch('nope')",
        ),
        ("BEFORE UPDATE ON outbox FOR EACH ROW", "'n'", "55000", "does not tell its layout"),
    ] {
        let trigger =
            format!("CREATE TRIGGER touch {when} EXECUTE FUNCTION snowflake_touch({arguments})");
        db.fails(&format!("{trigger}; UPDATE outbox SET n = 2"), state, words);
    }
}

fn a_copy_by_the_manuals_recipe_ends_current(server: &Server) {
    let mut db = server.connect();
    db.run("DROP TABLE outbox");
    db.run(&example(PAGE, "sql sync"));
    // A reader that copies one tenant's rows, and keeps its place with them.
    db.run(
        "CREATE TABLE copy (LIKE articles, PRIMARY KEY (id));
         CREATE PROCEDURE refresh_copy() LANGUAGE sql AS $$
             INSERT INTO copy SELECT * FROM articles_since(7, (SELECT max(version) FROM copy))
             ON CONFLICT (id) DO UPDATE SET (version, body, deleted) = (excluded.version, excluded.body, excluded.deleted)
         $$",
    );
    thread::scope(|scope| {
        let write = |seed| {
            let (mut db, mut rng) = (server.connect(), fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for n in 0..60 {
                    let recent = format!(
                        "id = (SELECT id FROM articles ORDER BY id DESC OFFSET {} LIMIT 1)",
                        rng.u8(..4)
                    );
                    let change = match rng.u8(..6) {
                        0..3 => format!("INSERT INTO articles (tenant_id, body) VALUES (7 + {n} % 2, 'draft {n}')"),
                        3 => format!("UPDATE articles SET deleted = true WHERE {recent}"),
                        _ => format!("UPDATE articles SET body = 'edit {seed} {n}' WHERE {recent}"),
                    };
                    db.run(&format!(
                        "{change}; SELECT pg_sleep({} / 1000.0)",
                        rng.u8(..20) >> rng.u8(..4)
                    ));
                }
            })
        };
        let writers: Vec<_> = (0..4).map(write).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            db.run("CALL refresh_copy()");
        }
    });
    db.run("CALL refresh_copy()");
    let current = db.run("SELECT * FROM articles WHERE tenant_id = 7 ORDER BY id");
    db.holds("count(*) FILTER (WHERE deleted) > 0 AND count(*) FILTER (WHERE body LIKE 'edit%' AND NOT deleted) > 0 FROM articles");
    db.expect("SELECT * FROM copy ORDER BY id", &current);
}
