//! A wrong node setting never generates as another node.

use harness::*;

const NODE: &str = "SELECT node_id FROM snowflake_decode(snowflake_nextval())";
const CLIENTS: &str = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'";
const UNCONFIRMED: &str = "can't confirm that the server has them";
const PRELOAD: &str = "shared_preload_libraries = snowflake_id\n";

const WRONG: [(&str, &str); 10] = [
    ("snowflake_id.worker_id = 32", "worker_id: \"32\""),
    ("snowflake_id.datacenter_id = -1", "datacenter_id: \"-1\""),
    ("snowflake_id.worker_id = ''", "from 0 to 31"),
    ("snowflake_id.worker_id = seven", "\"seven\""),
    ("snowflake_id.workerid = 7", "\"snowflake_id.workerid\" is not a setting"),
    ("snowflakeid.worker_id = 7", "\"snowflakeid.worker_id\" is not a setting"),
    ("snowflake_id.node_id = 40\nsnowflake_id.worker_id = 1", "either node_id or the pair"),
    ("snowflake_id.node_source = registy", "settings, address or registry"),
    ("snowflake_id.node_source = address", "snowflake_id.subnet is empty"),
    ("snowflake_id.require_node = on", "nobody set a node number"),
];

#[test]
fn a_wrong_setting_is_refused_at_start_and_at_reload() {
    let mut server = Server::new("");
    for preload in ["", PRELOAD] {
        for (conf, words) in WRONG {
            server.setup.conf = format!("{preload}{conf}");
            server.restart();
            let mut old = server.connect();
            old.fails(NODE, "55000", words);
            old.expect(
                "SELECT node_id, severity FROM snowflake_status, snowflake_check() LIMIT 1",
                "|error",
            );

            server.configure(&format!("{preload}snowflake_id.worker_id = 7"));
            old.expect(NODE, "7");
            server.configure(&format!("{preload}{conf}"));
            old.fails(NODE, "55000", words);
            server.connect().fails("SELECT snowflake_node_id()", "55000", words);
        }
    }
}

#[test]
fn settings_are_read_as_people_write_them() {
    let mut server = Server::new("");
    for (conf, node) in [
        ("snowflake_id.datacenter_id = 31\nSnowflake_ID.Worker_ID = ' 08 '", "1000"),
        ("snowflake_id.node_id = 700\nsnowflake_id.worker_id = 0", "700"),
        ("snowflake_id.require_node = TRUE\nsnowflake_id.worker_id = 0", "0"),
        (
            "snowflake_id.node_source = Settings\nsnowflake_id.worker_id = 2\nsnowflake.worker_id = 3",
            "2",
        ),
    ] {
        server.configure(conf);
        server.connect().expect(NODE, node);
    }
    server.configure("snowflake_id.node_id = 1024");
    let mut db = server.connect();
    db.fails(NODE, "22003", "node number 1024 does not fit layout \"twitter\"");
    db.expect(
        "SELECT node_id FROM snowflake_decode(snowflake_nextval('sonyflake'), 'sonyflake')",
        "1024",
    );
}

#[test]
fn a_displaced_setting_stops_that_connection_alone() {
    let options = vec!["-csnowflake_id.worker_id=7".into()];
    for setup in [Setup::new("snowflake_id.worker_id = 7"), Setup { options, ..Setup::default() }] {
        let server = setup.start();
        let with = |options| Db::open(server.config().options(options)).unwrap();
        // The first to use the generator is the one in the wrong.
        with("-csnowflake_id.worker_id=9").fails(NODE, "55000", "PGOPTIONS");
        server.connect().expect(NODE, "7");
        with("-csnowflake_id.worker_id=9").fails(NODE, "55000", "PGOPTIONS");
        with("-csnowflake_id.max_drift=1h").fails(NODE, "55000", "max_drift");
        with("-csnowflake_id.cache_size=9").expect(NODE, "7");

        server.add_database("other");
        server.connect().run("ALTER DATABASE other SET snowflake_id.worker_id = 9");
        server.connect_to("other").fails(NODE, "55000", "ALTER DATABASE");

        let mut app = server.connect_as("app");
        app.expect(&format!("SET snowflake_id.worker_id = 9; {NODE}"), "7");
        app.fails("SET snowflake_id.worker_id = 9", "55P02", "");
        server.connect().expect(NODE, "7");
    }
}

#[test]
fn alter_system_checks_values_and_waits_for_the_reload() {
    let mut server = Server::new("");
    let mut db = server.connect();
    db.run("LOAD 'snowflake_id'");
    db.fails("ALTER SYSTEM SET snowflake_id.worker_id = 32", "22023", "from 0 to 31");
    db.fails("ALTER SYSTEM SET snowflake_id.subnet = '10.0.0.0'", "22023", "10.0.4.0/22");
    db.run("ALTER SYSTEM SET snowflake_id.worker_id = 5");
    server.connect().expect(NODE, "0");
    server.configure("");
    db.expect(NODE, "5");
    db.run("ALTER SYSTEM RESET snowflake_id.worker_id");
    server.configure("");
    db.fails(NODE, "55000", "last generated as node 5");
}

