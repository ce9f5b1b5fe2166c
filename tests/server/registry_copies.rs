//! A copy of a registry hands out no number until an operator confirms it.

use harness::*;

use crate::registry::{NODE, claim, using};
use crate::registry_health::findings;

const CONFIRM: &str = "SELECT snowflake_confirm_registry()";

#[test]
fn copies_of_a_server_that_is_its_own_registry_get_no_number() {
    let mut original = Server::new("");
    original.configure(&using(&original.conninfo()));
    // The first copy is of a registry that is still empty.
    for (expected, confirmed) in
        [("error claim_fails", "1"), ("error claim_fails, warning registry_copied", "2")]
    {
        let mut copy = original.backup(Setup::new(""));
        copy.setup.conf = using(&copy.conninfo());
        copy.start();
        let mut db = copy.connect();
        db.fails(NODE, "55000", "run SELECT snowflake_confirm_registry()");
        assert_eq!(findings(&copy), expected);
        db.run(CONFIRM);
        db.expect(NODE, confirmed);
        original.connect().expect(NODE, "1");
    }
    original.restart();
    assert_eq!(claim(&mut original.connect(), "newcomer"), "2");
}

#[test]
fn a_dump_and_a_template_are_copies_but_holders_keep_their_numbers() {
    let server = Server::new("");
    assert_eq!(claim(&mut server.add_database("ids"), "holder"), "1");
    let restored = server.restore("restored", &server.dump("ids"));
    server.connect().run("CREATE DATABASE cloned TEMPLATE ids");
    for mut copy in [restored, server.connect_to("cloned")] {
        assert_eq!(claim(&mut copy, "holder"), "1");
        copy.run("SELECT snowflake_reserve_node(2)");
        let newcomer = "SELECT snowflake_id.claim_node('newcomer', 5432, 1, '/data', true, 0)";
        copy.fails(newcomer, "55000", "this registry is a copy");
        copy.run(CONFIRM);
        assert_eq!(claim(&mut copy, "newcomer"), "3");
    }
}
