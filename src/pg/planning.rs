//! The planner's settings, and its cache of plans.

use pgrx::pg_sys;

use super::compat::CacheId;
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
    unsafe extern "C-unwind" fn replan(_argument: pg_sys::Datum, _cache: CacheId, _hash: u32) {
        // SAFETY: the plan cache's own callbacks do the same.
        unsafe { pg_sys::ResetPlanCache() }
    }
    if !REGISTERED.replace(true) {
        let cache = pg_sys::SysCacheIdentifier::SUBSCRIPTIONRELMAP as CacheId;
        // SAFETY: the callback has the signature that the server expects, and the library stays loaded.
        unsafe { pg_sys::CacheRegisterSyscacheCallback(cache, Some(replan), 0.into()) }
    }
}

/// Has every backend make the plans again that depend on a relation, once this transaction commits.
pub fn invalidate_plans_of(relation: pg_sys::Oid) {
    // SAFETY: it raises an error if there is no such relation.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(relation) }
}
