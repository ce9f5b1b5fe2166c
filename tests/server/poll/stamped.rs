//! Columns that `snowflake_touch` sets at every insert, and the argument `match`, in any edition.

use harness::manual::example;
use harness::*;

use super::{PAGE, delivered, start_reading};

pub const CASES: [fn(&Server); 11] = [
    only_writers_of_the_table_hold_it_back,
    no_value_from_the_application_is_missed,
    a_row_sent_through_postgres_fdw_is_delivered,
    a_child_table_counts_as_a_partition_does,
    a_trigger_that_may_not_set_it_does_not_stamp_it,
    a_reader_outlives_the_trigger,
    match_filters_before_the_batch_is_cut,
    match_compares_as_the_columns_type_does,
    match_refuses_what_cannot_match,
    match_reads_no_row_of_other_tenants,
    the_manuals_recipes_deliver_each_row_once,
];

const CHANGES: &str = "
    CREATE TABLE changes (position bigint DEFAULT snowflake_nextval(), tenant int, n int) PARTITION BY LIST (tenant);
    CREATE TABLE first PARTITION OF changes FOR VALUES IN (1);
    CREATE TABLE others PARTITION OF changes DEFAULT;";
const STAMP: &str = "CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON changes FOR EACH ROW
                     EXECUTE FUNCTION snowflake_touch('Position');";
const ALL: &str =
    "SELECT string_agg(n::text, ' ') FROM snowflake_poll(NULL::changes, col => 'position')";
/// An open transaction on another table, which also reads this one.
const IMPORT: &str =
    "BEGIN; INSERT INTO outbox (n) SELECT 0 WHERE NOT EXISTS (SELECT FROM outbox WHERE n = -1)";

fn change(tenant: i32, n: i32) -> String {
    format!("INSERT INTO changes (tenant, n) VALUES ({tenant}, {n}) RETURNING position")
}

/// In the plain-SQL edition, an open transaction holds back its first ID's whole millisecond.
fn begin(db: &mut Db, sql: &str) {
    sleep_ms(2);
    db.run(&format!("BEGIN; {sql}"));
}

fn waiting_after(after: i64, rest: &str) -> String {
    format!(
        "SELECT n FROM snowflake_poll(NULL::changes, {after}, wait => '1 day', col => 'position'{rest})"
    )
}

fn only_writers_of_the_table_hold_it_back(server: &Server) {
    let (mut db, mut import, mut late) = (server.connect(), server.connect(), server.connect());
    db.run(&format!("{CHANGES} {STAMP}"));
    import.run(&format!("{IMPORT}; PREPARE TRANSACTION 'import'"));
    import.run(&format!("{IMPORT}; SELECT count(*) FROM changes"));
    db.run(&change(1, 1));
    db.expect(ALL, "1");
    // The importer itself can wait for a row too.
    import.expect(&waiting_after(0, ", match => '{\"tenant\": 2}'").replace("1 day", "20 ms"), "");

    for (write, end, finish) in [
        ("INSERT INTO others (tenant, n) VALUES (2, 2)", "", "COMMIT"),
        (&change(2, 2), "PREPARE TRANSACTION 'late'", "COMMIT PREPARED 'late'"),
        // It is not stamped, but its default is drawn under the same lock.
        (&format!("SET LOCAL session_replication_role = replica; {}", change(2, 2)), "", "COMMIT"),
    ] {
        db.run("DELETE FROM changes WHERE n > 1");
        let after = db.int("SELECT max(position) FROM changes");
        begin(&mut late, &format!("{write}; {end}"));
        db.run(&change(1, 3));
        db.expect(ALL, "1");
        let sql = waiting_after(after, ", max_rows => 1");
        let (_, reading) = start_reading(server, sql.clone());
        late.run(finish);
        assert_eq!(delivered(&mut db, &sql, reading), "2");
        db.expect(ALL, "1 2 3");
    }
    import.run("ROLLBACK");
    db.run("ROLLBACK PREPARED 'import'");
}

fn no_value_from_the_application_is_missed(server: &Server) {
    let (mut db, mut app) = (server.connect(), server.connect());
    db.run(&format!("{CHANGES} {STAMP}"));
    let fetched = app.nextval();
    let saved = app.int(&format!("BEGIN; SAVEPOINT s; {}; ROLLBACK TO s", change(1, 0)));
    let place = db.int(&change(1, 1));
    db.expect(ALL, "1");
    app.run(&format!(
        "INSERT INTO changes VALUES ({fetched}, 1, 2), ({saved}, 2, 3), (42, 1, 4), (NULL, 2, 5); COMMIT"
    ));
    db.expect(&ALL.replace("changes,", &format!("changes, {place},")), "2 3 4 5");
}

