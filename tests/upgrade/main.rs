//! Upgrading from each earlier release.
//!
//! `SNOWFLAKE_RELEASED` names a folder with a build of each. These tests swap the extension's files,
//! so they take turns at a copy of the server of their own, which `SNOWFLAKE_UPGRADE_BINDIR` names.

mod first_hour;
mod layouts;
mod node;
mod online;
mod partitions;
mod plain;
mod restart;
mod stored;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use harness::*;

const RELEASES: [&str; 3] = ["0.1.0", "0.2.0", "0.3.0"];

fn folder(bindir: &Path, option: &str) -> PathBuf {
    output(Command::new(bindir.join("pg_config")).arg(option)).into()
}

/// Replaces the extension's files, as a package does: by renaming, under backends that use the old.
fn install(library: &Path, scripts: &Path) {
    let target = bindir("SNOWFLAKE_UPGRADE_BINDIR");
    let ours = |folder: &Path| {
        let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        files
            .filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("snowflake_id"))
            .collect::<Vec<_>>()
    };
    let extensions = folder(&target, "--sharedir").join("extension");
    ours(&extensions).into_iter().for_each(|file| fs::remove_file(file).unwrap());
    for file in ours(scripts) {
        fs::copy(&file, extensions.join(file.file_name().unwrap())).unwrap();
    }
    let libraries = folder(&target, "--pkglibdir");
    fs::copy(library.join("snowflake_id.so"), libraries.join("incoming")).unwrap();
    fs::rename(libraries.join("incoming"), libraries.join("snowflake_id.so")).unwrap();
}

fn install_current() {
    let current = bindir("SNOWFLAKE_BINDIR");
    install(&folder(&current, "--pkglibdir"), &folder(&current, "--sharedir").join("extension"));
}

fn install_release(release: &str) {
    let build = bindir("SNOWFLAKE_RELEASED").join(release);
    install(&build.join("lib"), &build.join("extension"));
}

/// The turn at the files, and a server that runs a release and whose clock can be set.
fn released(release: &str, conf: &str) -> (MutexGuard<'static, ()>, Server) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    eprintln!("from {release}");
    install_release(release);
    let bindir = Some(bindir("SNOWFLAKE_UPGRADE_BINDIR"));
    (turn, Setup { bindir, ..Setup::new(conf) }.clock(0.0).start())
}

/// Installs this version's package, and restarts. No database is updated.
fn upgrade(server: &mut Server) {
    install_current();
    server.restart();
}
