//! A library that a test server preloads, to make its disk slow, stuck or broken.
//!
//! It replaces `fsync` and `fdatasync`, and takes its orders from files in the folder that
//! `SNOWFLAKE_SHIM` names. `harness::Disk` writes those.

use std::ffi::{c_char, c_int, c_void};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

const EIO: c_int = 5;
const EINVAL: c_int = 22;

unsafe extern "C" {
    fn dlsym(
        handle: *mut c_void,
        name: *const c_char,
    ) -> Option<unsafe extern "C" fn(c_int) -> c_int>;
    fn __errno_location() -> *mut c_int;
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    sync(descriptor, c"fsync".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    sync(descriptor, c"fdatasync".as_ptr())
}

fn fail(code: c_int) -> c_int {
    // SAFETY: it is this thread's errno.
    unsafe { *__errno_location() = code };
    -1
}

fn sync(descriptor: c_int, name: *const c_char) -> c_int {
    let orders = PathBuf::from(std::env::var_os("SNOWFLAKE_SHIM").unwrap_or_default());
    let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap_or_default();
    if path.is_dir() && orders.join("no-directories").exists() {
        return fail(EINVAL);
    }
    let is_horizon = path
        .file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with("snowflake_id.horizon"));
    // Only what was written before the call is sure to be on disk after it.
    let content = is_horizon.then(|| fs::read(&path).unwrap_or_default());
    if let Ok(Ok(ms)) = fs::read_to_string(orders.join("delay")).map(|text| text.parse()) {
        std::thread::sleep(Duration::from_millis(ms));
    }
    if is_horizon {
        note_caller(&orders);
        while orders.join("hold").exists() {
            std::thread::sleep(Duration::from_millis(2));
        }
        if orders.join("fail").exists() {
            return fail(EIO);
        }
    }
    // SAFETY: -1 is RTLD_NEXT, and both functions have this signature.
    let result = unsafe { dlsym(-1_isize as *mut c_void, name).expect("libc has it")(descriptor) };
    if let Some(content) = content.filter(|_| result == 0) {
        let _ = fs::write(orders.join("durable.tmp"), content);
        let _ = fs::rename(orders.join("durable.tmp"), orders.join("durable"));
    }
    result
}

fn note_caller(orders: &Path) {
    if let Ok(mut file) = fs::File::options().append(true).create(true).open(orders.join("callers"))
    {
        let _ = file.write_all(format!("{}\n", std::process::id()).as_bytes());
    }
}
