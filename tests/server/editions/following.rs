//! `snowflake_poll` in the plain-SQL edition, whose watermark is made of advisory locks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use harness::*;

use super::Edition;
use crate::poll::{promise, stamped, surroundings};

const ALL: &str = "SELECT string_agg(n::text, ' ') FROM snowflake_poll(NULL::outbox)";
const LOCKS: &str = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'";

#[test]
fn it_keeps_the_extensions_promise() {
    let server = Edition::PlainSql.server(Setup::new(promise::CONF));
    promise::CASES.iter().for_each(|case| promise::run(&server, *case));
}

#[test]
fn it_follows_stamped_columns_and_tenants() {
    let server = Edition::PlainSql.server(Setup::new(promise::CONF));
    stamped::CASES.iter().for_each(|case| promise::run(&server, *case));
}

#[test]
fn it_loses_no_row_to_its_surroundings() {
    let server = Edition::PlainSql.server(Setup::new(promise::CONF));
    surroundings::CASES.iter().for_each(|case| promise::run(&server, *case));
}

#[test]
fn what_a_session_remembers_lapses_when_the_table_changes() {
    let server = Edition::PlainSql.server(Setup::new("track_functions = pl"));
    let mut db = server.connect();
    db.run(
        "CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int);
         CREATE TRIGGER touch BEFORE UPDATE ON outbox FOR EACH ROW EXECUTE FUNCTION snowflake_touch('id')",
    );
    let calls =
        |name| format!("SELECT pg_stat_get_xact_function_calls('snowflake_id.{name}'::regproc)");
    db.expect(&format!("BEGIN; {ALL}; {ALL}; {ALL}; {}", calls("poll_source")), "1");
    db.run("ALTER TABLE outbox RENAME id TO key");
    db.expect(
        &format!("{ALL}; ALTER TABLE outbox RENAME key TO id; {ALL}; {}; {ALL}", insert(1)),
        "",
    );
    let update = "UPDATE outbox SET n = 2";
    db.run(update);
    db.expect(&format!("{update}; {}", calls("touch_target")), "1");
    db.run(&format!(
        "{update}; ALTER TABLE outbox ALTER id SET DEFAULT snowflake_nextval('js53'); {update}"
    ));
    db.holds("id < 2 ^ 53 FROM outbox");
    db.run(&format!("{ALL}; COMMIT; DELETE FROM outbox; {ALL}"));
    db.fails(&format!("ALTER TABLE outbox ALTER id DROP DEFAULT; {ALL}"), "55000", "does not tell");
}

#[test]
fn a_trigger_notices_a_change_between_two_rows_of_one_statement() {
    let server = Edition::PlainSql.server(Setup::new(""));
    let mut db = server.connect();
    db.run(
        "CREATE TABLE outbox (id bigint DEFAULT snowflake_nextval(), n int);
         CREATE TRIGGER touch BEFORE INSERT ON outbox FOR EACH ROW EXECUTE FUNCTION snowflake_touch('id')",
    );
    let around =
        |change| format!("DO $$ BEGIN {0}; {0}; {change}; {1}; END $$", insert(1), insert(2));
    for counts in ["on", "off"] {
        db.run(&format!("SET track_counts = {counts}"));
        db.fails(&around("ALTER TABLE outbox RENAME id TO key"), "42703", "no such column");
        db.run(&format!(
            "BEGIN; {}",
            around("ALTER TABLE outbox ALTER id SET DEFAULT snowflake_nextval('js53')")
        ));
        db.expect("SELECT n FROM outbox WHERE id < 2 ^ 53; ROLLBACK", "2");
    }
}

