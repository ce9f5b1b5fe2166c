//! What is particular to the plain-SQL edition: its file, its privileges and its locking.

use std::thread;

use harness::manual::example;
use harness::*;

use super::{Edition, PLAIN_SQL};

const PAGE: &str = "docs/guides/plain-sql.md";

const SEQUENCES: [&str; 4] = ["twitter_counter", "twitter_state", "twitter_seal", "bits10_state"];
/// All but those with which transactions hold the watermark back.
const ADVISORY_LOCKS: &str = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'
                              AND classid::bigint NOT BETWEEN 1397115904 AND 1397122559";

fn wait_for_a_blocked_call(db: &mut Db) {
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event IN ('advisory', 'PgSleep')";
    wait_until("a call blocks", || db.int(waiting) == 1);
}

#[test]
fn the_owner_installs_sets_up_and_removes_it() {
    let server = Edition::PlainSql.server(Setup::new(""));
    let (mut owner, mut app) = (server.connect_as("owner"), server.connect_as("app"));
    owner.expect(&example(PAGE, "sql first"), "7");
    owner.fails("SELECT snowflake_set_node_id(1024)", "22003", "from 0 to 1023");
    owner.fails("SELECT snowflake_set_node_id(NULL)", "22003", "node number NULL");
    app.fails("SELECT snowflake_nextval('sonyflake')", "0A000", "Use a layout with unit=1ms");

    // Other roles can generate, whatever their search path, but can't move anything.
    app.run("SET search_path = ''; SELECT public.snowflake_nextval()");
    app.fails("SELECT public.snowflake_set_node_id(1)", "42501", "twitter_state");
    for sequence in SEQUENCES {
        app.fails(&format!("SELECT setval('snowflake_id.{sequence}', 1)"), "42501", sequence);
    }

    // A dump of some schemas needs the internals too.
    let recipe =
        example("docs/operate/upgrading.md", "sh plain schemas").replace("shop", "postgres");
    let dump = output(server.tool("pg_dump").args(recipe.split_whitespace().skip(1)));
    server.connect().run("CREATE DATABASE partial");
    server.psql("partial", &format!("DROP SCHEMA public;\n{dump}"));
    server.connect_to("partial").expect("SELECT (snowflake_decode(snowflake_id())).node_id", "7");

    // Running the file again keeps the number and the lead. The page's rewind drops the lead.
    let ahead = "snowflake_timestamp(snowflake_nextval()) > now() + interval '1 h'";
    owner.run("SELECT snowflake_advance(snowflake_max_id(now() + interval '1 day'))");
    owner.run(PLAIN_SQL);
    owner.holds(&format!("{ahead} AND snowflake_node_id() = 7"));
    owner.expect("SELECT DISTINCT code FROM snowflake_health()", "ids_lead_clock");
    owner.run(&example(PAGE, "sql rewind"));
    owner.holds(&format!("NOT {ahead} AND snowflake_node_id() = 7"));

    owner.run(&example(PAGE, "sql remove"));
    owner.expect("SELECT count(*) FROM pg_proc WHERE oid >= 16384", "0");
    owner.run(&format!("CREATE SCHEMA \"My Ids\"; SET search_path = \"My Ids\"; {PLAIN_SQL}"));
    owner.run("RESET search_path");
    owner.holds(
        "\"My Ids\".snowflake_timestamp(\"My Ids\".snowflake_id()) > now() - interval '1 s'",
    );
}

