//! Wrong clocks and wrong horizons leave no mark, and right ones are not forgotten.

use harness::*;

use crate::Seen;

const CHECK: &str = "SELECT problem || ' ' || hint FROM snowflake_check()";
const ON_TIME: &str = "snowflake_timestamp(snowflake_nextval()) < clock_timestamp() + '5 s'";
const TABLE: &str = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
                     INSERT INTO t SELECT FROM generate_series(1, 100)";
const TEN_YEARS: f64 = 3650.0 * DAY;

#[test]
fn a_clock_that_jumps_ahead_is_not_followed_until_it_is_confirmed() {
    let conf = "snowflake_id.worker_id = 1\nsnowflake_id.on_clock_rollback = error";
    let mut server = Setup::new(conf).clock(0.0).start();
    let mut seen = Seen::default();
    // In the second round, the jump comes before the first call of the run.
    for round in 1..=2 {
        let mut db = server.connect();
        server.set_clock(TEN_YEARS);
        seen.draw(&mut db);
        db.holds("snowflake_timestamp(snowflake_nextval()) < now() - interval '9 years'");
        assert!(db.run(CHECK).starts_with("the clock jumped ahead"));
        assert_eq!(server.log().matches("WARNING:  the clock jumped ahead").count(), round);

        server.set_clock(0.0);
        db.holds(ON_TIME);
        db.expect("SELECT clock_rollbacks, (SELECT count(*) FROM snowflake_check()) FROM snowflake_status", "0|0");
        server.restart();
    }
    let mut db = server.connect();
    db.holds(ON_TIME);
    let follows = "snowflake_timestamp(snowflake_nextval()) >= date_trunc('second', now())";
    server.set_clock(6.0 * DAY);
    db.holds(follows);

    server.set_clock(TEN_YEARS);
    db.holds(&format!("NOT {follows}"));
    db.run("SELECT snowflake_advance(snowflake_min_id(clock_timestamp()))");
    db.holds(follows);
    db.expect(CHECK, "");

    server.configure(&format!("{conf}\nsnowflake_id.max_clock_jump = 0"));
    server.set_clock(2.0 * TEN_YEARS);
    db.holds(follows);
}

#[test]
fn a_rewound_horizon_is_reported_and_once_mended_returns_by_no_copy() {
    let mut server = Server::new("snowflake_id.worker_id = 1");
    for (name, restarts) in [("a", false), ("b", true)] {
        let advance = "SELECT snowflake_advance(snowflake_max_id(now() + '10 days'))";
        server.add_database(name).run(advance);
        server.connect().run("SELECT snowflake_rewind()");
        if restarts {
            server.restart();
        }
        let mut db = server.connect_to(name);
        let finding = db.run(CHECK);
        assert!(finding.contains("given up by snowflake_rewind()"), "{finding}");
        assert!(finding.contains("snowflake_nextval()"), "{finding}");
        db.holds(ON_TIME);
        db.expect(CHECK, "");
        db.run(&format!("CREATE DATABASE {name}_copy TEMPLATE {name}"));
        server.connect_to(&format!("{name}_copy")).holds(ON_TIME);
        server.restore(&format!("{name}_restored"), &server.dump(name)).holds(ON_TIME);
    }
}

#[test]
fn a_rewind_gives_up_nothing_that_arrives_later_or_lies_beyond_its_span() {
    let above = "snowflake_nextval() > max(id) FROM t";
    let server = Server::new("");
    let mut db = server.connect();
    db.run(&format!("SELECT snowflake_advance(snowflake_max_id(now() + '10 days')); {TABLE}"));
    let dump = server.dump("postgres");
    db.run("SELECT snowflake_rewind()");
    server.restore("later", &dump).holds(above);

    let other = Server::new("");
    let mut earlier = other.restore("earlier", &dump);
    let brief = "SELECT snowflake_advance(snowflake_max_id(now() + '1 hour')), snowflake_rewind()";
    other.connect().run(brief);
    earlier.holds(above);
}