#[test]
fn its_locks_follow_the_transaction() {
    let mut server = Edition::PlainSql.server(Setup::new(promise::CONF).clock(0.0));
    let cases: [fn(&Server); 5] = [
        a_transaction_takes_one_lock,
        a_rollback_to_a_savepoint_lets_no_id_go,
        other_advisory_locks_hold_nothing_back,
        a_new_node_number_does_not_pass_an_open_row,
        a_reader_misses_no_row_of_many_writers,
    ];
    cases.into_iter().for_each(|case| promise::run(&server, case));

    let mut db = server.connect();
    db.run("CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int)");
    db.fails(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {ALL}"), "55000", "READ COMMITTED");
    db.run("ROLLBACK");
    db.run(&format!("BEGIN; {}; PREPARE TRANSACTION 'late'", insert(1)));
    server.kill();
    server.start();
    let mut db = server.connect();
    db.run(&insert(2));
    db.expect(&format!("BEGIN READ ONLY; {ALL}; COMMIT"), "");
    server.set_clock(HOUR);
    db.expect(
        "SELECT code, object FROM snowflake_health()",
        "watermark_held|a prepared transaction",
    );
    db.run("COMMIT PREPARED 'late'");
    db.expect(ALL, "1 2");
}

fn insert(n: i32) -> String {
    format!("INSERT INTO outbox (n) VALUES ({n})")
}

fn a_transaction_takes_one_lock(server: &Server) {
    let mut db = server.connect();
    db.run(
        "CREATE FUNCTION pinned() RETURNS bigint LANGUAGE plpgsql SET search_path = public
         AS $$ BEGIN RETURN snowflake_nextval(); EXCEPTION WHEN division_by_zero THEN END $$",
    );
    db.run("BEGIN; SELECT pinned(), pg_sleep(0.002) FROM generate_series(1, 20)");
    db.run("INSERT INTO outbox (n) SELECT generate_series(1, 10000)");
    db.expect(LOCKS, "1");
    db.run("COMMIT");
    db.expect(LOCKS, "0");
}

fn a_rollback_to_a_savepoint_lets_no_id_go(server: &Server) {
    let (mut db, mut late) = (server.connect(), server.connect());
    late.run(&format!("BEGIN; SAVEPOINT s; {}; ROLLBACK TO s", insert(0)));
    db.run(&insert(1));
    // The ID that it drew may still be stored.
    db.expect(ALL, "");
    late.run(&format!("{}; RELEASE s; SAVEPOINT s; {}; ROLLBACK TO s", insert(2), insert(0)));
    db.run(&insert(3));
    db.expect(ALL, "");
    late.run("COMMIT");
    db.expect(ALL, "1 2 3");
}

fn other_advisory_locks_hold_nothing_back(server: &Server) {
    let (mut db, mut other) = (server.connect(), server.connect());
    other.run(
        "SELECT pg_advisory_lock_shared(1, 2), pg_advisory_lock_shared(1397114880::bigint << 32),
                pg_advisory_lock(1397114880, 1)",
    );
    db.run(&insert(1));
    db.expect(ALL, "1");
    other.run("SELECT pg_advisory_unlock_all()");
}

/// With the clock behind, only the changes of number open new ticks.
fn a_new_node_number_does_not_pass_an_open_row(server: &Server) {
    let (mut db, mut late) = (server.connect(), server.connect());
    server.set_clock(-HOUR);
    for node in [9, 2] {
        late.run(&format!("BEGIN; {}", insert(1)));
        db.run(&format!("SELECT snowflake_set_node_id({node}); {}", insert(2)));
        db.expect(ALL, "");
        late.run("COMMIT");
        db.expect(ALL, "1 2");
        db.run("TRUNCATE outbox");
    }
    server.set_clock(0.0);
}

fn a_reader_misses_no_row_of_many_writers(server: &Server) {
    let (mut db, mut read, mut place) = (server.connect(), Vec::new(), "-1".to_string());
    let mut poll = |db: &mut Db| {
        let batch =
            db.run(&format!("SELECT id FROM snowflake_poll(NULL::outbox, {place}, 100000)"));
        read.extend(batch.lines().map(String::from));
        place = read.last().unwrap_or(&place).clone();
    };
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        for seed in 0..4 {
            let (mut db, mut rng, stop) = (server.connect(), fastrand::Rng::with_seed(seed), &stop);
            scope.spawn(move || {
                while !stop.load(Ordering::Relaxed) {
                    let end = if rng.u8(..8) == 0 { "ROLLBACK" } else { "COMMIT" };
                    let pause = f64::from(rng.u8(..8) >> rng.u8(..4)) / 1000.0;
                    db.run(&format!("BEGIN; {}; SELECT pg_sleep({pause}); {end}", insert(1)));
                }
            });
        }
        wait_until("enough rows", || {
            (0..20).for_each(|_| poll(&mut db));
            db.int("SELECT count(*) FROM outbox") >= 1000
        });
        stop.store(true, Ordering::Relaxed);
    });
    poll(&mut db);
    assert!(read.join("\n") == db.run("SELECT id FROM outbox ORDER BY id"), "a row was missed");
}
