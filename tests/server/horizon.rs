//! The horizon's file and sequence: lost, unwritable, replaced, moved by hand.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use harness::*;

use crate::Seen;

const FILE: &str = "data/snowflake_id.horizon";
const NEXT: &str = "SELECT snowflake_nextval()";

#[test]
fn without_a_sound_file_the_databases_serve() {
    let (mut server, mut seen) = (Server::with_clock(""), Seen::default());
    let mut db = server.connect();
    seen.draw(&mut db);
    let mut copy = server.restore("copy", &server.dump("postgres"));
    seen.draw(&mut copy);
    assert_eq!(db.notices() + &copy.notices(), "", "a new server warns of nothing");
    seen.draw(&mut db);
    server.set_clock(-HOUR);
    let path = server.dir().join(FILE);
    type Harm = fn(&mut Vec<u8>);
    let harms: [(Harm, &str); 5] = [
        (|_| {}, "was missing"),
        (Vec::clear, "was damaged"),
        (|bytes| bytes.truncate(20), "was damaged"),
        (|bytes| bytes[12] ^= 0x40, "was damaged"),
        (|bytes| bytes.push(0), "was damaged"),
    ];
    for (harm, warning) in harms {
        server.stop();
        let mut bytes = fs::read(&path).unwrap();
        harm(&mut bytes);
        server.write(FILE, bytes);
        if warning == "was missing" {
            fs::remove_file(&path).unwrap();
        }
        server.start();
        let mut db = server.connect();
        seen.draw(&mut db);
        assert_eq!(db.notices().matches(warning).count(), 1);
    }
    server.restart();
    let mut db = server.connect();
    seen.draw(&mut db);
    assert_eq!(db.notices(), "", "the file is sound again");
}

#[test]
fn generation_stops_while_the_file_cannot_be_written() {
    let (mut server, mut seen) = (Server::with_clock(""), Seen::default());
    let (mut db, path) = (server.connect(), server.dir().join(FILE));
    seen.draw(&mut db);

    fs::set_permissions(&path, Permissions::from_mode(0o400)).unwrap();
    server.set_clock(60.0);
    db.fails(NEXT, "58030", "Permission denied");
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    seen.draw(&mut db);

    fs::remove_file(&path).unwrap();
    symlink("/dev/full", &path).unwrap();
    server.set_clock(120.0);
    db.fails(NEXT, "53100", "No space left");
    server.connect().fails(NEXT, "53100", "resumes by itself");
    fs::remove_file(&path).unwrap();
    seen.draw(&mut db);

    // A file that can't be read may say anything, so it is not passed over.
    fs::set_permissions(&path, Permissions::from_mode(0o000)).unwrap();
    server.restart();
    server.connect().fails(NEXT, "58030", "could not read");
}

#[test]
fn new_connections_do_not_push_time_forward() {
    let server = Server::new("");
    server.add_database("other");
    for database in ["postgres", "other"].repeat(10) {
        server
            .connect_to(database)
            .holds("snowflake_timestamp(snowflake_nextval()) <= clock_timestamp()");
    }
}

#[test]
fn the_extension_is_dropped_and_created_under_open_connections() {
    let (server, mut seen) = (Server::frozen_at("2040-01-01 00:00:00", ""), Seen::default());
    let (mut admin, mut db) = (server.connect(), server.connect());
    seen.draw(&mut db);
    for redo in ["", "BEGIN; CREATE EXTENSION snowflake_id; SELECT snowflake_nextval(); ROLLBACK"] {
        admin.run("DROP EXTENSION snowflake_id");
        db.fails(NEXT, "42883", "");
        admin.run(redo);
        admin.run("CREATE EXTENSION snowflake_id");
        // The new sequence must cover the very first ID, though the clock has not moved.
        seen.draw(&mut db);
        db.holds("horizon >= snowflake_timestamp(last_id) FROM snowflake_status");
        seen.draw(&mut admin);
    }
}

