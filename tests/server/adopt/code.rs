//! Functions, views and constraints that work on small keys, and would not on the new IDs.

use super::{FRESH, all_refuse, new_server, pasted};

pub const TABLES: &str = "
    CREATE TABLE t (id bigserial PRIMARY KEY, n int); CREATE TABLE lines (id serial, t_id bigint REFERENCES t);
    CREATE TABLE other (id int PRIMARY KEY, n int); CREATE FUNCTION half(n int) RETURNS int RETURN n / 2";

fn function(head: &str, body: &str) -> String {
    format!("CREATE FUNCTION f{head} LANGUAGE plpgsql AS $$ {body} $$")
}

pub fn trigger(on: &str, body: &str) -> String {
    let function = function("() RETURNS trigger", &format!("{body}; RETURN NEW; END"));
    format!("{function}; CREATE TRIGGER g BEFORE INSERT ON {on} FOR EACH ROW EXECUTE FUNCTION f()")
}

/// Each case is refused with its words, until the hint's `keep_narrow` is passed.
pub fn each_is_refused(cases: &[(String, &str)]) {
    let server = new_server("");
    let mut db = server.connect();
    for (case, words) in cases {
        db.run(&format!("{FRESH}; {TABLES}; {case}"));
        let error = all_refuse(&mut db, "55000", words);
        db.run(&format!("SELECT snowflake_adopt('t', {})", pasted(&error, "keep_narrow")));
    }
}

