//! Node numbers from a registry.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::thread;

use harness::*;

pub const NODE: &str = "SELECT node_id FROM snowflake_decode(snowflake_nextval())";
const CHECK: &str = "SELECT severity || ': ' || problem FROM snowflake_check()";

pub fn using(conninfo: &str) -> String {
    format!("snowflake_id.node_source = registry\nsnowflake_id.registry = '{conninfo}'\n")
}

/// A socket in the server's folder, for port 7, that takes connections and never answers.
pub fn silent_server(server: &Server) -> UnixListener {
    let socket = server.dir().join(".s.PGSQL.7");
    let listener = UnixListener::bind(&socket).unwrap();
    std::fs::set_permissions(&socket, Permissions::from_mode(0o777)).unwrap();
    listener
}

/// Claims as a made-up server would, and returns its number.
pub fn claim(db: &mut Db, host: &str) -> String {
    db.run(&format!(
        "SELECT node_id FROM snowflake_id.claim_node('{host}', 5432, 1, '/data', true, 0)"
    ))
}

#[test]
fn a_server_keeps_its_number_and_copies_get_their_own() {
    let registry = Server::new("");
    let conf = using(&registry.conninfo());
    let mut server = Server::new(&conf);
    let mut db = server.connect();
    db.expect("SELECT node_id, node_source FROM snowflake_status", "|registry");
    db.expect(CHECK, "notice: this server has not claimed its node number yet");
    db.expect(&format!("BEGIN; {NODE}; ROLLBACK"), "1");
    db.expect("SELECT node_id, node_source FROM snowflake_status", "1|registry");
    db.expect(CHECK, "");

    server.restart();
    server.connect().expect(NODE, "1");
    let identifier = server.connect().run("SELECT system_identifier FROM pg_control_system()");
    registry.connect().expect(
        "SELECT node_id, host <> '', port, system_identifier, first_claim < last_claim, released_at FROM snowflake_nodes",
        &format!("1|t|5432|{identifier}|t|"),
    );

    let mut clone = server.backup(Setup::new(&conf));
    clone.start();
    clone.connect().expect(NODE, "2");
    let standby = server.standby(Setup::new(&conf));
    standby.promote();
    standby.connect().expect(NODE, "3");
}

#[test]
fn a_server_can_be_its_own_registry() {
    let mut server = Server::new("");
    server.configure(&using(&server.conninfo()));
    let load = Load::start(&server, 8, "snowflake_nextval()");
    load.progress();
    assert!(load.finish().iter().all(|id| id >> 12 & 1023 == 1));
    server.connect().expect("SELECT node_id, claims FROM snowflake_id.nodes", "1|1");
}

#[test]
fn simultaneous_claims_never_share_a_number() {
    let registry = Server::new("default_transaction_isolation = serializable");
    let servers: Vec<Server> = (0..4).map(|_| Server::new(&using(&registry.conninfo()))).collect();
    // All four claims queue behind this lock, and are let go together.
    let mut gate = registry.connect();
    gate.run("BEGIN; LOCK snowflake_id.nodes IN EXCLUSIVE MODE");
    let claims: Vec<_> = servers
        .iter()
        .map(Server::connect)
        .map(|mut db| thread::spawn(move || db.int(NODE)))
        .collect();
    wait_until("they queue", || gate.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == 4);
    gate.run("COMMIT");
    assert_eq!(
        assert_distinct(claims.into_iter().map(|claim| claim.join().unwrap()).collect()),
        [1, 2, 3, 4]
    );
}

#[test]
fn with_the_registry_down_only_an_unchanged_server_goes_on() {
    let mut registry = Server::new("synchronous_commit = off\nwal_writer_delay = 10s");
    let conf = using(&registry.conninfo());
    let mut server = Server::new(&conf);
    server.connect().expect(NODE, "1");
    registry.kill();

    // Neither a new connection nor a reload asks again.
    server.configure(&conf);
    let mut db = server.connect();
    db.expect(NODE, "1");
    assert_eq!(db.notices(), "");

    server.restart();
    let mut db = server.connect();
    db.expect(NODE, "1");
    assert!(db.notices().contains("going on as node 1, without the registry"));
    assert!(db.run(CHECK).starts_with("warning: could not ask the registry"));

    let mut clone = server.backup(Setup::new(&conf));
    clone.start();
    clone.connect().fails(NODE, "55000", "cloned server needs the registry");
    registry.start();
    clone.connect().expect(NODE, "2");
    db.expect(CHECK, "");
}

#[test]
fn a_silent_registry_times_out_and_the_wait_can_be_cancelled() {
    let mut server = Server::new("");
    let _silent = silent_server(&server);
    let conninfo = format!("host={} port=7 user=postgres", server.dir().display());
    server.configure(&using(&format!("{conninfo} connect_timeout=1")));
    server.connect().fails(NODE, "55000", "no answer within 1 s");
    server.configure(&using(&format!("{conninfo} connect_timeout=100")));
    server.connect().fails(&format!("SET statement_timeout = 200; {NODE}"), "57014", "");
}

