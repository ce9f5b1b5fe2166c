//! What happens around a poll loses no row, in any edition: the queries that call it, and changes
//! to the table's partitions.

use std::thread;

use harness::*;

use super::{delivered, has_extension, insert, start_reading};

pub const CASES: [fn(&Server); 10] = [
    a_written_tables_checks_see_what_came_with_a_row,
    a_loop_that_can_get_no_row_is_refused,
    a_calling_query_sees_what_came_with_a_row,
    a_wrappers_newer_snapshot_adds_no_row,
    a_wrapper_is_not_stalled_by_an_unrelated_transaction,
    a_partition_that_is_attached_and_filled_is_read,
    a_rewritten_partition_is_read,
    a_dropped_partition_is_no_reason_to_refuse,
    a_retried_save_and_a_backfill_are_delivered,
    it_refuses_tables_that_commit_on_their_own,
];

pub const PARTED: &str = "
    CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n int) PARTITION BY LIST (n);
    CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0);";
pub const ALL: &str = "SELECT string_agg(n::text, ' ') FROM snowflake_poll(NULL::t, col => 'id')";

pub fn attach(n: i32) -> String {
    format!(
        "CREATE TABLE t{n} (LIKE t INCLUDING DEFAULTS); ALTER TABLE t ATTACH PARTITION t{n} FOR VALUES IN ({n})"
    )
}

/// Starts a statement, and returns once it waits for a lock.
pub fn start_blocked(server: &Server, mut reader: Db, sql: &str) -> thread::JoinHandle<String> {
    let (sql, mut db) = (sql.to_string(), server.connect());
    let reading = thread::spawn(move || reader.run(&sql));
    wait_until("it waits for a lock", || {
        db.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1
    });
    reading
}

