//! Backdated IDs stay unique through savepoints, and beside other transactions and the generator.

use std::thread;

use harness::*;

use super::backdate::{DATE, TABLE, import, per_tick};
use crate::partition::server_at;

#[test]
fn a_row_that_fails_in_a_savepoint_stops_no_other() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(&format!(
        "{TABLE};
         DO $$ BEGIN FOR n IN 0..599 LOOP BEGIN
             INSERT INTO t VALUES (snowflake_backdate('t', {DATE}));
             PERFORM 1 / (n % 2);
         EXCEPTION WHEN division_by_zero THEN END; END LOOP; END $$"
    ));
    assert_eq!(per_tick(&mut db, "t"), "0:128 1:128 2:44");
}

#[test]
fn a_rollback_to_a_savepoint_frees_no_id() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(TABLE);
    let times = format!(
        "SELECT {DATE} FROM generate_series(1, 300)
         UNION ALL SELECT {DATE} - n * interval '1 s' FROM generate_series(1, 3000) AS n"
    );
    let draw = format!("SELECT snowflake_backdate('t', ts) FROM ({times}) AS times (ts)");
    // The first call of all is undone too, and the second round must not see the first round's IDs.
    for _ in 0..2 {
        let mut ids = db.run(&format!("BEGIN; SAVEPOINT outermost; {draw}"));
        for step in [
            "ROLLBACK TO outermost; SAVEPOINT inner_one",
            "RELEASE inner_one",
            "ROLLBACK TO outermost; RELEASE outermost",
        ] {
            ids = ids + "\n" + &db.run(&format!("{step}; {draw}"));
        }
        db.run(&format!("INSERT INTO t SELECT unnest('{{{}}}'::bigint[])", ids.replace('\n', ",")));
        let equal = format!("t WHERE id >= snowflake_min_id({DATE}, 'js53')");
        assert_eq!(per_tick(&mut db, &equal), "0:256 1:256 2:256 3:256 4:176");
        db.expect("SELECT count(DISTINCT snowflake_timestamp(id, 'js53')) FROM t", "3005");
        db.run("ROLLBACK");
    }
}

#[test]
fn clearing_the_session_frees_no_id() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(TABLE);
    let draw = format!("SELECT snowflake_backdate('t', {DATE})");
    for (begin, clear) in [
        ("BEGIN; SAVEPOINT s", "ROLLBACK TO s; DEALLOCATE ALL".to_string()),
        (
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SAVEPOINT s",
            "ROLLBACK TO s; DEALLOCATE ALL".into(),
        ),
        ("BEGIN; SAVEPOINT s", format!("{draw}; ROLLBACK TO s; RESET ALL; DEALLOCATE ALL")),
        ("BEGIN", "DISCARD TEMP".into()),
    ] {
        let held = db.int(&format!("{begin}; {draw}"));
        db.run(&clear);
        if is_plain_edition() {
            db.fails(&draw, "55000", "has erased the record");
        } else {
            assert!(db.int(&draw) > held, "{clear}");
        }
        db.run("ROLLBACK");
    }
    // Nothing is lost between transactions, nor by DEALLOCATE without a savepoint.
    db.run("DISCARD ALL");
    let held = db.int(&format!("BEGIN; {draw}"));
    assert!(db.int(&format!("DEALLOCATE ALL; {draw}")) > held);
}

#[test]
fn a_rollback_to_a_savepoint_lets_no_other_import_in() {
    let server = Server::new("");
    let (mut first, mut second) = (server.connect(), server.connect());
    first.run(TABLE);
    first.run(&format!("BEGIN; SAVEPOINT start; {}; ROLLBACK TO start", import(1)));
    let words = if is_plain_edition() { "may still store its IDs" } else { "lock timeout" };
    second.fails(&format!("SET lock_timeout = '50ms'; {}", import(1)), "55P03", words);
    second.run(&format!(
        "CREATE TABLE other (LIKE t INCLUDING ALL); SELECT snowflake_backdate('other', {DATE})"
    ));
    first.run(&format!("{}; COMMIT", import(1)));
    second.run(&import(1));
}

