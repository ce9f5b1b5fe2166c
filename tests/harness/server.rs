//! A server in a temporary folder, on a private socket.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use nix::sys::signal::Signal;
use postgres::Config;
use tempfile::TempDir;

use crate::process::{TIED, bindir, hand_over, output, program, signal};
use crate::{Db, wait_until};

/// `SNOWFLAKE_EDITION=plain` runs a test against the plain-SQL edition.
pub fn is_plain_edition() -> bool {
    std::env::var("SNOWFLAKE_EDITION").is_ok_and(|edition| edition == "plain")
}

/// The SQL that installs the product.
fn installation() -> String {
    if is_plain_edition() {
        fs::read_to_string(crate::manual::root().join("sql/portable/snowflake_id.sql")).unwrap()
    } else {
        "CREATE EXTENSION snowflake_id".into()
    }
}

/// How a server differs from the usual.
#[derive(Clone, Default)]
pub struct Setup {
    /// Lines for postgresql.conf.
    pub conf: String,
    /// Options for the command line.
    pub options: Vec<String>,
    /// Gives it a clock that can be set, and starts that this many seconds off the true time.
    pub clock: Option<f64>,
    /// Libraries for `LD_PRELOAD`, and further variables for the server's environment.
    pub preload: Vec<PathBuf>,
    pub environment: Vec<(String, String)>,
    pub bindir: Option<PathBuf>,
    /// A command that the server's own is appended to, and that gives up root itself.
    pub launcher: Vec<String>,
    /// A command that the server runs under, as the servers' user.
    pub wrapper: Vec<String>,
    pub port: Option<u16>,
}

pub struct Server {
    pub setup: Setup,
    pub(crate) postmaster: Option<Child>,
    dir: TempDir,
}

impl Setup {
    pub fn new(conf: &str) -> Self {
        Self { conf: conf.into(), ..Self::default() }
    }

    pub fn clock(self, offset: f64) -> Self {
        Self { clock: Some(offset), ..self }
    }

    /// A server with no data directory yet.
    pub fn blank(self) -> Server {
        let dir = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
        let server = Server { setup: self, postmaster: None, dir: dir.unwrap() };
        hand_over(server.dir());
        if let Some(offset) = server.setup.clock {
            server.install_clock(offset);
        }
        server
    }

    /// A new server that has not been started.
    pub fn init(self) -> Server {
        let server = self.blank();
        server.make_data_directory();
        server.append("postgresql.conf", "include = '../harness.conf'");
        server
    }

    /// A running server with the extension in its database `postgres`.
    pub fn start(self) -> Server {
        let mut server = self.init();
        server.start();
        server.connect().run(&installation());
        server
    }
}

impl Server {
    pub fn new(conf: &str) -> Self {
        Setup::new(conf).start()
    }

    /// A server whose clock can be set.
    pub fn with_clock(conf: &str) -> Self {
        Setup::new(conf).clock(0.0).start()
    }

