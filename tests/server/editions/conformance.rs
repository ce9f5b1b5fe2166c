//! What both editions promise. Each test here runs against both.

use harness::*;

use super::{Edition, TABLE, insert_stays_in_order};

const CALLS: [&str; 2] = ["snowflake_nextval()", "snowflake_id('js53')"];

#[test]
fn the_extension() {
    conforms(Edition::Extension);
}

#[test]
fn the_plain_sql_edition() {
    conforms(Edition::PlainSql);
}

/// The checks share a server. Those that leave its IDs ahead of the clock come last.
fn conforms(edition: Edition) {
    let mut server = edition.server(Setup::new("").clock(0.0));
    server.connect_as("owner").run(&format!("{TABLE}; GRANT ALL ON t, t_n_seq TO PUBLIC"));
    reads_known_ids(&mut server.connect_as("app"));
    refuses_bad_input(&mut server.connect_as("app"));
    prints_the_documented_spelling(&mut server.connect_as("owner"));
    ids_hold_the_time(&mut server.connect_as("app"));
    time_conditions_use_the_key(&mut server.connect_as("app"));
    ids_ascend_across_node_numbers(edition, &mut server);
    ids_ascend_under_load_and_clock_steps(&server);
    ids_ascend_through_crashes(&mut server);
    advancing_steps_over_an_id(&server);
    a_dump_restores_onto_a_slow_clock(edition, &server);
    a_layout_that_has_ended_refuses(&server);
}

fn reads_known_ids(db: &mut Db) {
    let published = include_str!("../../vectors.csv").lines().filter(|l| l.starts_with("twitter,"));
    for vector in published.chain(["js53,258342912001797,2027-01-01T00:00:00Z,0,7,5"]) {
        let fields: Vec<&str> = vector.split(',').collect();
        let [layout, id, time, datacenter, worker, sequence, ..] = fields[..] else {
            panic!("{vector}")
        };
        let node = format!("{datacenter} * 32 + {worker}");
        db.holds(&format!(
            "(generated_at, node_id, datacenter_id, worker_id, sequence)
                 = ('{time}', {node}, {datacenter}, {worker}, {sequence})
             AND snowflake_timestamp({id}, '{layout}') = '{time}'
             AND snowflake_make('{time}', {node}, {sequence}, '{layout}') = {id}
             AND {id} BETWEEN snowflake_min_id('{time}', '{layout}') AND snowflake_max_id('{time}', '{layout}')
             AND snowflake_during({id}, '{time}', 'infinity', '{layout}')
             AND NOT snowflake_during({id}, '-infinity', '{time}', '{layout}')
             FROM snowflake_decode({id}, '{layout}')"
        ));
    }
}

fn refuses_bad_input(db: &mut Db) {
    db.fails("SELECT snowflake_decode(-1)", "22003", "from 0 to 9223372036854775807");
    db.fails("SELECT snowflake_timestamp(1::bigint << 53, 'js53')", "22003", "outside layout");
    db.fails(
        "SELECT snowflake_make('2000-01-01', 0, 0, 'twitter')",
        "22003",
        "The layout runs from 2010",
    );
    db.fails(
        "SELECT snowflake_make(now(), 1024, 0, 'twitter')",
        "22003",
        "node number from 0 to 1023",
    );
    db.fails("SELECT snowflake_make(now(), 0, 256, 'js53')", "22003", "sequence from 0 to 255");
    db.fails("SELECT snowflake_nextval('nonsense')", "22023", "nonsense");
    db.fails("SELECT snowflake_advance(1)", "42501", "");
    db.fails("BEGIN READ ONLY; SELECT snowflake_nextval()", "25006", "read-only");
    db.run("ROLLBACK");
    db.holds("snowflake_nextval(NULL) IS NULL AND snowflake_timestamp(NULL) IS NULL");
    // Drivers bind a layout as text or varchar.
    db.holds("snowflake_min_id(now(), ' JS53 '::varchar) = snowflake_min_id(now(), 'js53'::text)");
}

fn prints_the_documented_spelling(db: &mut Db) {
    for spelling in ["snowflake_id()", "snowflake_id(('js53'::text)::snowflake_layout)"] {
        db.run(&format!("BEGIN; CREATE TABLE spelt (id bigint DEFAULT {spelling})"));
        let printed = "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef";
        db.expect(&format!("{printed} WHERE adrelid = 'spelt'::regclass"), spelling);
        db.run("ROLLBACK");
    }
}