#[test]
fn a_reload_changes_the_number_for_a_running_statement_too() {
    let mut server = Server::new("snowflake_id.worker_id = 20");
    let (mut db, mut other) = (server.connect(), server.connect());
    other.run("SELECT pg_advisory_lock(1)");
    let running = std::thread::spawn(move || {
        db.run(
            "SELECT snowflake_nextval() >> 12 & 31, pg_advisory_lock(1), snowflake_nextval() >> 12 & 31",
        )
    });
    wait_until("it blocks", || other.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1);
    server.configure("snowflake_id.worker_id = 3");
    other.expect(NODE, "3");
    other.run("SELECT pg_advisory_unlock(1)");
    assert_eq!(running.join().unwrap(), "20||3");
}

#[test]
fn a_statement_from_before_a_reload_does_not_bring_the_old_number_back() {
    let mut server = Server::new("snowflake_id.worker_id = 20");
    let (mut db, mut other) = (server.connect(), server.connect());
    other.run("SELECT pg_advisory_lock(1)");
    let sql = "SELECT pg_advisory_lock(1), snowflake_nextval() >> 12 & 31";
    let running = std::thread::spawn(move || db.run(sql));
    wait_until("it blocks", || other.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1);
    server.configure("snowflake_id.worker_id = 3");
    other.expect(NODE, "3");
    other.run("SELECT pg_sleep(1.1), pg_advisory_unlock(1)");
    assert_eq!(running.join().unwrap(), "|3");
    other.expect(NODE, "3");
}

#[test]
fn ids_ascend_while_the_number_falls() {
    let mut server = Server::frozen_at("2040-01-01 00:00:00", "snowflake_id.worker_id = 31");
    let load = Load::start(&server, 4, "snowflake_nextval()");
    for worker in [31, 20, 10, 0] {
        server.configure(&format!("snowflake_id.worker_id = {worker}"));
        load.progress();
    }
    let mut workers: Vec<i64> = load.finish().iter().map(|id| id >> 12 & 31).collect();
    workers.dedup();
    assert_eq!(workers, [31, 20, 10, 0]);
}

#[test]
fn more_connections_than_worker_slots_all_follow_a_reload() {
    let mut server = Server::new("snowflake_id.node_id = 0");
    let mut crowd: Vec<Db> = (0..40).map(|_| server.connect()).collect();
    for node in 0..10 {
        server.configure(&format!("snowflake_id.node_id = {node}"));
        let together = std::sync::Barrier::new(crowd.len());
        std::thread::scope(|scope| {
            for db in &mut crowd {
                scope.spawn(|| {
                    together.wait();
                    assert_eq!(db.nextval() >> 12 & 1023, node);
                });
            }
        });
    }
}

#[test]
fn a_setting_that_was_never_reloaded_never_takes_effect() {
    // In the first round the idle connection is also the first to generate.
    for generated_before in [false, true] {
        let mut server = Server::new("snowflake_id.worker_id = 1");
        let (mut idle, mut admin) = (server.connect(), server.connect());
        if generated_before {
            admin.expect(NODE, "1");
        }
        server.configure("snowflake_id.worker_id = 1");
        admin.run("LOAD 'snowflake_id'");
        admin.run("ALTER SYSTEM SET snowflake_id.worker_id = 9");
        idle.expect("SHOW snowflake_id.worker_id", "9");
        for db in [&mut idle, &mut server.connect(), &mut admin] {
            db.expect(NODE, "1");
            db.expect("SELECT node_id FROM snowflake_status", "1");
        }
        server.configure("snowflake_id.worker_id = 1");
        idle.expect(NODE, "9");
        assert_eq!(server.log().matches("the node number is").count(), 2);
    }
}

#[test]
fn without_a_worker_slot_an_edit_after_the_reload_has_no_effect() {
    let conf = "max_worker_processes = 0\nsnowflake_id.worker_id = 1";
    let mut server = Server::new(conf);
    let (mut idle, mut admin) = (server.connect(), server.connect());
    admin.expect(NODE, "1");
    server.configure(conf);
    admin.run("SELECT pg_sleep(0.02)");
    admin.run("ALTER SYSTEM SET snowflake_id.worker_id = 9");
    idle.expect("SHOW snowflake_id.worker_id", "9");
    idle.fails(NODE, "55000", UNCONFIRMED);
    admin.expect(NODE, "1");
    server.connect().expect(NODE, "1");
    idle.expect(NODE, "1");
    idle.expect("SELECT code FROM snowflake_health()", "node_settings_not_loaded");
    server.configure(conf);
    server.connect().expect(NODE, "9");
    idle.expect(NODE, "9");
}

