//! A disk that can be made slow, stuck or broken, by the library in `tests/shim/disk.rs`.

use std::fs;

use crate::Server;
use crate::shim::compile;

pub struct Disk<'a>(&'a Server);

impl Server {
    /// Restarts the server with the shim loaded. It needs `fsync = on` to have any effect.
    pub fn shim_disk(&mut self) {
        let library = self.write("disk.so", compile("disk", &[]));
        self.setup.preload.push(library);
        self.setup.environment.push(("SNOWFLAKE_SHIM".into(), self.dir().display().to_string()));
        self.restart();
    }

    pub fn disk(&self) -> Disk<'_> {
        Disk(self)
    }
}

impl Disk<'_> {
    fn order(&self, name: &str, on: bool) {
        if on {
            self.0.write(name, "");
        } else {
            fs::remove_file(self.0.dir().join(name)).unwrap();
        }
    }

    /// Makes every fsync take this much longer.
    pub fn delay(&self, ms: u64) {
        self.0.write("delay", ms.to_string());
    }

    /// Keeps an fsync of the horizon file from returning.
    pub fn hold(&self, on: bool) {
        self.order("hold", on);
    }

    /// Makes an fsync of the horizon file fail.
    pub fn fail(&self, on: bool) {
        self.order("fail", on);
    }

    /// Makes an fsync of a directory fail with EINVAL, as some file systems do.
    pub fn refuse_directories(&self) {
        self.order("no-directories", true);
    }

    /// The process of each fsync of the horizon file that has begun.
    pub fn callers(&self) -> Vec<i64> {
        let text = fs::read_to_string(self.0.dir().join("callers")).unwrap_or_default();
        text.lines().map(|pid| pid.parse().unwrap()).collect()
    }

    /// The horizon, in Unix ms, that a power failure would leave.
    pub fn durable_horizon(&self) -> Option<i64> {
        let bytes = fs::read(self.0.dir().join("durable")).ok()?;
        Some(i64::from_le_bytes(bytes[8..16].try_into().unwrap()))
    }
}
