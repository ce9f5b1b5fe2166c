//! Other programs that run beside a server, on loopback.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Mutex;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::{program, signal};

/// A program that ends when this is dropped, or when the thread that started it is killed.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(name: &str, log: &Path, prepare: impl FnOnce(&mut Command)) -> Self {
        let mut command = program("setpriv");
        // Nothing but `prepare` may tell it where to connect, so it inherits no other variable.
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("LC_ALL", "C.UTF-8");
        prepare(command.args(["--pdeathsig=TERM", name]));
        let file = File::options().append(true).create(true).open(log).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file).process_group(0);
        Self { child: command.spawn().unwrap(), log: log.into() }
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "see {}", self.log.display());
    }

    /// Keeps it from reacting to what happens next.
    pub fn freeze(&self) {
        signal(self.child.id(), Signal::SIGSTOP);
    }
}

/// `kill -9` of the program, and of those that it started in its process group.
impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<&str> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- {}\n{last}", self.log.display());
        }
    }
}

/// A port of loopback that nothing listens on, and that this process has not been given before.
/// It is below those of outgoing connections, so none of these takes it while its owner restarts.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock().unwrap();
    let is_free =
        |port: &u16| !given.contains(port) && TcpListener::bind(("127.0.0.1", *port)).is_ok();
    let port = std::iter::repeat_with(|| fastrand::u16(20_000..32_000)).find(is_free).unwrap();
    given.push(port);
    port
}

/// Sends a request such as `GET /metrics` to loopback. Returns the answer's body if it succeeded.
pub fn http(port: u16, request: &str, body: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    write!(stream, "{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    head.split(' ').nth(1)?.starts_with('2').then(|| body.into())
}