fn ids_hold_the_time(db: &mut Db) {
    for (call, layout) in CALLS.iter().zip(["twitter", "js53"]).cycle().take(6) {
        sleep_ms(5);
        let before = db.run("SELECT date_trunc('milliseconds', clock_timestamp())");
        let time =
            format!("snowflake_timestamp({}, '{layout}')", db.int(&format!("SELECT {call}")));
        db.holds(&format!("{time} BETWEEN '{before}' AND clock_timestamp() + interval '1.1 s'"));
    }
}

fn time_conditions_use_the_key(db: &mut Db) {
    insert_stays_in_order(db);
    let query =
        "SELECT count(*) FROM t WHERE snowflake_during(id, now() - interval '1 h', 'infinity')";
    db.expect(query, "600");
    let plan = db.run(&format!("SET enable_seqscan = off; EXPLAIN {query}"));
    assert!(plan.contains("Index Cond: ((id >="), "{plan}");
}

/// With the clock behind, all of this falls in one tick unless a change of number opens another.
fn ids_ascend_across_node_numbers(edition: Edition, server: &mut Server) {
    server.set_clock(-60.0);
    for node in [31, 7, 0, 9] {
        edition.set_node(server, node);
        let mut db = server.connect_as("app");
        db.run("INSERT INTO t DEFAULT VALUES");
        db.holds(&format!(
            "{node} = ALL (ARRAY[snowflake_node_id(), (snowflake_decode(id)).node_id,
                                 (snowflake_decode(small, 'js53')).node_id])
             FROM t ORDER BY n DESC LIMIT 1"
        ));
    }
    insert_stays_in_order(&mut server.connect());

    edition.set_node(server, 32);
    server.connect().fails("SELECT snowflake_id('js53')", "22003", "node number 32 does not fit");
    edition.set_node(server, 9);
}

fn ids_ascend_under_load_and_clock_steps(server: &Server) {
    let loads = CALLS.map(|call| Load::start(server, 2, call));
    for offset in [0.0, -HOUR, 10.0, 9.99, 20.0] {
        server.set_clock(offset);
        loads.iter().for_each(Load::progress);
    }
    for (load, call) in loads.into_iter().zip(CALLS) {
        let highest = *load.finish().last().unwrap();
        assert!(server.connect().int(&format!("SELECT {call}")) > highest);
    }
}

fn ids_ascend_through_crashes(server: &mut Server) {
    server.set_clock(30.0);
    insert_stays_in_order(&mut server.connect());
    server.kill();
    server.set_clock(-HOUR);
    server.start();
    insert_stays_in_order(&mut server.connect());
    server.kill_backend();
    insert_stays_in_order(&mut server.connect());
}

fn advancing_steps_over_an_id(server: &Server) {
    let mut db = server.connect();
    let ahead = db.run("SELECT snowflake_timestamp(snowflake_nextval()) + interval '1 h'");
    db.run(&format!("SELECT snowflake_advance(snowflake_max_id('{ahead}', 'twitter'))"));
    assert!(db.notices().contains("now have times after"));
    db.holds(&format!("snowflake_timestamp(snowflake_nextval()) > '{ahead}'"));
    db.holds(&format!("snowflake_timestamp(snowflake_nextval('js53'), 'js53') > '{ahead}'"));
    db.run("SELECT snowflake_advance(0)");
    insert_stays_in_order(&mut db);
}

fn a_dump_restores_onto_a_slow_clock(edition: Edition, source: &Server) {
    let dump = output(source.tool("pg_dump").args(["-Uowner", "postgres"]));
    let target = edition.bare_server(Setup::new("").clock(-DAY));
    insert_stays_in_order(&mut target.restore("restored", &dump));
}

fn a_layout_that_has_ended_refuses(server: &Server) {
    let mut db = server.connect();
    db.fails(
        "SELECT snowflake_advance(snowflake_max_id('infinity', 'twitter'))",
        "2200H",
        "no tick above",
    );
    db.run(
        "SELECT snowflake_advance(snowflake_min_id('2061-01-01', 'twitter')), snowflake_nextval()",
    );
    db.fails("SELECT snowflake_nextval('js53')", "2200H", "ran out of IDs at 2060");
}
