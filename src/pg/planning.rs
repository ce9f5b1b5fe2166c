//! The planner's settings, and its cache of plans.

use std::ffi::c_int;

use pgrx::pg_sys;

use super::local::LocalCell;

/// Whether the planner uses a table's `CHECK` constraints to leave it out of a plan. By default it
/// does so only for a member of a `UNION ALL`, a partition or a child.
pub fn excludes_by_constraints(is_member: bool) -> bool {
    use pg_sys::ConstraintExclusionType::{CONSTRAINT_EXCLUSION_OFF, CONSTRAINT_EXCLUSION_ON};
    // SAFETY: reads a global of this backend.
    let setting = unsafe { pg_sys::constraint_exclusion } as u32;
    setting == CONSTRAINT_EXCLUSION_ON || is_member && setting != CONSTRAINT_EXCLUSION_OFF
}

/// From now on, has this backend make its saved plans again whenever the tables of a subscription
/// change. PostgreSQL sends no invalidation for those tables themselves.
pub fn replan_when_subscriptions_change() {
    static REGISTERED: LocalCell<bool> = LocalCell::new(false);
    #[pgrx::pg_guard]
    unsafe extern "C-unwind" fn replan(_argument: pg_sys::Datum, _cache: c_int, _hash: u32) {
        // SAFETY: the plan cache's own callbacks do the same.
        unsafe { pg_sys::ResetPlanCache() }
    }
    if !REGISTERED.replace(true) {
        let cache = pg_sys::SysCacheIdentifier::SUBSCRIPTIONRELMAP as c_int;
        // SAFETY: the callback has the signature that the server expects, and the library stays loaded.
        unsafe { pg_sys::CacheRegisterSyscacheCallback(cache, Some(replan), 0.into()) }
    }
}
