//! Hears of changes to the catalogs, this transaction's own included.
//!
//! It uses the catalog caches, which have 64 places for callbacks where the relation cache has 10.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use pgrx::pg_sys::{self, Datum, Oid, SysCacheIdentifier};

use super::compat::CacheId;

/// Tells whether the rows of some catalog caches have changed since it was last reset.
pub struct Watch {
    caches: &'static [SysCacheIdentifier::Type],
    is_registered: AtomicBool,
    is_unchanged: AtomicBool,
    /// The hash of the one row that counts, or 0 if all do.
    row: AtomicU32,
}

impl Watch {
    pub const fn new(caches: &'static [SysCacheIdentifier::Type]) -> Self {
        Self {
            caches,
            is_registered: AtomicBool::new(false),
            is_unchanged: AtomicBool::new(false),
            row: AtomicU32::new(0),
        }
    }

    /// False until the first reset.
    #[inline(always)]
    pub fn is_unchanged(&self) -> bool {
        self.is_unchanged.load(Relaxed)
    }

    /// Call this before reading the catalogs, so that a change during the reading is not missed.
    pub fn reset(&'static self) {
        if !self.is_registered.swap(true, Relaxed) {
            let watch = Datum::from(std::ptr::from_ref(self));
            for cache in self.caches {
                // SAFETY: the callback can't fail, and the watch lasts as long as the process.
                unsafe { pg_sys::CacheRegisterSyscacheCallback(*cache as _, Some(hear), watch) };
            }
        }
        self.is_unchanged.store(true, Relaxed);
    }
}

/// A hash of 0 means that any row may have changed.
unsafe extern "C-unwind" fn hear(watch: Datum, _cache: CacheId, hash: u32) {
    // SAFETY: the argument is the static watch that was registered.
    let watch: &Watch = unsafe { &*watch.cast_mut_ptr() };
    if hash == 0 || [0, hash].contains(&watch.row.load(Relaxed)) {
        watch.is_unchanged.store(false, Relaxed);
    }
}

/// Tells whether one relation's row of `pg_class` has changed since it was looked up.
pub struct WatchedRelation(Watch);

impl WatchedRelation {
    pub const fn new() -> Self {
        Self(Watch::new(&[SysCacheIdentifier::RELNAMENSP]))
    }

    #[inline(always)]
    pub fn is_unchanged(&self) -> bool {
        self.0.is_unchanged()
    }

    pub fn look_up(&'static self, schema: Oid, name: &CStr) -> Option<pg_sys::FormData_pg_class> {
        let (cache, none) = (SysCacheIdentifier::RELNAMENSP as CacheId, Datum::from(0));
        let (name, schema) = (name.as_ptr().into(), schema.into());
        // SAFETY: the cache has these two keys, and its row starts with this struct and stays until
        // it is released.
        unsafe {
            // Computing the hash may take in invalidations. None can come between the search and
            // the reset, which would forget it.
            let hash = pg_sys::GetSysCacheHashValue(cache, name, schema, none, none);
            let tuple = pg_sys::SearchSysCache2(cache, name, schema).as_mut()?;
            self.0.row.store(hash, Relaxed);
            self.0.reset();
            let row = *pg_sys::heap_tuple_get_struct(tuple);
            pg_sys::ReleaseSysCache(tuple);
            Some(row)
        }
    }
}
