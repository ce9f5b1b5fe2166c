//! Wrong clocks and crashes.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::process::signal;
use crate::{Db, Server, wait_until};

fn libfaketime() -> PathBuf {
    let arch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    [&arch, "/usr/lib64", "/usr/lib", "/usr/local/lib"]
        .iter()
        .map(|dir| PathBuf::from(dir).join("faketime/libfaketime.so.1"))
        .find(|path| path.exists())
        .expect("libfaketime is not installed")
}

impl Server {
    pub(crate) fn preload(&self, command: &mut Command) {
        let faketime = self.setup.clock.map(|_| libfaketime());
        let libraries = std::env::join_paths(self.setup.preload.iter().chain(&faketime)).unwrap();
        command.env("LD_PRELOAD", libraries);
    }

    pub(crate) fn fake_clock(&self, command: &mut Command) {
        if self.setup.clock.is_some() {
            command.env("NO_FAKE_STAT", "1");
            command.env("FAKETIME_TIMESTAMP_FILE", self.dir().join("clock"));
            command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
            // Spares it a semaphore, which a killed backend could leave taken.
            command.env("FAKETIME_DONT_RESET", "1");
        }
    }

    /// Removes what libfaketime leaves of a process that did not exit by itself.
    pub(crate) fn forget_clock(&self, pid: u32) {
        if self.setup.clock.is_some() {
            let _ = fs::remove_file(format!("/dev/shm/faketime_shm_{pid}"));
            let _ = fs::remove_file(format!("/dev/shm/sem.faketime_sem_{pid}"));
        }
    }

    /// Steps the clock to this many seconds off the true time.
    pub fn set_clock(&self, offset: f64) {
        assert!(self.setup.clock.is_some(), "this server has the true clock");
        self.write("clock", format!("{offset:+.3}\n"));
    }

    /// Stops the clock at a UTC time, such as `2031-01-01 00:00:00`.
    pub fn freeze_clock(&self, time: &str) {
        self.write("clock", format!("{time}\n"));
    }

    /// `kill -9` of a backend, after which the postmaster resets shared memory.
    pub fn kill_backend(&self) {
        let ready = || self.log().matches("ready to accept connections").count();
        let (before, mut victim) = (ready(), self.connect());
        signal(victim.int("SELECT pg_backend_pid()") as u32, Signal::SIGKILL);
        wait_until("the server recovers", || ready() > before && Db::open(&self.config()).is_ok());
    }

    /// `kill -9` of the postmaster and of its children.
    pub fn kill(&mut self) {
        kill_children(self.pid());
        self.end(Signal::SIGKILL);
    }
}

/// `kill -9` of a postmaster's children. The postmaster is left stopped, for the caller to kill.
pub fn kill_children(postmaster: u32) {
    // Stopped, it neither starts nor reaps children, so their numbers stay theirs.
    signal(postmaster, Signal::SIGSTOP);
    wait_until("the postmaster stops", || {
        status(postmaster).is_none_or(|(state, _)| matches!(state, 'T' | 'Z'))
    });
    let children: Vec<u32> = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|pid| status(*pid).is_some_and(|(_, parent)| parent == postmaster))
        .collect();
    children.iter().for_each(|pid| signal(*pid, Signal::SIGKILL));
    wait_until("its children end", || {
        children.iter().all(|pid| status(*pid).is_none_or(|(state, _)| state == 'Z'))
    });
}

/// A process's state and parent.
fn status(pid: u32) -> Option<(char, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}
