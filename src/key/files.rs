//! The extension's files at the top of the data directory, where a backend runs.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use crate::pg::disk;
use snowflake_id_core::error::{Error, Kind, Result};

/// A disk writes this many bytes wholly or not at all.
const SECTOR: usize = 512;

pub fn read(name: &str) -> Result<Option<Vec<u8>>> {
    match fs::read(name) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(failure("read", name, &error)),
    }
}

/// Returns once the file is on disk. A power failure leaves the old content or the new.
pub fn write(name: &str, bytes: &[u8]) -> Result<()> {
    try_write(name, bytes).map_err(|error| failure("write", name, &error))
}

/// Fails if the file can't be opened for writing, or made. It writes nothing.
pub fn require_writable(name: &str) -> Result<()> {
    let opened = match File::options().write(true).open(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => disk::may_create_files(),
        opened => opened.map(drop),
    };
    opened.map_err(|error| failure("write", name, &error))
}

fn try_write(name: &str, bytes: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(false).open(name)?;
    let size = file.metadata()?.len();
    if size == 0 {
        // The directory goes first, so that a file with content is sure to have a lasting name.
        disk::sync_data_directory();
    } else if size != bytes.len() as u64 || bytes.len() > SECTOR {
        let draft = format!("{name}.tmp");
        fs::write(&draft, bytes)?;
        disk::rename(&draft, name);
        return Ok(());
    }
    // In place takes one fsync where a rename takes three. `pg_control` is written in the same way.
    file.write_all_at(bytes, 0)?;
    disk::sync_data(&file)
}

/// Fails if `write` would, short of its fsync. It leaves the file as it is.
pub fn rehearse_write(name: &str, bytes: &[u8]) -> Result<()> {
    require_writable(name)?;
    if bytes.len() <= SECTOR && fs::metadata(name).is_ok_and(|it| it.len() == bytes.len() as u64) {
        return Ok(());
    }
    // Any other write needs room on the disk, and a new name in the directory.
    let trial = format!("{name}.{}.tmp", std::process::id());
    let outcome = fs::write(&trial, bytes);
    let _ = fs::remove_file(trial);
    outcome.map_err(|error| failure("write", name, &error))
}

fn failure(verb: &str, name: &str, error: &io::Error) -> Error {
    let full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    (if full { Kind::DiskFull } else { Kind::Io }).error(
        format!("could not {verb} file \"{name}\" in the data directory: {error}"),
        "Check free space and the file's permissions. Generation resumes by itself.",
    )
}
