//! Tests against real servers, a module for each topic.

mod address;
mod adopt;
mod alias;
mod bulk;
mod clock;
mod copy;
mod crash;
mod disk;
mod distribution;
mod docs;
mod dumps;
mod editions;
mod failover;
mod formats;
mod generate;
mod health;
mod horizon;
mod install;
mod layouts;
mod loading;
mod memory;
mod partition;
mod partition_locks;
mod poison;
mod registry;
mod registry_health;
mod registry_standby;
mod restore;
mod settings;
mod surface;
mod time;
mod time_plans;
mod time_results;
mod upgrade;
mod watermark;

/// The fault tests run in each of these: the default, a coarse tick with its sequence on top,
/// and a spec whose ticks are out of step with the others'.
const CALLS: [&str; 3] = [
    "snowflake_nextval()",
    "snowflake_nextval('sonyflake')",
    "snowflake_nextval('time=36 worker=10 sequence=17 unit=70ms epoch=2020-01-01T00:00:00.033Z')",
];

/// The highest ID seen so far in each layout of `CALLS`.
#[derive(Clone, Default)]
struct Seen([i64; CALLS.len()]);

impl Seen {
    /// Draws in every layout, and asserts that all the new IDs are above all the old.
    #[track_caller]
    fn draw(&mut self, db: &mut harness::Db) {
        for (call, highest) in CALLS.iter().zip(&mut self.0) {
            let ids = [vec![*highest], db.draw(call, 600)].concat();
            harness::assert_ascending(&ids);
            *highest = ids[600];
        }
    }
}