#[test]
fn without_reuse_each_start_takes_a_new_number_until_they_run_out() {
    let mut registry = Server::new("");
    registry.connect().run("SELECT snowflake_set_node_limit(2)");
    let mut server =
        Server::new(&(using(&registry.conninfo()) + "snowflake_id.registry_reuse = off"));
    for node in ["1", "2", "0"] {
        server.connect().expect(NODE, node);
        server.restart();
    }
    server.connect().fails(NODE, "55000", "no free node number");
    registry.connect().run("SELECT snowflake_set_node_limit(3)");
    server.connect().expect(NODE, "3");
    registry.stop();
    server.restart();
    server.connect().fails(NODE, "55000", "each start needs the registry");
}

#[test]
fn numbers_stop_at_1023_and_reserved_ones_are_passed_over() {
    let registry = Server::new("");
    let mut db = registry.connect();
    db.run("SELECT snowflake_reserve_node(n, 'apps') FROM generate_series(0, 1022) AS n WHERE n <> 500");
    assert_eq!(["a", "b", "c", "a"].map(|host| claim(&mut db, host)), ["500", "1023", "", "500"]);
    db.fails("SELECT snowflake_reserve_node(500)", "55000", "held by a, port 5432");
    db.run("SELECT snowflake_reserve_node(7), snowflake_reserve_node(7, 'apps')");
    db.fails("SELECT snowflake_reserve_node(7, 'others')", "55000", "already reserved: apps");
    db.fails("SELECT snowflake_reserve_node(-1)", "22003", "start at 0");
    db.fails("SELECT snowflake_set_node_limit(NULL)", "22003", "start at 0");
    db.fails("SELECT snowflake_release_node(5000)", "22023", "not in the registry");
    db.run("SELECT snowflake_release_node(9), snowflake_release_node(7), snowflake_set_node_limit(1024)");

    let mut restored = registry.restore("restored", &registry.dump("postgres"));
    restored.run("SELECT snowflake_confirm_registry()");
    assert_eq!(
        ["c", "d", "e", "f", "b"].map(|host| claim(&mut restored, host)),
        ["1024", "9", "7", "", "1023"]
    );
}

#[test]
fn a_released_number_is_used_above_all_that_its_holder_could_reach() {
    let mut registry = Server::new("");
    registry.connect().run("SELECT snowflake_reserve_node(0), snowflake_set_node_limit(1)");
    let conf = using(&registry.conninfo()) + "snowflake_id.max_drift = 1h";
    let mut old = Setup::new(&conf).clock(DAY).start();
    let call = "snowflake_nextval('time=40 worker=4 sequence=0 unit=1s epoch=2020-01-01')";
    let before = old.connect().draw(call, 3500);
    registry.connect().run("SELECT snowflake_release_node(1)");
    assert!(old.connect().run(CHECK).contains("error: the registry no longer gives node 1"));
    old.stop();

    let new = Setup::new(&conf).clock(-HOUR).start();
    assert_ascending(&[before, new.connect().draw(call, 1)].concat());

    // Once told that it has no number, the old holder does not fall back on the one it had.
    old.start();
    old.connect().fails(NODE, "55000", "no free node number");
    registry.stop();
    old.connect().fails(NODE, "55000", "could not claim");
}

#[test]
fn check_notices_a_clone() {
    let registry = Server::new("");
    let server = Server::new(&using(&registry.conninfo()));
    server.connect().expect(NODE, "1");
    registry.connect().run(&format!(
        "SELECT snowflake_id.claim_node(host, port, system_identifier, '{}', true, 0) FROM snowflake_nodes",
        server.data().display()
    ));
    server
        .connect()
        .expect(CHECK, "error: a server with this one's identity has claimed node 1 since");
}

#[test]
fn a_narrow_role_claims_with_a_password_from_a_file() {
    let mut registry = Server::new("");
    registry.connect().run("CREATE ROLE claimer LOGIN PASSWORD 'hunter2'");
    registry.write("data/pg_hba.conf", "local all claimer scram-sha-256\nlocal all all trust\n");
    registry.configure("");
    let conninfo = format!("{} user=claimer", registry.conninfo());

    let mut server = Server::new("");
    for secret in
        [format!("{conninfo} password=hunter2"), "postgresql://claimer:hunter2@%2Fnowhere/x".into()]
    {
        server.configure(&using(&secret));
        let mut db = server.connect();
        assert!(!format!("{:?}", db.fails(NODE, "55000", "holds a password")).contains("hunter2"));
        db.fails(
            &format!("ALTER SYSTEM SET snowflake_id.registry = '{secret}'"),
            "22023",
            "passfile",
        );
    }
    let passfile = server.write("pgpass", "*:*:*:claimer:hunter2\n");
    server.configure(&using(&format!("{conninfo} passfile={}", passfile.display())));
    server.connect().fails(NODE, "55000", "permission denied for function claim_node");
    registry.connect().run("GRANT EXECUTE ON FUNCTION snowflake_id.claim_node TO claimer");
    server.connect_as("app").expect(NODE, "1");
    server.connect().expect(CHECK, "");
}

