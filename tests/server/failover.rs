//! The guarantee travels with physical copies, onto slow clocks.

use harness::*;
use nix::sys::signal::Signal;

use crate::Seen;

#[test]
fn a_promoted_standby_issues_above_each_database() {
    let mut primary = Server::with_clock("");
    let (mut db, mut other) = (primary.connect(), primary.add_database("other"));
    let (mut seen, mut seen_in_other) = (Seen::default(), Seen::default());
    seen.draw(&mut db);
    let standby = primary.standby(Setup::new("").clock(-HOUR));

    // Both move well past the file that the standby copied, and one past the other.
    primary.set_clock(60.0);
    seen.draw(&mut db);
    primary.set_clock(60.8);
    other.run("BEGIN");
    seen_in_other.draw(&mut other);
    standby.catch_up(&primary);

    let mut reader = standby.connect();
    reader.fails("SELECT snowflake_nextval()", "25006", "primary");
    reader.holds("snowflake_timestamp(1541815603606036480) = '2022-06-28 16:07:40.105Z'");
    reader.expect("SELECT node_id, lead > '1 hour' FROM snowflake_status", "0|t");
    reader.expect("SELECT count(*) FROM snowflake_check()", "2");

    primary.kill();
    standby.promote();
    seen.draw(&mut reader);
    seen_in_other.draw(&mut standby.connect_to("other"));
}

#[test]
fn the_horizon_reaches_a_standby_without_a_commit() {
    let primary = Server::new("autovacuum = off");
    let standby = primary.standby(Setup::new(""));
    let mut db = primary.connect();
    // Every 15 s it writes a record of its own, which would take the horizon along.
    let writer =
        db.int("SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'");
    signal(writer as u32, Signal::SIGSTOP);
    let id = db.int("BEGIN; SELECT snowflake_nextval()");
    let (mut reader, covered) = (
        standby.connect(),
        format!("SELECT horizon >= snowflake_timestamp({id}) FROM snowflake_status"),
    );
    wait_until("the standby has the horizon", || reader.run(&covered) == "t");
    signal(writer as u32, Signal::SIGCONT);
}

#[test]
fn a_primary_that_pg_rewind_brought_back_issues_above_its_successor() {
    let (mut old, mut seen) = (Server::with_clock(""), Seen::default());
    seen.draw(&mut old.connect());
    let mut new = old.standby(Setup::new("").clock(0.0));
    new.catch_up(&old);
    new.promote();
    new.connect().run("CHECKPOINT");
    old.connect().run("CREATE TABLE diverged AS SELECT snowflake_nextval()");
    old.stop();
    let source = format!("--source-server={}", new.conninfo());
    output(old.tool("pg_rewind").args(["--no-sync", &source, "-D"]).arg(old.data()));
    old.set_clock(-HOUR);
    old.follow(&new);

    new.set_clock(60.0);
    seen.draw(&mut new.connect());
    old.catch_up(&new);
    new.stop();
    old.promote();
    let mut db = old.connect();
    db.holds("to_regclass('diverged') IS NULL");
    seen.draw(&mut db);
}

#[test]
fn point_in_time_recovery_issues_above_what_it_holds() {
    let (mut server, mut seen) = (Server::with_clock(""), Seen::default());
    let mut db = server.connect();
    seen.draw(&mut db);
    let mut recovered = server.backup(Setup::new("").clock(-HOUR));
    server.set_clock(60.0);
    seen.draw(&mut db);
    db.run("SELECT pg_create_restore_point('wanted')");
    db.run("CREATE TABLE unwanted ()");
    server.stop();

    let archive = server.data().join("pg_wal");
    recovered.setup.conf = format!(
        "restore_command = 'cp {}/%f %p'\nrecovery_target_name = wanted\nrecovery_target_action = promote",
        archive.display()
    );
    recovered.append("recovery.signal", "");
    recovered.start();
    wait_until("recovery ends", || recovered.connect().run("SELECT pg_is_in_recovery()") == "f");
    let mut db = recovered.connect();
    db.holds("to_regclass('unwanted') IS NULL");
    seen.draw(&mut db);
}
