//! The events of an ordinary day, none of which may make a client's insert fail.

use std::thread::{self, JoinHandle};
use std::time::Instant;

use harness::{Db, Server, wait_until};

use crate::events::{Machine, SOME};
use crate::site::Site;

const INSERT: &str = "INSERT INTO outbox DEFAULT VALUES RETURNING id";
const PARALLEL: &str = "SET max_parallel_workers = 64; SET max_parallel_workers_per_gather = 64";
const COPIES: usize = 6;

fn add_event(kind: i64) -> String {
    format!("INSERT INTO events (kind) VALUES ({kind}) RETURNING id")
}

impl Machine {
    /// Has a new connection load the library in some way, and then generate.
    pub fn load_by(&self, sql: &str, site: &Site) {
        let mut db = self.server.connect();
        db.run(sql);
        site.draw(&mut db, 0, SOME, false).unwrap();
    }

    /// Reloads a configuration in which nothing has changed, and returns a connection from before that.
    fn connect_and_reload(&self) -> Db {
        let mut db = self.server.connect();
        let loaded = db.run("SELECT pg_conf_load_time()");
        db.holds("pg_reload_conf()");
        wait_until("the reload", || db.run("SELECT pg_conf_load_time()") != loaded);
        db
    }

    /// One connection from before such a reload and one from after it make their first inserts.
    pub fn reload_unchanged(&self, site: &Site) {
        site.draw(&mut self.connect_and_reload(), 0, INSERT, false).unwrap();
        site.draw(&mut self.server.connect(), 0, INSERT, false).unwrap();
    }

    /// Runs `event` while parallel queries have taken every free slot for a background worker.
    pub fn without_workers(&self, event: impl FnOnce()) {
        let (mut db, mut sleepers) = (self.server.connect(), Vec::new());
        // Another worker may end just after a query has taken the free slots.
        wait_until("no slot is free", || {
            sleepers.push(self.take_free_slots());
            let plan = db.run(&format!("{PARALLEL}; EXPLAIN ANALYZE SELECT count(*) FROM numbers"));
            plan.contains("Workers Launched: 0")
        });
        event();
        for (pid, sleeper) in sleepers {
            db.holds(&format!("pg_cancel_backend({pid})"));
            sleeper.join().unwrap();
        }
    }

    /// Starts a parallel query that sleeps until its process is cancelled.
    fn take_free_slots(&self) -> (i64, JoinHandle<()>) {
        let (mut greedy, mut db) = (self.server.connect(), self.server.connect());
        let pid = greedy.int(&format!("{PARALLEL}; SELECT pg_backend_pid()"));
        let sleep = "SELECT count(*) FROM numbers WHERE pg_sleep(id + 3600) IS NULL";
        let sleeper = thread::spawn(move || drop(greedy.fails(sleep, "57014", "user request")));
        // Its workers may have taken all of the rows.
        let waits = format!(
            "SELECT wait_event IN ('PgSleep', 'ExecuteGather') FROM pg_stat_activity WHERE pid = {pid}"
        );
        wait_until("the query has its workers", || db.run(&waits) == "t");
        (pid, sleeper)
    }

    /// Before the server's first ID, a connection that has seen a reload can't tell whether its settings
    /// are the server's. Without a worker to ask, it refuses until a new connection has drawn an ID.
    pub fn start_without_workers(&mut self, site: &Site) {
        let _clients_wait = site.primary.write().unwrap();
        site.outage(|| self.server.restart());
        self.without_workers(|| {
            let mut db = self.connect_and_reload();
            db.fails(INSERT, "55000", "can't confirm that the server has them");
            site.draw(&mut self.server.connect(), 0, INSERT, false).unwrap();
            site.draw(&mut db, 0, INSERT, false).unwrap();
        });
    }

    /// Copies a database that has generated, and generates in the copy.
    fn copy(&self, site: &Site, make: fn(&Server)) {
        let draw = |mut db: Db| site.draw(&mut db, 0, SOME, false).unwrap();
        draw(self.server.connect_to("model"));
        make(&self.server);
        draw(self.server.connect_to("copy"));
        self.server.connect().run("DROP DATABASE copy WITH (FORCE)");
    }

    pub fn dump_and_restore(&mut self, site: &Site) {
        self.copy(site, |server| drop(server.restore("copy", &server.dump("model"))));
    }

    /// However many copies there are, they may put the IDs only a little further ahead.
    pub fn copy_template(&mut self, site: &Site) {
        self.await_clock_step(site);
        let start = Instant::now();
        site.draw(&mut self.server.connect(), 0, SOME, false).unwrap();
        let before = site.highest(0);
        for _ in 0..COPIES {
            self.copy(site, |server| {
                server.connect().run("CREATE DATABASE copy TEMPLATE model");
            });
        }
        let gain = ((site.highest(0) - before) >> 22) - start.elapsed().as_millis() as i64;
        // That allows for a step of the clock that is too small for `await_clock_step` to see.
        assert!(gain < 5000, "{COPIES} copies of a template put the IDs {gain} ms further ahead");
    }

    /// Drops the last partition for the future, and has the upkeep create that and a few more.
    pub fn keep_up_partitions(&mut self, _: &Site) {
        let mut db = self.server.connect();
        db.run("SELECT snowflake_partition('usual_events', '1 year', ahead => '10 years')");
        let last = db.run("SELECT max(relid::text) FROM pg_partition_tree('usual_events') WHERE relid::text ~ '\\d'");
        db.run(&format!("ALTER TABLE usual_events DETACH PARTITION {last} CONCURRENTLY"));
        db.run(&format!("DROP TABLE {last}"));
    }

    /// One transaction attaches a partition and fills it, while later rows commit in the others.
    pub fn attach_partition(&mut self, site: &Site) {
        let mut db = self.server.connect();
        let kind = db.int("SELECT count(*) FROM pg_inherits WHERE inhparent = 'events'::regclass");
        db.run(&format!(
            "BEGIN; CREATE TABLE events_{kind} (LIKE events INCLUDING ALL);
             ALTER TABLE events ATTACH PARTITION events_{kind} FOR VALUES IN ({kind})"
        ));
        site.draw(&mut db, 0, &add_event(kind), false).unwrap();
        site.draw(&mut self.server.connect(), 0, &add_event(0), false).unwrap();
        db.run("COMMIT");
    }

    /// Rewrites a partition whose newest row the reader has yet to get.
    pub fn rewrite_partition(&mut self, site: &Site) {
        let mut db = self.server.connect();
        db.run("BEGIN");
        site.draw(&mut db, 0, &add_event(-1), false).unwrap();
        site.draw(&mut self.server.connect(), 0, &add_event(0), false).unwrap();
        db.run("ALTER TABLE spare_events SET UNLOGGED; SELECT pg_sleep(0.3); ALTER TABLE spare_events SET LOGGED; COMMIT");
    }

    pub fn prepare(&mut self, site: &Site) {
        let mut db = self.server.connect();
        db.run("BEGIN");
        site.draw(&mut db, 0, INSERT, false).unwrap();
        site.draw(&mut db, 1, "INSERT INTO accounts DEFAULT VALUES RETURNING version", false)
            .unwrap();
        db.run(&format!("PREPARE TRANSACTION '{}'", site.highest(0)));
    }
}
