//! Clients that insert into whichever member is the leader.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use harness::*;
use postgres::Config;

const INSERT: &str = "INSERT INTO orders SELECT FROM generate_series(1, 20) RETURNING id";

pub struct Writers {
    stop: Arc<AtomicBool>,
    /// The IDs that each client has received, whether or not a failover lost their rows.
    received: [Arc<Mutex<Vec<i64>>>; 2],
    threads: Vec<JoinHandle<()>>,
}

fn node_of(id: &i64) -> i64 {
    id >> 12 & 1023
}

/// Inserts until the server goes away. Any other error fails the test.
fn write(mut db: Db, stop: &AtomicBool, received: &Mutex<Vec<i64>>) {
    while !stop.load(SeqCst) {
        match db.client.query(INSERT, &[]) {
            Ok(rows) => {
                received.lock().unwrap().extend(rows.iter().map(|row| row.get::<_, i64>(0)))
            }
            Err(error) if error.code().is_none_or(|code| code.code().starts_with("57P")) => return,
            Err(error) => panic!("{error:?}"),
        }
        sleep_ms(10);
    }
}

impl Writers {
    pub fn start(leader: &Config) -> Self {
        let mut db = Db::open(leader).unwrap();
        db.run("CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
        let (stop, received) = (Arc::<AtomicBool>::default(), [Arc::default(), Arc::default()]);
        let spawn = |received| {
            let (leader, stop, received) =
                (leader.clone(), Arc::clone(&stop), Arc::clone(received));
            thread::spawn(move || {
                while !stop.load(SeqCst) {
                    match Db::open(&leader) {
                        Ok(db) => write(db, &stop, &received),
                        Err(_) => sleep_ms(100),
                    }
                }
            })
        };
        Self { threads: received.iter().map(spawn).collect(), stop, received }
    }

    /// Returns once every client has inserted a good many more rows.
    pub fn progress(&self) {
        for received in &self.received {
            let goal = received.lock().unwrap().len() + 500;
            wait_until("inserts go on", || {
                assert!(!self.threads.iter().any(JoinHandle::is_finished), "an insert failed");
                received.lock().unwrap().len() >= goal
            });
        }
    }

    /// Asserts that no ID repeated, and that each client's ascended and had these `nodes` in turn.
    pub fn finish(mut self, nodes: &[i64]) {
        self.stop.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        let received = self.received.each_ref().map(|ids| ids.lock().unwrap().clone());
        for ids in &received {
            assert_ascending(ids);
            let mut seen: Vec<i64> = ids.iter().map(node_of).collect();
            seen.dedup();
            assert_eq!(seen, nodes);
        }
        println!("{} distinct IDs", assert_distinct(received.concat()).len());
    }
}

impl Drop for Writers {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}
