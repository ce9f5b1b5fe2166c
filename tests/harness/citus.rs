//! A Citus cluster on loopback.

use std::net::TcpListener;

use crate::{Db, Server, Setup};

const CONF: &str = "shared_preload_libraries = citus\nlisten_addresses = '127.0.0.1'\n\
                    wal_level = logical\ncitus.shard_count = 4\ncitus.local_hostname = '127.0.0.1'\n\
                    citus.node_conninfo = 'sslmode=disable'";

/// A server that has Citus, and is in no cluster yet. `conf` comes after the usual settings.
pub fn node(conf: &str) -> Server {
    let port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap().port();
    let mut server = Setup { port: Some(port), ..Setup::new(&format!("{CONF}\n{conf}")) }.init();
    // libpq looks for files in the home folder, and root's is closed to the server.
    server.setup.environment.push(("HOME".into(), server.dir().display().to_string()));
    server.start();
    server.connect().run("CREATE EXTENSION citus");
    server
}

/// A node's host and port, as the arguments of Citus's functions.
pub fn address(server: &Server) -> String {
    format!("'127.0.0.1', {}", server.port())
}

/// Sets a node's number, or with `None` takes it away.
pub fn set_number(server: &mut Server, number: Option<u32>) {
    let others = server.setup.conf.lines().filter(|line| !line.starts_with("snowflake_id.node_id"));
    let own = number.map(|number| format!("snowflake_id.node_id = {number}"));
    let lines: Vec<&str> = others.chain(own.as_deref()).collect();
    server.configure(&lines.join("\n"));
}

pub struct Citus {
    /// The coordinator comes first.
    pub nodes: Vec<Server>,
}

impl Citus {
    /// A coordinator and two workers, with neither the extension nor node numbers.
    pub fn bare(conf: &str) -> Self {
        let mut cluster = Self { nodes: vec![node(conf)] };
        let own = address(&cluster.nodes[0]);
        cluster.connect().run(&format!("SELECT citus_set_coordinator_host({own})"));
        cluster.add(node(conf));
        cluster.add(node(conf));
        cluster
    }

    /// The same with the extension, and the numbers 1, 2 and 3.
    pub fn numbered(conf: &str) -> Self {
        let mut cluster = Self::bare(conf);
        cluster.connect().run("CREATE EXTENSION snowflake_id");
        for (server, number) in cluster.nodes.iter_mut().zip(1..) {
            set_number(server, Some(number));
        }
        cluster
    }

    pub fn add(&mut self, worker: Server) {
        self.connect().run(&format!("SELECT citus_add_node({})", address(&worker)));
        self.nodes.push(worker);
    }

    /// Connects to the coordinator.
    pub fn connect(&self) -> Db {
        self.nodes[0].connect()
    }
}
