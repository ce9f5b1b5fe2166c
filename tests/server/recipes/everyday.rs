//! The everyday queries of docs/start/first-table.md, and the poll with typed columns.

use harness::manual::example;
use harness::*;

use super::ORDERS;

const PAGE: &str = "docs/start/first-table.md";

fn ids(rows: &str) -> Vec<i64> {
    rows.lines().map(|row| row.split('|').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn the_newest_rows_and_the_next_page_come_from_the_index() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(ORDERS);
    db.run(
        "INSERT INTO orders VALUES (42, 'without a time');
         INSERT INTO orders SELECT FROM generate_series(1, 5000);
         ANALYZE orders",
    );
    let all = ids(&db.run("SELECT id FROM orders ORDER BY id DESC"));
    let newest = example(PAGE, "sql newest");
    assert_eq!(ids(&db.run(&newest)), all[..20]);

    // A row that arrives between two pages does not shift the second.
    db.run("INSERT INTO orders DEFAULT VALUES");
    let next_page = example(PAGE, "sql next page").replace("$1", &all[19].to_string());
    assert_eq!(ids(&db.run(&next_page)), all[20..40]);
    for query in [&newest, &next_page] {
        let plan = db.run(&format!("EXPLAIN {query}"));
        assert!(plan.contains("Index Scan Backward") && !plan.contains("Sort"), "{plan}");
    }

    // What the page warns of.
    let by_time = newest.replace("ORDER BY id", "ORDER BY snowflake_timestamp(id)");
    assert_eq!(ids(&db.run(&by_time))[0], 42);
    assert!(db.run(&format!("EXPLAIN {by_time}")).contains("Seq Scan"));
}

#[test]
fn fetched_ids_can_be_inserted_later() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(ORDERS);
    let mut fetched = ids(&db.run(&example(PAGE, "sql fetch ids")));
    let drawn = db.int("INSERT INTO orders DEFAULT VALUES RETURNING id");
    db.run(&format!("INSERT INTO orders SELECT unnest(ARRAY{fetched:?})"));
    fetched.push(drawn);
    assert_eq!(fetched.len(), 4);
    assert_eq!(ids(&db.run("SELECT id FROM orders ORDER BY id")), fetched);
}

#[test]
fn a_function_gives_a_poll_typed_columns() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(ORDERS);
    db.run(&example("docs/guides/applications.md", "sql typed poll"));
    let first = db.int("INSERT INTO orders (item) VALUES ('tea') RETURNING id");
    db.run("INSERT INTO orders (item) VALUES ('milk')");
    db.expect("SELECT item FROM poll_orders(NULL)", "tea\nmilk");
    db.expect(&format!("SELECT item FROM poll_orders({first})"), "milk");
}
