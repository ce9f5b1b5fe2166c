//! Online adoptions that an earlier release began and did not finish.

use harness::*;

use crate::plain::{new_database, released_file, stock_server};
use crate::{released, upgrade};

const ORDERS: &str = include_str!("../server/adopt/orders.sql");

fn steps(db: &mut Db, call: &str) -> Vec<String> {
    let rows = db.client.query(&format!("SELECT {call}"), &[]).unwrap();
    rows.iter().map(|row| row.get(0)).collect()
}

#[test]
fn they_are_resumed_or_abandoned_after_the_update() {
    let (_turn, mut server) = released("0.2.0", "");
    server.connect().run("CREATE ROLE dba");
    let stages = [("begun", 1), ("halfway", 8), ("ready", 21), ("abandoned", 21)];
    let old_steps = stages.map(|(database, done)| {
        let mut db = server.add_database(database);
        db.run(&format!("{ORDERS}; GRANT EXECUTE ON FUNCTION snowflake_adopt_online TO dba"));
        let all = steps(&mut db, "snowflake_adopt_online('orders')");
        for step in &all[..done] {
            db.run(step);
        }
        all
    });
    upgrade(&mut server);

    for ((database, done), old) in stages.into_iter().zip(old_steps) {
        let mut db = server.connect_to(database);
        db.run("ALTER EXTENSION snowflake_id UPDATE");
        db.holds("proacl::text ~ 'dba=X' FROM pg_proc WHERE proname = 'snowflake_adopt_online'");
        db.fails(old.last().unwrap(), "42883", "begin_online_step");
        db.fails("SELECT snowflake_adopt_online('orders')", "55000", "reorder => true");

        let abandons = database == "abandoned";
        let (call, remaining) = match abandons {
            true => ("snowflake_abandon_adoption('orders')", 1),
            false => ("snowflake_adopt_online('orders', reorder => true)", old.len() - done),
        };
        let rest = steps(&mut db, call);
        assert_eq!(rest.len(), remaining);
        for step in &rest {
            db.run(step);
        }
        db.expect("SELECT count(*) FROM snowflake_id.online_objects()", "0");
        db.expect("SELECT count(*), sum(id), sum(touched) FROM orders", "5000|12502500|0");
        let id = db.int("INSERT INTO orders DEFAULT VALUES RETURNING id");
        assert_eq!(id == 5001, abandons, "{id}");
    }
}

/// Databases, each with how many steps are run before the update. The last two lack only the swap.
const STAGES: [(&str, usize); 4] = [("begun", 1), ("halfway", 8), ("ready", 99), ("abandoned", 99)];

/// Runs the first steps of an adoption, but never the swap, and returns the others.
fn begin(db: &mut Db, done: usize) -> Vec<String> {
    db.run(ORDERS);
    let mut all = steps(db, "snowflake_adopt_online('orders', reorder => true)");
    let rest = all.split_off(done.min(all.len() - 1));
    all.iter().for_each(|step| drop(db.run(step)));
    rest
}

/// The old steps still run, but the old swap, which would set another default, asks to be listed again.
fn end(db: &mut Db, old: &[String], abandons: bool) {
    let (swap, before_swap) = old.split_last().unwrap();
    before_swap.iter().for_each(|step| drop(db.run(step)));
    db.fails(swap, "55000", "Run snowflake_adopt_online() again");
    let call = match abandons {
        true => "snowflake_abandon_adoption('orders')",
        false => "snowflake_adopt_online('orders', reorder => true)",
    };
    let [last] = &steps(db, call)[..] else { panic!("one step should remain") };
    db.run(last);
    db.expect("SELECT count(*) FROM snowflake_id.online_objects()", "0");
    db.expect("SELECT count(*), sum(id), sum(touched) FROM orders", "5000|12502500|0");
    let id = db.int("INSERT INTO orders DEFAULT VALUES RETURNING id");
    assert_eq!(id == 5001, abandons, "{id}");
}

#[test]
fn those_of_0_3_0_go_on_in_the_extension() {
    let (_turn, mut server) = released("0.3.0", "");
    let rests = STAGES.map(|(database, done)| begin(&mut server.add_database(database), done));
    upgrade(&mut server);
    for ((database, _), old) in STAGES.into_iter().zip(rests) {
        let mut db = server.connect_to(database);
        db.run("ALTER EXTENSION snowflake_id UPDATE");
        end(&mut db, &old, database == "abandoned");
    }
}

#[test]
fn those_of_0_3_0_go_on_in_the_plain_edition() {
    let server = stock_server();
    for (database, done) in STAGES {
        let mut db = new_database(&server, database);
        db.run(&released_file("0.3.0"));
        let old = begin(&mut db, done);
        db.run(include_str!("../../sql/portable/snowflake_id.sql"));
        end(&mut db, &old, database == "abandoned");
    }
}
