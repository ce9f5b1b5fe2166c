//! What `snowflake_adopt_online` makes of the things that real schemas have.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use harness::*;

use super::online::{position, rows, run_all, steps};
use super::{FRESH, catalog_versions};

const ORDERS: &str =
    "CREATE TABLE orders (id serial PRIMARY KEY, n int); INSERT INTO orders (n) VALUES (10), (20)";
const ADOPT: &str = "SELECT snowflake_adopt_online('orders', reorder => true)";

fn start(db: &mut Db, more: &str) {
    db.run(&format!("{FRESH}; {ORDERS}; {more}"));
}

fn adopt(db: &mut Db) {
    let all = steps(db);
    run_all(db, &all);
}

/// A PL/pgSQL trigger function with this statement, on `orders`.
fn trigger(statement: &str, clauses: &str) -> String {
    format!(
        "CREATE TABLE log (a bigint, b bigint);
         CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; RETURN NULL; END $$;
         CREATE TRIGGER t AFTER INSERT ON orders {clauses} EXECUTE FUNCTION f()"
    )
}

#[test]
fn columns_move_only_with_consent() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run("CREATE TABLE orders (n int, id serial PRIMARY KEY); CREATE TABLE lines (order_id int REFERENCES orders, n int)");
    let plain = "snowflake_adopt_online('orders')";
    let error = db.fails(&format!("SELECT {plain}"), "55000", "pass reorder => true");
    assert!(error.message().ends_with("public.lines.order_id would move to the end of the row"));
    assert_eq!(error.detail(), None);

    // Columns at the end stay there, also if another is added behind their shadows.
    db.run("ALTER TABLE lines DROP n");
    let all = rows(&mut db, plain);
    run_all(&mut db, &all[..all.len() - 1]);
    db.run("ALTER TABLE orders ADD late int");
    db.run(all.last().unwrap());
    db.expect(
        "INSERT INTO orders VALUES (1, 2, 3) RETURNING n, id, late, pg_typeof(id)",
        "1|2|3|bigint",
    );
}

#[test]
fn what_goes_by_positions_is_refused() {
    let server = Server::new("");
    let mut db = server.connect();
    let function = |result: &str, body: &str| {
        format!(
            "CREATE TABLE log (a bigint, b bigint); CREATE FUNCTION f() RETURNS {result} LANGUAGE sql AS '{body}'"
        )
    };
    let (star, position) =
        ("function s.f() passes on the * of s.orders", "view s.v goes by the positions");
    for (more, words) in [
        (trigger("INSERT INTO log SELECT NEW.*", "FOR EACH ROW"), star),
        (trigger("insert into log values (new.*)", "FOR EACH ROW"), star),
        (trigger("INSERT INTO log SELECT * FROM added", "REFERENCING NEW TABLE added"), star),
        (function("void", "INSERT INTO log (a, b) SELECT o.* FROM s.orders o"), star),
        (function("TABLE (a bigint, b int)", "SELECT * FROM orders"), star),
        (function("void", "INSERT INTO Orders VALUES (1, 2)"), "inserts into s.orders without naming"),
        (function("void", "WITH m AS (DELETE FROM orders RETURNING *) INSERT INTO log SELECT * FROM m"), star),
        (function("void", "SELECT * FROM log UNION ALL SELECT * FROM orders"), star),
        (trigger("DECLARE a bigint; b int; BEGIN SELECT * INTO a, b FROM orders; END", ""), star),
        (trigger("DECLARE r orders%ROWTYPE; BEGIN INSERT INTO log VALUES (r.*); END", ""), star),
        (
            "CREATE FUNCTION f(orders) RETURNS text IMMUTABLE RETURN $1::text; CREATE INDEX i ON orders (f(orders))".into(),
            "index s.i goes by the positions",
        ),
        (function("orders", "SELECT id, n FROM orders"), "builds rows of s.orders from a list"),
        (function("SETOF orders", "TABLE orders") + "; CREATE VIEW v AS SELECT id FROM f()", position),
        ("CREATE VIEW v AS SELECT a FROM orders AS o (a, b)".into(), position),
        ("CREATE VIEW v AS SELECT a FROM (orders CROSS JOIN (SELECT) AS e) AS j (a, b)".into(), position),
        (
            "CREATE RULE r AS ON DELETE TO orders DO INSTEAD UPDATE orders SET n = 0 RETURNING *".into(),
            "rule r on table s.orders goes by the positions",
        ),
        ("CREATE VIEW v AS SELECT j.id FROM (orders a JOIN orders b USING (id)) AS j".into(), position),
        ("CREATE VIEW v AS SELECT ROW(1, 2)::orders".into(), position),
        (
            "CREATE TYPE box AS (item orders[]); CREATE DOMAIN boxes AS s.box[]; CREATE TABLE kept (them boxes)".into(),
            "row type of s.orders",
        ),
    ] {
        start(&mut db, &more);
        db.fails(ADOPT, "2BP01", words);
    }
    for more in [
        trigger("INSERT INTO log SELECT NEW.id, length(to_json(NEW.*)::text) * 2", "FOR EACH ROW"),
        trigger(
            "DECLARE r orders; BEGIN SELECT * INTO r FROM orders; RAISE NOTICE '%', NEW.*; END",
            "FOR EACH ROW",
        ),
        function("SETOF orders", "SELECT * FROM orders WHERE id > n"),
        function("void", "INSERT INTO orders (n) SELECT count(*) FROM orders"),
    ] {
        start(&mut db, &more);
        assert!(!steps(&mut db).is_empty());
    }
}

