//! A key that code copies into a composite, a wide column, a variadic argument or JSON.

use super::code::{TABLES, each_is_refused, trigger};
use super::new_server;

/// Each case has some objects, a statement that a trigger on `t` runs, and the refusal's words.
fn each_statement_is_refused(cases: &[(&str, &str, &str)]) {
    let with_trigger = |&(objects, statement, words): &(&str, &str, _)| {
        (format!("{objects}; {}", trigger("t", &format!("BEGIN {statement}"))), words)
    };
    each_is_refused(&cases.iter().map(with_trigger).collect::<Vec<_>>());
}

#[test]
fn a_key_is_followed_into_a_composite() {
    let pair = "CREATE TYPE pair AS (a int, b bigint)";
    let stored = &format!("{pair}; CREATE TABLE c (p pair, list pair[])");
    let taken = &format!("{pair}; CREATE FUNCTION h(p pair) RETURNS bool RETURN true");
    let shown = &format!("{pair}; CREATE VIEW v AS SELECT ROW(id, 1)::pair FROM t");
    let returned = |row: &str| {
        format!(
            "{pair}; CREATE FUNCTION h(k bigint) RETURNS pair LANGUAGE plpgsql AS 'BEGIN RETURN {row}; END'"
        )
    };
    let words = "s.pair.a is integer";
    each_statement_is_refused(&[
        (pair, "DECLARE p pair; BEGIN p.a := NEW.id; END", words),
        (pair, "DECLARE p pair; BEGIN p = (NEW.id, 1); END", words),
        (pair, "DECLARE p pair := ROW(NEW.id, 1); BEGIN END", words),
        (pair, "DECLARE p pair; BEGIN SELECT NEW.id, 1 INTO p; END", words),
        (pair, "PERFORM (NEW.id, 1)::pair", words),
        (pair, "PERFORM CAST(ROW(NEW.id, 1) AS s.pair)", words),
        (stored, "INSERT INTO c (p) VALUES (ROW(NEW.id, 1))", words),
        (stored, "INSERT INTO c (p.a) VALUES (NEW.id)", words),
        (stored, "UPDATE c SET p.a = NEW.id", words),
        (stored, "UPDATE c SET list[1] = ROW(NEW.id, 1)", words),
        (taken, "PERFORM h(ROW(NEW.id, 1))", words),
        (shown, "NULL", words),
        (&returned("ROW(k, 1)"), "PERFORM h(NEW.id)", words),
        (&returned("(k, 1)"), "PERFORM h(NEW.id)", words),
        ("", "DECLARE r other; BEGIN r := ROW(NEW.id, 1); END", "s.other.id is integer"),
    ]);

    let harmless = "DECLARE p pair; copy t; BEGIN
        p.b := NEW.id; p.a := 1; SELECT 1, NEW.id INTO p; PERFORM ROW(1, NEW.id)::pair;
        copy := NEW; UPDATE other SET n = copy.n; PERFORM ROW(NEW.*)::t";
    new_server("").connect().run(&format!(
        "{TABLES}; {pair}; {}; SELECT snowflake_adopt('t'); INSERT INTO t DEFAULT VALUES",
        trigger("t", harmless)
    ));
}

#[test]
fn a_key_is_followed_through_any_column_that_has_room_for_it() {
    let copy = "INSERT INTO w VALUES (NEW.id)";
    let cast = "view s.v casts a key";
    each_statement_is_refused(&[
        ("CREATE TABLE w (x text); CREATE VIEW v AS SELECT x::int FROM w", copy, cast),
        ("CREATE TABLE w (x numeric); CREATE VIEW v AS SELECT x::int FROM w", copy, cast),
        (
            "CREATE DOMAIN big AS bigint; CREATE TABLE w (x big); CREATE VIEW v AS SELECT x::int FROM w",
            copy,
            cast,
        ),
        (
            "CREATE TABLE w (x bigint, y int GENERATED ALWAYS AS (x) STORED)",
            copy,
            "s.w.y is integer",
        ),
        (
            "CREATE TABLE w (x bigint UNIQUE); CREATE TABLE r (y int REFERENCES w (x))",
            copy,
            "s.r.y is integer",
        ),
        (
            "CREATE TABLE w (x text); CREATE INDEX small ON w ((x::int))",
            copy,
            "index s.small casts a key",
        ),
        (
            "CREATE TABLE w (x bigint); CREATE STATISTICS st ON (x::int) FROM w",
            copy,
            "statistics object s.st casts a key",
        ),
    ]);
}

#[test]
fn a_key_is_followed_into_a_variadic_argument() {
    let call = "PERFORM h('a', 1, 2, NEW.id)";
    each_statement_is_refused(&[
        (
            "CREATE FUNCTION h(text, VARIADIC a int[]) RETURNS bool RETURN true",
            call,
            "argument a, to which function s.f() passes",
        ),
        (
            "CREATE FUNCTION h(text, VARIADIC a bigint[]) RETURNS text LANGUAGE sql AS 'SELECT a[3]::int::text'",
            call,
            "casts a key",
        ),
    ]);
}

#[test]
fn json_is_followed_by_the_names_of_its_fields() {
    let audit = "CREATE TABLE w (x jsonb)";
    let row = "INSERT INTO w VALUES (to_jsonb(NEW))";
    let event =
        "INSERT INTO w VALUES (jsonb_build_object('last_t_id', NEW.id, 't_id', NEW.id, 'n', 1))";
    let view = |field: &str| format!("CREATE VIEW v AS SELECT (x ->> '{field}')::int FROM w");
    let index = |field: &str| format!("CREATE INDEX i ON w (((x -> '{field}')::int))");
    let rollup = |field: &str| {
        format!(
            "CREATE FUNCTION h() RETURNS void LANGUAGE sql AS $$ UPDATE other SET n = (x->>'{field}')::bigint FROM w $$"
        )
    };
    each_statement_is_refused(&[
        (&format!("{audit}; {}", view("id")), row, "view s.v casts a key"),
        (&format!("{audit}; {}", rollup("id")), row, "s.other.n is integer"),
        (&format!("{audit}; {}", index("t_id")), event, "index s.i casts a key"),
        (&format!("{audit}; {}", rollup("last_t_id")), event, "s.other.n is integer"),
    ]);

    new_server("").connect().run(&format!(
        "{TABLES}; {audit}; {}; {}; {}; {}; SELECT snowflake_adopt('t'); INSERT INTO t (n) VALUES (1); TABLE v",
        view("n"), index("n"), rollup("n"), trigger("t", &format!("BEGIN {row}; {event}"))
    ));
}