/// A connection looks for the horizon in the buffer where it last saw it. From PostgreSQL 17 on, a
/// page can be evicted by hand, which leaves its old content there.
#[test]
fn a_horizon_that_is_set_after_its_page_left_the_buffers_is_noticed() {
    let server = Server::frozen_at("2040-01-01 00:00:00", "shared_buffers = 1MB");
    let (mut db, mut other) = (server.connect(), server.connect());
    other.run("CREATE EXTENSION pg_buffercache; CREATE TABLE filler (n int)");
    let buffers =
        "FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('snowflake_id.horizon')";
    let evict = match other.int("SHOW server_version_num") {
        170_000.. => format!("SELECT pg_buffercache_evict(bufferid) {buffers}"),
        _ => "INSERT INTO filler SELECT generate_series(1, 100000)".into(),
    };
    for minute in 1..=3 {
        db.draw("snowflake_nextval()", 2);
        wait_until("the page is gone", || {
            other.run(&evict);
            other.int(&format!("SELECT count(*) {buffers}")) == 0
        });
        let time = format!("timestamptz '2040-01-01 00:0{minute}:00Z'");
        other.run(&format!(
            "SELECT setval('snowflake_id.horizon', extract(epoch FROM {time})::bigint * 1000)"
        ));
        db.holds(&format!("snowflake_timestamp(snowflake_nextval()) > {time}"));
    }
}

#[test]
fn a_horizon_is_found_in_another_tablespace_and_in_each_new_file() {
    let server = Server::frozen_at("2040-01-01 00:00:00", "allow_in_place_tablespaces = on");
    server.connect().run("CREATE TABLESPACE elsewhere LOCATION ''");
    server.connect().run("CREATE DATABASE moved TABLESPACE elsewhere");
    let (mut db, mut other) = (server.connect_to("moved"), server.connect_to("moved"));
    other.run("CREATE EXTENSION IF NOT EXISTS snowflake_id");
    for minute in 1..=3 {
        db.draw("snowflake_nextval()", 2);
        let time = format!("timestamptz '2040-01-01 00:0{minute}:00Z'");
        let millis = other.int(&format!("SELECT extract(epoch FROM {time})::bigint * 1000"));
        other.run(&format!("ALTER SEQUENCE snowflake_id.horizon RESTART {millis}"));
        db.holds(&format!("snowflake_timestamp(snowflake_nextval()) > {time}"));
    }
}

#[test]
fn a_renamed_schema_is_an_error_and_not_a_gap() {
    let server = Server::new("");
    server.connect().run("ALTER SCHEMA snowflake_id RENAME TO elsewhere");
    server.connect().fails(NEXT, "55000", "names back");
}

#[test]
fn advance_is_lasting_and_reaches_cached_ranges() {
    let mut server = Server::new("");
    let (mut db, mut cached) = (server.connect(), server.connect());
    server.add_database("other");
    cached.run("SET snowflake_id.cache_size = 1000");
    for days in [1, 400] {
        cached.draw("snowflake_nextval()", 20);
        let id = db.int(&format!("SELECT snowflake_make(now() + '{days} days', 1023, 4095)"));
        db.run(&format!("BEGIN; SELECT snowflake_advance({id}); ROLLBACK"));
        assert!(db.notices().contains("every layout and database now have times after"));
        assert!(cached.nextval() > id);
    }
    let id = db.int("SELECT snowflake_max_id(now() + '500 days', 'js53')");
    db.run(&format!("SELECT snowflake_advance({id}, 'js53'), snowflake_advance(0)"));
    db.expect("SELECT clock_rollbacks, lead > '499 days' FROM snowflake_status", "0|t");
    db.fails("SELECT snowflake_advance(-1)", "22003", "outside layout");
    db.fails("SELECT snowflake_advance(9223372036854775807)", "2200H", "no tick above");
    server.kill();
    server.start();
    assert!(server.connect_to("other").int("SELECT snowflake_nextval('js53')") > id);
}

