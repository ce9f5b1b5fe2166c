//! A connection's first call works on a server that is short of something.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use harness::*;

const KEEPERS: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'snowflake_id keeper'";

#[test]
fn it_needs_no_place_among_the_relation_caches_callbacks() {
    let server = Server::new("");
    let plpgsql = output(server.tool("pg_config").arg("--pkglibdir")) + "/plpgsql.so";
    let library =
        server.write("callbacks.so", shim::compile("callbacks", &[("MAGIC_FROM", &plpgsql)]));
    server.connect().run(&format!(
        "CREATE FUNCTION take_place() RETURNS int LANGUAGE c AS '{}';
         CREATE TABLE t (id bigint DEFAULT snowflake_nextval())",
        library.display()
    ));

    // The caches of plans and of types have the other two places.
    let mut db = server.connect();
    db.run("SELECT ARRAY[1] = ARRAY[1], take_place() FROM generate_series(1, 8)");
    db.run("INSERT INTO t DEFAULT VALUES");
    assert!(db.try_text("SELECT take_place()").is_err());
    assert!(server.log().contains("out of relcache_callback_list slots"));
}

#[test]
fn a_connection_that_could_not_map_the_segment_tries_again() {
    let server = Server::new("dynamic_shared_memory_type = mmap");
    let (mut db, mut seen) = (server.connect(), Seen::default());
    seen.draw(&mut server.connect());
    let files = fs::read_dir(server.data().join("pg_dynshmem")).unwrap();
    let ours = files.map(|file| file.unwrap().path()).find(|path| {
        // The server's own segments have round sizes, or are smaller.
        let size = fs::metadata(path).unwrap().len();
        (100_000..200_000).contains(&size) && size % 4096 != 0
    });
    let permit = |mode| fs::set_permissions(ours.as_ref().unwrap(), Permissions::from_mode(mode));

    permit(0o000).unwrap();
    db.fails("SELECT snowflake_nextval()", "42501", "could not open shared memory segment");
    db.run("BEGIN; SAVEPOINT s");
    db.fails("SELECT snowflake_nextval()", "42501", "could not open shared memory segment");
    permit(0o600).unwrap();
    db.run("ROLLBACK TO s");
    seen.draw(&mut db);
    db.run("COMMIT");
    seen.draw(&mut db);
    assert_eq!(db.notices(), "");
}

#[test]
fn the_keeper_finds_a_library_that_only_one_database_has_in_its_path() {
    let mut server = Server::new("");
    server.connect().run("ALTER DATABASE postgres SET dynamic_library_path = '$libdir'");
    server.setup.conf = "fsync = on\ndynamic_library_path = '/nowhere'".into();
    server.restart();
    let mut db = server.connect();
    db.nextval();
    wait_until("the keeper runs", || {
        assert!(!server.log().contains("could not access file"));
        db.int(KEEPERS) == 1
    });
}

#[test]
fn it_needs_no_worker_slot() {
    let (server, mut seen) =
        (Server::with_clock("fsync = on\nmax_worker_processes = 0"), Seen::default());
    // With no keeper, each call that passes the file's horizon must move that itself.
    let horizon_file = || fs::read(server.data().join("snowflake_id.horizon")).ok();
    for offset in [0.0, 5.0, 10.0] {
        server.set_clock(offset);
        let before = horizon_file();
        seen.draw(&mut server.connect());
        assert_ne!(horizon_file(), before);
    }
}

#[test]
fn a_refusal_carries_no_backtrace() {
    let environment = vec![("RUST_BACKTRACE".into(), "1".into())];
    let server = Setup { environment, ..Setup::default() }.start();
    for call in
        ["snowflake_nextval('baidu')", "snowflake_timestamp(-1)", "snowflake_from_base62('!')"]
    {
        let error = server.connect().try_text(&format!("SELECT {call}")).unwrap_err();
        assert_eq!(error.as_db_error().unwrap().detail(), None, "{call}");
    }
}
