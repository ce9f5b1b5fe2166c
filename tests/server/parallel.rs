//! A query keeps its parallel plan, and its leader draws the IDs.

use harness::*;

use crate::Seen;

const CHEAP: &str = "parallel_setup_cost = 0\nparallel_tuple_cost = 0\n\
                     min_parallel_table_scan_size = 0\nsnowflake_id.worker_id = 7";
const BIG: &str =
    "CREATE TABLE big AS SELECT n % 100 AS v FROM generate_series(1, 20000) n; ANALYZE big";

#[test]
fn every_generator_keeps_the_plan_and_draws_above_the_gather() {
    let mut server = Server::new(CHEAP);
    server.connect().run(BIG);
    // So that the first call of the run is in parallel mode too.
    server.restart();
    let calls = [
        "snowflake_id()",
        "snowflake_id('js53')",
        "snowflake_nextval_as(3)",
        "snowflake_series(1)",
    ];
    for call in CALLS.into_iter().chain(calls) {
        let mut db = server.connect();
        let plan = db.run(&format!(
            "EXPLAIN ANALYZE CREATE TEMP TABLE x AS SELECT {call} AS id, v, count(*) FROM big GROUP BY v"
        ));
        assert!(plan.contains("Gather") && plan.contains("Parallel Seq Scan"), "{plan}");
        db.expect("SELECT count(DISTINCT id), sum(count) FROM x", "100|20000");
        db.holds("snowflake_lastval() = (SELECT max(id) FROM x)");
    }
}

#[test]
fn a_leader_moves_both_horizons_absorbs_one_and_follows_a_reload() {
    let (mut server, mut seen) = (Server::with_clock(CHEAP), Seen::default());
    let conf = format!("{CHEAP}\nfsync = on\n{}", server.force_parallel());
    server.connect().run(
        "CREATE FUNCTION late() RETURNS bigint LANGUAGE plpgsql PARALLEL RESTRICTED
             AS 'BEGIN RETURN snowflake_nextval(); END'",
    );
    server.setup.conf = conf.clone();
    server.restart();
    let standby = server.standby(Setup::new("snowflake_id.worker_id = 9").clock(-DAY));
    let mut db = server.connect();
    // This loads the library in parallel mode.
    db.expect("SELECT late() >> 12 & 1023", "7");
    for offset in [0.0, 5.0, HOUR] {
        server.set_clock(offset);
        seen.draw(&mut db);
        db.holds("horizon >= snowflake_timestamp(last_id) FROM snowflake_status");
    }
    db.run("SELECT setval('snowflake_id.horizon', last_value + 7200000) FROM snowflake_id.horizon");
    db.holds("snowflake_timestamp(snowflake_nextval()) > now() + '119 min'");
    server.configure(&conf.replace("worker_id = 7", "worker_id = 9"));
    db.expect("SELECT snowflake_nextval() >> 12 & 1023, snowflake_node_id()", "9|9");
    seen.draw(&mut db);

    standby.catch_up(&server);
    standby.promote();
    seen.clone().draw(&mut standby.connect());
    server.kill();
    server.set_clock(-DAY);
    server.start();
    seen.draw(&mut server.add_database("other"));
}

#[test]
fn a_wrapper_that_claims_to_be_parallel_safe_is_refused_in_a_worker() {
    let mut server = Server::new(&format!("{CHEAP}\nparallel_leader_participation = off"));
    server.connect().run(BIG);
    for call in ["snowflake_nextval()", "snowflake_id.next_time('twitter') IS NULL"] {
        server.restart();
        let mut db = server.connect();
        db.run(&format!(
            "CREATE OR REPLACE FUNCTION wrapper() RETURNS text LANGUAGE plpgsql PARALLEL SAFE
                 AS $$BEGIN RETURN {call}; END$$"
        ));
        db.fails("SELECT max(wrapper()) FROM big", "25000", "PARALLEL RESTRICTED");
    }
}