#[test]
fn one_run_takes_one_number_whatever_goes_wrong() {
    let mut registry = Server::new("");
    let conf = |extra: &str| {
        using(&format!("{} {extra}", registry.conninfo())) + "snowflake_id.registry_reuse = off"
    };
    let (first, second) = (conf("connect_timeout=1"), conf("application_name=other"));
    let mut server = Server::new(&first);
    let file = server.write("data/snowflake_id.node", "");
    std::fs::set_permissions(&file, Permissions::from_mode(0o400)).unwrap();

    // The commit waits for a standby that is not there, and so its answer never comes.
    registry.configure("synchronous_standby_names = absent");
    let mut admin = registry.connect();
    admin.run("SET statement_timeout = 0");
    wait_until("commits wait", || {
        let mut probe = registry.connect();
        let commit =
            thread::spawn(move || probe.try_text("SELECT pg_logical_emit_message(true, '', '')"));
        sleep_ms(100);
        !commit.is_finished()
    });
    server.connect().fails(NODE, "55000", "no answer within 1 s");
    server.connect().fails(NODE, "55000", "still being committed");
    registry.configure("");
    wait_until("it is committed", || admin.int("SELECT count(*) FROM snowflake_nodes") == 1);

    for _ in 0..3 {
        server.connect().fails(NODE, "58030", "snowflake_id.node");
    }
    std::fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    for (conf, node) in
        [(&*first, "1"), (&second, "1"), ("snowflake_id.worker_id = 9", "9"), (&first, "1")]
    {
        server.configure(conf);
        server.connect().expect(NODE, node);
    }
    admin.expect("SELECT node_id, claims FROM snowflake_id.nodes", "1|1");
    let log = server.log();
    assert_eq!(
        log.matches("claiming node number 1 (old number: none, source: registry)").count(),
        1
    );
    assert!(log.contains("the node number is 1 (old number: 9, source: registry)"));
}

#[test]
fn a_silent_host_is_passed_over() {
    let (registry, mut server) = (Server::new(""), Server::new(""));
    let _silent = silent_server(&server);
    let (here, there) = (server.dir().display().to_string(), registry.dir().display());
    let hosts = format!("host=/nowhere,{here},{here},{there} port=5432,7,7,5432 connect_timeout=1");
    let services = server.write("services", format!("[ids]\n{}\n", hosts.replace(' ', "\n")));
    server.setup.environment.push(("PGSERVICEFILE".into(), services.display().to_string()));
    for hosts in [&*hosts, "service=ids"] {
        server.setup.conf = using(&format!("{hosts} user=postgres dbname=postgres"));
        server.restart();
        let mut db = server.connect();
        db.expect(NODE, "1");
        assert_eq!(db.notices(), "", "it was claimed, and not remembered");
    }
}

#[test]
fn a_transaction_that_holds_its_own_registry_is_told_at_once() {
    let mut server = Server::new("");
    server.configure(&using(&format!("{} connect_timeout=100", server.conninfo())));
    let mut db = server.connect();
    db.run("SET statement_timeout = '20s'; SELECT snowflake_reserve_node(800)");
    for change in [
        "SELECT snowflake_reserve_node(900)",
        "SELECT snowflake_release_node(800)",
        "LOCK snowflake_id.nodes",
    ] {
        db.fails(&format!("{change}; {NODE}"), "55000", "Commit first");
    }
    // Another database's registry is no obstacle.
    server
        .add_database("other")
        .expect(&format!("SELECT snowflake_reserve_node(900); {NODE}"), "1");
    db.expect(&format!("SELECT snowflake_reserve_node(900); {NODE}"), "1");
}

#[test]
fn libpq_is_the_servers_own_and_is_loaded_only_for_a_claim() {
    let registry = Server::new("");
    let server = Server::new(&using(&registry.conninfo()));
    let libpq = "SELECT count(DISTINCT path) FROM regexp_matches(pg_read_file('/proc/self/maps'), '\\S*/libpq\\.so\\S*', 'g') AS path";
    let mut claimer = server.connect();
    claimer.expect(&format!("{NODE}; LOAD 'postgres_fdw'; {libpq}"), "1");
    server.connect().expect(&format!("{NODE}; {libpq}"), "0");
}

#[test]
fn a_rewind_keeps_the_floor_of_a_number_that_was_taken_over() {
    let registry = Server::new("");
    registry.connect().run(
        "SELECT snowflake_reserve_node(0), snowflake_reserve_node(1), snowflake_set_node_limit(1);
         SELECT snowflake_release_node(1)",
    );
    let mut server = Server::new(&using(&registry.conninfo()));
    let mut ids = vec![server.connect().nextval()];
    server
        .connect()
        .holds("bool_and(hint LIKE '%another server''s until%') FROM snowflake_check()");
    // In the second round, the rewind comes before this run's claim.
    for _ in 0..2 {
        ids.push(server.connect().int("SELECT snowflake_rewind(); SELECT snowflake_nextval()"));
        server.restart();
    }
    assert_ascending(&ids);
}
