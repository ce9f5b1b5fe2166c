//! PostgreSQL's own ways to make files last. They obey `fsync`, and know each system's quirks.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use pgrx::pg_sys;

pub fn sync_data(file: &File) -> io::Result<()> {
    // SAFETY: the descriptor is open for as long as `file` is borrowed.
    match unsafe { pg_sys::pg_fdatasync(file.as_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Fails unless the data directory takes new files.
pub fn may_create_files() -> io::Result<()> {
    // SAFETY: the name is a C string.
    match unsafe { libc::access(c".".as_ptr(), libc::W_OK) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Makes the names in the data directory last. A failure is an SQL error.
pub fn sync_data_directory() {
    // SAFETY: the name is a C string.
    unsafe { pg_sys::fsync_fname_ext(c".".as_ptr(), true, false, pg_sys::PGERROR as i32) };
}

/// Puts one file in the place of another, at once and lastingly. A failure is an SQL error.
pub fn rename(from: &str, to: &str) {
    let [from, to] = [from, to].map(|name| CString::new(name).expect("a name without NUL"));
    // SAFETY: both names are C strings.
    unsafe { pg_sys::durable_rename(from.as_ptr(), to.as_ptr(), pg_sys::PGERROR as i32) };
}
