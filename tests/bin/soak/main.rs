//! `make soak`: two servers go through faults and an ordinary day's work, while clients record
//! every ID, and readers follow four tables on each.
//!
//! Usage: soak SEED IDS EVENTS. The seed fixes the events and the statements, though not how they
//! interleave. Promoted standbys keep their primary's node number, which is the hardest case.

mod clients;
mod events;
mod ordinary;
mod site;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use clients::{FOLLOWED, Reader};
use events::{DECK, Machine};
use fastrand::Rng;
use harness::{assert_distinct, wait_until};
use site::{DATABASES, Site};

const NODES: [i64; 2] = [5, 6];
const WRITERS: usize = 3;

fn main() {
    let arguments: Vec<u64> = std::env::args().skip(1).filter_map(|a| a.parse().ok()).collect();
    let [seed, ids, events] = arguments[..] else { panic!("usage: soak SEED IDS EVENTS") };
    let (mut rng, mut machines) = (Rng::with_seed(seed), NODES.map(Machine::start));
    let sites = machines.each_ref().map(Machine::site);
    let (done, mut tally, mut deck) =
        (AtomicBool::new(false), BTreeMap::<&str, u64>::new(), Vec::new());
    let count = || sites.iter().map(Site::count).sum::<u64>();
    let mut readers = sites.each_ref().map(|_| FOLLOWED.map(Reader::new));

    thread::scope(|scope| {
        let (done, mut clients) = (&done, Vec::new());
        for (site, readers) in sites.iter().zip(&mut readers) {
            for database in DATABASES.into_iter().cycle().take(WRITERS) {
                let rng = rng.fork();
                clients.push(scope.spawn(move || clients::write(site, database, rng, done)));
            }
            clients.push(scope.spawn(move || clients::import(site, done)));
            for reader in readers {
                clients.push(scope.spawn(move || reader.follow(site, done)));
            }
        }
        let _stop = StopOnDrop(done);
        for number in 1..=events {
            if deck.is_empty() {
                deck.extend(DECK);
                rng.shuffle(&mut deck);
            }
            let ((name, event), which) = (deck.pop().unwrap(), rng.usize(..sites.len()));
            machines[which].go_through(event, &sites[which], &mut rng);
            *tally.entry(name).or_default() += 1;
            let (own_goal, goal) = (sites[which].count() + 10_000, (ids * number).div_ceil(events));
            wait_until("the writers make progress", || {
                assert!(!clients.iter().any(|client| client.is_finished()), "a client failed");
                let ahead = count() >= goal;
                sites.iter().for_each(|site| site.ahead.store(ahead, SeqCst));
                ahead && sites[which].count() >= own_goal
            });
            println!("event {number}: {name} on node {}, {} IDs", NODES[which], count());
        }
    });

    machines.iter().for_each(Machine::commit_prepared);
    let mut followed = BTreeMap::<&str, usize>::new();
    for ((site, machine), readers) in sites.iter().zip(&machines).zip(&mut readers) {
        let mut db = machine.server.connect();
        wait_until("the clients' transactions have ended", || {
            db.int("SELECT count(*) FROM snowflake_watermark_holders()") == 0
        });
        for (reader, (table, ..)) in readers.iter_mut().zip(FOLLOWED) {
            // A stamped table's reader must get a row that is later than an open import.
            let mut import = machine.server.connect();
            if let Some(tenant) = reader.tenant {
                import.run(clients::IMPORT);
                db.run(&format!("INSERT INTO {table} (tenant) VALUES ({tenant})"));
            }
            *followed.entry(table).or_default() += reader.finish(site);
            import.run("ROLLBACK");
        }
    }
    let distinct = |layout| {
        assert_distinct(sites.iter().flat_map(|site| site.take_ids(layout)).collect()).len()
    };
    println!(
        "seed {seed}: {} IDs, none repeated, fell or had a wrong node number; no insert failed \
         without cause; the readers ended with all rows of their tables, {followed:?}; \
         through {events} events: {tally:?}",
        distinct(0) + distinct(1)
    );
}

/// Ends the clients, even if the events' thread panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}
