//! An application's folder, and a server for it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use harness::*;
use tempfile::TempDir;

pub struct Project {
    pub server: Server,
    dir: TempDir,
}

impl Project {
    /// Its database `shop` is empty, without even the extension.
    pub fn new() -> Self {
        Self::on(Setup::new("snowflake_id.node_id = 31"))
    }

    pub fn on(setup: Setup) -> Self {
        let mut server = setup.init();
        server.start();
        server.connect().run("CREATE DATABASE shop");
        let project = Self { server, dir: TempDir::new().unwrap() };
        symlink(clients().join("node_modules"), project.path("node_modules")).unwrap();
        project.write("package.json", r#"{ "type": "module" }"#);
        project
    }

    pub fn db(&self) -> Db {
        self.server.connect_to("shop")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Replaces text that must be in the file.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let content = self.read(name);
        assert!(content.contains(old), "{name} has no {old}");
        self.write(name, &content.replace(old, new));
    }

    /// A command line, split at spaces, that runs in the folder and connects to `shop`.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        let (host, port, tools) = (self.server.dir(), self.server.port(), clients());
        let path = format!("{0}/bin:{0}/node_modules/.bin", tools.display());
        command.args(words).current_dir(self.dir.path());
        command.env_clear().env("HOME", self.dir.path()).env("LANG", "C.UTF-8");
        command.env("PATH", format!("{path}:{}", std::env::var("PATH").unwrap()));
        command.env("PGHOST", host).env("PGPORT", port.to_string());
        command.env("PGUSER", "postgres").env("PGDATABASE", "shop");
        command.env("DATABASE_URL", format!("postgresql:///shop?host={}", host.display()));
        // No telemetry, and no look for a newer version.
        command.env("CHECKPOINT_DISABLE", "1").env("PRISMA_HIDE_UPDATE_MESSAGE", "1");
        command
    }

    /// Runs a command line, which must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        output(&mut self.command(line))
    }

    /// Asserts that a command line prints `words`, to either stream, whether or not it succeeds.
    #[track_caller]
    pub fn says(&self, line: &str, words: &str) {
        // Node exits before it has written a long message to a pipe.
        let log = fs::File::create(self.path("said")).unwrap();
        self.command(line).stdout(log.try_clone().unwrap()).stderr(log).status().unwrap();
        let printed = self.read("said");
        assert!(printed.contains(words), "{line} did not say {words}:\n{printed}");
    }

    /// Asserts that the client got exactly the keys that the server made, in the rows' order.
    #[track_caller]
    pub fn assert_stored(&self, table: &str, ids: &[i64]) {
        assert_ascending(ids);
        let printed: Vec<String> = ids.iter().map(i64::to_string).collect();
        let recent = "snowflake_during(id, now() - interval '10 min', 'infinity')";
        let stored = format!("SELECT id FROM {table} WHERE {recent} ORDER BY item");
        self.db().expect(&format!("SET search_path = public, ids; {stored}"), &printed.join("\n"));
    }
}

fn clients() -> PathBuf {
    bindir("SNOWFLAKE_CLIENTS")
}

/// The whole numbers in what a client printed.
pub fn numbers(printed: &str) -> Vec<i64> {
    printed.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect()
}