#[test]
fn a_file_that_is_deleted_after_a_reload_changes_no_number() {
    for slots in [8, 0] {
        let mut server = Server::new("");
        let file = server.write("node.conf", "snowflake_id.node_id = 7");
        let conf = format!(
            "max_worker_processes = {slots}\nsnowflake_id.node_id = 1\ninclude_if_exists = '{}'",
            file.display()
        );
        server.setup.conf = conf.clone();
        server.restart();
        let (mut idle, mut busy) = (server.connect(), server.connect());
        busy.expect(NODE, "7");
        server.configure(&conf);
        busy.expect(NODE, "7");
        std::fs::remove_file(file).unwrap();
        idle.expect("SHOW snowflake_id.node_id", "1");
        match slots {
            0 => drop(idle.fails(NODE, "55000", UNCONFIRMED)),
            _ => idle.expect(NODE, "7"),
        }
        busy.expect(NODE, "7");
        server.connect().expect(NODE, "7");
    }
}

#[test]
fn a_reload_counts_although_no_connection_had_loaded_the_library() {
    for slots in [8, 0] {
        let conf = |node| format!("max_worker_processes = {slots}\nsnowflake_id.node_id = {node}");
        let mut server = Server::new(&conf(1));
        let mut idle = server.connect();
        server.connect().expect(NODE, "1");
        wait_until("it has gone", || idle.int(CLIENTS) == 1);
        server.configure(&conf(2));
        if slots == 0 {
            idle.fails(NODE, "55000", UNCONFIRMED);
            server.connect().expect(NODE, "2");
        }
        idle.expect(NODE, "2");
    }
}

#[test]
fn without_a_worker_slot_only_a_new_connection_changes_the_number() {
    let conf = |worker| format!("max_worker_processes = 0\nsnowflake_id.worker_id = {worker}");
    let mut server = Server::new(&conf(1));
    let (mut old, mut unused) = (server.connect(), server.connect());
    old.expect(NODE, "1");
    for (worker, is_new) in [(1, false), (2, true), (2, false), (3, true)] {
        server.configure(&conf(worker));
        if is_new {
            old.fails(NODE, "55000", UNCONFIRMED);
            server.connect().expect(NODE, &worker.to_string());
        }
        old.expect(NODE, &worker.to_string());
    }
    server.configure(&conf(4));
    server.connect().expect(NODE, "4");
    unused.expect(NODE, "4");

    // The server passes over a file with an error, and so do its connections.
    for error in ["no_such_setting = 1", "not a line at all"] {
        server.write("harness.conf", format!("{}\n{error}\n", conf(5)));
        let errors = server.log().matches("no changes were applied").count();
        old.run("SELECT pg_reload_conf()");
        wait_until("the reload", || {
            server.log().matches("no changes were applied").count() > errors
        });
        old.run("SELECT pg_sleep(0.05)");
        old.expect(NODE, "4");
    }
}

#[test]
fn changes_are_logged() {
    let mut server = Server::new("");
    for conf in ["", "snowflake_id.worker_id = 7", "snowflake_id.node_id = 40"] {
        server.configure(conf);
        server.connect().nextval();
    }
    let log = server.log();
    for line in [
        "the node number is 0 (old number: none, source: nobody set one)",
        "the node number is 7 (old number: 0, source: settings)",
        "the node number is 40 (old number: 7, source: settings)",
    ] {
        assert_eq!(log.matches(line).count(), 1, "{line}");
    }
}

#[test]
fn a_reload_counts_although_the_file_was_changed_back() {
    let mut server = Server::new("snowflake_id.worker_id = 9");
    let (mut idle, mut admin) = (server.connect(), server.connect());
    idle.expect(NODE, "9");
    server.configure("snowflake_id.worker_id = 5");
    admin.run("LOAD 'snowflake_id'");
    admin.run("ALTER SYSTEM SET snowflake_id.worker_id = 9");
    idle.expect("SHOW snowflake_id.worker_id", "9");
    idle.expect(NODE, "5");
}

#[test]
fn a_statement_that_runs_alone_notices_a_reload_and_outlives_a_faulty_one() {
    for (conf, node) in [("snowflake_id.worker_id = 3", 3), ("snowflake_id.worker_id = 99", 20)] {
        let mut server = Server::new("snowflake_id.worker_id = 20");
        let (mut db, mut other) = (server.connect(), server.connect());
        other.run("SELECT pg_advisory_lock(1)");
        let sql = "SELECT snowflake_nextval() >> 12 & 31, pg_advisory_lock(1), snowflake_nextval() >> 12 & 31";
        let running = std::thread::spawn(move || db.run(sql));
        wait_until("it blocks", || {
            other.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1
        });
        server.configure(conf);
        other.run("SELECT pg_advisory_unlock(1)");
        assert_eq!(running.join().unwrap(), format!("20||{node}"));
    }
}
