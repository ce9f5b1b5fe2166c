//! What `snowflake_health()` finds on a coordinator and on a worker.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use harness::citus::{Citus, node, set_number};
use harness::{Db, Server, signal};
use nix::sys::signal::Signal;

use crate::{FILL, TABLES, run_each};

const FINDINGS: &str = "SELECT code, severity, object FROM snowflake_health() ORDER BY 1, 3";

/// A new connection as a member of `pg_monitor`. A check that hangs fails the test.
fn monitor(server: &Server) -> Db {
    let mut db = server.connect_as("monitor");
    db.run("SET statement_timeout = '60s'");
    db
}

fn cluster_with_monitor() -> Citus {
    let cluster = Citus::numbered("");
    cluster.connect().run("CREATE ROLE monitor LOGIN IN ROLE pg_monitor");
    cluster
}

/// Asserts that the coordinator has this one finding, about the node at `index`.
#[track_caller]
fn expect_finding(cluster: &Citus, code_and_severity: &str, index: usize, words: &str) {
    let mut db = monitor(&cluster.nodes[0]);
    db.expect(FINDINGS, &format!("{code_and_severity}|127.0.0.1:{}", cluster.nodes[index].port()));
    let problem = db.run("SELECT problem FROM snowflake_health()");
    assert!(problem.contains(words), "{problem}");
}

#[test]
fn shared_and_missing_numbers() {
    let mut cluster = cluster_with_monitor();
    cluster.nodes.iter().for_each(|server| monitor(server).expect(FINDINGS, ""));
    for function in ["citus_nodes_with_own_number()", "ask_server('')"] {
        let call = format!("SELECT snowflake_id.{function}");
        cluster.nodes[0].connect_as("app").fails(&call, "42501", "");
    }

    set_number(&mut cluster.nodes[2], Some(1));
    expect_finding(&cluster, "citus_node_shared|error", 2, "number 1, and so has the coordinator");
    set_number(&mut cluster.nodes[2], Some(2));
    let codes = "SELECT code FROM snowflake_health()";
    monitor(&cluster.nodes[0]).expect(codes, "citus_node_shared\ncitus_node_shared");

    set_number(&mut cluster.nodes[2], None);
    expect_finding(&cluster, "citus_node_unset|error", 2, "nobody set the node number");
    monitor(&cluster.nodes[2]).expect(FINDINGS, "citus_node_unset|error|");
    monitor(&cluster.nodes[1]).expect(FINDINGS, "");

    let usual = cluster.nodes[2].setup.conf.clone();
    let registry = format!("host={} port=1", cluster.nodes[2].dir().display());
    cluster.nodes[2].configure(&format!(
        "{usual}\nsnowflake_id.node_source = registry\nsnowflake_id.registry = '{registry}'"
    ));
    expect_finding(&cluster, "citus_node_unset|error", 2, "registry");
    cluster.nodes[2].configure(&usual);

    set_number(&mut cluster.nodes[2], Some(3));
    set_number(&mut cluster.nodes[0], None);
    monitor(&cluster.nodes[0]).expect(FINDINGS, "citus_node_unset|error|");

    set_number(&mut cluster.nodes[0], Some(1));
    let drop = "SET citus.enable_ddl_propagation = off; DROP EXTENSION snowflake_id";
    cluster.nodes[1].connect().run(drop);
    expect_finding(&cluster, "citus_node_unset|error", 1, "lacks the extension");
}

#[test]
fn defaults_that_do_not_suit_every_node() {
    let mut cluster = cluster_with_monitor();
    let mut db = cluster.connect();
    set_number(&mut cluster.nodes[2], Some(32));
    run_each(
        &mut db,
        "CREATE TABLE fixed (tenant int, id bigint DEFAULT snowflake_nextval_as(7));
         CREATE TABLE small (tenant int, id bigint DEFAULT snowflake_nextval('js53'))",
    );
    // So far, only the coordinator evaluates these defaults.
    monitor(&cluster.nodes[0]).expect(FINDINGS, "");

    db.run("SELECT create_distributed_table('fixed', 'tenant')");
    monitor(&cluster.nodes[0]).expect(FINDINGS, "citus_default_shared|error|public.fixed.id");
    db.run("ALTER TABLE fixed ALTER id SET DEFAULT snowflake_nextval()");

    db.run("SELECT create_distributed_table('small', 'tenant')");
    monitor(&cluster.nodes[0]).expect(FINDINGS, "node_does_not_fit|error|js53");
    let problem = db.run("SELECT problem FROM snowflake_health()");
    assert!(problem.contains(&format!("127.0.0.1:{}", cluster.nodes[2].port())), "{problem}");
    // That is no obstacle to a key in another layout.
    db.run("CREATE TABLE other (id bigserial PRIMARY KEY); SELECT create_reference_table('other')");
    db.run("SELECT snowflake_adopt('other')");

    set_number(&mut cluster.nodes[2], Some(31));
    monitor(&cluster.nodes[0]).expect(FINDINGS, "");
}

