//! A wall clock that can be stepped or stopped, by the library in `tests/shim/clock.rs`.

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use crate::Server;
use crate::shim::compile;

static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| compile("clock", &[]));

impl Server {
    pub(crate) fn install_clock(&self, offset: f64) {
        self.write("clock.so", &*LIBRARY);
        self.write("clock", "");
        self.set_clock(offset);
    }

    /// Has a command load the clock's library, if this server has one, and those of its setup.
    pub(crate) fn preload(&self, command: &mut Command) {
        let clock = self.setup.clock.map(|_| self.dir().join("clock.so"));
        let libraries = std::env::join_paths(self.setup.preload.iter().chain(&clock)).unwrap();
        command.env("LD_PRELOAD", libraries).env("SNOWFLAKE_CLOCK", self.dir().join("clock"));
    }

    /// Steps the clock to this many seconds off the true time.
    pub fn set_clock(&self, offset: f64) {
        self.order_clock((offset * 1e3).round() as i64, false);
    }

    /// Stops the clock at a UTC time, such as `2031-01-01 00:00:00`.
    pub fn freeze_clock(&self, time: &str) {
        let time = humantime::parse_rfc3339_weak(time).unwrap();
        self.order_clock(time.duration_since(UNIX_EPOCH).unwrap().as_millis() as i64, true);
    }

    fn order_clock(&self, millis: i64, stopped: bool) {
        assert!(self.setup.clock.is_some(), "this server has the true clock");
        // The server has the file mapped, so it is written in place.
        let mut file = File::options().write(true).open(self.dir().join("clock")).unwrap();
        file.write_all(&(millis << 1 | i64::from(stopped)).to_ne_bytes()).unwrap();
    }
}
