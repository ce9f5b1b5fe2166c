//! `snowflake_adopt_online` and `snowflake_abandon_adoption`.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;

use harness::*;

use super::{FRESH, assert_mentions, new_server, schema, schema_of};

const ORDERS: &str = include_str!("orders.sql");
const CONTENTS: &str = r#"SELECT sum(id), sum(parent), sum(touched), (SELECT sum("Order") FROM "Order's $step$ lines") FROM orders"#;

pub fn rows(db: &mut Db, call: &str) -> Vec<String> {
    let rows = db.client.query(&format!("SELECT {call}"), &[]).unwrap();
    rows.iter().map(|row| row.get(0)).collect()
}

pub fn steps(db: &mut Db) -> Vec<String> {
    rows(db, "snowflake_adopt_online('orders', reorder => true)")
}

#[track_caller]
pub fn run_all(db: &mut Db, steps: &[String]) {
    for step in steps {
        db.run(step);
    }
}

pub fn position(steps: &[String], words: &str) -> usize {
    steps.iter().position(|step| step.contains(words)).unwrap()
}

/// A dump in which the order of columns makes no difference.
fn unordered(server: &Server, database: &str) -> String {
    schema_of(server, database).replace(",\n", "\n")
}

#[test]
fn it_ends_as_the_offline_form_does_and_resumes_at_every_step() {
    let server = new_server("");
    server.add_database("offline").run(&format!("{ORDERS}; SELECT snowflake_adopt('orders')"));
    let mut db = server.connect();
    db.run(ORDERS);
    let (before, contents) = (schema(&server), db.run(CONTENTS));

    db.run("BEGIN READ ONLY");
    let all = steps(&mut db);
    db.run("COMMIT");
    assert_mentions(
        &db.notices(),
        &["public.orders.id will move to the end of the row", "must be prepared again"],
    );
    assert_eq!(schema(&server), before);

    // Another session's settings change nothing in the steps.
    let mut runner = server.connect();
    runner.run("SET search_path = ''; SET TimeZone = 'Asia/Tokyo'; SET quote_all_identifiers = on");
    for (done, step) in all.iter().enumerate() {
        assert_eq!(steps(&mut db), all[done..]);
        runner.run(step);
    }
    assert_mentions(&runner.notices(), &[r#""orders": 100 % of"#]);
    assert_eq!(steps(&mut db), [""; 0]);
    assert_same_lines(&unordered(&server, "postgres"), &unordered(&server, "offline"));
    db.expect(CONTENTS, &contents);
    db.holds("true; INSERT INTO orders DEFAULT VALUES RETURNING id > 2 ^ 53");
    db.expect("SELECT count(*) FROM pg_attribute WHERE attname ~ '_sf'", "0");
    db.expect("SELECT count(*) FROM pg_stats WHERE (tablename, attname) = ('orders', 'id')", "1");
}

#[test]
fn nothing_runs_after_a_failed_step_and_it_can_be_abandoned() {
    let server = new_server("");
    let mut db = server.connect();
    db.run(ORDERS);
    let (before, contents, all) = (schema(&server), db.run(CONTENTS), steps(&mut db));
    let failing = [
        0,
        position(&all, "fill the"),
        position(&all, "make way"),
        position(&all, "CONCURRENTLY"),
        all.len() - 2,
    ];
    for failed in failing {
        run_all(&mut db, &all[..failed]);
        let reached = schema(&server);
        for step in &all[failed + 1..] {
            if step.starts_with("DO") {
                db.fails(step, "55000", "an earlier step is not done");
            } else {
                let _ = db.try_text(step);
            }
        }
        assert_eq!(schema(&server), reached, "{}", all[failed]);
        if failed > 0 {
            db.fails(
                "SELECT snowflake_adopt('orders')",
                "55000",
                "in the middle of an online adoption",
            );
        }
        let abandon = rows(&mut db, "snowflake_abandon_adoption('orders')");
        run_all(&mut db, &abandon);
        assert_eq!(schema(&server), before);
    }
    db.expect(CONTENTS, &contents);

    // The originals and their copies act together on a change of key.
    run_all(&mut db, &all[..all.len() - 1]);
    db.run("UPDATE orders SET id = 6000 WHERE id = 5000; DELETE FROM orders WHERE id = 4999");
    db.holds("parent IS NULL FROM orders WHERE id = 6000");
    db.run(r#"BEGIN; SET CONSTRAINTS pair DEFERRED; INSERT INTO "Order's $step$ lines" VALUES ('id', 7000);
              INSERT INTO orders (id) VALUES (7000); COMMIT; UPDATE orders SET id = 7001 WHERE id = 7000"#);
    db.expect(r#"SELECT max("Order") FROM "Order's $step$ lines""#, "7001");

    // A copy that the user makes of a table has the shadows' names, but is no part of the adoption.
    db.run("CREATE TABLE backup AS TABLE orders; CREATE TABLE alike (LIKE orders INCLUDING CONSTRAINTS)");
    assert_eq!(steps(&mut db), all[all.len() - 1..]);

    // A swap that was written before an index was made would lose that index.
    db.run("CREATE INDEX late ON orders (parent)");
    db.fails(all.last().unwrap(), "55000", "the tables have changed");
    assert_eq!(steps(&mut db).len(), 2);
    db.run("DROP INDEX partial");
    db.fails("SELECT snowflake_adopt_online('orders')", "55000", "snowflake_abandon_adoption");
    db.run("ALTER TABLE orders RENAME TO renamed");
    let abandon = rows(&mut db, "snowflake_abandon_adoption('renamed')");
    run_all(&mut db, &abandon);
    db.expect("SELECT count(*) FROM pg_attribute WHERE attrelid IN ('backup'::regclass, 'alike'::regclass) AND attname ~ '_sf'", "4");
    db.run("DROP TABLE backup, alike");
    assert!(!schema(&server).contains("_sf"));
}

#[test]
fn it_survives_a_cancel_and_a_crash_and_waits_without_blocking() {
    // If a step blocks where it should not, this fails the test and does not hang it.
    let server = new_server("statement_timeout = 60s");
    let (mut db, mut holder, mut app) = (server.connect(), server.connect(), server.connect());
    db.run(ORDERS);
    let (contents, all) = (db.run(CONTENTS), steps(&mut db));
    let (fill, build) = (
        position(&all, "fill the shadow columns of public.orders"),
        position(&all, "CONCURRENTLY"),
    );
    let pid = db.int("SELECT pg_backend_pid()");
    let waits_on = |db: &mut Db, event: &str| {
        let waiting = format!(
            "SELECT count(*) FROM pg_stat_activity WHERE (pid, wait_event) = ({pid}, '{event}')"
        );
        wait_until(event, || db.int(&waiting) == 1);
    };
    let cancel = format!("SELECT pg_cancel_backend({pid})");

    // The backfill passes a locked row by, and holds no other row while it waits for it.
    run_all(&mut db, &all[..fill]);
    holder.run("BEGIN; SELECT FROM orders WHERE id = 4999 FOR UPDATE");
    thread::scope(|scope| {
        scope.spawn(|| db.fails(&all[fill], "57014", "canceling"));
        waits_on(&mut app, "PgSleep");
        app.run("SELECT FROM orders WHERE id <> 4999 FOR UPDATE");
        app.run(&cancel);
    });
    holder.run("COMMIT");

    // A cancelled build leaves an invalid index.
    run_all(&mut db, &all[..build]);
    holder.run("BEGIN; LOCK orders IN ROW EXCLUSIVE MODE");
    thread::scope(|scope| {
        scope.spawn(|| db.fails(&all[build], "57014", "canceling"));
        waits_on(&mut app, "virtualxid");
        app.run(&cancel);
    });
    holder.run("COMMIT");
    assert_eq!(steps(&mut db), all[build - 1..]);
    run_all(&mut db, &all[build - 1..all.len() - 1]);

    // The swap lets others past while a long transaction is open, and sees what that one did.
    holder.run("BEGIN; SELECT FROM orders");
    thread::scope(|scope| {
        scope.spawn(|| db.fails(all.last().unwrap(), "55000", "the tables have changed"));
        waits_on(&mut app, "PgSleep");
        app.expect(CONTENTS, &contents);
        holder.run("CREATE INDEX late ON orders (parent); COMMIT");
    });
    assert_mentions(&db.notices(), &["will keep trying"]);

    server.kill_backend();
    let (mut db, mut holder) = (server.connect(), server.connect());
    holder.run("BEGIN; SELECT nextval('orders_id_seq')");
    // This transaction holds only the sequence, so all but the swap get past it.
    thread::scope(|scope| {
        scope.spawn(|| {
            server.psql(
                "postgres",
                "SELECT snowflake_adopt_online('orders', reorder => true) \\gexec",
            )
        });
        let resting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%''swap''%'";
        wait_until("the swap rests", || db.int(resting) == 1);
        holder.run("COMMIT");
    });
    db.expect(CONTENTS, &contents);
    db.holds(
        "to_regclass('late') IS NOT NULL AND NOT EXISTS (SELECT FROM snowflake_adopt('orders'))",
    );
}

#[test]
fn no_write_is_lost_and_an_owner_needs_no_other_privilege() {
    let server = new_server("");
    let mut owner = server.connect_as("owner");
    server.connect().run("GRANT CREATE ON SCHEMA public TO owner");
    owner.run(
        "CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, updates int DEFAULT 0);
         CREATE TABLE lines (order_id int NOT NULL REFERENCES orders, asked bigint);
         INSERT INTO orders SELECT FROM generate_series(1, 20000);
         INSERT INTO lines SELECT id, id FROM orders;
         CREATE FUNCTION count_update() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.updates := OLD.updates + 1; RETURN NEW; END';
         CREATE TRIGGER counted BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION count_update();
         ALTER TABLE orders ENABLE ALWAYS TRIGGER counted",
    );
    let writes = [
        "WITH new AS (INSERT INTO orders DEFAULT VALUES RETURNING id) INSERT INTO lines (order_id, asked) SELECT id, id FROM new",
        "INSERT INTO lines (order_id, asked) VALUES ({n}, {n}); UPDATE lines SET order_id = {n} + 1, asked = {n} + 1 WHERE asked = {n}",
        "SELECT FROM orders WHERE id = {n}; UPDATE orders SET updates = 0 WHERE id = {n}",
    ];
    let all = steps(&mut owner);
    let (stop, counts) = (AtomicBool::new(false), writes.map(|_| AtomicI64::new(0)));
    thread::scope(|scope| {
        for (write, count) in writes.iter().zip(&counts) {
            let (mut db, stop) = (server.connect(), &stop);
            scope.spawn(move || {
                while !stop.load(SeqCst) {
                    let n = 1 + count.fetch_add(1, SeqCst) * 37 % 19_999;
                    db.run(&write.replace("{n}", &n.to_string()));
                    thread::sleep(std::time::Duration::from_millis(10));
                }
            });
        }
        let outcome = all.iter().try_for_each(|step| owner.try_text(step).map(drop));
        stop.store(true, SeqCst);
        outcome.unwrap();
    });
    let [orders, lines, updates] = counts.map(AtomicI64::into_inner);
    assert!(orders > 0 && lines > 0 && updates > 0);
    owner.expect(
        "SELECT count(*) - 20000, sum(updates) FROM orders",
        &format!("{orders}|{updates}"),
    );
    owner.expect(
        "SELECT count(*) - 20000 FROM lines WHERE order_id = asked",
        &(orders + lines).to_string(),
    );
    owner.expect("SELECT tgenabled FROM pg_trigger WHERE NOT tgisinternal", "A");
    owner.holds("true; INSERT INTO orders DEFAULT VALUES RETURNING id > 2 ^ 53");
}

#[test]
fn the_rest_is_refused_before_the_first_step() {
    let server = new_server("");
    let mut db = server.connect();
    let start = format!("{FRESH}; CREATE TABLE orders (id serial PRIMARY KEY, n int)");
    for (obstacle, state, words) in [
        ("CREATE TABLE heir () INHERITS (orders)", "0A000", "s.heir is not an ordinary table"),
        (
            "CREATE TABLE r (id bigint REFERENCES orders) PARTITION BY HASH (id)",
            "0A000",
            "s.r is not an ordinary table",
        ),
        (
            "CREATE TABLE r (id int REFERENCES orders GENERATED ALWAYS AS (1) STORED)",
            "0A000",
            "is generated",
        ),
        ("CREATE STATISTICS pairs ON id, n FROM orders", "2BP01", "statistics object s.pairs"),
        ("ALTER TABLE orders ADD UNIQUE (id, n) DEFERRABLE", "0A000", "deferrable"),
        ("ALTER TABLE orders ADD EXCLUDE (id WITH =)", "0A000", "exclusion"),
        (
            "ALTER TABLE orders ADD UNIQUE (n) INCLUDE (id); CREATE TABLE r (n int REFERENCES orders (n))",
            "2BP01",
            "needs index",
        ),
        ("CREATE INDEX i ON orders (chr(id))", "42883", "index s.i would not work on bigint"),
        ("ALTER TABLE orders ADD CHECK (n > 0) NOT VALID", "55000", "is not validated"),
        ("CREATE RULE r AS ON UPDATE TO orders DO INSTEAD NOTHING", "0A000", "rule r"),
        ("CREATE PUBLICATION p FOR TABLES IN SCHEMA s", "0A000", "publication p"),
        (
            "CREATE TRIGGER é BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
            "55000",
            "would fire after",
        ),
    ] {
        db.run(&format!("{start}; {obstacle}"));
        db.fails("SELECT snowflake_adopt_online('orders')", state, words);
    }

    // The original of a foreign key acts before its copy, even if its triggers' OIDs sort last.
    db.run(&format!(
        "{start}; ALTER TABLE orders ALTER id TYPE bigint; INSERT INTO orders VALUES (1), (2);
         CREATE TABLE r (id int DEFAULT 1 REFERENCES orders ON DELETE SET DEFAULT); INSERT INTO r VALUES (2)"
    ));
    let renames = db.run(
        "SELECT format('ALTER TRIGGER %I ON orders RENAME TO %I;', tgname, replace(tgname, '_a_', '_a_9'))
         FROM pg_trigger WHERE tgrelid = 'orders'::regclass",
    );
    db.run(&renames);
    let all = steps(&mut db);
    run_all(&mut db, &all[..all.len() - 1]);
    db.expect("DELETE FROM orders WHERE id = 2; SELECT id FROM r", "1");

    // A key that is wide already needs shadows only in what references it.
    db.run(&format!("{start}; ALTER TABLE orders ALTER id TYPE bigint"));
    assert_eq!(steps(&mut db).len(), 1);
    db.run("CREATE TABLE r (id int REFERENCES orders)");
    let all = rows(&mut db, "snowflake_adopt_online('orders', layout => 'js53', reorder => true)");
    run_all(&mut db, &all);
    db.holds("true; INSERT INTO orders DEFAULT VALUES; INSERT INTO r SELECT id FROM orders RETURNING id BETWEEN 2 ^ 32 AND 2 ^ 53");
}
