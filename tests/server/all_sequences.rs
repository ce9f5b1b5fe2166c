//! Whatever a script does to all sequences, a database keeps its number and its position, or refuses.

use harness::*;

const INSERT: &str = "INSERT INTO t DEFAULT VALUES";
const SCRIPTS: [&str; 4] = [
    "SELECT setval(''%1$s'', last_value + 1000) FROM %1$s",
    "SELECT setval(''%s'', 1)",
    "ALTER SEQUENCE %s RESTART",
    "ALTER SEQUENCE %s RESTART WITH 100000",
];

fn on_all_sequences(server: &Server, statement: &str) {
    server.psql(
        "postgres",
        &format!(
            "SELECT format('{statement}', oid::regclass) FROM pg_class WHERE relkind = 'S' \\gexec"
        ),
    );
}

fn server_with_a_row(conf: &str) -> Server {
    let server = Server::with_clock(conf);
    let table = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())";
    server.connect().run(&format!("{table}; {INSERT}"));
    server
}

#[test]
fn a_lost_number_is_still_missed() {
    for script in SCRIPTS {
        let mut server = server_with_a_row("snowflake_id.node_id = 7");
        on_all_sequences(&server, script);
        server.setup.conf.clear();
        server.restart();
        server.connect().fails(INSERT, "55000", "last generated as node 7");
        server.configure("snowflake_id.node_id = 7");
        server.connect().expect(&format!("{INSERT} RETURNING id >> 12 & 1023"), "7");
    }
}

#[test]
fn a_server_without_a_number_goes_on_above_its_ids() {
    for script in SCRIPTS {
        let mut server = server_with_a_row("");
        on_all_sequences(&server, script);
        server.set_clock(-HOUR);
        server.restart();
        server.connect().holds(&format!("true; {INSERT} RETURNING id > (SELECT max(id) FROM t)"));
    }
}

#[test]
fn a_promoted_standby_whose_horizon_was_lowered_refuses_until_it_is_advanced() {
    let conf = "snowflake_id.node_id = 7";
    let primary = server_with_a_row(conf);
    let standby = primary.standby(Setup::new(conf).clock(0.0));
    primary.set_clock(HOUR);
    primary.connect().run(INSERT);
    on_all_sequences(&primary, "ALTER SEQUENCE %s RESTART");
    standby.catch_up(&primary);
    standby.promote();

    let mut db = standby.connect();
    db.fails(INSERT, "55000", "the sequences of snowflake_id were set");
    db.run("SELECT snowflake_advance(max(id)) FROM t");
    db.holds(&format!("true; {INSERT} RETURNING id > (SELECT max(id) FROM t)"));
}

const FAR_AHEAD: &str = "SELECT setval(''%1$s'', last_value + 1000000000) FROM %1$s";
const IS_ON_TIME: &str = "snowflake_timestamp(id) < clock_timestamp() + '5 s'";

#[test]
fn a_running_server_keeps_its_position_and_records_its_number_again() {
    let mut server = server_with_a_row("snowflake_id.node_id = 7");
    let mut db = server.connect();
    on_all_sequences(&server, FAR_AHEAD);
    db.holds(&format!("true; {INSERT} RETURNING {IS_ON_TIME}"));

    // The newest key is now a peer's, so only the sequence knows the number.
    db.run("INSERT INTO t VALUES (snowflake_make(now() + '1 s', 0, 0))");
    server.setup.conf.clear();
    server.restart();
    server.connect().fails(INSERT, "55000", "last generated as node 7");
}

#[test]
fn after_a_restart_a_horizon_that_a_script_has_raised_is_refused() {
    let mut server = server_with_a_row("snowflake_id.node_id = 7");
    on_all_sequences(&server, FAR_AHEAD);
    server.restart();
    let mut db = server.connect();
    let error = db.fails(INSERT, "55000", "the sequences of snowflake_id were set");
    server.connect().fails(INSERT, "55000", "the sequences of snowflake_id were set");
    db.run(error.hint().unwrap().split_once("Otherwise run ").unwrap().1.trim_end_matches('.'));
    db.holds(&format!("true; {INSERT} RETURNING {IS_ON_TIME} AND id > (SELECT max(id) FROM t)"));
}

/// Has a server subscribe to another's tables and sequences. Before PostgreSQL 19, a tool copies those.
fn subscribe_to_everything(subscriber: &Server, publisher: &Server) {
    let (mut to, mut from) = (subscriber.connect(), publisher.connect());
    let publishes_sequences = from.int("SHOW server_version_num") >= 190_000;
    let sequences = if publishes_sequences { ", ALL SEQUENCES" } else { "" };
    from.run(&format!("CREATE PUBLICATION everything FOR ALL TABLES{sequences}"));
    let conninfo = publisher.conninfo();
    to.run(&format!("CREATE SUBSCRIPTION s CONNECTION '{conninfo}' PUBLICATION everything"));
    let ready = "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel";
    wait_until("all is copied", || to.run(ready) == "t");
    if publishes_sequences {
        to.holds("count(*) > 0 FROM pg_subscription_rel JOIN pg_sequence ON seqrelid = srrelid");
    } else {
        to.run(&from.run(
            "SELECT format('SELECT setval(''%I.%I'', %s);', schemaname, sequencename, last_value)
             FROM pg_sequences WHERE last_value IS NOT NULL",
        ));
    }
}

#[test]
fn a_subscriber_to_all_tables_and_sequences_keeps_its_own_number() {
    for is_plain in [false, true] {
        let [mut publisher, mut subscriber] = [7, 9].map(|node| {
            let conf = format!("wal_level = logical\nsnowflake_id.node_id = {node}");
            let mut server = Setup::new(&conf).init();
            server.start();
            if is_plain {
                server.connect().run(include_str!("../../sql/portable/snowflake_id.sql"));
                server.connect().run(&format!("SELECT snowflake_set_node_id({node})"));
            } else {
                server.connect().run("CREATE EXTENSION snowflake_id");
            }
            let table = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())";
            server.connect().run(&format!("{table}; {INSERT}"));
            server
        });
        subscribe_to_everything(&subscriber, &publisher);
        if is_plain {
            let mut db = subscriber.connect();
            db.fails(INSERT, "55000", "were copied from node 7");
            db.run("SELECT snowflake_set_node_id(9); SELECT snowflake_advance(max(id)) FROM t");
        }
        for _ in 0..2 {
            for (server, node) in [(&mut publisher, "7"), (&mut subscriber, "9")] {
                let above = format!("id > (SELECT max(id) FROM t WHERE id >> 12 & 1023 = {node})");
                let insert = format!("{INSERT} RETURNING id >> 12 & 1023, {above}");
                server.connect().expect(&insert, &format!("{node}|t"));
                server.restart();
            }
        }
    }
}

#[test]
fn a_subscriber_that_has_lost_its_setting_is_not_told_to_take_its_publishers_number() {
    let publisher = server_with_a_row("wal_level = logical\nsnowflake_id.node_id = 7");
    let mut subscriber = server_with_a_row("snowflake_id.node_id = 9");
    subscribe_to_everything(&subscriber, &publisher);
    subscriber.setup.conf.clear();
    subscriber.restart();
    subscriber.connect().fails(INSERT, "55000", "this database subscribes to public.t");
}