/// Listens as a pooler in front of a frozen server does: it lets clients in, and answers no query.
fn silent_pooler() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _startup = client.read(&mut [0; 1024]);
            // AuthenticationOk and ReadyForQuery.
            let _ = client.write_all(b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I");
            let _ = client.read_to_end(&mut Vec::new());
        }
    });
    port
}

#[test]
fn workers_that_cannot_be_asked() {
    let mut cluster = cluster_with_monitor();
    run_each(&mut cluster.connect(), TABLES);
    cluster.connect().run("CREATE INDEX ON events (id)");
    let unreachable = "citus_node_unreachable|warning";

    signal(cluster.nodes[1].pid(), Signal::SIGSTOP);
    let frozen = monitor(&cluster.nodes[0]).try_text("SELECT problem FROM snowflake_health()");
    signal(cluster.nodes[1].pid(), Signal::SIGCONT);
    assert!(frozen.unwrap().ends_with("for its node number: no answer within 2 s"));

    cluster.nodes[1].kill();
    expect_finding(&cluster, unreachable, 1, "refused");
    // It hides nothing about the others.
    set_number(&mut cluster.nodes[2], Some(1));
    let codes = "SELECT code FROM snowflake_health()";
    monitor(&cluster.nodes[0]).expect(codes, "citus_node_shared\ncitus_node_unreachable");

    // Many silent nodes take no longer than a few.
    let mut db = cluster.connect();
    for group in 10..20 {
        db.run(&format!(
            "INSERT INTO pg_dist_node (groupid, nodename, nodeport) VALUES ({group}, '127.0.0.1', {})",
            silent_pooler()
        ));
    }
    let problems = db.run("SELECT problem FROM snowflake_health()");
    let count = |words| problems.matches(words).count();
    assert!((1..=3).contains(&count("no answer within")), "{problems}");
    assert_eq!(count("no answer within") + count("too long was spent"), 10, "{problems}");
}

#[test]
fn workers_are_asked_with_the_password_that_citus_has() {
    let mut cluster = cluster_with_monitor();
    cluster.connect().run("ALTER ROLE postgres PASSWORD 'open sesame'");
    let worker = &mut cluster.nodes[1];
    worker
        .write("data/pg_hba.conf", "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256");
    worker.restart();
    expect_finding(&cluster, "citus_node_unreachable|warning", 1, "no password supplied");
    let entry = "INSERT INTO pg_dist_authinfo VALUES (0, 'postgres', $$password='open sesame'$$)";
    cluster.connect().run(entry);
    monitor(&cluster.nodes[0]).expect(FINDINGS, "");
}

#[test]
fn shards_and_leftovers_mislead_no_node() {
    let mut cluster = cluster_with_monitor();
    let mut db = cluster.connect();
    run_each(&mut db, TABLES);
    // Distributing a table leaves its old rows behind on the coordinator, where no query sees them.
    // A worker gets a narrow sequence that has run out, so that it can't draw from it.
    run_each(
        &mut db,
        "CREATE INDEX ON events (id);
         CREATE TABLE parted (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
         CREATE TABLE rest PARTITION OF parted DEFAULT;
         INSERT INTO parted VALUES (9e18);
         SELECT create_distributed_table('parted', 'id');
         DELETE FROM parted;
         SELECT snowflake_partition('parted', '1 day');
         CREATE TABLE copies (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), a serial,
                              b int GENERATED BY DEFAULT AS IDENTITY);
         SELECT create_reference_table('copies')",
    );
    // One worker's IDs lead those of the others, and reach their shards.
    let mut ahead = cluster.nodes[1].connect();
    ahead.run("SELECT snowflake_advance(snowflake_min_id(now() + interval '1 hour'))");
    ahead.copy("events (tenant)", 100).unwrap();
    ahead.run("INSERT INTO copies (a, b) VALUES (1, 1)");
    db.run(FILL);
    cluster.add(node("snowflake_id.node_id = 4"));

    for (index, server) in cluster.nodes.iter().enumerate() {
        let expected = if index == 1 { "ids_lead_clock|warning|" } else { "" };
        monitor(server).expect(FINDINGS, expected);
    }
    // Connections of this kind see the shards.
    let codes = "$$SELECT string_agg(code, ' ') FROM snowflake_health()$$";
    db.expect(
        &format!("SELECT result FROM run_command_on_all_nodes({codes}) WHERE result <> ''"),
        "ids_lead_clock",
    );

    // What is wrong with a distributed table's definition is still found.
    db.run("CREATE TABLE ended (LIKE parted INCLUDING ALL) PARTITION BY RANGE (id)");
    db.run("SELECT create_distributed_table('ended', 'id')");
    db.expect(FINDINGS, "partitions_ended|error|public.ended");
}
