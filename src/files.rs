//! The extension's files at the top of the data directory, where a backend runs.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use crate::sys::server;
use snowflake_id_core::error::{Error, Kind, Result};

pub fn read(name: &str) -> Result<Option<Vec<u8>>> {
    match fs::read(name) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(failure("read", name, &error)),
    }
}

/// Overwrites a file in place, which takes one fsync where a rename takes two. Like `pg_control`,
/// the horizon fits in a sector, so a power failure leaves the old content or the new.
pub fn write(name: &str, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let file = File::options().write(true).create(true).truncate(false).open(name)?;
        let old_size = file.metadata()?.len();
        // The directory goes first, so that a file with content is sure to have a lasting name.
        if old_size == 0 && server::fsync_enabled() {
            File::open(".")?.sync_all()?;
        }
        file.write_all_at(bytes, 0)?;
        if old_size > bytes.len() as u64 {
            file.set_len(bytes.len() as u64)?;
        }
        if server::fsync_enabled() { file.sync_data() } else { Ok(()) }
    };
    write().map_err(|error| failure("write", name, &error))
}

fn failure(verb: &str, name: &str, error: &io::Error) -> Error {
    let full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    (if full { Kind::DiskFull } else { Kind::Io }).error(
        format!("could not {verb} file \"{name}\" in the data directory: {error}"),
        "Check free space and the file's permissions. Generation resumes by itself.",
    )
}