#[test]
fn views_and_policies_that_would_fail_in_the_swap_are_refused_at_the_start() {
    let server = Server::new("");
    let mut db = server.connect();
    for (more, words) in [
        (
            "CREATE TRIGGER t BEFORE UPDATE ON orders FOR EACH ROW WHEN (chr(new.id) = 'a')
             EXECUTE FUNCTION suppress_redundant_updates_trigger()",
            "trigger t on table s.orders would not work on bigint",
        ),
        (
            "CREATE VIEW public.orders AS TABLE s.orders; CREATE VIEW v AS SELECT chr(id) FROM public.orders",
            "view s.v would not work on bigint",
        ),
        ("CREATE VIEW v AS SELECT chr(id) FROM orders", "view s.v would not work on bigint"),
        (
            "CREATE VIEW v AS SELECT id + 1 AS next FROM orders; CREATE VIEW w AS SELECT repeat('x', next) FROM v",
            "view s.w would not work on bigint",
        ),
        (
            "CREATE TABLE other (); CREATE POLICY p ON other USING ('a' IN (SELECT chr(id) FROM orders))",
            "policy p on table s.other would not work on bigint",
        ),
    ] {
        start(&mut db, more);
        db.fails(ADOPT, "42883", words);
    }

    start(&mut db, "CREATE MATERIALIZED VIEW m AS SELECT max(id) FROM orders;
                    ALTER TABLE orders ADD filler char(1900) DEFAULT ''; INSERT INTO orders SELECT FROM generate_series(1, 4400)");
    db.fails(ADOPT, "54000", "REFRESH MATERIALIZED VIEW s.m WITH NO DATA");
    db.run("REFRESH MATERIALIZED VIEW m WITH NO DATA");
    let all = steps(&mut db);

    // A view that is made meanwhile must not keep a shadow.
    db.run(&all[0]);
    db.run("CREATE VIEW late AS TABLE orders");
    db.fails(ADOPT, "2BP01", "depends on shadow column");
}

#[test]
fn the_swap_gets_its_views_from_busy_readers_and_restores_no_stale_one() {
    let server = Server::new("statement_timeout = 60s");
    let (mut db, mut holder, mut watcher) = (server.connect(), server.connect(), server.connect());
    db.run(&format!("{ORDERS}; CREATE VIEW v AS TABLE orders; CREATE VIEW w AS TABLE v"));
    let all = steps(&mut db);
    run_all(&mut db, &all[..all.len() - 1]);

    holder.run("BEGIN; TABLE w");
    thread::scope(|scope| {
        scope.spawn(|| db.fails(all.last().unwrap(), "55000", "the tables have changed"));
        let resting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        wait_until("the swap rests", || watcher.int(resting) == 1);
        watcher.expect("SELECT count(*) FROM w", "2");
        holder.run("CREATE OR REPLACE VIEW w AS SELECT * FROM v WHERE n > 10; COMMIT");
    });

    let (swap, stop) = (steps(&mut db), AtomicBool::new(false));
    thread::scope(|scope| {
        for work in ["SELECT count(*) FROM w", "UPDATE orders SET n = n; SELECT count(*) FROM w"] {
            let (mut app, stop) = (server.connect(), &stop);
            scope.spawn(move || {
                while !stop.load(SeqCst) {
                    app.expect(work, "1");
                    sleep_ms(2);
                }
            });
        }
        let outcome = db.try_text(&swap[0]);
        stop.store(true, SeqCst);
        outcome.unwrap();
    });
    db.expect("SELECT id, pg_typeof(id), n FROM w", "2|bigint|20");
}

#[test]
fn old_rows_keep_their_values_or_it_is_refused() {
    let server = Server::new("");
    let mut db = server.connect();
    let rate = |body: &str| {
        format!(
            "CREATE OR REPLACE FUNCTION rate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN {body}; END'"
        )
    };
    // The function finds this one by the caller's search_path.
    let helper = format!("CREATE FUNCTION two() RETURNS int RETURN 2; {}", rate("n * two()"));
    let generated =
        "ALTER TABLE orders ADD total numeric(6, 2) GENERATED ALWAYS AS (rate(n) / 3.0) STORED";
    let checked = "ALTER TABLE orders ADD CONSTRAINT small CHECK (rate(n) < 50)";
    for (more, body, words) in [
        (generated, "n * 3", "would get another value in generated column total"),
        (checked, "n * 3", "no longer passes constraint small"),
        (checked, "n / 0", "division by zero"),
    ] {
        start(&mut db, &format!("{helper}; {more}; {}", rate(body)));
        db.fails(ADOPT, "55000", words);
    }

    start(&mut db, &format!("{helper}; {generated}; {checked}"));
    let all = steps(&mut db);
    let fill = position(&all, "fill the");
    run_all(&mut db, &all[..fill]);
    db.run(&rate("n"));
    db.fails(&all[fill], "55000", "would get another value in generated column total");
    db.run(&rate("n * two()"));
    run_all(&mut db, &all[fill..]);
    db.expect("SELECT total FROM orders ORDER BY id", "6.67\n13.33");
}

#[test]
fn column_grants_hold_throughout() {
    let server = Server::new("");
    let (mut db, mut clerk) = (server.connect(), server.connect_as("clerk"));
    db.run(&format!(
        "{ORDERS}; CREATE ROLE boss; CREATE ROLE former;
         GRANT SELECT (id, n) ON orders TO boss WITH GRANT OPTION; GRANT SELECT (id) ON orders TO former;
         SET ROLE boss; GRANT SELECT (id, n) ON orders TO clerk, former; RESET ROLE"
    ));
    let all = steps(&mut db);
    for step in &all[..all.len() - 1] {
        db.run(step);
        assert_eq!(clerk.run("SELECT * FROM orders").lines().count(), 2);
    }
    db.run("REVOKE ALL ON orders FROM former; SET ROLE boss; REVOKE SELECT (id) ON orders FROM former; RESET ROLE");
    let acl =
        "SELECT attacl FROM pg_attribute WHERE (attrelid, attname) = ('orders'::regclass, 'id')";
    let before = db.run(acl);
    assert!(!before.contains("former"));
    adopt(&mut db);
    db.expect(acl, &before);
    clerk.expect("SELECT * FROM orders ORDER BY id", "10|1\n20|2");
}

#[test]
fn a_partitioned_table_may_have_a_policy_that_reads_the_key() {
    let server = Server::new("");
    let mut db = server.connect();
    start(
        &mut db,
        "CREATE TABLE parted (k bigint) PARTITION BY LIST (k);
         CREATE POLICY p ON parted USING (k IN (SELECT id FROM orders))",
    );
    adopt(&mut db);
    db.expect("SELECT polname, pg_typeof(id) FROM pg_policy, orders LIMIT 1", "p|bigint");
}

#[test]
fn a_natural_join_does_not_compare_shadows() {
    let server = Server::new("");
    let mut db = server.connect();
    start(
        &mut db,
        "CREATE TABLE a (k int REFERENCES orders); CREATE TABLE b (k int REFERENCES orders);
                    INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)",
    );
    for step in steps(&mut db) {
        db.run(&step);
        db.expect("SELECT count(*) FROM a NATURAL JOIN b", "1");
    }
}

