//! `make soak`: writers, clock steps, kills and promotions, while clients record every ID.
//!
//! Usage: soak SEED IDS FAULTS. The seed fixes the faults and the statements, though not how they
//! interleave. Promoted standbys keep their primary's node number, which is the hardest case.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::thread;

use fastrand::Rng;
use harness::{
    DAY, Db, HOUR, Server, Setup, assert_ascending, assert_distinct, sleep_ms, wait_until,
};

const CONF: &str =
    "fsync = on\nsnowflake_id.worker_id = 5\nmax_wal_size = 128MB\nwal_keep_size = 64MB";
const DATABASES: [&str; 2] = ["postgres", "other"];
const LAYOUTS: [&str; 2] = ["twitter", "time=40 worker=6 sequence=17 unit=7ms epoch=2020-01-01"];
const WRITERS: u64 = 6;

struct Soak {
    /// Where the primary is. Taken for writing while it is being replaced.
    primary: RwLock<postgres::Config>,
    received: [Mutex<Vec<i64>>; 2],
    /// In each layout, the highest ID that a finished statement has returned.
    highest: [AtomicU64; 2],
    count: AtomicU64,
    done: AtomicBool,
}

impl Soak {
    fn write(&self, database: &str, mut rng: Rng) {
        let mut connection = None;
        while !self.done.load(SeqCst) {
            let primary = self.primary.read().unwrap();
            match &mut connection {
                None => connection = Db::open(primary.clone().dbname(database)).ok(),
                Some(db) => match self.statement(db, &mut rng) {
                    Ok(()) => continue,
                    // A crash may end the connection. Nothing else may go wrong.
                    Err(error)
                        if error.code().is_none_or(|code| code.code().starts_with("57P")) =>
                    {
                        connection = None;
                    }
                    Err(error) => panic!("{error:?}"),
                },
            }
            drop(primary);
            sleep_ms(20);
        }
    }

    fn statement(&self, db: &mut Db, rng: &mut Rng) -> Result<(), postgres::Error> {
        let which = rng.usize(..2);
        let (call, rows) = (format!("snowflake_nextval('{}')", LAYOUTS[which]), rng.u32(1..4000));
        let cache = [1, 1, 500][rng.usize(..3)];
        let source = match rng.u8(..8) {
            0 => format!(
                "INSERT INTO t SELECT {which}, {call} FROM generate_series(1, 50) RETURNING id"
            ),
            1..4 => format!("SELECT snowflake_series({rows}, '{}')", LAYOUTS[which]),
            _ => format!("SELECT {call} FROM generate_series(1, {rows})"),
        };
        db.try_text(&format!("BEGIN; SET LOCAL snowflake_id.cache_size = {cache}"))?;
        let before = self.highest[which].load(SeqCst) as i64;
        let sql = format!("WITH drawn (id) AS ({source}) SELECT array_agg(id) FROM drawn");
        let ids: Vec<i64> = db.client.query_one(&sql, &[])?.get(0);

        assert_ascending(&ids);
        assert!(cache > 1 || ids[0] > before, "ID {} was issued after {before}", ids[0]);
        self.highest[which].fetch_max(ids[ids.len() - 1] as u64, SeqCst);
        self.count.fetch_add(ids.len() as u64, SeqCst);
        self.received[which].lock().unwrap().extend(ids);
        db.try_text(if rng.bool() { "COMMIT" } else { "ROLLBACK" }).map(drop)
    }

    /// A failover in which the standby has all of the primary's WAL, as a synchronous one has.
    fn fail_over(&self, server: &mut Server, clock: f64) {
        // The standby's copy of the horizon file is soon out of date.
        let standby = server.standby(Setup::new(CONF).clock(clock - HOUR));
        sleep_ms(700);
        let mut primary = self.primary.write().unwrap();
        standby.catch_up(server);
        server.kill();
        standby.promote();
        // A database's horizon counts for the whole server from its first use.
        for database in DATABASES {
            standby.connect_to(database).nextval();
        }
        *primary = standby.config();
        *server = standby;
    }
}

fn main() {
    let arguments: Vec<u64> = std::env::args().skip(1).filter_map(|a| a.parse().ok()).collect();
    let [seed, ids, faults] = arguments[..] else { panic!("usage: soak SEED IDS FAULTS") };
    let (mut rng, mut server) = (Rng::with_seed(seed), Server::with_clock(CONF));
    for mut db in [server.connect(), server.add_database("other")] {
        db.run("CREATE TABLE t (layout int, id bigint, PRIMARY KEY (layout, id))");
    }
    let soak = Soak {
        primary: RwLock::new(server.config()),
        received: Default::default(),
        highest: Default::default(),
        count: AtomicU64::new(0),
        done: AtomicBool::new(false),
    };
    let (mut tally, mut clock, mut deck) = (BTreeMap::<&str, u64>::new(), 0.0, Vec::new());

    thread::scope(|scope| {
        let soak = &soak;
        let mut spawn = |n: u64| {
            let rng = rng.fork();
            scope.spawn(move || soak.write(DATABASES[n as usize % 2], rng))
        };
        let writers: Vec<_> = (0..WRITERS).map(&mut spawn).collect();
        let _stop = StopOnDrop(&soak.done);
        for fault in 1..=faults {
            if deck.is_empty() {
                deck.extend(["clock step"; 4]);
                deck.extend(["backend kill", "postmaster kill", "restart", "promotion"]);
                rng.shuffle(&mut deck);
            }
            let kind = deck.pop().unwrap();
            clock += [-0.005, -1.0, -HOUR, -DAY, 2.0, DAY, 2.0 * DAY][rng.usize(..7)];
            // The server meets the step while it runs, and again when it starts.
            server.set_clock(clock);
            match kind {
                "backend kill" => server.kill_backend(),
                "postmaster kill" => {
                    server.kill();
                    server.start();
                }
                "restart" => server.restart(),
                "promotion" => {
                    soak.fail_over(&mut server, clock);
                    clock -= HOUR;
                }
                _ => {}
            }
            *tally.entry(kind).or_default() += 1;
            let goal = (ids * fault).div_ceil(faults).max(soak.count.load(SeqCst) + 10_000);
            wait_until("the writers make progress", || {
                assert!(!writers.iter().any(|writer| writer.is_finished()), "a writer failed");
                soak.count.load(SeqCst) >= goal
            });
            println!("fault {fault}: {kind}, {} IDs", soak.count.load(SeqCst));
        }
    });

    let total: usize =
        soak.received.map(|ids| assert_distinct(ids.into_inner().unwrap()).len()).iter().sum();
    println!("seed {seed}: {total} IDs, none repeated or fell, through {faults} faults: {tally:?}");
}

/// Ends the writers, even if the faults' thread panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}
