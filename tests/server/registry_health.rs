//! What the health check says of a server that takes its number from a registry.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;

use harness::*;
use nix::sys::signal::Signal;

use crate::registry::{NODE, silent_server, using};

pub const CLAIM: &str = "SELECT snowflake_node_id()";
const UNCLAIMED: &str = "notice node_unclaimed";
const FAILS: &str = "error claim_fails";
const UNREACHABLE: &str = "warning registry_unreachable";

/// A member of `pg_monitor`. Its timeout is far below the waits that these tests arrange.
fn monitor(server: &Server) -> Db {
    let mut db = server.connect();
    db.run("SET ROLE pg_monitor; SET statement_timeout = '20s'");
    db
}

/// Each finding's severity and code.
pub fn findings(server: &Server) -> String {
    monitor(server).run(
        "SELECT string_agg(severity || ' ' || code, ', ' ORDER BY code) FROM snowflake_health()",
    )
}

/// Asserts that the check foresees the failure of the next ID, and gives the same cause.
#[track_caller]
fn foresees(server: &Server, finding: &str, state: &str, cause: &str) {
    assert_eq!(findings(server), finding);
    let said = monitor(server).run("SELECT problem, hint FROM snowflake_check()");
    assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    server.connect().fails(NODE, state, cause);
}

#[test]
fn each_refusal_by_the_registry_is_foreseen() {
    let mut registry = Server::new("");
    let mut admin = registry.connect();
    admin.run("CREATE ROLE claimer LOGIN; CREATE ROLE guarded LOGIN PASSWORD 'other'");
    registry.write("data/pg_hba.conf", "local all guarded scram-sha-256\nlocal all all trust\n");
    registry.configure("");
    let (mut server, conninfo) = (Server::new(""), registry.conninfo());
    let passfile = server.write("pgpass", "*:*:*:guarded:hunter2\n");
    for (change, cause) in [
        ("port=1", "No such file"),
        ("user=stranger", "role \"stranger\" does not exist"),
        (&format!("user=guarded passfile={}", passfile.display()), "authentication failed"),
        ("options=-cdefault_transaction_read_only=on", "read-only"),
        ("user=claimer", "permission denied for function claim_node"),
    ] {
        server.configure(&using(&format!("{conninfo} {change}")));
        foresees(&server, FAILS, "55000", cause);
    }

    server.configure(&using(&format!("{conninfo} dbname=template1")));
    foresees(&server, FAILS, "55000", "schema \"snowflake_id\" does not exist");

    server.configure(&using(&format!("{conninfo} user=claimer")));
    admin.run("GRANT EXECUTE ON FUNCTION snowflake_id.claim_node TO claimer");
    assert_eq!(findings(&server), UNCLAIMED);
    admin.run(
        "SELECT snowflake_set_node_limit(1), snowflake_reserve_node(0), snowflake_reserve_node(1)",
    );
    foresees(&server, "error registry_full", "55000", "no free node number");
    admin.run("SELECT snowflake_release_node(1)");
    assert_eq!(findings(&server), UNCLAIMED);
    admin.expect("SELECT count(host) FROM snowflake_nodes", "0");

    // A full registry still has this server's own number for it, unless that may not be reused.
    server.connect().expect(CLAIM, "1");
    server.restart();
    assert_eq!(findings(&server), UNCLAIMED);
    server.configure(&format!("{}snowflake_id.registry_reuse = off", server.setup.conf));
    foresees(&server, "error registry_full", "55000", "no free node number");

    server.configure(&using(&format!("{conninfo} password=hunter2")));
    foresees(&server, "error node_refused", "55000", "holds a password");
}