#[test]
fn narrow_columns_named_after_the_key_need_a_decision() {
    let server = Server::new("");
    let mut db = server.connect();
    start(
        &mut db,
        "CREATE TABLE notes (order_id int, old_order_id int); INSERT INTO notes VALUES (1, 2)",
    );
    let before = catalog_versions(&mut db);
    let error = db.try_text(ADOPT).unwrap_err();
    assert!(error.as_db_error().unwrap().hint().unwrap().contains("keep_narrow"), "{error:?}");
    assert_eq!(catalog_versions(&mut db), before);
    let all = rows(
        &mut db,
        r"snowflake_adopt_online('orders', also_widen => '\.order_id$', keep_narrow => '_id$', reorder => true)",
    );
    run_all(&mut db, &all);
    db.expect(
        "SELECT order_id, pg_typeof(order_id), pg_typeof(old_order_id) FROM notes",
        "1|bigint|integer",
    );
}

#[test]
fn copies_keep_the_operators_of_their_originals() {
    let server = Server::new("");
    let (mut db, mut other) = (server.connect(), server.connect());
    db.run(
        "CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext; CREATE EXTENSION hstore SCHEMA ext; SET search_path = public, ext;
         CREATE TABLE orders (mail citext, tags hstore, id serial PRIMARY KEY CHECK (id > 0 AND mail IS DISTINCT FROM 'root'));
         CREATE VIEW same AS SELECT a.id FROM orders a JOIN orders b USING (tags)",
    );
    other.fails(ADOPT, "42725", "Add ext to the search_path");
    let all = steps(&mut db);
    run_all(&mut other, &all[..all.len() - 1]);
    let error = other.fails(all.last().unwrap(), "42725", "lacks the operator ext.=");

    let copy = error.message().split(' ').find(|word| word.contains("_sf")).unwrap();
    db.run(&format!("ALTER TABLE orders DROP CONSTRAINT {copy}"));
    adopt(&mut db);
    db.fails("INSERT INTO orders (mail) VALUES ('ROOT')", "23514", "violates check constraint");
}