fn a_calling_query_sees_what_came_with_a_row(server: &Server) {
    let (mut db, mut slow) = (server.connect(), server.connect());
    let poll = "snowflake_poll(NULL::outbox, -1, wait => '1 day')";
    // These keep a row for which they find no item, so that it is counted.
    let kept = "LEFT JOIN items USING (n) WHERE coalesce(items.n, 1) > 0";
    let quoted = poll.replace('\'', "''");
    db.run(&format!(
        "CREATE TABLE items (n int PRIMARY KEY);
         CREATE TABLE place AS SELECT -1::bigint AS last_id;
         CREATE FUNCTION in_sql() RETURNS SETOF outbox LANGUAGE sql AS 'SELECT * FROM {quoted}';
         CREATE FUNCTION nested() RETURNS SETOF outbox LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT * FROM in_sql(); END';
         CREATE FUNCTION joining() RETURNS SETOF int LANGUAGE plpgsql
             AS 'BEGIN RETURN QUERY SELECT n FROM nested() {kept}; END';
         CREATE FUNCTION item(int) RETURNS int LANGUAGE sql STABLE AS 'SELECT n FROM items WHERE n = $1';
         CREATE FUNCTION mislabelled(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN item($1); END';
         CREATE DOMAIN known AS int CHECK (item(VALUE) IS NOT NULL);
         CREATE FUNCTION in_a_loop() RETURNS SETOF int LANGUAGE plpgsql STABLE AS $$ DECLARE got outbox; BEGIN
             FOR got IN SELECT * FROM {poll} LOOP RETURN NEXT item(got.n); END LOOP; END $$"
    ));
    let placed = |place| poll.replace("-1", place);
    let joins = [
        format!("{poll} JOIN items USING (n)"),
        format!("items, {poll} AS p WHERE p.n = items.n"),
        format!("{poll} WHERE n IN (SELECT n FROM items)"),
        format!("{} JOIN items USING (n)", placed("(SELECT last_id FROM place)")),
        format!("items WHERE n = ANY (ARRAY(SELECT n FROM {poll}))"),
        format!("in_sql() {kept}"),
        format!("nested() {kept}"),
        format!("{poll} WHERE coalesce(item(n), 1) > 0"),
        format!("{poll} WHERE coalesce(mislabelled(n), 1) > 0"),
        "nested() WHERE coalesce(item(n), 1) > 0".into(),
        format!("{poll} WHERE n::known > 0"),
        format!(
            "{poll} WHERE query_to_xml('TABLE items OFFSET 0 * ' || n, true, true, '') IS NOT NULL"
        ),
        "in_a_loop()".into(),
        "joining()".into(),
    ];
    // These read a table only for the place, and so the extension gives them the rows at once.
    let alone = [
        placed("(SELECT last_id FROM place)"),
        placed("(SELECT max(id) FROM outbox WHERE n = 0)"),
        format!("{poll} WHERE snowflake_timestamp(id, 'twitter') IS NOT NULL"),
        "in_sql()".into(),
    ];
    let at_once = if has_extension(&mut db) { "2" } else { "0" };
    for (source, first) in
        joins.iter().map(|it| (it, "0")).chain(alone.iter().map(|it| (it, at_once)))
    {
        db.run("TRUNCATE outbox, items");
        slow.run(&format!("BEGIN; INSERT INTO items VALUES (1); {}", insert(1)));
        db.run(&format!("INSERT INTO items VALUES (2); {}", insert(2)));
        let sql = format!("SELECT count(*) FROM {source}");
        let (_, reading) = start_reading(server, sql.clone());
        slow.run("COMMIT");
        assert_eq!(reading.join().unwrap().unwrap(), first, "{sql}");
        db.expect(&sql, "2");
    }

    // Without a wait, the commit can still come between the statement's start and its poll.
    db.run("TRUNCATE outbox, items");
    slow.run(&format!("BEGIN; INSERT INTO items VALUES (1); {}", insert(1)));
    db.run(&format!("INSERT INTO items VALUES (2); {}", insert(2)));
    let late = "snowflake_poll(NULL::outbox, (SELECT -1 FROM pg_sleep(1)))";
    let (_, reading) =
        start_reading(server, format!("SELECT min(n) FROM {late} JOIN items USING (n)"));
    slow.run("COMMIT");
    assert_eq!(reading.join().unwrap().unwrap(), "");
}

fn a_written_tables_checks_see_what_came_with_a_row(server: &Server) {
    let mut db = server.connect();
    db.run(
        "CREATE TABLE items (n int);
         CREATE FUNCTION item(int) RETURNS int LANGUAGE sql STABLE AS 'SELECT n FROM items WHERE n = $1';
         CREATE TABLE log (n int CHECK (item(n) IS NOT NULL))",
    );
    let sql =
        "INSERT INTO log SELECT n FROM snowflake_poll(NULL::outbox, wait => '1 day') RETURNING n";
    let (_, reading) = start_reading(server, sql.into());
    db.run(&format!("INSERT INTO items VALUES (1); {}", insert(1)));
    assert_eq!(reading.join().unwrap().unwrap(), "");
    db.expect(sql, "1");
}

fn a_loop_that_can_get_no_row_is_refused(server: &Server) {
    let mut db = server.connect();
    db.run(
        "CREATE TABLE items AS SELECT 1 AS n;
         CREATE FUNCTION next_n() RETURNS int LANGUAGE plpgsql AS $$ DECLARE got int; BEGIN
             WHILE got IS NULL LOOP got := (SELECT n FROM snowflake_poll(NULL::outbox, wait => '1 day')); END LOOP;
             RETURN got;
         END $$",
    );
    let (_, reading) = start_reading(server, "SELECT * FROM items WHERE n = next_n()".into());
    db.run(&insert(1));
    let error = reading.join().unwrap().unwrap_err();
    assert!(
        error.as_db_error().unwrap().message().starts_with("waiting again can't help"),
        "{error:?}"
    );
}

/// The commit comes after the calling query's snapshot, and before that of the wrapper's poll.
fn a_wrappers_newer_snapshot_adds_no_row(server: &Server) {
    let (mut db, mut slow, mut old) = (server.connect(), server.connect(), server.connect());
    let (gate, poll) = ("pg_advisory_xact_lock(1);", "SELECT * FROM snowflake_poll(NULL::outbox)");
    db.run(&format!(
        r#"CREATE TABLE items (n int);
           CREATE FUNCTION in_sql() RETURNS SETOF outbox LANGUAGE sql AS 'SELECT {gate} {poll}';
           CREATE FUNCTION "Ödd ""one"() RETURNS SETOF outbox LANGUAGE plpgsql
               AS 'BEGIN PERFORM {gate} RETURN QUERY {poll}; END';
           CREATE FUNCTION twice() RETURNS outbox[] LANGUAGE plpgsql
               AS 'BEGIN PERFORM {gate} EXECUTE ''{poll}''; RETURN ARRAY(SELECT p::outbox FROM ({poll}) AS p); END'"#
    ));
    // An older transaction gives both snapshots the same xmin.
    for older in ["", "BEGIN; SELECT pg_current_xact_id()"] {
        for wrapper in ["in_sql()", r#""Ödd ""one"()"#, "unnest(twice())"] {
            db.run(&format!("TRUNCATE outbox, items; INSERT INTO items VALUES (1); {}", insert(1)));
            old.run(older);
            sleep_ms(2);
            slow.run(&format!("BEGIN; SELECT {gate} INSERT INTO items VALUES (2); {}", insert(2)));
            db.run(&format!("INSERT INTO items VALUES (3); {}", insert(3)));
            let sql = format!(
                "SELECT string_agg(n::text, ' ' ORDER BY n) FROM {wrapper} JOIN items USING (n)"
            );
            let reading = start_blocked(server, server.connect(), &sql);
            slow.run("COMMIT");
            assert_eq!(reading.join().unwrap(), "1", "{wrapper}");
            old.run("ROLLBACK");
            db.expect(&sql, "1 2 3");
        }
    }
}

fn a_wrapper_is_not_stalled_by_an_unrelated_transaction(server: &Server) {
    let (mut db, mut old) = (server.connect(), server.connect());
    let poll = "SELECT n FROM snowflake_poll(NULL::outbox, wait => '1 day')";
    let looping = format!(
        "LANGUAGE plpgsql AS $$ BEGIN LOOP PERFORM FROM ({poll}) AS p; EXIT WHEN FOUND; END LOOP;"
    );
    db.run(&format!(
        "CREATE FUNCTION fixed() RETURNS SETOF int STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY {poll}; END $$;
         CREATE FUNCTION moving() RETURNS SETOF int LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY {poll}; END $$;
         CREATE PROCEDURE consume() {looping} END $$;
         CREATE FUNCTION succeeds() RETURNS boolean {looping} RETURN true; END $$;
         CREATE FUNCTION handing_on() RETURNS int {looping} RETURN 1; END $$"
    ));
    old.run("BEGIN; SELECT pg_current_xact_id()");
    db.run(&insert(1));
    db.expect("CALL consume(); SELECT succeeds(), fixed()", "t|1");
    if !has_extension(&mut db) {
        // Only a later statement is known to see the row.
        db.fails("SELECT handing_on()", "55000", "waiting again can't help");
        db.expect("SELECT moving()", "");
    }
    db.expect("SELECT moving()", "1");
    old.run("ROLLBACK");
}

fn a_partition_that_is_attached_and_filled_is_read(server: &Server) {
    let (mut db, mut admin, mut reader) = (server.connect(), server.connect(), server.connect());
    db.run(PARTED);
    let mut place = -1;
    for n in 1..=30 {
        if n == 15 {
            db.run("CREATE TRIGGER touch BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION snowflake_touch('id')");
        }
        // The later row would carry the reader past the first.
        let last = admin
            .int(&format!("BEGIN; {}; INSERT INTO t (n) VALUES ({n}) RETURNING id", attach(n)));
        let last = db.int("INSERT INTO t (n) VALUES (0) RETURNING id").max(last);
        let sql =
            format!("SELECT n FROM snowflake_poll(NULL::t, {place}, wait => '1 day', col => 'id')");
        let (_, reading) = start_reading(server, sql.clone());
        admin.run("COMMIT");
        assert_eq!(delivered(&mut db, &sql, reading), format!("{n}\n0"));
        place = last;
    }

    // A transaction that has the table's lock already hears of no change by taking it again.
    let all = reader.run(&format!("BEGIN; {ALL}"));
    admin.run(&format!("{}; INSERT INTO t (n) VALUES (31), (0)", attach(31)));
    reader.expect(&format!("{ALL}; COMMIT"), &format!("{all} 31 0"));
}

fn a_rewritten_partition_is_read(server: &Server) {
    let (mut db, mut admin, mut reader) = (server.connect(), server.connect(), server.connect());
    db.run(&format!("{PARTED} {}; INSERT INTO t (n) VALUES (1), (0)", attach(1)));
    reader.expect(ALL, "1 0");
    for (reader, change) in [(reader, "UNLOGGED"), (server.connect(), "LOGGED")] {
        admin.run(&format!("BEGIN; ALTER TABLE t1 SET {change}"));
        let reading = start_blocked(server, reader, ALL);
        admin.run("COMMIT");
        // The plain-SQL edition returns only what the statement's own snapshot sees.
        assert_eq!(reading.join().unwrap(), if has_extension(&mut db) { "1 0" } else { "" });
        db.expect(ALL, "1 0");
    }
}

fn a_dropped_partition_is_no_reason_to_refuse(server: &Server) {
    let (mut db, mut admin) = (server.connect(), server.connect());
    db.run(&format!("{PARTED} INSERT INTO t (n) VALUES (0)"));
    thread::scope(|scope| {
        let upkeep = scope.spawn(|| {
            for n in 1..60 {
                admin.run(&attach(n));
                admin.run(&format!(
                    "ALTER TABLE t DETACH PARTITION t{n} {}",
                    ["", "CONCURRENTLY"][n as usize % 2]
                ));
                admin.run(&format!("DROP TABLE t{n}"));
            }
        });
        while !upkeep.is_finished() {
            db.expect(ALL, "0");
        }
    });
}

fn a_retried_save_and_a_backfill_are_delivered(server: &Server) {
    let (mut db, mut app) = (server.connect(), server.connect());
    let all = "SELECT string_agg(n::text, ' ') FROM snowflake_poll(NULL::outbox)";
    // No other case draws in this layout.
    db.run(
        "CREATE TABLE filled (id bigint PRIMARY KEY DEFAULT snowflake_nextval('instagram'));
         INSERT INTO filled VALUES (snowflake_min_id('2026-03-01', 'instagram'))",
    );
    db.expect("SELECT count(*) FROM snowflake_poll(NULL::filled)", "1");

    let id = app.int(&format!("BEGIN; SAVEPOINT s; {}; ROLLBACK TO s", insert(1)));
    db.run(&insert(2));
    db.expect(all, "");
    app.run(&format!("INSERT INTO outbox VALUES ({id}, 1); COMMIT"));
    db.expect(all, "1 2");
}

fn it_refuses_tables_that_commit_on_their_own(server: &Server) {
    let mut db = server.connect();
    db.run(PARTED);
    db.expect(ALL, "");
    let method = "BEGIN; CREATE ACCESS METHOD unknown TYPE TABLE HANDLER heap_tableam_handler;
                  CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1) USING unknown";
    db.fails(&format!("{method}; {ALL}"), "55000", "polled.t1 has the access method unknown");
    db.run("ROLLBACK");
    let foreign = "BEGIN; CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER shard FOREIGN DATA WRAPPER nothing;
                   CREATE FOREIGN TABLE t1 PARTITION OF t FOR VALUES IN (1) SERVER shard";
    db.fails(&format!("{foreign}; {ALL}"), "55000", "trigger set a column with snowflake_touch");
    db.run("ROLLBACK");
}
