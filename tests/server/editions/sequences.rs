//! The plain-SQL edition's sequences, under scripts, copies and a crowd.

use std::thread;

use harness::*;

use super::{Edition, PLAIN_SQL, TABLE, insert_stays_in_order};

const NODE: &str = "SELECT (snowflake_decode(snowflake_nextval())).node_id";

fn node_seven(setup: Setup) -> Server {
    let mut server = Edition::PlainSql.server(setup);
    Edition::PlainSql.set_node(&mut server, 7);
    server.connect_as("owner").run(TABLE);
    insert_stays_in_order(&mut server.connect());
    server
}

#[track_caller]
fn refuses(db: &mut Db, cause: &str) {
    for call in ["snowflake_nextval()", "snowflake_nextval('js53')"] {
        db.fails(&format!("SELECT {call}"), "55000", cause);
    }
}

#[test]
fn after_a_script_on_all_sequences_it_refuses_until_the_hint_is_followed() {
    let server = node_seven(Setup::new("").clock(0.0));
    server.set_clock(-HOUR);
    let (mut owner, mut used) = (server.connect_as("owner"), server.connect());
    let mut scripts = vec![
        ("SELECT setval(''%1$s'', last_value + 1000) FROM %1$s", "set by a script"),
        ("SELECT setval(''%1$s'', last_value + 1024) FROM %1$s", "set by a script"),
        ("SELECT setval(''%1$s'', last_value - 1) FROM %1$s", "set by a script"),
        ("SELECT setval(''%1$s'', last_value, false) FROM %1$s", "set by a script"),
        ("SELECT setval(''%1$s'', greatest(last_value, 1)) FROM %1$s", "set by a script"),
        ("SELECT setval(''%s'', 7)", "set by a script"),
        ("SELECT nextval(''%s'')", "set by a script"),
        ("ALTER SEQUENCE %s RESTART", "were reset"),
        ("ALTER SEQUENCE %s CACHE 20", "were altered"),
        ("ALTER SEQUENCE %s INCREMENT -1", "were altered"),
    ];
    if owner.int("SHOW server_version_num") >= 150000 {
        scripts.push(("ALTER SEQUENCE %s SET UNLOGGED", "made unlogged"));
    }
    for (script, cause) in scripts {
        let all = "FROM pg_class WHERE relkind = 'S' AND relname <> 't_n_seq'";
        server.psql("postgres", &format!("SELECT format('{script}', oid::regclass) {all} \\gexec"));
        refuses(&mut used, cause);
        refuses(&mut server.connect(), cause);

        owner.run("SELECT snowflake_set_node_id(7)");
        owner
            .run("SELECT snowflake_advance(max(id)), snowflake_advance(max(small), 'js53') FROM t");
        insert_stays_in_order(&mut used);
        used.expect(NODE, "7");
    }
}

#[test]
fn the_repair_works_after_a_script_has_set_the_greatest_value() {
    let server = node_seven(Setup::new(""));
    let mut owner = server.connect_as("owner");
    owner.run(
        "SELECT setval(oid, 9223372036854775807) FROM pg_class WHERE relkind = 'S' AND relname <> 't_n_seq';
         SELECT snowflake_set_node_id(7); SELECT snowflake_advance(max(id)) FROM t",
    );
    insert_stays_in_order(&mut owner);
}

/// Before PostgreSQL 19, this does by hand what a subscription to `ALL SEQUENCES` does.
#[test]
fn another_databases_sequences_do_not_bring_their_number() {
    let server = node_seven(Setup::new("wal_level = logical"));
    let can_subscribe = server.connect().int("SHOW server_version_num") >= 190000;
    let copy = server.connect().run(
        "SELECT format('SELECT setval(''%s.%s'', %s);', schemaname, sequencename, last_value)
         FROM pg_sequences WHERE schemaname = 'snowflake_id'",
    );
    for node in [0, 9] {
        server.connect().run(&format!("CREATE DATABASE node_{node}"));
        let mut db = server.connect_to(&format!("node_{node}"));
        db.run(&format!("{PLAIN_SQL}; SELECT snowflake_set_node_id({node})"));
        if can_subscribe {
            subscribe_to_all_sequences(&server, &mut db, node);
        } else {
            db.run(&copy);
        }
        refuses(&mut db, "copied from node 7");
        db.run(&format!("SELECT snowflake_set_node_id({node})"));
        db.expect(NODE, &node.to_string());
    }
}

