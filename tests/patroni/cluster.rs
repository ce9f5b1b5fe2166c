//! Two members under Patroni, and their etcd.

use std::fs;

use harness::*;
use nix::sys::signal::Signal;
use postgres::Config;
use postgres::config::TargetSessionAttrs;

pub struct Member {
    name: &'static str,
    api_port: u16,
    patroni: Option<Daemon>,
    /// Its folder, and the way to connect. Patroni starts and stops the server.
    pub server: Server,
}

pub struct Cluster {
    pub members: [Member; 2],
    _etcd: Daemon,
    _etcd_folder: Server,
}

impl Cluster {
    /// The first member becomes the leader. Each gets its `additions` to `patroni.yml`, which must
    /// start with `postgresql:` and `parameters:`.
    pub fn start(additions: [String; 2]) -> Self {
        let (folder, etcd_port) = (Setup::default().blank(), free_port());
        let etcd = start_etcd(&folder, etcd_port);
        let secret = format!("s{:x}", fastrand::u128(..));
        let mut members = [("a", &additions[0]), ("b", &additions[1])]
            .map(|(name, additions)| Member::new(name, etcd_port, &secret, additions));
        members[0].start();
        members[0].await_role("primary");
        members[0].server.add_database("shop");
        members[1].start();
        members[1].await_role("replica");
        Self { members, _etcd: etcd, _etcd_folder: folder }
    }

    /// How an application finds the leader.
    pub fn leader_config(&self) -> Config {
        let mut config = Config::new();
        for Member { server, .. } in &self.members {
            config.host_path(server.dir()).port(server.port());
        }
        config.user("postgres").dbname("shop").target_session_attrs(TargetSessionAttrs::ReadWrite);
        config
    }

    pub fn switch_over_to(&mut self, index: usize) {
        let (old, new) = (&self.members[1 - index], &self.members[index]);
        let request = format!(r#"{{"leader": "{}", "candidate": "{}"}}"#, old.name, new.name);
        // Patroni refuses until it has seen the candidate run, and may answer before it is done.
        wait_until("Patroni switches over", || {
            sleep_ms(500);
            new.has_role("primary") || http(old.api_port, "POST /switchover", &request).is_some()
        });
        self.members[index].await_role("primary");
        self.members[1 - index].await_role("replica");
    }

    /// Waits until the standby streams from the leader.
    pub fn await_streaming(&self, leader: usize) {
        let mut db = self.members[leader].server.connect();
        let streams = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'";
        wait_until("the standby streams", || db.int(streams) == 1);
    }
}

fn start_etcd(folder: &Server, port: u16) -> Daemon {
    let [clients, peers] = [port, free_port()].map(|port| format!("http://127.0.0.1:{port}"));
    let mut etcd = Daemon::start("etcd", &folder.dir().join("etcd.log"), |command| {
        command.arg("--data-dir").arg(folder.data());
        command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        command.args(["--initial-cluster", &format!("default={peers}")]);
    });
    wait_until("etcd starts", || {
        etcd.assert_running();
        http(port, "GET /health", "").is_some()
    });
    etcd
}

impl Member {
    fn new(name: &'static str, etcd_port: u16, secret: &str, additions: &str) -> Self {
        let server = Setup { port: Some(free_port()), ..Setup::default() }.blank();
        let api_port = free_port();
        let additions = additions.strip_prefix("postgresql:\n  parameters:\n").unwrap();
        let values = [
            ("$name", name.into()),
            ("$secret", secret.into()),
            ("$api_port", api_port.to_string()),
            ("$etcd_port", etcd_port.to_string()),
            ("$port", server.port().to_string()),
            ("$dir", server.dir().display().to_string()),
            ("$bindir", server.bindir().display().to_string()),
        ];
        let template = include_str!("patroni.yml").to_string();
        let base = values.iter().fold(template, |text, (name, value)| text.replace(name, value));
        server.write("patroni.yml", base + additions);
        Self { name, api_port, patroni: None, server }
    }

    pub fn start(&mut self) {
        let (server, dir) = (&self.server, self.server.dir());
        let path = format!("{}:{}", server.bindir().display(), std::env::var("PATH").unwrap());
        self.patroni = Some(Daemon::start("patroni", &dir.join("patroni.log"), |command| {
            command.arg(dir.join("patroni.yml")).env("HOME", dir);
            // These lead the callbacks' psql to this member.
            command.env("PATH", path).env("PGUSER", "postgres");
            command.env("PGHOST", dir).env("PGPORT", server.port().to_string());
        }));
    }

    fn has_role(&self, role: &str) -> bool {
        http(self.api_port, &format!("GET /{role}"), "").is_some()
    }

    pub fn await_role(&mut self, role: &str) {
        wait_until(&format!("{} is a {role}", self.name), || {
            self.patroni.as_mut().unwrap().assert_running();
            sleep_ms(200);
            self.has_role(role)
        });
    }

    /// Has Patroni restart or reinitialise this standby, and waits until it is back.
    pub fn order(&mut self, action: &str) {
        let before = self.postmaster();
        wait_until("Patroni takes the order", || {
            sleep_ms(200);
            http(self.api_port, &format!("POST /{action}"), "{}").is_some()
        });
        wait_until("the server starts again", || {
            self.postmaster().is_some_and(|pid| Some(pid) != before)
        });
        self.await_role("replica");
    }

    fn postmaster(&self) -> Option<u32> {
        let file = fs::read_to_string(self.server.data().join("postmaster.pid")).ok()?;
        file.lines().next()?.parse().ok()
    }

    /// `kill -9` of Patroni and of the whole server.
    pub fn kill(&mut self) {
        let Some(patroni) = self.patroni.take() else { return };
        patroni.freeze();
        if let Some(postmaster) = self.postmaster() {
            kill_children(postmaster);
            signal(postmaster, Signal::SIGKILL);
        }
    }

    /// The result of a query in the database `shop`, or nothing while that can't be run.
    pub fn ask(&self, sql: &str) -> Option<String> {
        Db::open(self.server.config().dbname("shop")).ok()?.try_text(sql).ok()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // Killed outright, the server would leave its shared memory behind.
        if let Some(patroni) = &self.patroni {
            patroni.freeze();
            let mut stop = self.server.tool("pg_ctl");
            let _ = stop.args(["stop", "-mimmediate", "-D"]).arg(self.server.data()).output();
        }
    }
}
