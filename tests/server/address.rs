//! Node numbers from an address, in a network namespace that has no way out.

use std::process::Command;

use harness::*;

const NODE: &str = "SELECT node_id FROM snowflake_decode(snowflake_nextval())";

fn is_root() -> bool {
    output(Command::new("id").arg("-u")) == "0"
}

/// Starts a server in a new network namespace.
fn isolated(conf: &str) -> Server {
    let launcher = if is_root() {
        "unshare --net setpriv --reuid=65534 --regid=65534 --clear-groups --pdeathsig=keep"
    } else {
        "unshare --net --map-current-user"
    };
    Setup { launcher: launcher.split(' ').map(String::from).collect(), ..Setup::new(conf) }.start()
}

fn ip_address(server: &Server, verb: &str, address: &str) {
    let mut command = Command::new("nsenter");
    command.arg(format!("--target={}", server.pid())).arg("--net");
    if !is_root() {
        command.args(["--user", "--preserve-credentials", "--keep-caps"]);
    }
    output(command.args(["ip", "address", verb, address, "dev", "lo"]));
}

fn conf(subnet: &str) -> String {
    format!("snowflake_id.node_source = address\nsnowflake_id.subnet = '{subnet}'")
}

#[test]
fn the_number_is_the_host_part_of_the_one_address() {
    let mut server = isolated(&conf("10.0.4.0/22"));
    let mut db = server.connect();
    ip_address(&server, "add", "10.0.8.1/32");
    db.fails(NODE, "55000", "no address in snowflake_id.subnet 10.0.4.0/22");

    ip_address(&server, "add", "10.0.6.9/32");
    ip_address(&server, "add", "10.0.4.1/32");
    db.fails(
        NODE,
        "55000",
        "several addresses in snowflake_id.subnet 10.0.4.0/22, 10.0.4.1, 10.0.6.9",
    );

    ip_address(&server, "delete", "10.0.4.1/32");
    db.expect(NODE, "521");
    db.expect(
        "SELECT node_id, datacenter_id, worker_id, node_source FROM snowflake_status",
        "521|16|9|address",
    );
    db.expect("SELECT count(*) FROM snowflake_check()", "0");

    ip_address(&server, "delete", "10.0.6.9/32");
    ip_address(&server, "add", "10.0.4.2/32");
    server.connect().expect(NODE, "521");
    db.expect(
        "SELECT problem FROM snowflake_check()",
        "the node number is 521, but the address now gives 2",
    );

    server.configure(&conf("10.0.8.77/16"));
    db.fails(NODE, "55000", "several addresses");
    server.configure(&conf("10.0.0.0/21"));
    db.fails(NODE, "22003", "node number 1026 does not fit");
    server.configure(&conf("0.0.0.0/0"));
    db.fails(NODE, "55000", "at most 31 host bits");
}
