//! One node number, whichever server has it now, and every ID that was issued under it.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};

use harness::{Db, assert_ascending};

pub const DATABASES: [&str; 2] = ["postgres", "other"];

pub struct Layout {
    pub text: &'static str,
    node_shift: u32,
    node_bits: u32,
}

pub const LAYOUTS: [Layout; 2] = [
    Layout { text: "twitter", node_shift: 12, node_bits: 10 },
    Layout {
        text: "time=40 worker=6 sequence=17 unit=7ms epoch=2020-01-01",
        node_shift: 17,
        node_bits: 6,
    },
];

pub struct Site {
    node: i64,
    /// Where the primary is. It is taken for writing while that is being replaced.
    pub primary: RwLock<postgres::Config>,
    /// How often the primary has gone down, and how often it has come back.
    outages: AtomicU64,
    /// Set while there are more IDs than the events so far call for. The writers then ease off.
    pub ahead: AtomicBool,
    received: [Mutex<Vec<i64>>; 2],
    /// In each layout, the highest ID that a finished statement has returned.
    highest: [AtomicI64; 2],
    count: AtomicU64,
}

impl Site {
    pub fn new(node: i64, primary: postgres::Config) -> Self {
        let (outages, ahead, received, highest, count) = Default::default();
        Self { node, primary: RwLock::new(primary), outages, ahead, received, highest, count }
    }

    /// Runs something that ends the primary's connections.
    pub fn outage(&self, event: impl FnOnce()) {
        self.outages.fetch_add(1, SeqCst);
        event();
        self.outages.fetch_add(1, SeqCst);
    }

    pub fn outages(&self) -> u64 {
        self.outages.load(SeqCst)
    }

    /// Whether the primary has been down at any time since [`Self::outages`] returned `since`.
    pub fn was_down(&self, since: u64) -> bool {
        since % 2 == 1 || self.outages() != since
    }

    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    pub fn highest(&self, layout: usize) -> i64 {
        self.highest[layout].load(SeqCst)
    }

    pub fn take_ids(&self, layout: usize) -> Vec<i64> {
        std::mem::take(&mut self.received[layout].lock().unwrap())
    }

    /// Runs a statement that returns IDs, and checks and records them. Unless the connection
    /// `reserves` blocks, they must be above all that were returned before.
    pub fn draw(
        &self,
        db: &mut Db,
        layout: usize,
        source: &str,
        reserves: bool,
    ) -> Result<(), postgres::Error> {
        let before = self.highest(layout);
        let sql = format!("WITH drawn (id) AS ({source}) SELECT array_agg(id) FROM drawn");
        let ids: Vec<i64> = db.client.query_one(&sql, &[])?.get(0);

        assert_ascending(&ids);
        assert!(reserves || ids[0] > before, "ID {} was issued after {before}", ids[0]);
        let Layout { node_shift, node_bits, .. } = LAYOUTS[layout];
        let wrong = ids.iter().find(|id| *id >> node_shift & ((1 << node_bits) - 1) != self.node);
        assert_eq!(wrong, None, "node {} issued an ID with another number", self.node);
        self.highest[layout].fetch_max(ids[ids.len() - 1], SeqCst);
        self.count.fetch_add(ids.len() as u64, SeqCst);
        self.received[layout].lock().unwrap().extend(ids);
        Ok(())
    }
}