#[test]
fn a_function_that_narrows_the_key_is_refused() {
    let void = |body: &str| function("() RETURNS void", body);
    let for_statement = function(
        "() RETURNS trigger",
        "BEGIN INSERT INTO other SELECT id FROM fresh; END",
    ) + "; CREATE TRIGGER g AFTER INSERT ON t REFERENCING NEW TABLE AS fresh EXECUTE FUNCTION f()";
    each_is_refused(&[
        (for_statement, "s.other.id is integer"),
        (trigger("t", "BEGIN INSERT INTO w (big) VALUES (NEW.id)") + "; CREATE TABLE w (big bigint); CREATE VIEW v AS SELECT big::int FROM w", "view s.v casts a key"),
        (trigger("t", "BEGIN INSERT INTO w (big) VALUES (NEW.id)") + "; CREATE TABLE w (big bigint); CREATE RULE r AS ON INSERT TO w DO UPDATE other SET n = NEW.big", "s.other.n is integer"),
        (trigger("t", "BEGIN EXECUTE format('INSERT INTO %I (n) VALUES ($1)', TG_TABLE_NAME || '_log') USING NEW.id"), "whose name it computes"),
        (trigger("t", "BEGIN EXECUTE TG_ARGV[0] USING NEW.id"), "whose name it computes"),
        (trigger("t", "BEGIN NEW.code := 'ORD-' || NEW.id") + "; ALTER TABLE t ADD code varchar(20)", "may store a key and more text"),
        (trigger("t", "BEGIN UPDATE other SET picks[1] = NEW.id") + "; ALTER TABLE other ADD picks int[]", "s.other.picks is integer[]"),
        (trigger("t", "BEGIN PERFORM NEW.id::int; PERFORM pg_advisory_xact_lock(1, NEW.id)"), "passes a key to pg_advisory_xact_lock"),
        ("CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT max(id) FROM t; END".into(), "s.f() returns integer"),
        (trigger("t", "BEGIN PERFORM pg_advisory_xact_lock(1, NEW.id)"), "passes a key to pg_advisory_xact_lock(integer,integer)"),
        (trigger("lines", "BEGIN PERFORM pg_catalog.pg_try_advisory_lock(CAST(new.t_id AS int4), 2)"), "casts a key"),
        (trigger("t", "DECLARE k INTEGER := NEW.id; BEGIN NULL"), "integer variable k"),
        (trigger("t", "DECLARE a bigint; \"B\" int; BEGIN a = NEW.id; IF true THEN \"B\" := a + 1; END IF"), "int variable \"B\""),
        (trigger("t", "BEGIN NEW.n := NEW.id"), "s.t.n is integer, but function s.f() stores a key in it"),
        (trigger("t", "BEGIN NEW.id := (SELECT max(id) + 1 FROM t)"), "trigger g on s.t sets id"),
        (void("DECLARE k int; BEGIN INSERT INTO t (n) VALUES (1) RETURNING id INTO k; END"), "variable k"),
        (void("DECLARE c bigint; k int; BEGIN SELECT count(*), max(x.id) FROM s.t AS x INTO c, k; END"), "variable k"),
        (void("DECLARE k int; BEGIN SELECT INTO k id FROM t; END"), "variable k"),
        (void("DECLARE k int[]; BEGIN k := ARRAY(SELECT t_id FROM lines); END"), "variable k"),
        (void("DECLARE k smallint; BEGIN FOR k IN SELECT id FROM t LOOP END LOOP; END"), "variable k"),
        (void("DECLARE r record; BEGIN FOR r IN SELECT * FROM t LOOP PERFORM half(r.id); END LOOP; END"), "argument n, to which function s.f() passes"),
        (void("BEGIN FOR i IN 1..(SELECT max(id) FROM t) LOOP END LOOP; END"), "casts a key"),
        (void("DECLARE r other; BEGIN SELECT id, n INTO r FROM t; END"), "s.other.id is integer"),
        (function("() RETURNS SETOF other", "BEGIN RETURN QUERY SELECT n, id FROM t; END"), "s.other.n is integer"),
        (void("DECLARE k int; BEGIN <<rows>> FOR k IN SELECT id FROM t LOOP END LOOP; END"), "variable k"),
        (void("DECLARE k varchar(10); BEGIN SELECT id INTO k FROM t; END"), "variable k"),
        (void("BEGIN CREATE TEMP TABLE z (k int); INSERT INTO z SELECT id FROM t; END"), "variable k"),
        (void("BEGIN PERFORM CASE WHEN n > 0 THEN id END::int FROM t; END"), "casts a key"),
        (void("BEGIN UPDATE other SET n = (to_jsonb(t) ->> 'id')::bigint FROM t; END"), "s.other.n is integer"),
        (void("BEGIN INSERT INTO v SELECT id FROM t; END") + "; CREATE VIEW v AS SELECT n AS a FROM other", "s.other.n is integer"),
        (void("BEGIN INSERT INTO w SELECT id FROM t; UPDATE other SET n = big FROM w; END") + "; CREATE TABLE w (big bigint)", "s.other.n is integer"),
        (void("DECLARE v_t_id int; BEGIN END"), "variable v_t_id, but looks as if it holds s.t.id"),
        (void("BEGIN UPDATE other SET n = t.id FROM t; END"), "s.other.n is integer"),
        (function("(t_id bigint) RETURNS void", "BEGIN PERFORM pg_advisory_lock(7, t_id::int); END"), "casts a key"),
        (function("(wanted int) RETURNS void", "BEGIN DELETE FROM t WHERE id = wanted; END"), "argument wanted"),
        (function("(wanted int) RETURNS void", "BEGIN PERFORM g(wanted, 1); END") + "; CREATE FUNCTION g(t_id bigint, n int) RETURNS int RETURN n", "argument wanted"),
        (function("(int[]) RETURNS void", "BEGIN DELETE FROM t WHERE id = ANY ($1); END"), "argument $1"),
        (function("() RETURNS TABLE (k int)", "BEGIN RETURN QUERY SELECT id FROM t; END"), "result k"),
        (function("() RETURNS TABLE (id int, n int)", "BEGIN RETURN QUERY SELECT * FROM t; END"), "result id"),
        (function("() RETURNS int", "BEGIN RETURN (SELECT min(id) FROM t); END"), "s.f() returns integer"),
        ("CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'INSERT INTO t DEFAULT VALUES RETURNING id'".into(), "s.f() returns integer"),
    ]);
}

