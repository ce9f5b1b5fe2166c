//! Deleting by age loses no row that is not old, in either edition.

use harness::*;

use super::Edition;

const YEAR_AGO: &str = "now() - interval '1 year'";

const TABLES: &str = r#"
    CREATE TABLE small (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'));
    CREATE TABLE usual (id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
                        CHECK (id < snowflake_min_id('2060-01-01', 'twitter')), other bigint DEFAULT snowflake_id('js53'));
    CREATE TABLE "Line Items" ("smallId" bigint REFERENCES small);
    CREATE DOMAIN small_id AS bigint DEFAULT snowflake_id('js53'::text);
    CREATE TABLE typed (key small_id);
    CREATE VIEW inner_view AS SELECT id AS renamed FROM small;
    CREATE VIEW outer_view AS SELECT renamed AS again FROM inner_view;
    INSERT INTO small DEFAULT VALUES;
    INSERT INTO usual (other) VALUES (DEFAULT);
    INSERT INTO "Line Items" TABLE small;
    INSERT INTO typed DEFAULT VALUES;
    CREATE TABLE archive AS TABLE small"#;

#[test]
fn the_extension() {
    keeps_new_rows(Edition::Extension);
}

#[test]
fn the_plain_sql_edition() {
    keeps_new_rows(Edition::PlainSql);
}

fn keeps_new_rows(edition: Edition) {
    let server = edition.server(Setup::new(""));
    let mut db = server.connect_as("owner");
    for statement in TABLES.split(';') {
        db.run(statement);
    }
    a_forgotten_layout_is_refused(&mut db);
    a_call_is_found_behind_other_code(&mut db);
    a_written_layout_is_obeyed(&mut db);
    the_first_hour_has_no_time(&mut db);
    no_value_tells_a_layout_of_full_width(&mut db);
}

/// Ways to say that a column is over a year old. `layout` is empty, or a last argument.
fn conditions(column: &str, layout: &str) -> [String; 5] {
    [
        format!("snowflake_timestamp({column}{layout}) < {YEAR_AGO}"),
        format!("(snowflake_decode({column}{layout})).generated_at < {YEAR_AGO}"),
        format!("snowflake_during({column}, '-infinity', {YEAR_AGO}{layout})"),
        format!("{column} < snowflake_min_id({YEAR_AGO}{layout})"),
        format!("snowflake_max_id({YEAR_AGO}{layout}) >= {column}"),
    ]
}

fn a_forgotten_layout_is_refused(db: &mut Db) {
    for (table, column) in [
        ("SMALL", "Id"),
        ("usual", "other"),
        ("\"Line Items\"", "\"smallId\""),
        ("public.typed", "key"),
        ("outer_view", "again"),
        ("archive", "id"),
    ] {
        for condition in conditions(column, "") {
            db.fails(&format!("DELETE FROM {table} WHERE {condition}"), "22023", "'js53'");
        }
        db.expect(&format!("SELECT count(*) FROM {table}"), "1");
    }
}

fn a_call_is_found_behind_other_code(db: &mut Db) {
    let delete = format!("DELETE FROM typed WHERE key < snowflake_min_id({YEAR_AGO})");
    for (setup, statement) in [
        (format!("PREPARE purge AS {delete}"), "EXECUTE purge"),
        (
            format!("CREATE FUNCTION purge() RETURNS void LANGUAGE sql AS $$ {delete} $$"),
            "SELECT purge()",
        ),
        (
            format!("CREATE PROCEDURE tidy() LANGUAGE plpgsql AS $$ BEGIN {delete}; END $$"),
            "CALL tidy()",
        ),
        (format!("CREATE VIEW old AS {}", delete.replace("DELETE", "SELECT *")), "DELETE FROM old"),
    ] {
        // An edition may refuse as soon as it sees the call.
        match db.try_text(&setup) {
            Ok(_) => db.fails(statement, "22023", "'js53'"),
            Err(_) => db.fails(&setup, "22023", "'js53'"),
        };
    }
    db.expect("SELECT count(*) FROM typed", "1");
}

fn a_written_layout_is_obeyed(db: &mut Db) {
    for (table, layout, old) in
        [("small", ", 'js53'", "0"), ("small", ", 'twitter'", "1"), ("usual", ", 'twitter'", "0")]
    {
        for condition in conditions("id", layout) {
            db.expect(&format!("SELECT count(*) FROM {table} WHERE {condition}"), old);
        }
    }
    // The value shows that it is no ID of js53.
    for condition in &conditions("id", "")[..3] {
        db.expect(&format!("SELECT count(*) FROM usual WHERE {condition} /* small */"), "0");
    }
}

fn the_first_hour_has_no_time(db: &mut Db) {
    db.run("CREATE TABLE adopted (id bigint PRIMARY KEY); INSERT INTO adopted VALUES (0), (1), (2), (3), (2147483647)");
    for layout in ["", ", 'twitter'", ", 'js53'"] {
        for condition in &conditions("id", layout)[..3] {
            db.expect(
                &format!("SELECT id FROM adopted WHERE {condition} OR NOT ({condition})"),
                "",
            );
        }
    }
    db.expect("SELECT generated_at IS NULL, sequence FROM snowflake_decode(3)", "t|3");
    db.expect("SELECT snowflake_timestamp((3600000::bigint << 13) - 1, 'js53')", "");
    db.expect(
        "SELECT snowflake_timestamp(3600000::bigint << 13, 'js53')",
        "2026-01-01 01:00:00+00",
    );
}

fn no_value_tells_a_layout_of_full_width(db: &mut Db) {
    db.run("CREATE TABLE chat (id bigint DEFAULT snowflake_nextval('discord'))");
    db.run("INSERT INTO chat DEFAULT VALUES");
    for condition in conditions("id", "") {
        db.fails(&format!("DELETE FROM chat WHERE {condition}"), "22023", "layout");
    }
    db.expect("SELECT count(*) FROM chat", "1");
}
