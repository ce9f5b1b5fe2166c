//! What differs between PostgreSQL versions.

use std::ffi::{CStr, c_int, c_void};

use pgrx::pg_sys;

/// The first argument of a catalog cache's functions and callbacks.
#[cfg(not(feature = "pg19"))]
pub type CacheId = c_int;
#[cfg(feature = "pg19")]
pub type CacheId = pg_sys::SysCacheIdentifier::Type;

/// Fills a new segment of shared memory.
pub type Init = unsafe extern "C-unwind" fn(*mut c_void);

/// This backend's number, below `MaxBackends`.
pub fn backend_index() -> usize {
    // SAFETY: reads a global of this backend.
    unsafe {
        cfg_select! {
            any(feature = "pg15", feature = "pg16") => { pg_sys::MyBackendId as usize - 1 }
            _ => { pg_sys::MyProcNumber as usize }
        }
    }
}

/// The wait event of that name. PostgreSQL 15 and 16 have one for all extensions.
#[allow(unused_variables, reason = "those versions ignore the name")]
pub fn wait_event(name: &CStr) -> u32 {
    cfg_select! {
        any(feature = "pg15", feature = "pg16") => { pg_sys::PG_WAIT_EXTENSION }
        // SAFETY: the name is a C string, and is copied.
        _ => { unsafe { pg_sys::WaitEventExtensionNew(name.as_ptr()) } }
    }
}

/// The number of a new kind of lightweight lock.
#[allow(unused_variables, reason = "only PostgreSQL 19 takes the name")]
pub fn new_lock_tranche(name: &CStr) -> c_int {
    // SAFETY: the name is a C string, and is copied.
    unsafe {
        cfg_select! {
            feature = "pg19" => { pg_sys::LWLockNewTrancheId(name.as_ptr()) }
            _ => { pg_sys::LWLockNewTrancheId() }
        }
    }
}

/// Maps the segment of that name until the backend exits. The first caller creates it.
///
/// # Safety
/// `init` may be given `size` bytes.
#[cfg(not(any(feature = "pg15", feature = "pg16")))]
pub unsafe fn named_segment(name: &CStr, size: usize, init: Init) -> *mut c_void {
    #[cfg(feature = "pg19")]
    unsafe extern "C-unwind" fn call(address: *mut c_void, init: *mut c_void) {
        // SAFETY: the second argument is the function that was passed below.
        unsafe { std::mem::transmute::<*mut c_void, Init>(init)(address) }
    }
    // SAFETY: the arguments are valid for the call, and `init` runs under the registry's lock.
    unsafe {
        cfg_select! {
            feature = "pg19" => {
                pg_sys::GetNamedDSMSegment(name.as_ptr(), size, Some(call), &mut false, init as _)
            }
            _ => { pg_sys::GetNamedDSMSegment(name.as_ptr(), size, Some(init), &mut false) }
        }
    }
}

/// The same for versions that have no registry of segments. Without preloading, their main segment
/// has only a few kB to spare, so it holds no more than the handle of a dynamic one.
///
/// # Safety
/// `init` may be given `size` bytes.
#[cfg(any(feature = "pg15", feature = "pg16"))]
pub unsafe fn named_segment(name: &CStr, size: usize, init: Init) -> *mut c_void {
    /// The place of `AddinShmemInitLock` in lwlocknames.txt.
    const ADDIN_SHMEM_INIT_LOCK: usize = 21;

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
        pg_sys::dsm_segment_address(segment)
    }
}

/// `GUC_ALLOW_IN_PARALLEL`. Minor releases from before November 2024 lack the name, and ignore
/// the bit.
pub const ALLOW_IN_PARALLEL: i32 = if cfg!(feature = "pg15") { 0x40_0000 } else { 0x8000 };