#[test]
fn a_view_or_an_expression_that_narrows_the_key_is_refused() {
    let view = |query: &str| format!("CREATE VIEW v AS SELECT {query}");
    each_is_refused(&[
        (view("'A-' || lpad(id::text, 10, '0') FROM t"), "view s.v cuts a key short with lpad()"),
        (view("right('000000' || t_id, 6) FROM lines"), "view s.v cuts a key short with right()"),
        (view("to_char(id, 'FM000000') FROM t"), "view s.v cuts a key short with to_char()"),
        (view("id::float8 AS approximate FROM t"), "view s.v casts a key"),
        (view("id * 1000 + n FROM t"), "view s.v multiplies a key"),
        (view("id::varchar(12) FROM t"), "view s.v casts a key"),
        (view("max(k)::int FROM (SELECT id + 1 AS k FROM t) AS x"), "view s.v casts a key"),
        (format!("CREATE VIEW u (a, b) AS SELECT n, id FROM t; {}", view("b::text::int FROM u")), "view s.v casts a key"),
        (format!("CREATE TABLE w (t_id bigint); {}", view("t_id::int AS k FROM w")), "view s.v casts a key"),
        ("CREATE MATERIALIZED VIEW v AS SELECT id::real FROM t".into(), "materialized view s.v casts a key"),
        ("CREATE POLICY p ON lines USING (t_id = (SELECT nullif(current_setting('a.b'), '')::int))".into(), "policy p on table s.lines casts a value"),
        ("ALTER TABLE lines ALTER t_id SET DEFAULT current_setting('a.b')::int".into(), "column t_id of table s.lines casts a value"),
        ("CREATE RULE r AS ON DELETE TO t DO INSERT INTO other (n) VALUES (OLD.id)".into(), "s.other.n is integer, but rule r"),
        ("ALTER TABLE t ADD code text GENERATED ALWAYS AS (lpad(id::text, 8, '0')) STORED".into(), "column code of table s.t cuts"),
        ("ALTER TABLE t ADD code varchar(9) GENERATED ALWAYS AS ('A' || id::text) STORED".into(), "generated column s.t.code would reject"),
        ("ALTER TABLE t ADD small int GENERATED ALWAYS AS (id) STORED".into(), "s.t.small would reject new IDs: integer out of range"),
        ("ALTER TABLE t ADD CONSTRAINT low CHECK (id BETWEEN 1000 AND 9999)".into(), "constraint low on table s.t would reject"),
        ("ALTER TABLE lines ADD CONSTRAINT even CHECK (t_id % 2 = 0 AND id > 0)".into(), "constraint even on table s.lines would reject"),
        ("CREATE INDEX scaled ON t ((id * id))".into(), "index s.scaled would reject new IDs: bigint out of range"),
        ("CREATE DOMAIN low AS bigint CHECK (VALUE < 1000); CREATE TABLE d (k low REFERENCES t)".into(), "domain s.low of s.d.k would reject"),
    ]);
}

#[test]
fn code_that_suits_the_new_ids_is_no_obstacle() {
    let server = new_server("");
    let mut db = server.connect();
    db.run(&format!(
        "{TABLES}; {};
         CREATE FUNCTION h(most int, wanted bigint) RETURNS int LANGUAGE plpgsql AS $$
         DECLARE total int; k t.id%TYPE; bucket int; theirs int;
         BEGIN
             -- total := id FROM t;
             SELECT count(id), max(id) INTO total, k FROM t WHERE id = wanted AND n = most LIMIT most;
             SELECT o.id INTO theirs FROM other o JOIN t ON t.n = o.n WHERE o.id = most;
             SELECT id INTO theirs FROM other WHERE id = most;
             bucket := k % 16; total := length(k::text); total := CASE WHEN k > 5 THEN 1 ELSE 0 END;
             PERFORM pg_advisory_lock(k), pg_advisory_lock(1, hashtext(k::text)), half(bucket), 'id::int';
             UPDATE other SET n = n + 1 WHERE id = 1;
             INSERT INTO other (n, id) SELECT count(*), 5 FROM t WHERE id = k;
             RETURN total;
         END $$;
         CREATE VIEW v AS SELECT lpad(t.id::text, 20, '0'), (t.id % 10)::int AS digit, count(*)::int, t.n::smallint,
             t.id > 2 ^ 53 AS is_new, t.id::numeric * 1000 AS scaled, left(md5(t.id::text), 6), lines.id::smallint AS line, t.id::numeric(20) AS whole, t.id::varchar(30) AS long
             FROM t JOIN lines ON t_id = t.id GROUP BY t.id, lines.id;
         ALTER TABLE t ADD CHECK (id > 0), ADD CHECK (id > 0 AND n IS NOT NULL), ADD shard int GENERATED ALWAYS AS (id % 8) STORED;
         CREATE INDEX ON t ((id / 1000)) WHERE id > 5",
        trigger("t", "BEGIN IF NEW.id IS NULL THEN NEW.id := 1; END IF; NEW.n := 1")
    ));
    db.run("SELECT snowflake_adopt('t'); INSERT INTO t DEFAULT VALUES");
    db.holds("h(1, max(id)) = 1 FROM t");
}

#[test]
fn a_copy_on_another_server_must_be_widened_first() {
    let server = new_server("");
    let mut db = server.connect();
    db.run("CREATE TABLE t (id serial PRIMARY KEY); CREATE PUBLICATION feed FOR TABLE t");
    let error =
        db.fails("SELECT snowflake_adopt('t')", "55000", "publication feed sends public.t.id");
    db.run(&format!(
        "SELECT snowflake_adopt('t', {})",
        pasted(error.hint().unwrap(), "keep_narrow")
    ));
}