#[test]
fn raising_the_sequence_does_not_ratchet_and_is_logged() {
    let mut server = Server::new("");
    server.add_database("shop").run("CREATE ROLE writer LOGIN IN ROLE pg_write_all_data");
    let raise = "SELECT setval('snowflake_id.horizon', greatest(last_value, extract(epoch FROM now())::bigint * 1000)
                                                       + 23 * 86400000::bigint)
                 FROM snowflake_id.horizon";
    let writer = |server: &Server| Db::open(server.config().user("writer").dbname("shop")).unwrap();
    writer(&server).run(&format!("{raise}; SELECT snowflake_nextval()"));
    assert!(server.log().contains("the horizon of database \"shop\" moved this server's IDs"));
    writer(&server).run(raise);
    for _ in 0..2 {
        writer(&server).fails("SELECT snowflake_nextval()", "55000", "over 30 days ahead");
        server.connect().holds("snowflake_timestamp(snowflake_nextval()) < now() + '24 days'");
        server.restart();
    }
}

#[test]
fn dropping_and_creating_the_extension_keeps_the_horizon() {
    let again = "DROP EXTENSION snowflake_id CASCADE; CREATE EXTENSION snowflake_id";
    let above = "snowflake_nextval() > max(id) FROM t";
    let primary = Server::new("");
    let standbys = [(); 2].map(|()| primary.standby(Setup::new("").clock(-HOUR)));
    let mut db = primary.connect();
    db.run(TABLE);

    // This one is promoted first, and has seen no ID when its sequence goes.
    standbys[0].catch_up(&primary);
    standbys[0].promote();
    standbys[0].connect().run(again);
    standbys[0].connect().holds(above);

    db.run(again);
    standbys[1].catch_up(&primary);
    standbys[1].promote();
    standbys[1].connect().holds(above);
    Setup::new("").clock(-HOUR).start().restore("restored", &primary.dump("postgres")).holds(above);
}

#[test]
fn a_horizon_that_fell_is_reported_with_the_call_that_mends_it() {
    let mut server = Server::new("snowflake_id.worker_id = 1");
    let older = server.dump("postgres");
    server.connect().run(TABLE);
    server.restore("fresh", &older).expect(CHECK, "");
    let load = |server: &Server| server.psql("postgres", &older);

    load(&server);
    let finding = server.connect().run(CHECK);
    assert!(
        finding.contains("horizon fell") && finding.contains("Run SELECT snowflake_nextval()"),
        "{finding}"
    );
    // After a restart, only the stored IDs show it.
    server.restart();
    let mut db = server.connect();
    assert!(db.run(CHECK).contains("which is beyond this database's horizon"));
    db.nextval();
    db.expect(CHECK, "");
    db.holds("horizon >= (SELECT snowflake_timestamp(max(id)) FROM t) FROM snowflake_status");
}

#[test]
fn dropping_the_extensions_schema_keeps_the_horizon() {
    let source = Server::new("");
    source.connect().run(
        "DROP EXTENSION snowflake_id; CREATE SCHEMA ext; CREATE EXTENSION snowflake_id SCHEMA ext;
         CREATE TABLE t AS SELECT ext.snowflake_nextval() AS id",
    );
    let target = Setup::new("").clock(-HOUR).start();
    let mut db = target.restore("restored", &source.dump("postgres"));
    db.run("DROP SCHEMA ext CASCADE; CREATE EXTENSION snowflake_id");
    db.holds("snowflake_nextval() > max(id) FROM t");
}

#[test]
fn a_rewind_gives_up_no_horizon_of_a_standby() {
    let server = Server::new("");
    let copy = server.standby(Setup::new("").clock(HOUR));
    copy.promote();
    copy.connect().run(TABLE);
    server
        .connect()
        .run("SELECT snowflake_advance(snowflake_max_id(now() + '10 days')), snowflake_rewind()");
    server
        .restore("restored", &copy.dump("postgres"))
        .holds("snowflake_nextval() > max(id) FROM t");
}