/// This follows the hint that a poll of the foreign table gives.
fn a_row_sent_through_postgres_fdw_is_delivered(server: &Server) {
    let (mut db, mut app) = (server.connect(), server.connect());
    let (host, port) = (server.dir().display(), server.port());
    db.run(&format!(
        "{CHANGES} {STAMP} CREATE EXTENSION postgres_fdw;
         CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{host}', port '{port}');
         CREATE USER MAPPING FOR postgres SERVER shard OPTIONS (user 'postgres');
         CREATE FOREIGN TABLE remote (position bigint, tenant int, n int) SERVER shard OPTIONS (table_name 'changes')"
    ));
    let drawn = app.nextval();
    let place = db.int(&change(1, 1));
    let rest = ALL.replace("changes,", &format!("changes, {place},"));
    begin(&mut app, &format!("INSERT INTO remote VALUES ({drawn}, 1, 2)"));
    db.run(&change(1, 3));
    db.expect(&rest, "");
    app.run("COMMIT");
    db.expect(&rest, "2 3");
}

fn a_child_table_counts_as_a_partition_does(server: &Server) {
    let (mut db, mut import, mut late) = (server.connect(), server.connect(), server.connect());
    db.run(&format!(
        "CREATE TABLE changes (position bigint DEFAULT snowflake_nextval(), tenant int, n int); {STAMP}
         CREATE TABLE child () INHERITS (changes); CREATE TABLE grandchild () INHERITS (child);
         {}",
        STAMP.replace("changes", "child")
    ));
    import.run(IMPORT);
    db.run(&change(1, 1));
    // A trigger is not inherited.
    db.expect(ALL, "");
    db.run(&STAMP.replace("changes", "grandchild"));
    db.expect(ALL, "1");
    begin(&mut late, "INSERT INTO grandchild (n) VALUES (2)");
    db.run(&change(1, 3));
    db.expect(ALL, "1");
    late.run("COMMIT");
    db.expect(ALL, "1 2 3");
    import.run("ROLLBACK");
}

fn a_trigger_that_may_not_set_it_does_not_stamp_it(server: &Server) {
    let (mut db, mut import) = (server.connect(), server.connect());
    db.run("CREATE FUNCTION same() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'");
    let trigger = |name: &str, when: &str, table: &str, call: &str| {
        format!("CREATE TRIGGER {name} {when} ON {table} FOR EACH ROW EXECUTE FUNCTION {call};")
    };
    let (stamp, insert) = ("snowflake_touch('position')", "BEFORE INSERT");
    let other = "ALTER TABLE changes ADD other bigint DEFAULT snowflake_nextval();".to_string()
        + &trigger("z", insert, "changes", "snowflake_touch('other')");
    import.run(IMPORT);
    for (triggers, expected) in [
        (String::new(), ""),
        (trigger("a", insert, "changes", stamp), "1"),
        (trigger("a", insert, "first", stamp) + &trigger("b", insert, "others", stamp), "1"),
        (trigger("a", insert, "first", stamp), ""),
        (trigger("a", "BEFORE UPDATE", "changes", stamp), ""),
        (STAMP.replace("ROW", "ROW WHEN (NEW.n > 0)"), ""),
        (format!("{STAMP} ALTER TABLE others DISABLE TRIGGER touch"), ""),
        (format!("{STAMP} ALTER TABLE others ENABLE REPLICA TRIGGER touch"), ""),
        (format!("{STAMP} ALTER TABLE others ENABLE ALWAYS TRIGGER touch"), "1"),
        (STAMP.to_string() + &trigger("z", insert, "others", "same()"), ""),
        (STAMP.to_string() + &trigger("a", insert, "others", "same()"), "1"),
        (STAMP.to_string() + &trigger("z", "AFTER INSERT", "others", "same()"), "1"),
        (STAMP.to_string() + &other, "1"),
        (other, ""),
    ] {
        db.run(&format!("{CHANGES} {triggers}; {}", change(1, 1)));
        assert_eq!(db.run(ALL), expected, "{triggers}");
        db.run("DROP TABLE changes");
    }
    import.run("ROLLBACK");
}

