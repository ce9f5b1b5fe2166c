//! A standby claims its node number ahead of a promotion.

use std::fs;

use harness::*;

use crate::registry::{NODE, claim, silent_server, using};
use crate::registry_health::{CLAIM, findings};

const UNCLAIMED: &str = "warning standby_unclaimed";

/// A registry, a primary that is node 1, and its standby.
fn cluster(conf: &str) -> (Server, Server, Server) {
    let registry = Server::new("");
    let conf = using(&registry.conninfo()) + conf;
    let primary = Server::new(&conf);
    primary.connect().expect(NODE, "1");
    let standby = primary.standby(Setup::new(&conf));
    (registry, primary, standby)
}

#[test]
fn a_claim_made_ahead_outlasts_a_restart_but_not_pg_rewind() {
    let (mut registry, mut old, mut new) = cluster("");
    // The standby has a copy of its primary's file, which must not count.
    assert_eq!(findings(&new), UNCLAIMED);
    let mut db = new.connect();
    db.holds("hint LIKE '%SELECT snowflake_node_id()%' FROM snowflake_check()");
    db.expect(CLAIM, "2");
    db.expect("SELECT node_id FROM snowflake_status", "2");
    assert_eq!(findings(&new), "");

    registry.stop();
    new.restart();
    assert_eq!(findings(&new), "warning registry_unreachable");
    let mut db = new.connect();
    db.expect("SELECT sum(snowflake_node_id()) FROM generate_series(1, 5)", "10");
    assert_eq!(db.notices().matches("going on as node 2").count(), 1, "once for a statement");
    new.promote();
    db.expect(NODE, "2");

    db.run("CHECKPOINT");
    old.connect().run("CREATE TABLE diverged ()");
    old.stop();
    let source = format!("--source-server={}", new.conninfo());
    output(old.tool("pg_rewind").args(["--no-sync", &source, "-D"]).arg(old.data()));
    old.follow(&new);
    assert_eq!(findings(&old), format!("warning claim_fails, {UNCLAIMED}"));
    old.connect().fails(CLAIM, "55000", "rewound or cloned server needs the registry");
    registry.start();
    old.connect().expect(CLAIM, "1");

    // The call also mends a file that has been damaged since.
    old.write("data/snowflake_id.node", "rubbish");
    assert_eq!(findings(&old), "warning node_not_remembered");
    old.connect().expect(CLAIM, "1");
    assert_eq!(findings(&old), "");
}

#[test]
fn a_number_that_was_released_meanwhile_is_not_used_after_a_promotion() {
    let (registry, _primary, standby) = cluster("");
    let (mut admin, mut db) = (registry.connect(), standby.connect());
    db.expect(CLAIM, "2");
    admin.run("SELECT snowflake_release_node(2), snowflake_reserve_node(2, 'another')");
    assert_eq!(findings(&standby), "error node_lost");
    standby.promote();

    // Once it has heard that the number is gone, it does not fall back on it.
    admin.run("BEGIN; LOCK snowflake_id.nodes IN EXCLUSIVE MODE");
    db.fails(NODE, "55000", "no answer");
    admin.run("COMMIT");
    db.expect(NODE, "3");
}

#[test]
fn the_floor_of_a_number_that_was_taken_over_is_remembered() {
    let (mut registry, _primary, mut standby) = cluster("");
    let floor = registry.connect().run(
        "SELECT snowflake_reserve_node(0), snowflake_reserve_node(2), snowflake_set_node_limit(2);
         SELECT snowflake_release_node(2, now() + interval '1 day');
         SELECT now() + interval '1 day'",
    );
    standby.connect().expect(CLAIM, "2");
    registry.stop();
    standby.restart();
    standby.promote();
    let (mut db, above) =
        (standby.connect(), format!("snowflake_timestamp(snowflake_nextval()) > '{floor}'"));
    db.holds(&above);
    fs::remove_file(standby.data().join("snowflake_id.node")).unwrap();
    db.run("SELECT snowflake_rewind()");
    db.holds(&above);
}

#[test]
fn a_claim_that_the_clusters_own_registry_lost_in_the_failover_is_made_again() {
    let mut primary = Server::new("");
    let mut standby = primary.backup(Setup::new(""));
    let conf = using(&format!(
        "host={},{} user=postgres dbname=postgres target_session_attrs=read-write",
        primary.dir().display(),
        standby.dir().display()
    ));
    primary.configure(&conf);
    // It has no primary_conninfo, so its claim never reaches it.
    standby.setup.conf = conf;
    standby.append("standby.signal", "");
    standby.start();
    let mut db = standby.connect();
    db.expect(CLAIM, "1");
    primary.kill();
    standby.promote();
    db.run("SELECT snowflake_confirm_registry()");
    assert_eq!(claim(&mut db, "newcomer"), "1");
    db.expect(NODE, "2");
}

#[test]
fn without_reuse_a_claim_made_ahead_lasts_for_one_run() {
    let (mut registry, _primary, mut standby) = cluster("snowflake_id.registry_reuse = off");
    for node in ["2", "3"] {
        standby.restart();
        assert_eq!(findings(&standby), UNCLAIMED);
        standby.connect().expect(CLAIM, node);
        standby.connect().expect(CLAIM, node);
        assert_eq!(findings(&standby), "");
    }
    registry.stop();
    standby.promote();
    standby.connect().expect(NODE, "3");
}

#[test]
fn a_short_statement_timeout_does_not_keep_a_server_from_its_remembered_number() {
    let registry = Server::new("");
    let mut server = Server::new("");
    let socket = server.dir().join(".s.PGSQL.7");
    std::os::unix::fs::symlink(registry.dir().join(".s.PGSQL.5432"), &socket).unwrap();
    let conninfo = format!("host={} port=7 user=postgres", server.dir().display());
    server.configure(&using(&conninfo));
    server.connect().expect(NODE, "1");

    fs::remove_file(socket).unwrap();
    let _silent = silent_server(&server);
    server.restart();
    let mut db = server.connect();
    db.run("SET statement_timeout = '1s'");
    db.fails(NODE, "57014", "statement timeout");
    assert_eq!((0..20).find_map(|_| db.try_text(NODE).ok()).as_deref(), Some("1"));
}
