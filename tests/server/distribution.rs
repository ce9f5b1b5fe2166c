//! Many writers on PostgreSQL's own replication and sharding.

use harness::*;

use harness::manual::example;

const PAGE: &str = "docs/operate/many-servers.md";

#[test]
fn three_writers_merge_without_a_conflict() {
    let outcome = cluster::run(|_| {});
    assert_eq!(outcome.rows_per_node, [(1, 40_000), (2, 40_000), (3, 20_000), (4, 20_000)]);
    assert_eq!((outcome.written, outcome.conflicts), (120_000, 0));
}

/// Two servers that differ in nothing but their numbers, not even in the time.
fn alike(conf: &str) -> [Server; 2] {
    [1, 2].map(|worker| {
        let server = Server::new(&format!("{conf}\nsnowflake_id.worker_id = {worker}"));
        server.connect().run("SELECT snowflake_advance(snowflake_min_id(current_date + 2))");
        server.psql("postgres", &example(PAGE, "sql orders"));
        server
    })
}

#[test]
fn a_table_sharded_with_postgres_fdw() {
    let [east, west] = alike("");
    let coordinator = Server::new("snowflake_id.worker_id = 3");
    let mut sql = example(PAGE, "sql sharding");
    for (name, shard) in [("east.example.com", &east), ("west.example.com", &west)] {
        sql = sql.replace(name, &shard.dir().display().to_string());
    }
    coordinator
        .psql("postgres", &sql.replace("'shop'", "'postgres'").replace("'app'", "'postgres'"));

    let mut db = coordinator.connect();
    db.run("INSERT INTO orders (region) SELECT (ARRAY['east', 'west'])[n % 2 + 1] FROM generate_series(1, 2000) AS n");
    for (region, shard) in [("east", &east), ("west", &west)] {
        shard.connect().run(&format!(
            "INSERT INTO orders (region) SELECT '{region}' FROM generate_series(1, 500)"
        ));
    }
    db.expect(
        "SELECT node_id, count(DISTINCT id) FROM orders, snowflake_decode(id) GROUP BY 1 ORDER BY 1",
        "1|500\n2|500\n3|2000",
    );
    let plan = db.run("EXPLAIN VERBOSE SELECT id FROM orders WHERE snowflake_during(id, '2030-01-01', '2030-01-02')");
    assert_eq!(plan.matches("FROM public.orders WHERE ((id >= ").count(), 2, "{plan}");
}

#[test]
fn two_way_replication() {
    let servers = alike("wal_level = logical");
    let version = servers[0].connect().int("SHOW server_version_num");
    for (server, peer) in [(&servers[0], &servers[1]), (&servers[1], &servers[0])] {
        peer.psql("postgres", &example(PAGE, "sql publish"));
        let sql = example(PAGE, "sql subscribe")
            .replace("host=peer.example.com dbname=shop", &peer.conninfo());
        if version < 160000 {
            // As the manual says, this takes 16.
            server.connect().fails(&sql, "42601", "origin");
            return;
        }
        server.psql("postgres", &sql);
    }
    std::thread::scope(|scope| {
        for mut db in servers.iter().map(Server::connect) {
            scope.spawn(move || {
                db.run("INSERT INTO orders (region) SELECT 'any' FROM generate_series(1, 20000)")
            });
        }
    });
    for server in &servers {
        let mut db = server.connect();
        wait_until("both have all rows", || {
            assert!(!server.log().contains("duplicate key"));
            db.int("SELECT count(*) FROM orders") == 40_000
        });
    }
}

#[test]
fn a_blue_green_move_to_a_server_whose_clock_is_behind() {
    let blue = Server::new("wal_level = logical\nsnowflake_id.worker_id = 1");
    let mut green = Setup::new("snowflake_id.worker_id = 2").clock(-HOUR).init();
    green.start();
    let step = |name: &str| {
        let path = format!("{}:/usr/bin:/bin", green.bindir().display());
        let mut shell = program("sh");
        shell.args(["-ec", &example(PAGE, name)]).env("PATH", path).current_dir(green.dir());
        output(shell.env("BLUE", blue.conninfo()).env("GREEN", green.conninfo()));
    };
    let insert = "INSERT INTO orders (region) SELECT 'any' FROM generate_series(1, 5000)";
    blue.psql("postgres", &example(PAGE, "sql orders"));
    blue.connect().run(insert);
    step("sh blue-green start");
    blue.connect().run(insert);
    step("sh blue-green finish");

    let (mut db, content) = (green.connect(), "SELECT count(*), sum(id) FROM orders");
    db.expect(content, &blue.connect().run(content));
    db.holds("snowflake_nextval() > max(id) FROM orders");
    db.expect("SELECT code FROM snowflake_health() WHERE severity = 'error'", "");
}