#[test]
fn default_privileges_neither_open_nor_close_it() {
    let server = Edition::PlainSql.bare_server(Setup::new(""));
    let (mut owner, mut app) = (server.connect_as("owner"), server.connect_as("app"));
    owner.run(
        "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app, PUBLIC;
         ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON FUNCTIONS TO app",
    );
    owner.run(PLAIN_SQL);
    for sequence in SEQUENCES {
        app.fails(&format!("SELECT setval('snowflake_id.{sequence}', 1)"), "42501", sequence);
    }
    // This would change the node number.
    app.fails("SELECT nextval('snowflake_id.twitter_state')", "42501", "twitter_state");
    app.holds(
        "snowflake_during(snowflake_id(), now() - interval '1 s', 'infinity')
         AND (snowflake_decode(snowflake_nextval('js53'), 'js53')).node_id = snowflake_node_id()",
    );
    owner.run("SELECT snowflake_set_node_id(1)");
    app.fails("SELECT snowflake_health()", "42501", "snowflake_health");
    server.connect().run("GRANT pg_monitor TO app");
    app.expect("SELECT code FROM snowflake_health()", "");
}

#[test]
fn it_keeps_its_number_or_refuses() {
    let server = Edition::PlainSql.server(Setup::new(""));
    server.connect_as("owner").run("SELECT snowflake_set_node_id(7), snowflake_nextval()");
    output(server.tool("pg_dump").args(["--format=custom", "--file=all.dump", "postgres"]));
    server.connect().run("CREATE DATABASE restored OWNER owner");
    output(server.tool("pg_restore").args(["--no-acl", "--dbname=restored", "all.dump"]));
    server.connect_as("app");
    let connect = |role| Db::open(server.config().user(role).dbname("restored")).unwrap();
    let (mut owner, mut app) = (connect("owner"), connect("app"));

    // Grants that are made by hand may let a role write a state that it can't read.
    owner.run(
        "GRANT USAGE ON SCHEMA snowflake_id TO app;
         GRANT ALL ON snowflake_id.twitter_counter, snowflake_id.js53_counter TO app;
         GRANT UPDATE ON snowflake_id.twitter_state, snowflake_id.js53_state TO app",
    );
    for call in ["node_id()", "nextval()", "id('js53')", "advance(snowflake_min_id(now()))"] {
        app.fails(&format!("SELECT snowflake_{call}"), "42501", "permission denied for sequence");
    }
    owner.expect("SELECT (snowflake_decode(snowflake_nextval())).node_id", "7");
    owner.expect("SELECT code FROM snowflake_health()", "grants_missing");
    owner.run(PLAIN_SQL);
    app.expect("SELECT (snowflake_decode(snowflake_nextval())).node_id", "7");
    if owner.int("SHOW server_version_num") >= 150000 {
        owner.run("ALTER SEQUENCE snowflake_id.js53_counter SET UNLOGGED");
        owner.expect("SELECT severity, code FROM snowflake_health()", "error|horizon_refused");
    }
}

#[test]
fn a_database_takes_only_one_edition() {
    let server = Server::new("");
    let mut db = server.connect();
    db.fails(PLAIN_SQL, "42710", "has the snowflake_id extension");

    // Without options, psql goes on after an error.
    let functions = "SELECT pg_get_functiondef(oid) FROM pg_proc
                     WHERE proname ~ '^snowflake_' AND prokind = 'f' ORDER BY oid";
    let before = db.run(functions);
    output(server.tool("psql").args(["-X", "-f"]).arg(server.write("plain.sql", PLAIN_SQL)));
    assert!(db.run(functions) == before, "the file changed the extension's functions");

    db.run(&format!("DROP EXTENSION snowflake_id; {PLAIN_SQL}"));
    db.fails("CREATE EXTENSION snowflake_id", "42P06", "plain-SQL edition");
}

#[test]
fn its_locking_and_its_clock() {
    let server = Edition::PlainSql.server(Setup::new("").clock(0.0));
    a_clock_outside_the_layout_leaves_no_trace(&server);
    no_lock_outlasts_a_call(&server);
    a_call_that_stalls_does_not_use_an_old_offset(&server);
}

