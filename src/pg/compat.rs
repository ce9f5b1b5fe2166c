//! What differs between PostgreSQL versions.

use std::ffi::{CStr, c_void};

use pgrx::pg_sys;

pub use version::*;

#[cfg(any(feature = "pg17", feature = "pg18"))]
mod version {
    use super::*;

    /// This backend's number, below `MaxBackends`.
    pub fn backend_index() -> usize {
        // SAFETY: reads a global of this backend.
        unsafe { pg_sys::MyProcNumber as usize }
    }

    pub fn wait_event(name: &CStr) -> u32 {
        // SAFETY: the name is a C string, and is copied.
        unsafe { pg_sys::WaitEventExtensionNew(name.as_ptr()) }
    }

    /// Maps the segment of that name until the backend exits. The first caller creates it. `None`
    /// if it exists with another size.
    ///
    /// # Safety
    /// `init` may be given `size` bytes, and the caller holds no lightweight lock.
    pub unsafe fn named_segment(name: &CStr, size: usize, init: Init) -> Option<*mut c_void> {
        use pgrx::pg_sys::panic::CaughtError::PostgresError;

        // SAFETY: the arguments are valid for the call, and `init` runs under the registry's lock.
        let map = || unsafe {
            Some(pg_sys::GetNamedDSMSegment(name.as_ptr(), size, Some(init), &mut false))
        };
        pgrx::PgTryBuilder::new(map)
            .catch_when(pgrx::PgSqlErrorCode::ERRCODE_INTERNAL_ERROR, |error| match &error {
                // The message may be translated. The function's other errors can't occur here.
                PostgresError(report) if report.function_name() == Some("GetNamedDSMSegment") => {
                    // SAFETY: the registry's lock is all that the error left behind.
                    unsafe { pg_sys::LWLockReleaseAll() };
                    None
                }
                _ => error.rethrow(),
            })
            .execute()
    }
}

#[cfg(any(feature = "pg15", feature = "pg16"))]
mod version {
    use super::*;

    /// The place of `AddinShmemInitLock` in lwlocknames.txt.
    const ADDIN_SHMEM_INIT_LOCK: usize = 21;

    pub fn backend_index() -> usize {
        // SAFETY: reads a global of this backend.
        unsafe { pg_sys::MyBackendId as usize - 1 }
    }

    /// These versions have one wait event for all extensions.
    pub fn wait_event(_name: &CStr) -> u32 {
        pg_sys::PG_WAIT_EXTENSION
    }

    /// Without preloading, the main segment has only a few kB to spare, so it holds no more than
    /// the handle of a dynamic one.
    ///
    /// # Safety
    /// `init` may be given `size` bytes.
    pub unsafe fn named_segment(name: &CStr, size: usize, init: Init) -> Option<*mut c_void> {
        // SAFETY: the lock guards the handle, and an error releases it. The handle is stored last,
        // so nobody attaches to a segment that is half made. No segment has handle 0.
        unsafe {
            let lock = &raw mut (*pg_sys::MainLWLockArray.add(ADDIN_SHMEM_INIT_LOCK)).lock;
            pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
            let mut found = false;
            let handle: *mut pg_sys::dsm_handle =
                pg_sys::ShmemInitStruct(name.as_ptr(), size_of::<pg_sys::dsm_handle>(), &mut found)
                    .cast();
            if !found {
                *handle = 0;
            }
            let segment = if *handle == 0 {
                let segment = pg_sys::dsm_create(size, 0);
                init(pg_sys::dsm_segment_address(segment));
                pg_sys::dsm_pin_segment(segment);
                *handle = pg_sys::dsm_segment_handle(segment);
                segment
            } else {
                // An earlier call may have got this far, and a segment can be attached only once.
                let mapped = pg_sys::dsm_find_mapping(*handle);
                if mapped.is_null() { pg_sys::dsm_attach(*handle) } else { mapped }
            };
            assert!(!segment.is_null(), "a pinned segment stays");
            pg_sys::dsm_pin_mapping(segment);
            pg_sys::LWLockRelease(lock);
            Some(pg_sys::dsm_segment_address(segment))
        }
    }
}

/// `GUC_ALLOW_IN_PARALLEL`. Minor releases from before November 2024 lack the name, and ignore
/// the bit.
pub const ALLOW_IN_PARALLEL: i32 = if cfg!(feature = "pg15") { 0x40_0000 } else { 0x8000 };

/// The name by which a background worker finds this library. From PostgreSQL 18 on that is its path:
/// any other name is looked for in `dynamic_library_path`, which may be set for one database only.
pub fn own_library() -> String {
    let mut found = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills the struct, and the name lasts while the library is loaded.
    unsafe {
        if cfg!(feature = "pg18") && libc::dladdr(own_library as _, found.as_mut_ptr()) != 0 {
            return CStr::from_ptr(found.assume_init().dli_fname).to_string_lossy().into();
        }
    }
    "$libdir/snowflake_id".into()
}