#[test]
fn a_function_is_widened_with_the_view_that_calls_it() {
    let server = Server::new("");
    let mut db = server.connect();
    start(&mut db, "CREATE FUNCTION label(order_id int) RETURNS text LANGUAGE sql AS $$ SELECT 'no. ' || order_id $$;
                    CREATE VIEW v AS SELECT id, label(id) FROM orders");
    let all = rows(
        &mut db,
        "snowflake_adopt_online('orders', also_widen => 'order_id$', reorder => true)",
    );
    run_all(&mut db, &all);
    db.expect(
        "INSERT INTO orders DEFAULT VALUES; SELECT count(*) FROM v WHERE label = 'no. ' || id",
        "3",
    );
}

/// The calls of the extension's functions in planning and running an adoption with this many referencing tables.
fn calls_with(db: &mut Db, tables: usize) -> i64 {
    let table = |n| {
        format!(
            "CREATE TABLE r{n} (k int NOT NULL REFERENCES orders); CREATE INDEX ON r{n} (k); CREATE VIEW v{n} AS TABLE r{n};"
        )
    };
    start(db, &(0..tables).map(table).collect::<String>());
    db.run("SELECT pg_stat_force_next_flush()");
    db.run("SELECT pg_stat_reset()");
    adopt(db);
    db.run("SELECT pg_stat_force_next_flush()");
    db.int("SELECT sum(calls) FROM pg_stat_user_functions")
}

#[test]
fn the_work_grows_in_step_with_the_number_of_tables() {
    let server = Server::new("track_functions = all");
    let mut db = server.connect();
    let [two, four, twelve] = [2, 4, 12].map(|tables| calls_with(&mut db, tables));
    assert!(four > two && twelve - four <= (four - two) * 9 / 2, "{two}, {four}, {twelve}");
}