fn a_clock_outside_the_layout_leaves_no_trace(server: &Server) {
    let mut db = server.connect();
    server.freeze_clock("2025-01-01 00:00:00");
    db.fails("SELECT snowflake_nextval('js53')", "55000", "does not start until 2026");
    server.freeze_clock("2026-01-01 00:59:59");
    db.fails("SELECT snowflake_nextval('js53')", "55000", "until 2026-01-01 01:00:00");
    server.freeze_clock("2090-01-01 00:00:00");
    db.fails("SELECT snowflake_nextval()", "2200H", "ran out of IDs at 2080");
    server.freeze_clock("2030-01-01 00:00:00");
    db.holds("snowflake_nextval() = snowflake_make(now(), 0, 0)");
    db.holds("snowflake_nextval('js53') = snowflake_make(now(), 0, 0, 'js53')");
}

fn no_lock_outlasts_a_call(server: &Server) {
    let (mut caller, mut holder) = (server.connect(), server.connect());
    server.freeze_clock("2030-01-01 00:00:01");
    caller.run("BEGIN; SELECT snowflake_nextval()");
    holder.expect(ADVISORY_LOCKS, "0");
    caller.run("COMMIT");

    // While another writer has the lock, only a call that must raise the offset waits.
    let key = "('pg_class'::regclass::int, 'snowflake_id.twitter_state'::regclass::int)";
    holder.run(&format!("SELECT pg_advisory_lock{key}"));
    caller.nextval();
    server.freeze_clock("2030-01-01 00:00:02");
    let pid = caller.int("SELECT pg_backend_pid()");
    thread::scope(|scope| {
        scope.spawn(|| caller.fails("SELECT snowflake_nextval()", "57014", ""));
        wait_for_a_blocked_call(&mut holder);
        holder.run(&format!("SELECT pg_cancel_backend({pid})"));
    });
    holder.run(&format!("SELECT pg_advisory_unlock{key}"));
    holder.expect(ADVISORY_LOCKS, "0");
    caller.holds("snowflake_nextval() = snowflake_make(now(), 0, 0)");
}

/// One call stops between reading the state and drawing from the counter. Meanwhile another raises
/// the offset and draws a tick's worth, so that the old offset would lead to one of its IDs.
fn a_call_that_stalls_does_not_use_an_old_offset(server: &Server) {
    let (mut stalled, mut other) = (server.connect(), server.connect());
    other.run(
        "CREATE FUNCTION late_nextval(counter regclass) RETURNS bigint LANGUAGE plpgsql
         AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN nextval(counter); END';
         SELECT pg_advisory_lock(1)",
    );
    let generator = other.run("SELECT pg_get_functiondef('snowflake_id.next_twitter_id'::regproc)");
    other.run(&generator.replace("pg_catalog.nextval(", "late_nextval("));
    thread::scope(|scope| {
        let late = scope.spawn(|| stalled.nextval());
        wait_for_a_blocked_call(&mut other);
        other.run("SELECT snowflake_advance(snowflake_nextval())");
        let drawn = other.draw("snowflake_nextval()", 5000);
        other.run("SELECT pg_advisory_unlock(1)");
        assert_ascending(&[drawn, vec![late.join().unwrap()]].concat());
    });
}

/// PostgreSQL 14 records their dependencies in another way than later versions.
#[test]
fn adoption_sees_generated_columns() {
    let server = Edition::PlainSql.server(Setup::new(""));
    let mut db = server.connect_as("owner");
    db.run(
        "CREATE TABLE narrow (id serial PRIMARY KEY, ref text GENERATED ALWAYS AS ('O-' || id::text) STORED);
         CREATE TABLE wide (id bigserial PRIMARY KEY, copy int GENERATED ALWAYS AS (id) STORED);
         CREATE TABLE cut (id bigserial PRIMARY KEY, ref text GENERATED ALWAYS AS (lpad(id::text, 8, '0')) STORED)",
    );
    for call in
        ["snowflake_adopt('t', dry_run => true)", "snowflake_adopt_online('t', reorder => true)"]
    {
        let on = |table: &str| format!("SELECT {}", call.replace("'t'", &format!("'{table}'")));
        db.fails(&on("narrow"), "2BP01", "column ref of table public.narrow depends on");
        db.fails(&on("wide"), "55000", "copy");
        db.fails(&on("cut"), "55000", "cuts a key short");
    }
}