/// Fills a new segment.
pub type Init = unsafe extern "C-unwind" fn(*mut c_void);

/// Whether the current user may call a function.
pub fn may_execute(function: pg_sys::Oid) -> bool {
    let execute = pg_sys::ACL_EXECUTE as pg_sys::AclMode;
    // SAFETY: needs only a transaction, which planning has.
    unsafe {
        let user = pg_sys::GetUserId();
        #[cfg(feature = "pg15")]
        let result = pg_sys::pg_proc_aclcheck(function, user, execute);
        #[cfg(not(feature = "pg15"))]
        let result = pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, user, execute);
        result == pg_sys::AclResult::ACLCHECK_OK
    }
}

pub fn holds_lock(tag: &pg_sys::LOCKTAG, mode: pg_sys::LOCKMODE) -> bool {
    // SAFETY: looks the tag up in this backend's own table.
    unsafe {
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        return pg_sys::LockHeldByMe(tag, mode);
        #[cfg(any(feature = "pg17", feature = "pg18"))]
        return pg_sys::LockHeldByMe(tag, mode, false);
    }
}

/// The numbers that name a relation's file.
#[cfg(feature = "pg15")]
pub type RelationFile = pg_sys::RelFileNode;
#[cfg(not(feature = "pg15"))]
pub type RelationFile = pg_sys::RelFileLocator;

pub fn file_of(relation: &pg_sys::RelationData) -> RelationFile {
    #[cfg(feature = "pg15")]
    return relation.rd_node;
    #[cfg(not(feature = "pg15"))]
    return relation.rd_locator;
}

/// A sequence's file, by its row of `pg_class`. It is always in its database's own tablespace.
pub fn file_of_sequence(row: &pg_sys::FormData_pg_class) -> RelationFile {
    // SAFETY: reads globals of this backend.
    let (database, space) = unsafe { (pg_sys::MyDatabaseId, pg_sys::MyDatabaseTableSpace) };
    #[cfg(feature = "pg15")]
    return RelationFile { spcNode: space, dbNode: database, relNode: row.relfilenode };
    #[cfg(not(feature = "pg15"))]
    return RelationFile { spcOid: space, dbOid: database, relNumber: row.relfilenode };
}

/// `RelationNeedsWAL`. With `wal_level = minimal`, a new file is synced at commit instead.
///
/// # Safety
/// The relation is open.
pub unsafe fn needs_wal(relation: pg_sys::Relation) -> bool {
    // SAFETY: the caller's promise.
    let relation = unsafe { &*relation };
    #[cfg(feature = "pg15")]
    let new_file = relation.rd_firstRelfilenodeSubid;
    #[cfg(not(feature = "pg15"))]
    let new_file = relation.rd_firstRelfilelocatorSubid;
    // SAFETY: an open relation has its row of `pg_class`, and the other is a global.
    let (persistence, level) = unsafe { ((*relation.rd_rel).relpersistence, pg_sys::wal_level) };
    persistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT
        && (level >= pg_sys::WalLevel::WAL_LEVEL_REPLICA as i32
            || relation.rd_createSubid == 0 && new_file == 0)
}

/// Wraps a condition on one relation for the planner's list of that relation's restrictions.
///
/// # Safety
/// `root` is being planned, and `clause` is one of its conditions, but not an `AND`.
pub unsafe fn restriction(
    root: *mut pg_sys::PlannerInfo,
    clause: *mut pg_sys::Expr,
    security_level: pg_sys::Index,
) -> *mut pg_sys::RestrictInfo {
    let none = std::ptr::null_mut();
    // SAFETY: but for the level, the arguments are those of the macro `make_simple_restrictinfo`.
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::make_restrictinfo(
            root,
            clause,
            true,
            false,
            false,
            security_level,
            none,
            none,
            none,
        );
        #[cfg(not(feature = "pg15"))]
        return pg_sys::make_restrictinfo(
            root,
            clause,
            true,
            false,
            false,
            false,
            security_level,
            none,
            none,
            none,
        );
    }
}

/// A setting or its placeholder, or null if there is neither.
pub fn find_setting(name: &CStr) -> *mut pg_sys::config_generic {
    // SAFETY: the name is a C string, and so are those of the entries, which are sorted.
    unsafe {
        #[cfg(feature = "pg15")]
        return {
            let order = |entry: &*mut pg_sys::config_generic| {
                let found = CStr::from_ptr((**entry).name).to_bytes().iter();
                found.map(u8::to_ascii_lowercase).cmp(name.to_bytes().iter().copied())
            };
            let count = pg_sys::GetNumConfigOptions() as usize;
            let all = std::slice::from_raw_parts(pg_sys::get_guc_variables(), count);
            all.binary_search_by(order).map_or(std::ptr::null_mut(), |index| all[index])
        };
        #[cfg(not(feature = "pg15"))]
        return pg_sys::find_option(name.as_ptr(), false, true, pg_sys::PGERROR as i32);
    }
}
