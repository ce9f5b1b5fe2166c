//! The generator's and the planner's settings. `node::settings` has the others, and defines them all.

use std::ffi::CStr;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};
use snowflake_id_core::host::{OnRollback, Rules};
use snowflake_id_core::time::Millis;

use crate::pg::guc;

/// The server's settings other than the node settings, and those that a connection may set.
pub const PER_SERVER: [&CStr; 3] =
    [c"snowflake_id.max_clock_jump", c"snowflake_id.max_drift", c"snowflake_id.on_clock_rollback"];
pub const PER_CONNECTION: [&CStr; 3] =
    [c"snowflake_id.cache_size", c"snowflake_id.spread", c"snowflake_id.time_conditions"];

#[derive(Clone, Copy, PostgresGucEnum)]
enum Rollback {
    #[name = c"continue"]
    Continue,
    #[name = c"wait"]
    Wait,
    #[name = c"error"]
    Error,
}

static MAX_DRIFT: GucSetting<i32> = GucSetting::<i32>::new(1000);
static ON_ROLLBACK: GucSetting<Rollback> = GucSetting::<Rollback>::new(Rollback::Continue);
static MAX_CLOCK_JUMP: GucSetting<i32> = GucSetting::<i32>::new(7 * 86_400);
static CACHE_SIZE: GucSetting<i32> = GucSetting::<i32>::new(1);
static SPREAD: GucSetting<bool> = GucSetting::<bool>::new(false);
static TIME_CONDITIONS: GucSetting<bool> = GucSetting::<bool>::new(true);

pub fn define() {
    GucRegistry::define_int_guc(
        c"snowflake_id.max_clock_jump",
        c"How far the clock may jump ahead and be followed at once.",
        c"After a larger jump, IDs follow the steady clock for 10 minutes. 0 turns that off.",
        &MAX_CLOCK_JUMP,
        0,
        i32::MAX,
        GucContext::Sighup,
        guc::IN_PARALLEL | GucFlags::UNIT_S,
    );
    GucRegistry::define_int_guc(
        c"snowflake_id.max_drift",
        c"How far ahead of the clock a burst may run.",
        c"At 0, a full tick waits for the next.",
        &MAX_DRIFT,
        0,
        3_600_000,
        GucContext::Sighup,
        guc::IN_PARALLEL | GucFlags::UNIT_MS,
    );
    GucRegistry::define_enum_guc(
        c"snowflake_id.on_clock_rollback",
        c"What a call does after the clock stepped back.",
        c"No choice repeats an ID.",
        &ON_ROLLBACK,
        GucContext::Sighup,
        guc::IN_PARALLEL,
    );
    GucRegistry::define_int_guc(
        c"snowflake_id.cache_size",
        c"How many IDs a connection may reserve at once.",
        c"Above 1, IDs ascend within each connection only.",
        &CACHE_SIZE,
        1,
        1 << 20,
        GucContext::Userset,
        guc::IN_PARALLEL,
    );
    GucRegistry::define_bool_guc(
        c"snowflake_id.spread",
        c"Starts each tick's sequence at a random offset.",
        c"This makes id % n even at low traffic.",
        &SPREAD,
        GucContext::Userset,
        guc::IN_PARALLEL,
    );
    GucRegistry::define_bool_guc(
        c"snowflake_id.time_conditions",
        c"Plans conditions on snowflake_timestamp() as ranges of IDs.",
        c"They can then use the key's index, and prune partitions.",
        &TIME_CONDITIONS,
        GucContext::Userset,
        guc::IN_PARALLEL | GucFlags::EXPLAIN,
    );
}

#[inline]
pub fn rules() -> Rules {
    let on_rollback = match guc::raw(&ON_ROLLBACK) {
        number if number == Rollback::Wait as i32 => OnRollback::Wait,
        number if number == Rollback::Error as i32 => OnRollback::Error,
        _ => OnRollback::Continue,
    };
    Rules {
        max_drift: Millis(guc::raw(&MAX_DRIFT).into()),
        max_clock_jump: Millis::seconds(guc::raw(&MAX_CLOCK_JUMP).into()),
        on_rollback,
        spread: guc::raw(&SPREAD),
    }
}

#[inline(always)]
pub fn cache_size() -> u64 {
    guc::raw(&CACHE_SIZE) as u64
}

pub fn time_conditions() -> bool {
    guc::raw(&TIME_CONDITIONS)
}
