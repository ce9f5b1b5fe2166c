//! What happens to a server during the soak.

use std::time::{SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use harness::{DAY, HOUR, Server, Setup, output, sleep_ms, wait_until};

use crate::site::{DATABASES, LAYOUTS, Site};

pub type Event = fn(&mut Machine, &Site);

/// Each is dealt once before any is dealt again. Writers also reconnect all the time.
pub const DECK: [(&str, Event); 23] = [
    ("clock step", Machine::await_clock_step),
    ("clock step", Machine::await_clock_step),
    ("clock step", Machine::await_clock_step),
    ("clock jump", Machine::jump),
    ("backend kill", |machine, site| site.outage(|| machine.server.kill_backend())),
    ("postmaster kill", |machine, site| {
        site.outage(|| {
            machine.server.kill();
            machine.server.start();
        })
    }),
    ("restart", |machine, site| site.outage(|| machine.server.restart())),
    ("promotion", Machine::fail_over),
    ("pg_upgrade", Machine::upgrade),
    ("parallel query", |machine, site| machine.load_by("SELECT max(late(id)) FROM numbers", site)),
    ("index build", |machine, site| {
        machine.load_by("CREATE INDEX i ON numbers (snowflake_to_base62(id)); DROP INDEX i", site)
    }),
    ("VACUUM FULL", |machine, site| machine.load_by("VACUUM FULL t, pg_sequence, pg_class", site)),
    ("reload", |machine, _| machine.server.configure(&machine.server.setup.conf.clone())),
    ("reload that changes nothing", |machine, site| machine.reload_unchanged(site)),
    ("full worker slots", |machine, site| {
        machine.without_workers(|| machine.reload_unchanged(site))
    }),
    ("full worker slots at the first ID", Machine::start_without_workers),
    ("template copies", Machine::copy_template),
    ("dump and restore", Machine::dump_and_restore),
    ("partition upkeep", Machine::keep_up_partitions),
    ("attached partition", Machine::attach_partition),
    ("rewritten partition", Machine::rewrite_partition),
    ("prepared transaction", Machine::prepare),
    ("prepared transaction", Machine::prepare),
];

const SCHEMA: &str = "
    CREATE TABLE t (id bigint PRIMARY KEY);
    CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
    CREATE TABLE accounts (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), balance int DEFAULT 0,
                           version bigint DEFAULT snowflake_nextval('$layout'));
    CREATE INDEX ON accounts (version);
    CREATE TRIGGER touch BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION snowflake_touch('version');
    INSERT INTO accounts SELECT FROM generate_series(1, 3);
    CREATE TABLE events (id bigint DEFAULT snowflake_nextval(), kind int DEFAULT 0) PARTITION BY LIST (kind);
    CREATE TABLE usual_events PARTITION OF events FOR VALUES IN (0) PARTITION BY RANGE (id);
    CREATE TABLE spare_events PARTITION OF events FOR VALUES IN (-1);
    CREATE INDEX ON events (id);
    SELECT snowflake_partition('usual_events', '1 year', ahead => '3 years');
    CREATE TABLE changes (id bigserial, tenant int, position bigint DEFAULT snowflake_nextval());
    CREATE INDEX ON changes (tenant, position);
    CREATE TRIGGER touch BEFORE INSERT ON changes FOR EACH ROW EXECUTE FUNCTION snowflake_touch('position');
    CREATE TABLE imported (id bigint DEFAULT snowflake_nextval());
    CREATE TABLE numbers WITH (parallel_workers = 16) AS SELECT generate_series(1::bigint, 5000) AS id;
    CREATE FUNCTION late(id bigint) RETURNS text LANGUAGE plpgsql PARALLEL SAFE
        AS 'BEGIN RETURN snowflake_to_base62(id); END'";
pub const SOME: &str = "SELECT snowflake_nextval() FROM generate_series(1, 100)";

pub struct Machine {
    pub server: Server,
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
    Setup::new(&conf).clock(clock)
}

impl Machine {
    pub fn start(node: i64) -> Self {
        let server = setup(node, 0.0).start();
        for mut db in [server.connect(), server.add_database("other"), server.add_database("model")]
        {
            db.run(&SCHEMA.replace("$layout", LAYOUTS[1].text));
        }
        Self { server, node, clock: 0.0 }
    }

    pub fn site(&self) -> Site {
        Site::new(self.node, self.server.config())
    }

    /// Every event comes with a step of the clock. What was prepared before it is committed after.
    pub fn go_through(&mut self, event: Event, site: &Site, rng: &mut Rng) {
        let earlier = self.prepared();
        self.clock += [-0.005, -1.0, -HOUR, -DAY, 2.0, HOUR, DAY, DAY][rng.usize(..8)];
        self.server.set_clock(self.clock);
        event(self, site);
        self.commit(self.prepared().iter().filter(|gid| earlier.contains(gid)));
    }

    pub fn commit_prepared(&self) {
        self.commit(self.prepared().iter());
    }

    fn prepared(&self) -> Vec<String> {
        let gids = self.server.connect().run("SELECT gid FROM pg_prepared_xacts");
        gids.lines().map(String::from).collect()
    }

    fn commit<'a>(&self, gids: impl Iterator<Item = &'a String>) {
        for gid in gids {
            self.server.connect().run(&format!("COMMIT PREPARED '{gid}'"));
        }
    }

    pub fn await_clock_step(&mut self, _: &Site) {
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

    /// A failover in which the standby has all of the primary's WAL, as a synchronous one has.
    fn fail_over(&mut self, site: &Site) {
        self.await_clock(self.clock);
        self.clock -= HOUR;
        // The standby's copy of the horizon file is soon out of date.
        let standby = self.server.standby(setup(self.node, self.clock));
        sleep_ms(700);
        let mut primary = site.primary.write().unwrap();
        standby.catch_up(&self.server);
        site.outage(|| self.server.kill());
        standby.promote();
        *primary = self.move_to(standby);
    }

    /// Moves the data into a new cluster, which has a slower clock and none of the extension's files.
    fn upgrade(&mut self, site: &Site) {
        self.clock -= HOUR;
        let mut new = setup(self.node, self.clock).init();
        // pg_upgrade starts it with the configuration that a first start writes.
        new.start();
        new.stop();
        let mut primary = site.primary.write().unwrap();
        self.commit_prepared();
        site.outage(|| self.server.stop());
        let mut upgrade = new.tool("pg_upgrade");
        upgrade.arg("--no-sync").arg("-b").arg(self.server.bindir()).arg("-B").arg(new.bindir());
        output(upgrade.arg("-d").arg(self.server.data()).arg("-D").arg(new.data()));
        new.start();
        *primary = self.move_to(new);
    }

    /// Returns where the clients find the new server.
    fn move_to(&mut self, server: Server) -> postgres::Config {
        // A database's horizon counts for the whole server from its first use.
        for database in DATABASES.into_iter().chain(["model"]) {
            server.connect_to(database).nextval();
        }
        self.server = server;
        self.server.config()
    }
}
