//! Stands for other extensions: each call of `take_place` registers a relation cache callback.

use std::ffi::{CString, c_char, c_int, c_void};

type Magic = extern "C" fn() -> *const c_void;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<Magic>;
    fn CacheRegisterRelcacheCallback(callback: extern "C" fn(usize, u32), argument: usize);
}

/// What it is differs with the server's version, so it is borrowed from the library `MAGIC_FROM`.
#[unsafe(no_mangle)]
extern "C" fn Pg_magic_func() -> *const c_void {
    const RTLD_LAZY: c_int = 1;
    let path = CString::new(option_env!("MAGIC_FROM").unwrap_or_default()).unwrap();
    // SAFETY: both names are C strings, and every library of the server has the function.
    unsafe { dlsym(dlopen(path.as_ptr(), RTLD_LAZY), c"Pg_magic_func".as_ptr()).unwrap()() }
}

#[unsafe(no_mangle)]
extern "C" fn pg_finfo_take_place() -> &'static c_int {
    &1
}

#[unsafe(no_mangle)]
extern "C" fn take_place() -> usize {
    extern "C" fn ignore(_argument: usize, _relation: u32) {}
    // SAFETY: the callback does nothing.
    unsafe { CacheRegisterRelcacheCallback(ignore, 0) };
    0
}