/// The name by which a background worker finds this library. From PostgreSQL 18 on that is its path:
/// any other name is looked for in `dynamic_library_path`, which may be set for one database only.
pub fn own_library() -> String {
    let by_path = cfg!(any(feature = "pg18", feature = "pg19"));
    let mut found = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills the struct, and the name lasts while the library is loaded.
    unsafe {
        if by_path && libc::dladdr(own_library as _, found.as_mut_ptr()) != 0 {
            return CStr::from_ptr(found.assume_init().dli_fname).to_string_lossy().into();
        }
    }
    concat!("$libdir/", env!("CARGO_PKG_NAME")).into()
}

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
        cfg_select! {
            any(feature = "pg15", feature = "pg16") => { pg_sys::LockHeldByMe(tag, mode) }
            _ => { pg_sys::LockHeldByMe(tag, mode, false) }
        }
    }
}

/// # Safety
/// The buffer is pinned, and not locked.
pub unsafe fn lock_buffer(buffer: pg_sys::Buffer, exclusive: bool) {
    #[cfg(feature = "pg19")]
    use pg_sys::BufferLockMode::{BUFFER_LOCK_EXCLUSIVE, BUFFER_LOCK_SHARE};
    #[cfg(feature = "pg19")]
    use pg_sys::LockBufferInternal;
    #[cfg(not(feature = "pg19"))]
    use pg_sys::{BUFFER_LOCK_EXCLUSIVE, BUFFER_LOCK_SHARE, LockBuffer as LockBufferInternal};

    let mode = if exclusive { BUFFER_LOCK_EXCLUSIVE } else { BUFFER_LOCK_SHARE };
    // SAFETY: as the caller promises.
    unsafe { LockBufferInternal(buffer, mode as _) }
}

/// The numbers that name a relation's file.
#[cfg(feature = "pg15")]
pub type RelationFile = pg_sys::RelFileNode;
#[cfg(not(feature = "pg15"))]
pub type RelationFile = pg_sys::RelFileLocator;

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
    level: pg_sys::Index,
) -> *mut pg_sys::RestrictInfo {
    use pg_sys::make_restrictinfo;

    let none = std::ptr::null_mut();
    // SAFETY: but for the security level, the arguments are those of `make_simple_restrictinfo`.
    unsafe {
        #[cfg(feature = "pg15")]
        return make_restrictinfo(root, clause, true, false, false, level, none, none, none);
        #[cfg(not(feature = "pg15"))]
        return make_restrictinfo(root, clause, true, false, false, false, level, none, none, none);
    }
}

/// All settings and placeholders, in the order of their names.
///
/// # Safety
/// No setting is defined or set while the result is in use.
pub unsafe fn all_settings<'a>() -> &'a [*mut pg_sys::config_generic] {
    // SAFETY: the server returns an array of that length.
    unsafe {
        #[cfg(feature = "pg15")]
        let (all, count) = (pg_sys::get_guc_variables(), pg_sys::GetNumConfigOptions());
        #[cfg(not(feature = "pg15"))]
        let mut count = 0;
        #[cfg(not(feature = "pg15"))]
        let all = pg_sys::get_guc_variables(&mut count);
        std::slice::from_raw_parts(all, count as usize)
    }
}

/// A setting or its placeholder, or null if there is neither.
pub fn find_setting(name: &CStr) -> *mut pg_sys::config_generic {
    // SAFETY: the name is a C string, and so are those of the entries.
    unsafe {
        #[cfg(feature = "pg15")]
        return {
            let order = |entry: &*mut pg_sys::config_generic| {
                let found = CStr::from_ptr((**entry).name).to_bytes().iter();
                found.map(u8::to_ascii_lowercase).cmp(name.to_bytes().iter().copied())
            };
            let all = all_settings();
            all.binary_search_by(order).map_or(std::ptr::null_mut(), |index| all[index])
        };
        #[cfg(not(feature = "pg15"))]
        return pg_sys::find_option(name.as_ptr(), false, true, pg_sys::PGERROR as i32);
    }
}
