//! What earlier releases knew of node numbers still counts.

use crate::{released, upgrade};

const DRAW: &str = "SELECT snowflake_nextval()";
const UPDATE: &str = "ALTER EXTENSION snowflake_id UPDATE";

#[test]
fn the_last_number_outlasts_the_upgrade_and_a_registry_goes_on() {
    let (_turn, mut server) = released("0.2.0", "snowflake_id.worker_id = 7");
    let claim = |host| {
        format!("SELECT node_id FROM snowflake_id.claim_node('{host}', 5432, 1, '/data', true, 0)")
    };
    server.connect().nextval();
    server.connect().expect(&claim("old"), "1");
    let dump = server.dump("postgres");
    server.setup.conf.clear();
    upgrade(&mut server);

    let mut db = server.connect();
    db.run(UPDATE);
    std::fs::remove_file(server.data().join("snowflake_id.last_node")).unwrap();
    db.fails(DRAW, "55000", "last generated as node 7");
    db.expect(&claim("new"), "2");

    let mut restored = server.restore("restored", &dump);
    restored.nextval();
    restored.expect(&claim("old"), "1");
    restored.fails(&claim("new"), "55000", "this registry is a copy");
}

#[test]
fn the_last_number_of_version_0_3_0_is_read_before_and_after_the_update() {
    let (_turn, mut server) = released("0.3.0", "snowflake_id.worker_id = 7");
    let table = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())";
    server.connect().run(&format!("{table}; INSERT INTO t DEFAULT VALUES"));
    server.restore("restored", &server.dump("postgres"));
    server.setup.conf.clear();
    upgrade(&mut server);
    for step in ["", UPDATE] {
        server.connect().run(step);
        server.connect().fails(DRAW, "55000", "last generated as node 7");
    }
    // A copy that has only the rows has not generated.
    server.connect_to("restored").run(&format!("{UPDATE}; {DRAW}"));
}
