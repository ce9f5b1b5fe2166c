//! Crashes.

use std::fs;

use nix::sys::signal::Signal;

use crate::process::signal;
use crate::{Db, Server, wait_until};

impl Server {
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