    /// A server that starts with its clock stopped at a UTC time, such as `2031-01-01 00:00:00`.
    pub fn frozen_at(time: &str, conf: &str) -> Self {
        let mut server = Setup::new(conf).clock(0.0).init();
        server.freeze_clock(time);
        server.start();
        server.connect().run(&installation());
        server
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn data(&self) -> PathBuf {
        self.dir().join("data")
    }

    pub fn port(&self) -> u16 {
        self.setup.port.unwrap_or(5432)
    }

    pub fn conninfo(&self) -> String {
        format!("host={} port={} user=postgres dbname=postgres", self.dir().display(), self.port())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("log")).unwrap_or_default()).into()
    }

    pub fn bindir(&self) -> PathBuf {
        self.setup.bindir.clone().unwrap_or_else(|| bindir("SNOWFLAKE_BINDIR"))
    }

    /// One of PostgreSQL's programs, pointed at this server.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = program(self.bindir().join(name));
        command.env("PGHOST", self.dir()).env("PGPORT", self.port().to_string());
        command.env("PGUSER", "postgres").env("HOME", self.dir()).current_dir(self.dir());
        command
    }

    /// Writes a file in the server's folder, at once, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let mut draft = tempfile::NamedTempFile::new_in(self.dir()).unwrap();
        draft.write_all(content.as_ref()).unwrap();
        hand_over(draft.path());
        draft.persist(self.dir().join(name)).unwrap();
        self.dir().join(name)
    }

    /// Adds a line to a file in the data directory.
    pub fn append(&self, name: &str, line: &str) {
        let name = format!("data/{name}");
        let old = fs::read_to_string(self.dir().join(&name)).unwrap_or_default();
        self.write(&name, format!("{old}{line}\n"));
    }

    /// The setting that runs every statement that allows it in parallel mode.
    pub fn force_parallel(&self) -> &'static str {
        match fs::read_to_string(self.data().join("PG_VERSION")).unwrap().trim() {
            "15" => "force_parallel_mode = on",
            _ => "debug_parallel_query = on",
        }
    }

    fn write_conf(&self, mark: u64) {
        let (dir, port, conf) = (self.dir().display(), self.port(), &self.setup.conf);
        let base = format!(
            "listen_addresses = ''\nunix_socket_directories = '{dir}'\nport = {port}\n\
             shared_buffers = 32MB\nfsync = off\ntimezone = UTC\nwal_keep_size = 256MB\n\
             wal_retrieve_retry_interval = 100ms\n\
             dynamic_shared_memory_type = posix\nharness.mark = {mark}"
        );
        let forced = std::env::var_os("SNOWFLAKE_PARALLEL").map_or("", |_| self.force_parallel());
        self.write("harness.conf", format!("{base}\n{forced}\n{conf}\n"));
    }

    /// Replaces the setup's `conf`, and returns once the server has reloaded it.
    pub fn configure(&mut self, conf: &str) {
        self.setup.conf = conf.into();
        let mark = fastrand::u64(1..1 << 60);
        self.write_conf(mark);
        signal(self.pid(), Signal::SIGHUP);
        wait_until("the reload", || self.connect().int("SHOW harness.mark") as u64 == mark);
    }

    pub fn pid(&self) -> u32 {
        self.postmaster.as_ref().expect("a running server").id()
    }

    /// What to put before the server's command, if `SNOWFLAKE_VALGRIND` names a folder for reports.
    fn valgrind(&self) -> Vec<String> {
        let Ok(reports) = std::env::var("SNOWFLAKE_VALGRIND") else { return Vec::new() };
        let suppressions = self.write("valgrind.supp", include_str!("../valgrind.supp"));
        let options = [
            format!("--log-file={reports}/%p"),
            format!("--suppressions={}", suppressions.display()),
        ];
        ["valgrind", "--quiet", "--leak-check=no", "--vgdb=no"]
            .map(String::from)
            .into_iter()
            .chain(options)
            .collect()
    }

    pub fn start(&mut self) {
        self.write_conf(0);
        let mut command = program(TIED[0]);
        if let [launcher, arguments @ ..] = &self.setup.launcher[..] {
            command = Command::new(launcher);
            command.args(arguments).arg(TIED[0]).current_dir("/");
        }
        command.arg(TIED[1]).args(self.valgrind()).args(&self.setup.wrapper);
        command.arg(self.bindir().join("postgres"));
        let log = File::options().append(true).create(true).open(self.dir().join("log")).unwrap();
        command.arg("-D").arg(self.data()).args(&self.setup.options);
        command.stdout(log.try_clone().unwrap()).stderr(log);
        self.preload(&mut command);
        command.envs(self.setup.environment.iter().cloned());
        // Out of reach of Ctrl-C, which in the demo is meant for psql.
        self.postmaster = Some(command.process_group(0).spawn().unwrap());
        wait_until("the server starts", || {
            let ended = self.postmaster.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "the server did not start:\n{}", self.log());
            Db::open(&self.config()).is_ok()
        });
    }

    pub(crate) fn end(&mut self, how: Signal) {
        if let Some(mut postmaster) = self.postmaster.take()
            && postmaster.try_wait().unwrap().is_none()
        {
            signal(postmaster.id(), how);
            postmaster.wait().unwrap();
        }
    }

    pub fn stop(&mut self) {
        self.end(Signal::SIGINT);
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    pub fn config(&self) -> Config {
        self.conninfo().parse().unwrap()
    }

    pub fn connect(&self) -> Db {
        self.connect_to("postgres")
    }

    pub fn connect_to(&self, database: &str) -> Db {
        Db::open(self.config().dbname(database)).unwrap()
    }

    /// Connects as an ordinary role, which is made if need be.
    pub fn connect_as(&self, role: &str) -> Db {
        let _ = self.connect().try_text(&format!("CREATE ROLE {role} LOGIN"));
        Db::open(self.config().user(role)).unwrap()
    }

    /// Makes a database with the extension, and connects to it.
    pub fn add_database(&self, name: &str) -> Db {
        self.connect().run(&format!("CREATE DATABASE {name}"));
        let mut db = self.connect_to(name);
        db.run(&installation());
        db
    }

    /// Runs an SQL script through psql, and returns what it printed.
    #[track_caller]
    pub fn psql(&self, database: &str, script: &str) -> String {
        let path = self.write("script.sql", script);
        output(
            self.tool("psql").args(["-XAtq", "-vON_ERROR_STOP=1", "-d", database, "-f"]).arg(path),
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.end(Signal::SIGQUIT);
        // A killed server leaves its shared memory, which goes when another is set up in its place.
        if self.data().join("postmaster.pid").exists() {
            let _ = self.tool("postgres").args(["--check", "-D"]).arg(self.data()).output();
        }
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("--- server log\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