#[test]
fn a_key_is_followed_into_the_functions_that_it_is_passed_to() {
    let helpers = "
        CREATE FUNCTION padded(digits text) RETURNS text LANGUAGE sql AS $$ SELECT lpad(digits, 8, '0') $$;
        CREATE FUNCTION label(n bigint) RETURNS text LANGUAGE sql AS $$ SELECT 'O-' || padded(n::text) $$;
        CREATE FUNCTION small(bigint) RETURNS text LANGUAGE sql AS $$ SELECT $1::int::text $$";
    let with = |user: &str| format!("{helpers}; {user}");
    each_is_refused(&[
        (
            with(&trigger("t", "BEGIN PERFORM label(NEW.id)")),
            "function s.padded(text) cuts a key short",
        ),
        (
            with("CREATE VIEW v AS SELECT label(t_id) FROM lines"),
            "function s.padded(text) cuts a key short",
        ),
        (with("CREATE VIEW v AS SELECT small(id) FROM t"), "function s.small(bigint) casts a key"),
    ]);
    let server = new_server("");
    let other_key = with("CREATE VIEW v AS SELECT label(id) FROM other");
    server.connect().run(&format!("{FRESH}; {TABLES}; {other_key}; SELECT snowflake_adopt('t')"));
}

/// Each statement stores the key in `log.k`. Once the hint is followed, it can.
#[test]
fn a_key_that_is_stored_in_any_form_is_doubted() {
    let server = new_server("");
    let mut db = server.connect();
    let mut statements = vec![
        "INSERT INTO log (k) VALUES (0), (NEW.id)",
        "INSERT INTO log (k) SELECT 0 UNION SELECT NEW.id",
        "INSERT INTO log (k) SELECT 0 WHERE false UNION ALL (SELECT NEW.id)",
        "UPDATE log SET (k, n) = (NEW.id, 1)",
        "UPDATE log SET (n, k) = (SELECT 1, NEW.id)",
        "UPDATE log SET k = v.a FROM (VALUES (NEW.id)) v (a)",
        "INSERT INTO log (k) SELECT column1 FROM (VALUES (NEW.id)) v",
        "INSERT INTO log (k) SELECT x FROM unnest(ARRAY[NEW.id]) x",
        "WITH c (x) AS (SELECT NEW.id) INSERT INTO log (k) SELECT x FROM c",
        "WITH c AS (SELECT NEW.id) INSERT INTO log (k) SELECT id FROM c",
        "WITH c AS (SELECT NEW.id) INSERT INTO log (k) TABLE c",
        "INSERT INTO log (n) VALUES (5) ON CONFLICT (n) DO UPDATE SET k = NEW.id",
        "EXECUTE 'INSERT INTO log (k) VALUES ($1)' USING NEW.id",
        "EXECUTE format('INSERT INTO log (k) VALUES (%s)', NEW.id)",
        "DECLARE q text := 'INSERT INTO log (k) VALUES (' || NEW.id || ')'; BEGIN EXECUTE q; END",
        "EXECUTE format('UPDATE log SET k = %s WHERE true', NEW.id)",
        "INSERT INTO log (k) VALUES ((to_jsonb(NEW) ->> 'id')::bigint)",
        "INSERT INTO log (k) SELECT coalesce(CASE WHEN NEW.id > 0 THEN NEW.id END, 0)",
        "INSERT INTO log (k) SELECT x FROM (SELECT 0 AS x UNION SELECT NEW.id) AS u",
        "INSERT INTO log (k) SELECT max FROM (SELECT max(NEW.id)) AS m",
        "INSERT INTO log (k) (SELECT NEW.id)",
        "WITH c (n) AS (SELECT NEW.id), i AS (INSERT INTO log (k) SELECT n FROM c) UPDATE log SET k = 0",
        "DECLARE r record; BEGIN FOR r IN SELECT NEW.id AS n LOOP UPDATE log SET k = r.n; END LOOP; END",
        "DECLARE r log%ROWTYPE; BEGIN r.k := NEW.id; INSERT INTO log VALUES (r.*); END",
        "INSERT INTO log (k) SELECT y FROM log AS l JOIN log AS m ON true, unnest(ARRAY[NEW.id]) AS y",
        "DECLARE c refcursor; x bigint; BEGIN OPEN c FOR SELECT NEW.id; FETCH NEXT FROM c INTO x; UPDATE log SET k = x; END",
        "DECLARE a bigint[]; BEGIN a[1] := NEW.id; UPDATE log SET k = a[1]; END",
        "DECLARE c CURSOR FOR SELECT NEW.id; x log.k%TYPE; BEGIN OPEN c; FETCH c INTO x; UPDATE log SET k = x; END",
    ];
    if db.int("SHOW server_version_num") >= 150_000 {
        statements.extend([
            "MERGE INTO log USING (SELECT NEW.id AS x) s ON false WHEN NOT MATCHED THEN INSERT (k) VALUES (s.x)",
            "MERGE INTO log USING (SELECT 1) s ON true WHEN MATCHED THEN UPDATE SET k = NEW.id",
        ]);
    }
    for statement in statements {
        db.run(&format!(
            "{FRESH}; CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE log (k int, n int UNIQUE);
             INSERT INTO log VALUES (0, 5); {}",
            trigger("t", &format!("BEGIN {statement}"))
        ));
        let error = db.fails("SELECT snowflake_adopt('t')", "55000", "s.log.k is integer");
        assert!(error.message().ends_with("from s.t.id"), "{error:?}");
        let widen = pasted(error.hint().unwrap(), "also_widen");
        db.run(&format!("SELECT snowflake_adopt('t', {widen}); INSERT INTO t DEFAULT VALUES"));
        db.holds("max(k) = (SELECT id FROM t) FROM log");
    }
}

