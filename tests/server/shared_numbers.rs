//! No two servers that exchange rows share a node number in silence.

use harness::*;

use crate::registry::NODE;

const DRAW: &str = "SELECT snowflake_nextval()";
const INSERT: &str = "INSERT INTO t DEFAULT VALUES";
const TABLE: &str = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())";
const FINDINGS: &str = "SELECT severity, code, object FROM snowflake_health()";
const LOGICAL: &str = "wal_level = logical\n";

fn numbered(node: u32) -> String {
    format!("{LOGICAL}snowflake_id.node_id = {node}")
}

fn subscribe(db: &mut Db, name: &str, conninfo: &str) {
    db.run(&format!("CREATE SUBSCRIPTION {name} CONNECTION '{conninfo}' PUBLICATION everything"));
}

fn publisher(setup: Setup, tables: &str) -> Server {
    let server = setup.start();
    server.connect().run(&format!("{tables}; CREATE PUBLICATION everything FOR ALL TABLES"));
    server
}

#[test]
fn a_database_that_had_a_number_refuses_a_server_without_one() {
    let mut server = Server::new(&numbered(40));
    server.add_database("unused");
    let mut app = server.connect_as("app");
    // Neither a rollback nor a lack of rights keeps the number from being remembered.
    app.run(&format!("BEGIN; {DRAW}; ROLLBACK"));
    let (dump, standby) = (server.dump("postgres"), server.standby(Setup::new(LOGICAL)));
    standby.catch_up(&server);
    standby.connect().expect(FINDINGS, "error|node_setting_lost|");

    server.configure(LOGICAL);
    let refuses = |db: &mut Db| db.fails(DRAW, "55000", "Set snowflake_id.node_id = 40");
    refuses(&mut app);
    server.restart();
    standby.promote();
    for mut db in [server.connect(), standby.connect()] {
        refuses(&mut db);
        db.fails("SELECT snowflake_series(3)", "55000", "last generated as node 40");
    }
    let reset = "SELECT setval('snowflake_id.last_node', 1)";
    server.connect_to("unused").expect(&format!("{reset}; {NODE}"), "0");
    server.restore("restored", &dump).expect(NODE, "0");

    let mut db = server.connect();
    refuses(&mut db);
    server.configure(&numbered(0));
    db.expect(NODE, "0");
    server.configure(LOGICAL);
    db.fails(DRAW, "55000", "last generated as node 0");
}

#[test]
fn pg_upgrade_carries_the_last_number() {
    let old = Setup { bindir: Some(bindir("SNOWFLAKE_OLD_BINDIR")), ..Setup::new(&numbered(7)) };
    let mut old = old.start();
    old.connect().nextval();
    // See pg_upgrade_carries_the_horizon.
    old.connect().run("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions IS NOT NULL");
    old.stop();

    let mut new = Setup::new("").init();
    new.start();
    new.stop();
    let mut upgrade = new.tool("pg_upgrade");
    upgrade.arg("--no-sync").arg("-b").arg(old.bindir()).arg("-d").arg(old.data());
    output(upgrade.arg("-B").arg(new.bindir()).arg("-D").arg(new.data()));
    new.start();
    let mut db = new.connect();
    db.fails(DRAW, "55000", "last generated as node 7");
    new.configure("snowflake_id.worker_id = 7");
    db.expect(NODE, "7");
}

#[test]
fn a_subscriber_without_a_number_only_reads() {
    let source = publisher(Setup::new(LOGICAL), TABLE);
    let mut server = Server::new("");
    let (mut db, mut app) = (server.connect(), server.connect_as("app"));
    db.run("CREATE TABLE t (id bigint PRIMARY KEY)");
    subscribe(&mut db, "s", &source.conninfo());
    // The table has no default of ours yet. The catalogs can be asked within a parallel plan.
    app.nextval();
    db.run("CREATE TABLE big AS SELECT n % 3 AS v FROM generate_series(1, 1000) AS n; ANALYZE big");
    let parallel = "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0";
    let create = "CREATE TEMP TABLE x AS SELECT snowflake_nextval(), count(*) FROM big GROUP BY v";
    assert!(db.run(&format!("{parallel}; EXPLAIN {create}")).contains("Gather"));
    server.connect().run(&format!("{parallel}; {create}"));

    db.run("ALTER TABLE t ALTER id SET DEFAULT snowflake_id()");
    source.connect().run(INSERT);
    wait_until("the row arrives", || db.int("SELECT count(*) FROM t") == 1);
    db.expect(FINDINGS, "notice|subscriber_node_unset|");
    app.fails(DRAW, "55000", "subscribes to public.t");
    db.fails(INSERT, "55000", "subscribes to public.t");
    server.connect().fails(&format!("{parallel}; {create}"), "55000", "subscribes to public.t");
    server.add_database("other").nextval();

    // The default may be a domain's, and a partition's parent's.
    db.run("DROP SUBSCRIPTION s");
    app.nextval();
    app.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run(
        "DROP TABLE t; CREATE DOMAIN key AS bigint DEFAULT snowflake_nextval('js53');
         CREATE TABLE parent (id key) PARTITION BY RANGE (id); CREATE TABLE t PARTITION OF parent DEFAULT",
    );
    subscribe(&mut db, "s", &source.conninfo());
    app.fails("SELECT snowflake_nextval() FROM pg_am", "55000", "subscribes to");
    server.configure("snowflake_id.node_id = 0");
    app.expect(&format!("ROLLBACK; {NODE}"), "0");
}

#[test]
fn the_check_asks_each_publisher_for_its_number() {
    let mut source = publisher(Setup::new(&numbered(7)).clock(HOUR), TABLE);
    let mut server = Server::new(&numbered(7));
    let mut db = server.connect();
    db.run(TABLE);
    subscribe(&mut db, "s", &source.conninfo());
    let mut monitor = server.connect();
    monitor.run("SET ROLE pg_monitor");
    monitor.expect(FINDINGS, "error|publisher_node_shared|s");
    server.configure(&numbered(8));
    monitor.expect(FINDINGS, "");

    // The publisher's clock is ahead. Its IDs are no finding, and do not hide one of this node's.
    source.connect().run("INSERT INTO t SELECT FROM generate_series(1, 100)");
    wait_until("the rows arrive", || db.int("SELECT count(*) FROM t") == 100);
    monitor.expect(FINDINGS, "");
    db.run("INSERT INTO t VALUES (snowflake_min_id(now() + interval '30 minutes') + (8 << 12))");
    monitor.expect(FINDINGS, "error|id_above_counter|public.t.id");
    db.run("DELETE FROM t");

    let second = publisher(Setup::new(&numbered(7)), TABLE);
    subscribe(&mut db, "z", &second.conninfo());
    monitor.expect(
        "SELECT problem FROM snowflake_health()",
        "the publishers of subscriptions s and z both have node number 7",
    );
    source.stop();
    monitor.expect(FINDINGS, "warning|publisher_unreachable|s");

    // Two databases of one server share a counter.
    let mut other = second.add_database("other");
    other.run(TABLE);
    second.connect().run("SELECT pg_create_logical_replication_slot('own', 'pgoutput')");
    other.run(&format!(
        "CREATE SUBSCRIPTION own CONNECTION '{}' PUBLICATION everything WITH (create_slot = false)",
        second.conninfo()
    ));
    other.expect(FINDINGS, "");
}
