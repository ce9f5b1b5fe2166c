//! Node numbers from an address, in a network namespace that has no way out.

use std::io::Read;
use std::process::{Child, Command, Stdio};

use harness::*;

const NODE: &str = "SELECT node_id FROM snowflake_decode(snowflake_nextval())";

/// A network namespace, which lasts as long as the process that holds it.
struct Namespace {
    holder: Child,
    root: bool,
}

impl Namespace {
    fn new() -> Self {
        let root = output(Command::new("id").arg("-u")) == "0";
        let mut command = Command::new("unshare");
        command.arg("--net").args((!root).then_some("--map-root-user")).args([
            "sh",
            "-c",
            "echo; cat",
        ]);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        holder.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("a network namespace");
        Self { holder, root }
    }

    fn enter(&self, command: &str) -> Vec<String> {
        let user = if self.root { "" } else { "--user --preserve-credentials" };
        let line = format!("nsenter --target={} --net {user} {command}", self.holder.id());
        line.split_whitespace().map(String::from).collect()
    }

    fn start(&self, conf: &str) -> Server {
        let launcher = self.enter(match self.root {
            true => "setpriv --reuid=65534 --regid=65534 --clear-groups",
            false => "unshare --map-user=1 --map-group=1",
        });
        Setup { launcher, ..Setup::new(conf) }.start()
    }

    fn address(&self, verb: &str, address: &str) {
        let line = self.enter(&format!("ip address {verb} {address} dev lo"));
        output(Command::new(&line[0]).args(&line[1..]));
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        self.holder.wait().unwrap();
    }
}

fn conf(subnet: &str) -> String {
    format!("snowflake_id.node_source = address\nsnowflake_id.subnet = '{subnet}'")
}

#[test]
fn the_number_is_the_host_part_of_the_one_address() {
    let network = Namespace::new();
    let mut server = network.start(&conf("10.0.4.0/22"));
    let mut db = server.connect();
    network.address("add", "10.0.8.1/32");
    db.fails(NODE, "55000", "no address in snowflake_id.subnet 10.0.4.0/22");

    network.address("add", "10.0.6.9/32");
    network.address("add", "10.0.4.1/32");
    db.fails(
        NODE,
        "55000",
        "several addresses in snowflake_id.subnet 10.0.4.0/22, 10.0.4.1, 10.0.6.9",
    );

    network.address("delete", "10.0.4.1/32");
    db.expect(NODE, "521");
    db.expect(
        "SELECT node_id, datacenter_id, worker_id, node_source FROM snowflake_status",
        "521|16|9|address",
    );
    db.expect("SELECT count(*) FROM snowflake_check()", "0");

    network.address("delete", "10.0.6.9/32");
    network.address("add", "10.0.4.2/32");
    server.connect().expect(NODE, "521");
    db.expect(
        "SELECT problem FROM snowflake_check()",
        "the node number is 521, but the address now gives 2",
    );

    network.address("add", "fd00::1:2a/128");
    server.configure(&conf("FD00::1:0/118"));
    db.expect(NODE, "42");

    server.configure(&conf("10.0.8.77/16"));
    db.fails(NODE, "55000", "several addresses");
    server.configure(&conf("10.0.0.0/21"));
    db.fails(NODE, "22003", "node number 1026 does not fit");
    server.configure(&conf("0.0.0.0/0"));
    db.fails(NODE, "55000", "at most 31 host bits");
}