fn subscribe_to_all_sequences(server: &Server, db: &mut Db, n: u32) {
    server.connect().run(&format!("CREATE PUBLICATION p{n} FOR ALL SEQUENCES"));
    server.connect().run(&format!("SELECT pg_create_logical_replication_slot('s{n}', 'pgoutput')"));
    db.run("CREATE SEQUENCE t_n_seq AS integer");
    db.run(&format!(
        "CREATE SUBSCRIPTION s{n} CONNECTION '{}' PUBLICATION p{n} WITH (create_slot = false)",
        server.conninfo()
    ));
    let copied = "SELECT every(srsubstate = 'r') FROM pg_subscription_rel";
    wait_until("the sequences are copied", || db.run(copied) == "t");
}

#[test]
fn a_copy_of_the_schema_generates_only_if_the_original_had_no_number() {
    let mut server = Edition::PlainSql.server(Setup::new(""));
    let schema = |server: &Server| output(server.tool("pg_dump").args(["-s", "postgres"]));
    server.restore("unnumbered", &schema(&server)).expect(NODE, "0");

    Edition::PlainSql.set_node(&mut server, 7);
    let mut copy = server.restore("numbered", &schema(&server));
    refuses(&mut copy, "call snowflake_set_node_id()");
    copy.run("SELECT snowflake_set_node_id(8)");
    copy.expect(NODE, "8");
}

#[test]
fn a_rollback_keeps_a_new_number_and_lastval_is_no_key() {
    let server = node_seven(Setup::new(""));
    let mut db = server.connect_as("owner");
    db.run("BEGIN; SELECT snowflake_set_node_id(3); ROLLBACK");
    db.expect(NODE, "3");
    db.expect("SELECT snowflake_node_id()", "3");
    for call in ["snowflake_nextval()", "snowflake_id('js53')"] {
        db.holds(&format!("{call}; SELECT lastval() < -1e18"));
    }
}

#[test]
fn a_transaction_holds_back_no_row_from_before_its_first_id() {
    let server = node_seven(Setup::new("").clock(0.0));
    let (mut db, mut late) = (server.connect(), server.connect());
    server.freeze_clock("2030-01-01 00:00:00");
    late.run("BEGIN");
    let id = db.int("INSERT INTO t DEFAULT VALUES RETURNING id");
    server.freeze_clock("2030-01-01 00:00:00.5");
    late.run("INSERT INTO t DEFAULT VALUES");
    let poll = format!("SELECT id FROM snowflake_poll(NULL::t, {id} - 1, col => 'id')");
    db.expect(&poll, &id.to_string());
}

#[test]
fn a_crowd_never_waits_for_a_lock_and_gets_the_right_times() {
    let server = Edition::PlainSql.server(Setup::new(""));
    let draw = |mut db: Db| {
        // Any wait for a lock, on a busy machine, would be this long.
        db.run("SET lock_timeout = '1 ms'");
        let ids: Vec<i64> = (0..40)
            .map(|n| {
                sleep_ms(n % 3);
                db.int(
                    "WITH drawn AS MATERIALIZED (SELECT snowflake_nextval() AS id)
                     SELECT id FROM drawn WHERE snowflake_timestamp(id)
                         BETWEEN date_trunc('milliseconds', now()) AND clock_timestamp()",
                )
            })
            .collect();
        assert_ascending(&ids);
        ids
    };
    let crowd: Vec<Db> = (0..64).map(|_| server.connect()).collect();
    let ids = thread::scope(|scope| {
        let threads: Vec<_> = crowd.into_iter().map(|db| scope.spawn(|| draw(db))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert_distinct(ids);
}
