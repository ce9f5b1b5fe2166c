//! Restarts and crashes, each into the past.

use harness::*;

use crate::Seen;

fn survives(fault: fn(&mut Server)) {
    let (mut server, mut seen) = (Server::with_clock(""), Seen::default());
    server.add_database("other");
    for (round, (before, after)) in
        [("other", "postgres"), ("postgres", "other")].into_iter().enumerate()
    {
        // The last IDs go to another database, in a transaction that never commits.
        server.set_clock(DAY * (round + 1) as f64);
        let mut uncommitted = server.connect_to(before);
        uncommitted.run("BEGIN");
        seen.draw(&mut uncommitted);
        server.set_clock(0.0);
        fault(&mut server);
        seen.draw(&mut server.connect_to(after));
    }
}

#[test]
fn a_clean_restart() {
    survives(Server::restart);
}

#[test]
fn kill_9_of_a_backend() {
    survives(|server| server.kill_backend());
}

#[test]
fn kill_9_of_the_postmaster() {
    survives(|server| {
        server.kill();
        server.start();
    });
}
