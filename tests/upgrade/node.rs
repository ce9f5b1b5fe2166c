//! What version 0.2.0 knew of node numbers still counts.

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
    db.fails(DRAW, "55000", "last generated as node 7");
    db.run(UPDATE);
    std::fs::remove_file(server.data().join("snowflake_id.last_node")).unwrap();
    db.fails(DRAW, "55000", "last generated as node 7");
    db.expect(&claim("new"), "2");

    let mut restored = server.restore("restored", &dump);
    restored.nextval();
    restored.expect(&claim("old"), "1");
    restored.fails(&claim("new"), "55000", "this registry is a copy");
}
