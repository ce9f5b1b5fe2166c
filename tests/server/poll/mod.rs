//! `snowflake_poll` and `snowflake_touch`.

mod library;
pub mod promise;
pub mod stamped;
pub mod surroundings;

use std::thread::{self, JoinHandle};

use harness::*;

const PAGE: &str = "docs/guides/polling.md";
const OUTBOX: &str =
    "CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int)";

fn insert(n: i32) -> String {
    format!("INSERT INTO outbox (n) VALUES ({n}) RETURNING id")
}

type Reading = JoinHandle<Result<String, postgres::Error>>;

/// Starts a call with a long wait, and returns once it has found nothing and sleeps.
fn start_waiting(server: &Server, after: i64) -> (i64, Reading) {
    start_reading(server, waiting_after(after))
}

fn waiting_after(after: i64) -> String {
    format!("SELECT n FROM snowflake_poll(NULL::outbox, {after}, wait => '1 day')")
}

fn has_extension(db: &mut Db) -> bool {
    db.run("SELECT prolang = 13 FROM pg_proc WHERE proname = 'snowflake_poll'") == "t"
}

/// The rows that ended a statement's wait. The plain-SQL edition leaves them to the next call.
#[track_caller]
fn delivered(db: &mut Db, sql: &str, reading: Reading) -> String {
    let rows = reading.join().unwrap().unwrap();
    if has_extension(db) {
        return rows;
    }
    assert_eq!(rows, "");
    db.run(&sql.replace("1 day", "0"))
}

/// The same for any statement. Returns its process, too.
fn start_reading(server: &Server, sql: String) -> (i64, Reading) {
    let (mut reader, mut db) = (server.connect(), server.connect());
    let pid = reader.int("SET statement_timeout = '60 s'; SELECT pg_backend_pid()");
    let reading = thread::spawn(move || reader.try_text(&sql));
    let sleeps = format!(
        "SELECT wait_event_type IN ('Extension', 'Timeout') FROM pg_stat_activity WHERE pid = {pid}"
    );
    wait_until("the reader sleeps", || {
        assert!(!reading.is_finished(), "the reader did not wait");
        db.run(&sleeps) == "t"
    });
    (pid, reading)
}

#[test]
fn the_extension_keeps_the_promise() {
    let server = Server::new(promise::CONF);
    promise::CASES.iter().for_each(|case| promise::run(&server, *case));
}

#[test]
fn the_extension_follows_stamped_columns_and_tenants() {
    let server = Server::new(promise::CONF);
    stamped::CASES.iter().for_each(|case| promise::run(&server, *case));
}

#[test]
fn the_extension_loses_no_row_to_its_surroundings() {
    let server = Server::new(promise::CONF);
    surroundings::CASES.iter().for_each(|case| promise::run(&server, *case));
}
