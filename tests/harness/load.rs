//! Connections that draw IDs in the background, and checks on what they drew.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use crate::{Server, wait_until};

pub struct Load {
    stop: Arc<AtomicBool>,
    statements: Arc<AtomicUsize>,
    threads: Vec<JoinHandle<Vec<i64>>>,
}

impl Load {
    /// Each connection makes `call` over and over. An error fails the test.
    pub fn start(server: &Server, connections: usize, call: &str) -> Self {
        let (stop, statements) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
        let spawn = |_| {
            let (mut db, call) = (server.connect(), call.to_owned());
            let (stop, statements) = (Arc::clone(&stop), Arc::clone(&statements));
            thread::spawn(move || {
                let mut ids = db.draw(&call, 200);
                while !stop.load(SeqCst) {
                    ids.extend(db.draw(&call, 200));
                    statements.fetch_add(1, SeqCst);
                }
                ids
            })
        };
        Self { threads: (0..connections).map(spawn).collect(), stop, statements }
    }

    /// Returns once a good many more IDs have been drawn.
    pub fn progress(&self) {
        let goal = self.statements.load(SeqCst) + 5 * self.threads.len();
        wait_until("the load makes progress", || {
            assert!(!self.threads.iter().any(JoinHandle::is_finished), "a connection failed");
            self.statements.load(SeqCst) >= goal
        });
    }

    /// Asserts that no ID repeated, and that each connection's ascended. Returns them, sorted.
    pub fn finish(mut self) -> Vec<i64> {
        self.stop.store(true, SeqCst);
        let drawn: Vec<Vec<i64>> = self.threads.drain(..).map(|t| t.join().unwrap()).collect();
        drawn.iter().for_each(|ids| assert_ascending(ids));
        assert_distinct(drawn.concat())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}

#[track_caller]
pub fn assert_ascending(ids: &[i64]) {
    assert!(!ids.is_empty(), "no IDs");
    if let Some(pair) = ids.windows(2).find(|pair| pair[0] >= pair[1]) {
        panic!("ID {} was followed by {}", pair[0], pair[1]);
    }
}

/// Returns the IDs, sorted.
#[track_caller]
pub fn assert_distinct(mut ids: Vec<i64>) -> Vec<i64> {
    ids.sort_unstable();
    assert_ascending(&ids);
    ids
}
