//! Online adoptions that 0.2.0 began and did not finish.

use harness::*;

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