#[test]
fn a_far_horizon_stops_its_database_until_an_operator_decides() {
    let server = Server::new("");
    let (mut db, mut other) = (server.connect(), server.add_database("other"));
    let set = |ms: &str| format!("SELECT setval('snowflake_id.horizon', {ms}), pg_sleep(0.002)");
    let far = set("(extract(epoch FROM now() + '31 days') * 1000)::bigint");
    for harm in [&far, &set("9223372036854775807")] {
        db.nextval();
        db.run(harm);
        db.fails(NEXT, "55000", "over 30 days ahead");
        db.holds("bool_or(severity = 'error' AND problem LIKE '%30 days%') FROM snowflake_check()");
        other.holds("snowflake_timestamp(snowflake_nextval()) < clock_timestamp() + '5 s'");
        other.run("SELECT snowflake_rewind()");
        db.holds("snowflake_timestamp(snowflake_nextval()) < clock_timestamp() + '5 s'");
    }

    db.run(&far);
    let error = db.fails(NEXT, "55000", "snowflake_advance");
    let advice =
        error.hint().unwrap().split_once("confirm with ").unwrap().1.split_once(". ").unwrap().0;
    db.run(&format!("SELECT {advice}"));
    db.holds("snowflake_timestamp(snowflake_nextval()) > now() + '30 days'");
}

#[test]
fn copies_of_a_template_do_not_add_up_to_a_lead() {
    let server = Server::new("");
    let mut db = server.connect();
    server.connect_to("template1").run("CREATE EXTENSION snowflake_id");
    for n in 0..20 {
        // The template draws between its copies, or gets a new horizon.
        let again = "DROP EXTENSION snowflake_id; CREATE EXTENSION snowflake_id";
        server.connect_to("template1").run(if n < 10 { NEXT } else { again });
        db.run(&format!("CREATE DATABASE copy{n}"));
        let before = db.nextval();
        assert!(server.connect_to(&format!("copy{n}")).nextval() > before);
        db.holds("lead < '1.5 s' FROM snowflake_status");
    }
}

#[test]
fn an_unlogged_horizon_stops_its_database_until_it_is_logged_again() {
    let (primary, mut seen) = (Server::new(""), Seen::default());
    let standby = primary.standby(Setup::new("").clock(-HOUR));
    let (mut admin, mut db) = (primary.connect(), primary.connect());
    seen.draw(&mut db);
    admin.run("ALTER SEQUENCE snowflake_id.horizon SET UNLOGGED");
    for db in [&mut db, &mut admin, &mut primary.connect()] {
        db.fails(NEXT, "55000", "ALTER SEQUENCE snowflake_id.horizon SET LOGGED");
    }
    admin.fails("SELECT snowflake_advance(1)", "55000", "is unlogged");
    admin.run("ALTER SEQUENCE snowflake_id.horizon SET LOGGED");
    seen.draw(&mut db);
    db.fails(
        "SELECT snowflake_nextval(); ALTER SEQUENCE snowflake_id.horizon SET UNLOGGED;
         SELECT snowflake_series(1)",
        "55000",
        "is unlogged",
    );
    seen.draw(&mut db);
    standby.catch_up(&primary);
    standby.promote();
    seen.draw(&mut standby.connect());
}

#[test]
fn advance_and_rewind_wait_for_a_synchronous_standby() {
    let mut primary = Server::new("");
    let mut standby = primary.standby(Setup::new(""));
    primary.configure("synchronous_standby_names = '*'");
    let mut watcher = primary.connect();
    let advance = "snowflake_advance(snowflake_max_id(date_trunc('day', now()) + '10 days'))";
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    wait_until("the standby is synchronous", || {
        watcher.run("SELECT sync_state FROM pg_stat_replication") == "sync"
    });
    // In the last round, another connection has written the horizon and has not waited.
    for (before, call) in [("1", advance), ("1", "snowflake_rewind()"), (advance, advance)] {
        standby.stop();
        watcher.run(&format!("SET synchronous_commit = local; SELECT {before}"));
        let mut db = primary.connect();
        let caller = std::thread::spawn(move || db.run(&format!("BEGIN; SELECT {call}; ROLLBACK")));
        wait_until("it waits", || {
            assert!(!caller.is_finished(), "{call} did not wait");
            watcher.int(waiting) == 1
        });
        standby.start();
        caller.join().unwrap();
    }
    primary.kill();
    standby.promote();
    standby.connect().holds("snowflake_timestamp(snowflake_nextval()) > now() + '8 days'");
}
