//! However the library first comes to be loaded, the server generates under its own number.

use harness::*;

const NODE: &str = "SELECT node_id FROM snowflake_decode(snowflake_nextval())";

/// Small tables get parallel plans, and the other settings must come through as well.
const CONF: &str = "min_parallel_table_scan_size = 0\nmin_parallel_index_scan_size = 0\n\
                    parallel_setup_cost = 0\nparallel_tuple_cost = 0\nmaintenance_work_mem = 256MB\n\
                    autovacuum = off\nautovacuum_naptime = 1\nsnowflake_id.require_node = on\n\
                    snowflake_id.max_drift = 77ms\nsnowflake_id.cache_size = 3\n";

const SCHEMA: &str = "
    CREATE TABLE t AS SELECT generate_series(1::bigint, 2000) AS id, 'js53'::snowflake_layout AS layout;
    CREATE INDEX stamps ON t (snowflake_timestamp(id));
    CREATE INDEX ON t (snowflake_to_base62(id));
    CREATE TABLE plain AS SELECT id FROM t;
    CREATE TABLE drawn (n int, id bigint DEFAULT snowflake_nextval());
    CREATE FUNCTION late(id bigint) RETURNS text LANGUAGE plpgsql PARALLEL SAFE
        AS 'BEGIN RETURN snowflake_to_base62(id); END';
    CREATE FUNCTION definer() RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER
        SET snowflake_id.spread = on AS 'BEGIN RETURN snowflake_nextval(); END';
    CREATE ROLE app LOGIN";

/// Statements that load the library into a new connection, or into a worker of its.
const STATEMENTS: [(&str, &str); 14] = [
    ("parallel leader", "SET max_parallel_workers = 0; SELECT max(late(id)) FROM plain"),
    ("parallel worker", "SET parallel_leader_participation = off; SELECT max(late(id)) FROM plain"),
    ("index build", "BEGIN; CREATE INDEX ON plain (snowflake_to_base32(id)); ROLLBACK"),
    ("index build of times", "BEGIN; CREATE INDEX ON plain (snowflake_timestamp(id)); ROLLBACK"),
    ("REINDEX", "REINDEX TABLE t"),
    ("VACUUM", "VACUUM (PARALLEL 2) t"),
    ("VACUUM FULL", "VACUUM FULL t"),
    ("ANALYZE", "ANALYZE t"),
    ("type input", "SELECT 'js53'::snowflake_layout IS NULL"),
    ("type output", "SELECT max(layout::text) FROM t"),
    ("planning", "EXPLAIN SELECT snowflake_nextval()"),
    ("COPY", "COPY drawn (n) FROM PROGRAM 'seq 3'"),
    (
        "aborted subtransaction",
        "BEGIN; SAVEPOINT s; SELECT snowflake_nextval(); ROLLBACK TO s; COMMIT",
    ),
    ("LOAD", "LOAD 'snowflake_id'"),
];

struct Matrix {
    server: Server,
    conf: String,
    node: &'static str,
}

impl Matrix {
    /// Tries a way once as the first use in a run, and once after the number has been settled.
    fn try_way(&mut self, name: &str, conf: &str, way: impl Fn(&Server) -> Db) {
        self.server.setup.conf = format!("{}\n{conf}", self.conf);
        self.server.restart();
        for _ in 0..2 {
            let mut db = way(&self.server);
            let settings = "current_setting('snowflake_id.max_drift'), current_setting('snowflake_id.cache_size')";
            for db in [&mut db, &mut self.server.connect()] {
                assert_eq!(
                    db.try_text(NODE).unwrap_or_else(|e| format!("{e:?}")),
                    self.node,
                    "{name}"
                );
                assert_eq!(db.run(&format!("SELECT {settings}")), "77ms|3", "{name}");
            }
        }
    }

    fn statements(&mut self) {
        for (name, sql) in STATEMENTS {
            self.try_way(name, "", |server| {
                let mut db = server.connect();
                db.run(sql);
                db
            });
        }
        self.try_way("security definer", "", |server| {
            let mut db = server.connect_as("app");
            db.run("SELECT definer()");
            db
        });
    }

    fn preloads(&mut self) {
        let libraries = output(self.server.tool("pg_config").arg("--pkglibdir"));
        std::fs::create_dir_all(format!("{libraries}/plugins")).unwrap();
        // Another test may have made the link already.
        let _ = std::os::unix::fs::symlink(
            "../snowflake_id.so",
            format!("{libraries}/plugins/snowflake_id.so"),
        );
        for kind in ["shared", "session", "local"] {
            self.try_way(
                kind,
                &format!("{kind}_preload_libraries = snowflake_id"),
                Server::connect,
            );
        }
    }

    fn workers(&mut self, publisher: &Server) {
        self.try_way("autovacuum worker", "autovacuum = on", |server| {
            let mut db = server.connect();
            let runs = "SELECT autoanalyze_count FROM pg_stat_user_tables WHERE relname = 't'";
            let before = db.int(runs);
            // Its statistics are sent when the connection ends.
            server.connect().run("UPDATE t SET layout = layout");
            wait_until("autovacuum analyses", || db.int(runs) > before);
            db
        });
        // Both of these background workers draw IDs themselves, for the column's default.
        let conninfo = publisher.conninfo();
        for (name, copy_data) in [("table synchronisation worker", true), ("apply worker", false)] {
            self.try_way(name, "wal_retrieve_retry_interval = 10ms", |server| {
                let mut db = server.connect();
                let before = db.int("SELECT count(*) FROM drawn");
                db.run(&format!("CREATE SUBSCRIPTION s CONNECTION '{conninfo}' PUBLICATION p WITH (copy_data = {copy_data})"));
                publisher.connect().run("INSERT INTO drawn VALUES (1)");
                wait_until("the row arrives", || db.int("SELECT count(*) FROM drawn") > before);
                db.run("DROP SUBSCRIPTION s");
                db
            });
        }
    }
}

fn every_way(node: &'static str, source: impl Fn(&Server) -> String) {
    // It is the publisher, and the registry for the test that needs one.
    let other = Server::new("wal_level = logical");
    other.connect().run(
        "CREATE TABLE drawn (n int); CREATE PUBLICATION p FOR TABLE drawn;
         SELECT snowflake_reserve_node(generate_series(1, 4))",
    );
    let conf = format!("{CONF}{}", source(&other));
    let mut matrix = Matrix { server: Server::new(&conf), conf, node };
    matrix.server.connect().run(SCHEMA);
    matrix.statements();
    matrix.preloads();
    matrix.workers(&other);

    let server = matrix.server;
    server.connect().expect("SELECT DISTINCT node_id FROM drawn, snowflake_decode(id)", node);
    let log = server.log();
    assert_eq!(
        log.matches("the node number is ").count(),
        log.matches(&format!("the node number is {node} ")).count()
    );
    assert!(!log.contains("during a parallel operation"), "{log}");
}

#[test]
fn with_a_number_from_the_settings() {
    every_way("7", |_| "snowflake_id.worker_id = 7".into());
}

#[test]
fn with_a_number_from_the_address() {
    every_way("1", |_| {
        "snowflake_id.node_source = address\nsnowflake_id.subnet = '127.0.0.0/30'".into()
    });
}

#[test]
fn with_a_number_from_a_registry() {
    every_way("5", |registry| {
        format!(
            "snowflake_id.node_source = registry\nsnowflake_id.registry = '{}'",
            registry.conninfo()
        )
    });
}