#[test]
fn concurrent_imports_take_turns() {
    let server = Server::new("");
    let [mut first, mut second, mut app] = [(); 3].map(|()| server.connect());
    first.run(&format!("{TABLE}; CREATE TABLE other (LIKE t INCLUDING ALL)"));
    first.run(&format!("BEGIN; {}", import(100)));
    thread::scope(|scope| {
        scope.spawn(|| second.run(&format!("{} ON CONFLICT DO NOTHING", import(100))));
        wait_until("it waits", || app.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1);
        app.run(&format!(
            "INSERT INTO t DEFAULT VALUES; SELECT snowflake_backdate('other', {DATE})"
        ));
        first.run("COMMIT");
    });
    app.expect("SELECT count(*) FROM t", "201");
}

/// Each import begins before another commits, and then finds the first IDs of the tick taken.
#[test]
fn an_old_snapshot_hides_no_id() {
    let server = Server::new("autovacuum = off");
    let [mut db, mut other] = [(); 2].map(|()| server.connect());
    db.run(TABLE);
    for level in ["REPEATABLE READ", "SERIALIZABLE"] {
        let begin = format!("BEGIN ISOLATION LEVEL {level}; SELECT 1");
        db.run("TRUNCATE t");
        db.run(&format!("{begin}; {}", import(100)));
        // Once it has its turn, commits elsewhere do not matter.
        other.run("INSERT INTO t DEFAULT VALUES");
        db.run(&format!("{}; COMMIT", import(100)));

        // The other import has not begun at the snapshot, or is running by then.
        for (before, after) in
            [("BEGIN".into(), import(10)), (format!("BEGIN; {}", import(10)), String::new())]
        {
            other.run(&before);
            server.connect().run("SELECT pg_current_xact_id()");
            db.run(&begin);
            other.run(&format!("{after}; COMMIT"));
            if is_plain_edition() {
                db.fails(&import(20), "40001", "READ COMMITTED");
                db.run("ROLLBACK");
                db.run(&begin);
            }
            db.run(&format!("{}; COMMIT", import(20)));
        }
        assert_eq!(
            per_tick(&mut db, &format!("t WHERE id < snowflake_min_id({DATE} + '1 s', 'js53')")),
            "0:256 1:4"
        );
    }
}

#[test]
fn it_takes_no_id_that_this_transaction_has_drawn_and_not_stored() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    db.run(TABLE);
    for undo in ["", "ROLLBACK TO start"] {
        let drawn = db.int("BEGIN; SAVEPOINT start; SELECT snowflake_nextval('js53')");
        db.run(undo);
        server.freeze_clock(if undo.is_empty() {
            "2040-01-10 12:00:10"
        } else {
            "2040-01-10 12:00:20"
        });
        db.holds(&format!(
            "snowflake_backdate('t', snowflake_timestamp({drawn}, 'js53')) > {drawn}"
        ));
        db.run("COMMIT");
    }
}

#[test]
fn it_takes_no_id_of_the_generator() {
    let server = server_at("2040-01-10 12:00:00");
    let (mut db, mut writer) = (server.connect(), server.connect());
    let backdated = |time: &str| {
        format!(
            "INSERT INTO t SELECT snowflake_backdate('t', '2040-01-10 {time}') FROM generate_series(1, 300)"
        )
    };
    let ordinary = "INSERT INTO t SELECT FROM generate_series(1, 300)";
    db.run(&format!("{TABLE}; SET lock_timeout = '5s'"));

    // The generator is still in this tick, and then the tick before it runs over into it.
    for time in ["12:00:00", "11:59:59.999"] {
        db.run(&backdated(time));
        writer.run(ordinary);
    }
    // The generator has not been here, and comes here when the clock steps back.
    server.freeze_clock("2040-01-10 12:10:00");
    db.run(&backdated("12:09:00"));
    server.freeze_clock("2040-01-10 12:09:00");
    writer.run(ordinary);

    // An open transaction has drawn in this tick.
    server.freeze_clock("2040-01-10 13:00:00");
    writer.run(&format!("BEGIN; {ordinary}"));
    server.freeze_clock("2040-01-10 13:00:05");
    db.run(&backdated("13:00:00"));
    server.freeze_clock("2040-01-10 14:00:00");
    db.fails(&backdated("13:00:00"), "55006", "still open");
    db.run(&backdated("12:59:59"));
    writer.run("COMMIT");
    db.run(&backdated("13:00:00"));
    db.expect("SELECT count(*) FROM t", "3000");
}