#[test]
fn a_stored_query_is_followed_under_any_name() {
    let server = new_server("");
    let mut db = server.connect();
    for query in [
        "SELECT x::int FROM t AS a (x)",
        "SELECT x::int FROM (SELECT n, id FROM t) AS a (y, x)",
        "WITH c (x) AS (SELECT 0 UNION SELECT id FROM t) SELECT x::int FROM c",
        "SELECT x::int FROM halves",
        "SELECT x::int FROM t, unnest(ARRAY[id]) AS x",
        "SELECT id::int FROM t GROUP BY id",
        "SELECT id::int FROM t FULL JOIN (SELECT 1::bigint AS id) AS one USING (id)",
        "SELECT (SELECT (SELECT id)::int) FROM t",
        "SELECT array_agg(id)::int[] FROM t",
        "SELECT id::tiny FROM t",
    ] {
        db.run(&format!(
            "{FRESH}; {TABLES}; CREATE DOMAIN tiny AS int;
             CREATE VIEW halves AS SELECT 0 AS x UNION SELECT id FROM t; CREATE VIEW v AS {query}"
        ));
        let error = db.fails("SELECT snowflake_adopt('t')", "55000", "view s.v casts a key");
        assert_eq!(error.detail(), None, "{query}");
    }
}

#[test]
fn a_widened_result_keeps_no_narrow_cast() {
    let server = new_server("");
    let mut db = server.connect();
    for body in [
        "LANGUAGE sql AS $$ SELECT current_setting('app.t')::int $$",
        "RETURN nullif(current_setting('app.t'), '')::int",
        "LANGUAGE plpgsql AS $$ BEGIN RETURN coalesce(CAST(current_setting('app.t') AS int), 0); END $$",
    ] {
        db.run(&format!("{FRESH}; {TABLES}; CREATE FUNCTION current_t_id() RETURNS int {body}"));
        let error = db.fails("SELECT snowflake_adopt('t')", "55000", "returns integer");
        let widen = pasted(error.hint().unwrap(), "also_widen");
        db.fails(
            &format!("SELECT snowflake_adopt('t', {widen})"),
            "55000",
            "s.current_t_id() casts a value to integer",
        );
    }
}

#[test]
fn the_plain_forms_beside_a_key_are_no_doubt() {
    let server = new_server("");
    let body = "DECLARE total int; BEGIN
        INSERT INTO log (big, n) VALUES (NEW.id, 1);
        UPDATE log SET n = n + 1, big = NEW.id WHERE big <> NEW.id;
        SELECT count(*) INTO total FROM (SELECT id FROM t UNION SELECT t_id FROM lines) AS ids;
        UPDATE other SET n = c.lines FROM (SELECT t_id, count(*) AS lines FROM lines GROUP BY t_id) AS c;
        WITH made AS (INSERT INTO lines (t_id) VALUES (NEW.id) RETURNING t_id, id)
            INSERT INTO log (big, n) SELECT t_id, total FROM made WHERE false;
        INSERT INTO log SELECT NEW.* ON CONFLICT DO NOTHING;
        IF NEW.* IS DISTINCT FROM OLD.* AND total > 0 THEN total := half(CASE WHEN NEW.id > 0 THEN 1 END); END IF;
        RAISE DEBUG '% %', NEW.id, total";
    server.connect().run(&format!(
        "{TABLES}; CREATE TABLE log (big bigint, n int); {};
         ALTER TABLE lines ALTER CONSTRAINT lines_t_id_fkey INITIALLY DEFERRED;
         SELECT snowflake_adopt('t'); INSERT INTO t DEFAULT VALUES",
        trigger("t", body)
    ));
}
