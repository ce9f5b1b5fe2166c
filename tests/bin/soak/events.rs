//! What happens to a server during the soak.

use std::time::{SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use harness::{DAY, Db, HOUR, Server, Setup, sleep_ms, wait_until};

use crate::site::{DATABASES, Site};

pub type Event = fn(&mut Machine, &Site);

/// Each is dealt once before any is dealt again. Writers also reconnect all the time.
pub const DECK: [(&str, Event); 16] = [
    ("clock step", Machine::await_clock_for),
    ("clock step", Machine::await_clock_for),
    ("clock step", Machine::await_clock_for),
    ("clock jump", Machine::jump),
    ("backend kill", |machine, _| machine.server.kill_backend()),
    ("postmaster kill", |machine, _| {
        machine.server.kill();
        machine.server.start();
    }),
    ("restart", |machine, _| machine.server.restart()),
    ("promotion", Machine::fail_over),
    ("parallel query", |machine, site| machine.load_by("SELECT max(late(id)) FROM numbers", site)),
    ("index build", |machine, site| {
        machine.load_by("CREATE INDEX i ON numbers (snowflake_to_base62(id)); DROP INDEX i", site)
    }),
    ("VACUUM FULL", |machine, site| machine.load_by("VACUUM FULL t, pg_sequence, pg_class", site)),
    ("reload", |machine, _| machine.server.configure(&machine.server.setup.conf.clone())),
    ("template", |machine, site| {
        machine
            .copy(site, |server| drop(server.connect().run("CREATE DATABASE copy TEMPLATE model")))
    }),
    ("dump and restore", |machine, site| {
        machine.copy(site, |server| drop(server.restore("copy", &server.dump("model"))))
    }),
    ("prepared transaction", Machine::prepare),
    ("prepared transaction", Machine::prepare),
];

const SCHEMA: &str = "
    CREATE TABLE t (id bigint PRIMARY KEY);
    CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
    CREATE TABLE numbers AS SELECT generate_series(1::bigint, 5000) AS id;
    CREATE FUNCTION late(id bigint) RETURNS text LANGUAGE plpgsql PARALLEL SAFE
        AS 'BEGIN RETURN snowflake_to_base62(id); END'";
const SOME: &str = "SELECT snowflake_nextval() FROM generate_series(1, 100)";

pub struct Machine {
    server: Server,
    node: i64,
    /// How many seconds its clock is off.
    clock: f64,
}

fn setup(node: i64, clock: f64) -> Setup {
    let conf = format!(
        "fsync = on\nsnowflake_id.worker_id = {node}\nmax_wal_size = 64MB\nwal_keep_size = 32MB\n\
         max_prepared_transactions = 4\nmin_parallel_table_scan_size = 0\nparallel_setup_cost = 0\n\
         wal_sender_timeout = 0\nwal_receiver_timeout = 0"
    );
    // libfaketime reads the clock's file once a second, and not at every call.
    let environment = [("FAKETIME_NO_CACHE", "0"), ("FAKETIME_CACHE_DURATION", "0")];
    let environment = environment.map(|(name, value)| (name.into(), value.into())).into();
    Setup { environment, ..Setup::new(&conf) }.clock(clock)
}

impl Machine {
    pub fn start(node: i64) -> Self {
        let server = setup(node, 0.0).start();
        for mut db in [server.connect(), server.add_database("other"), server.add_database("model")]
        {
            db.run(SCHEMA);
        }
        Self { server, node, clock: 0.0 }
    }

    pub fn site(&self) -> Site {
        Site::new(self.node, self.server.config())
    }

    /// Every event comes with a step of the clock. What was prepared before it is committed after.
    pub fn go_through(&mut self, event: Event, site: &Site, rng: &mut Rng) {
        let prepared = self.server.connect().run("SELECT gid FROM pg_prepared_xacts");
        self.clock += [-0.005, -1.0, -HOUR, -DAY, 2.0, HOUR, DAY, DAY][rng.usize(..8)];
        self.server.set_clock(self.clock);
        event(self, site);
        self.commit(&prepared);
    }

    pub fn commit_prepared(&self) {
        self.commit(&self.server.connect().run("SELECT gid FROM pg_prepared_xacts"));
    }

    fn commit(&self, gids: &str) {
        for gid in gids.lines() {
            self.server.connect().run(&format!("COMMIT PREPARED '{gid}'"));
        }
    }

    fn await_clock_for(&mut self, _: &Site) {
        self.await_clock(self.clock);
    }

    /// Returns once the server's clock is that many seconds off, give or take a few.
    fn await_clock(&self, offset: f64) {
        let mut db = self.server.connect();
        wait_until("the server sees the clock", || {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
            let shown = db.int("SELECT extract(epoch FROM clock_timestamp())::bigint");
            (shown as f64 - now - offset).abs() < 10.0
        });
    }

    fn jump(&mut self, site: &Site) {
        let before = site.highest(0);
        self.await_clock(self.clock);
        for offset in [self.clock + 3650.0 * DAY, self.clock] {
            self.server.set_clock(offset);
            self.await_clock(offset);
            site.draw(&mut self.server.connect(), 0, SOME, false).unwrap();
        }
        let days = ((site.highest(0) - before) >> 22) / 86_400_000;
        assert!(before == 0 || days < 30, "IDs followed the jump by {days} days");
    }

    /// Has a new connection load the library in some way, and then generate.
    fn load_by(&self, sql: &str, site: &Site) {
        let mut db = self.server.connect();
        db.run(sql);
        site.draw(&mut db, 0, SOME, false).unwrap();
    }

    /// Copies a database that has generated, and generates in the copy.
    fn copy(&self, site: &Site, make: fn(&Server)) {
        let draw = |mut db: Db| site.draw(&mut db, 0, SOME, false).unwrap();
        draw(self.server.connect_to("model"));
        make(&self.server);
        draw(self.server.connect_to("copy"));
        self.server.connect().run("DROP DATABASE copy WITH (FORCE)");
    }

    fn prepare(&mut self, site: &Site) {
        let mut db = self.server.connect();
        db.run("BEGIN");
        site.draw(&mut db, 0, "INSERT INTO outbox DEFAULT VALUES RETURNING id", false).unwrap();
        db.run(&format!("PREPARE TRANSACTION '{}'", site.highest(0)));
    }

    /// A failover in which the standby has all of the primary's WAL, as a synchronous one has.
    fn fail_over(&mut self, site: &Site) {
        self.await_clock(self.clock);
        self.clock -= HOUR;
        // The standby's copy of the horizon file is soon out of date.
        let standby = self.server.standby(setup(self.node, self.clock));
        sleep_ms(700);
        let mut primary = site.primary.write().unwrap();
        standby.catch_up(&self.server);
        self.server.kill();
        standby.promote();
        // A database's horizon counts for the whole server from its first use.
        for database in DATABASES.into_iter().chain(["model"]) {
            standby.connect_to(database).nextval();
        }
        *primary = standby.config();
        self.server = standby;
    }
}