fn a_reader_outlives_the_trigger(server: &Server) {
    let (mut db, mut admin, mut late) = (server.connect(), server.connect(), server.connect());
    admin.run(CHANGES);
    late.run(IMPORT);
    let place = admin.int(&change(1, 1));
    db.expect(ALL, "");
    admin.run(STAMP);
    db.expect(ALL, "1");
    late.run("ROLLBACK");

    let sql = waiting_after(place, "");
    let (_, reading) = start_reading(server, sql.clone());
    // DROP TRIGGER alone locks the partitions before their table, so it can deadlock with any query.
    admin.run("BEGIN; LOCK TABLE changes; DROP TRIGGER touch ON changes; COMMIT");
    admin.run(&change(1, 2));
    assert_eq!(delivered(&mut admin, &sql, reading), "2");
    sleep_ms(2);
    let fetched = late.int("BEGIN; SELECT snowflake_nextval()");
    admin.run(&change(1, 4));
    db.expect(ALL, "1 2");
    late.run(&format!("INSERT INTO changes VALUES ({fetched}, 1, 3); COMMIT"));
    db.expect(ALL, "1 2 3 4");
}

fn match_filters_before_the_batch_is_cut(server: &Server) {
    let mut db = server.connect();
    db.run(&format!(
        r#"{CHANGES} {STAMP}
           CREATE DOMAIN required AS int NOT NULL DEFAULT 0;
           ALTER TABLE changes ADD "Name" varchar(20), ADD big bigint, ADD tags text[], ADD day date, ADD r required;
           INSERT INTO changes (tenant, n) SELECT 1, 0 FROM generate_series(1, 50);
           INSERT INTO changes (tenant, n, "Name", big, tags, day) VALUES
               (2, 1, 'it''s $1 %s', 9007199254740993, '{{a,b}}', '2026-03-01'),
               (2, 2, 'other', 9007199254740992, NULL, NULL), (NULL, 3, 'null', NULL, NULL, NULL)"#
    ));
    for index in [
        "",
        "CREATE INDEX ON changes (tenant, \"Name\", position); CREATE INDEX ON changes (tenant, position)",
    ] {
        db.run(index);
        for (wanted, expected) in [
            (r#"{"tenant": 2}"#, "1 2"),
            (r#"{"TENANT": "2", "Name": "other"}"#, "2"),
            (r#"{"tenant": null}"#, "3"),
            (r#"{"tenant": 3}"#, ""),
            (r#"{"Name": "null"}"#, "3"),
            (r#"{"Name": "it''s $1 %s"}"#, "1"),
            (r#"{"big": 9007199254740993}"#, "1"),
            (r#"{"tags": ["a", "b"], "day": "2026-03-01"}"#, "1"),
            (r#"{"tenant": 2, "day": null}"#, "2"),
            ("{}", "0 0"),
        ] {
            db.expect(
                &ALL.replace(
                    "'position'",
                    &format!("'position', max_rows => 2, match => '{wanted}'"),
                ),
                expected,
            );
        }
    }

    let sql = waiting_after(-1, r#", match => '{"tenant": 7}'"#);
    let (_, reading) = start_reading(server, sql.clone());
    db.run(&change(1, 8));
    sleep_ms(100);
    assert!(!reading.is_finished(), "another tenant's row ended the wait");
    db.run(&change(7, 9));
    assert_eq!(delivered(&mut db, &sql, reading), "9");
}

fn match_compares_as_the_columns_type_does(server: &Server) {
    let mut db = server.connect();
    db.run(
        "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE DOMAIN feeling AS mood; CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
    );
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    for (column_type, stored, other, wanted) in [
        ("uuid", uuid, &*uuid.replace('a', "b"), &*format!(r#""{}""#, uuid.to_uppercase())),
        ("citext", "Acme", "Acne", r#""ACME""#),
        ("mood", "glad", "sad", r#""glad""#),
        ("feeling", "glad", "sad", r#""glad""#),
        ("positive", "7", "8", "7"),
        ("boolean", "true", "false", "true"),
        ("char(4)", "ab", "abc", r#""ab""#),
        ("text", "7", "7.0", "7"),
        ("numeric", "1.50", "1.51", "1.5"),
        ("timestamptz", "2026-03-01 12:00Z", "2026-03-01 13:00Z", r#""2026-03-01T13:00+01:00""#),
        ("jsonb", r#"{"a": 1}"#, r#"{"a": 2}"#, r#"{"a": 1}"#),
        ("cidr", "10.0.0.0/8", "10.0.0.0/9", r#""10.0.0.0/8""#),
    ] {
        db.run(&format!(
            "TRUNCATE outbox; ALTER TABLE outbox ADD v {column_type};
             INSERT INTO outbox (n, v) VALUES (1, '{other}'), (2, '{stored}'), (3, NULL)"
        ));
        let poll =
            format!(r#"SELECT n FROM snowflake_poll(NULL::outbox, match => '{{"v": {wanted}}}')"#);
        assert_eq!(db.run(&poll), "2", "{column_type}");
        db.run("CREATE INDEX ON outbox (v, id)");
        assert_eq!(db.run(&poll), "2", "{column_type} with an index");
        db.run("ALTER TABLE outbox DROP v");
    }
    db.run("ALTER TABLE outbox ADD price numeric(5, 2) DEFAULT 1.5");
    db.expect(r#"SELECT n FROM snowflake_poll(NULL::outbox, match => '{"price": 1.504}')"#, "");
}

fn match_refuses_what_cannot_match(server: &Server) {
    let mut db = server.connect();
    db.run("ALTER TABLE outbox ADD code varchar(2); CREATE INDEX ON outbox (n, id)");
    db.expect(r#"SELECT * FROM snowflake_poll(NULL::outbox, match => '{"n": 1}')"#, "");
    for (wanted, state, words) in [
        ("[1]", "22023", "match must be a JSON object, and is a JSON array"),
        ("null", "22023", "is a JSON null"),
        (r#"{"nope": 1}"#, "42703", "has no column 'nope'"),
        (r#"{"n": "one"}"#, "22P02", "one"),
        (r#"{"n": 1.5}"#, "22P02", "1.5"),
        (r#"{"n": 3000000000}"#, "22003", "3000000000"),
        (r#"{"n": 1, "code": "abc"}"#, "22001", "character varying(2)"),
    ] {
        db.fails(
            &format!("SELECT * FROM snowflake_poll(NULL::outbox, match => '{wanted}')"),
            state,
            words,
        );
    }
}

/// The statistics know of one tenant only, for whom the primary key would serve as well.
fn match_reads_no_row_of_other_tenants(server: &Server) {
    let mut db = server.connect();
    db.run(
        "ALTER TABLE outbox SET (autovacuum_enabled = off); CREATE INDEX by_n ON outbox (n, id);
         INSERT INTO outbox (n) SELECT 1 FROM generate_series(1, 5000); ANALYZE outbox;
         INSERT INTO outbox (n) VALUES (2), (NULL)",
    );
    let read = "SELECT sum(pg_stat_get_xact_tuples_returned(name::regclass))
                FROM unnest('{outbox,outbox_pkey,by_n}'::text[]) AS name";
    for (value, rows) in [("1", "10"), ("2", "1"), ("3", "0"), ("null", "1")] {
        let before = db.int(&format!("BEGIN; {read}"));
        let poll =
            format!(r#"snowflake_poll(NULL::outbox, max_rows => 10, match => '{{"n": {value}}}')"#);
        db.expect(&format!("SELECT count(*) FROM {poll}"), rows);
        let rows = db.int(&format!("{read}; COMMIT")) - before;
        assert!(rows < 40, "{rows} rows were read for {value}");
    }
}

fn the_manuals_recipes_deliver_each_row_once(server: &Server) {
    let mut db = server.connect();
    db.run("DROP TABLE outbox");
    db.run(example(PAGE, "sql").split("INSERT INTO").next().unwrap());
    db.run(&example(PAGE, "sql sync"));
    db.run(&example(PAGE, "sql shards"));

    let sync = |db: &mut Db, since: &str| {
        db.run(&format!("SELECT body, deleted FROM articles_since(7, {since})"))
    };
    db.run("INSERT INTO articles (tenant_id, body) VALUES (7, 'a'), (8, 'b'), (7, 'c')");
    assert_eq!(sync(&mut db, "NULL"), "a|f\nc|f");
    let since = db.run("SELECT max(version) FROM articles_since(7, NULL)");
    db.run("UPDATE articles SET deleted = true WHERE body IN ('a', 'b')");
    assert_eq!(sync(&mut db, &since), "a|t");

    db.run("INSERT INTO outbox (payload) SELECT generate_series(1, 100)");
    let worker = example(PAGE, "sql worker");
    let mut payloads = Vec::new();
    for shard in 0..4 {
        let rows = db.run(&worker.replace("$1", "NULL").replace("$2", &shard.to_string()));
        assert!((10..45).contains(&rows.lines().count()), "shard {shard} has {rows}");
        payloads
            .extend(rows.lines().map(|row| row.split_once('|').unwrap().1.parse::<i32>().unwrap()));
    }
    payloads.sort_unstable();
    assert_eq!(payloads, Vec::from_iter(1..=100));
}
