//! docs/guides/testing.md: databases from a template, and a server with a fake clock.

use harness::manual::example;
use harness::*;

use super::ORDERS;

const PAGE: &str = "docs/guides/testing.md";

#[test]
fn an_open_range_finds_a_new_row_in_a_copy_of_template1() {
    let server = Server::frozen_at("2031-01-01 00:00:00", "");
    server.connect_to("template1").run("CREATE EXTENSION snowflake_id; SELECT snowflake_id()");
    server.connect().run("CREATE ROLE tester LOGIN CREATEDB");
    server.connect_as("tester").run("CREATE DATABASE test");
    let mut db = Db::open(server.config().user("tester").dbname("test")).unwrap();
    db.run(ORDERS);
    db.run("INSERT INTO orders (item) VALUES ('new')");
    db.holds("snowflake_timestamp(id) - now() BETWEEN '1 ms' AND '2 s' FROM orders");
    db.expect(&example(PAGE, "sql recent"), "new");
}

#[test]
fn ids_follow_a_fake_clock_forward_but_not_back() {
    let server = Server::frozen_at("2031-01-01 00:00:00", FOLLOWS_JUMPS);
    let mut db = server.connect();
    for (clock, year) in [("2031", "2031"), ("2035", "2035"), ("2032", "2035")] {
        server.freeze_clock(&format!("{clock}-01-01 00:00:00"));
        db.expect("SELECT extract(year FROM snowflake_timestamp(snowflake_id()))", year);
    }
}
