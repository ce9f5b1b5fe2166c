//! Draws IDs in several layouts, and checks that they only rise.

use crate::{Db, assert_ascending};

/// The fault tests run in each of these: the default, a coarse tick with its sequence on top,
/// and a spec whose ticks are out of step with the others'.
pub const CALLS: [&str; 3] = [
    "snowflake_nextval()",
    "snowflake_nextval('sonyflake')",
    "snowflake_nextval('time=36 worker=10 sequence=17 unit=70ms epoch=2020-01-01T00:00:00.033Z')",
];

/// The highest ID seen so far in each layout of `CALLS`.
#[derive(Clone, Default)]
pub struct Seen(pub [i64; CALLS.len()]);

impl Seen {
    /// Draws in every layout, and asserts that all the new IDs are above all the old.
    #[track_caller]
    pub fn draw(&mut self, db: &mut Db) {
        for (call, highest) in CALLS.iter().zip(&mut self.0) {
            let ids = [vec![*highest], db.draw(call, 600)].concat();
            assert_ascending(&ids);
            *highest = ids[600];
        }
    }
}