#[test]
fn faults_of_the_file_are_foreseen() {
    let mut registry = Server::new("");
    let conf = using(&registry.conninfo());
    // The first ID makes the horizon file, so that only the claim needs to write a new one.
    let mut server = Server::new("");
    server.connect().nextval();
    server.configure(&conf);
    let file = server.write("data/snowflake_id.node", "");
    fs::set_permissions(&file, Permissions::from_mode(0o400)).unwrap();
    foresees(&server, "error node_file_unusable", "58030", "could not write");
    fs::remove_file(&file).unwrap();
    fs::set_permissions(server.data(), Permissions::from_mode(0o500)).unwrap();
    foresees(&server, "error node_file_unusable", "58030", "could not write");
    fs::set_permissions(server.data(), Permissions::from_mode(0o700)).unwrap();
    server.connect().expect(NODE, "1");

    registry.stop();
    server.restart();
    assert_eq!(findings(&server), UNREACHABLE);
    server.configure(&format!("{conf}snowflake_id.registry_reuse = off"));
    foresees(&server, FAILS, "55000", "each start needs the registry");
    server.configure(&conf);
    fs::set_permissions(&file, Permissions::from_mode(0o000)).unwrap();
    foresees(&server, "error node_file_unusable", "58030", "could not read");
    server.write("data/snowflake_id.node", "rubbish");
    foresees(&server, FAILS, "55000", "is damaged");

    registry.start();
    assert_eq!(findings(&server), UNCLAIMED);
    server.connect().expect(NODE, "1");
    fs::remove_file(&file).unwrap();
    assert_eq!(findings(&server), "warning node_not_remembered");
}

#[test]
fn a_claim_in_doubt_is_foreseen_and_does_not_revive_a_released_number() {
    let mut registry = Server::new("");
    let mut server = Server::new(&using(&format!("{} connect_timeout=2", registry.conninfo())));
    server.connect().expect(NODE, "1");
    server.stop();
    registry.connect().run("SELECT snowflake_release_node(1)");
    registry.setup.conf = "synchronous_standby_names = absent".into();
    registry.restart();
    server.start();
    server
        .connect()
        .holds("problem LIKE '%wait for a synchronous standby%' FROM snowflake_check()");

    // The answer is node 2, whose commit hangs.
    server.connect().fails(NODE, "55000", "no answer within 2 s");
    foresees(&server, FAILS, "55000", "still being committed");
    registry.configure("");
    wait_until("the commit ends", || findings(&server) == UNCLAIMED);
    server.connect().expect(NODE, "2");
}

#[test]
fn the_check_does_not_wait_for_a_registry_that_hangs() {
    let registry = Server::new("");
    let conf = using(&format!("{} connect_timeout=100", registry.conninfo()));
    let mut server = Server::new(&conf);
    signal(registry.pid(), Signal::SIGSTOP);
    let frozen = thread::scope(|scope| scope.spawn(|| findings(&server)).join());
    signal(registry.pid(), Signal::SIGCONT);
    assert_eq!(frozen.unwrap(), FAILS);

    let mut admin = registry.connect();
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    admin.run("BEGIN; LOCK snowflake_id.nodes");
    assert_eq!(findings(&server), FAILS);
    wait_until("the check's connection is gone", || admin.int(waiting) == 0);

    // This lock lets readers in. A claim waits for it, and holds the node lock meanwhile.
    admin.run("COMMIT; BEGIN; SELECT snowflake_reserve_node(9)");
    let mut claimer = server.connect();
    let claim = thread::spawn(move || claimer.run(NODE));
    wait_until("the claim waits", || admin.int(waiting) == 1);
    assert_eq!(findings(&server), FAILS);
    server.configure("snowflake_id.worker_id = 7");
    assert_eq!(findings(&server), "warning node_not_checked");
    monitor(&server).expect("SELECT node_id, node_source FROM snowflake_status", "|settings");
    admin.run("COMMIT");
    claim.join().unwrap();

    // A silent host does not hide the one after it.
    let _silent = silent_server(&server);
    let (here, there) = (server.dir().display(), registry.dir().display());
    let hosts = format!("host={here},{there} port=7,5432 user=postgres connect_timeout=100");
    server.configure(&using(&hosts));
    wait_until("the second host answers in time", || findings(&server) == UNCLAIMED);
}
