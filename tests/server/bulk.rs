//! Series, cached ranges, other node numbers and even shards.

use harness::*;

#[test]
fn a_series_ascends_from_the_counter() {
    let server = Server::new("");
    let (mut db, mut other) = (server.connect(), server.connect());
    let load = Load::start(&server, 2, "snowflake_nextval()");
    let mut ids = vec![other.nextval()];
    for sql in [
        "SELECT snowflake_series(50000)",
        "SELECT snowflake_series(1000) LIMIT 40",
        "SELECT * FROM snowflake_series(3)",
    ] {
        ids.extend(db.run(sql).lines().map(|id| id.parse::<i64>().unwrap()));
        assert_eq!(ids.last(), Some(&db.int("SELECT snowflake_lastval()")));
        ids.push(other.nextval());
    }
    assert_eq!(ids.len(), 50_047);
    assert_ascending(&ids);
    assert_distinct([ids, load.finish()].concat());
    db.expect("SELECT count(*) FROM snowflake_series(0)", "0");
    for nulls in ["NULL", "NULL, 'js53'", "3, NULL", "-1, NULL"] {
        db.expect(&format!("SELECT count(*) FROM snowflake_series({nulls})"), "0");
        db.expect(&format!("SELECT count(*) FROM (SELECT snowflake_series({nulls})) AS s"), "0");
    }
    db.expect(
        "SELECT n, count(id) FROM unnest('{2, NULL, 500}'::int[]) AS n
         LEFT JOIN snowflake_series(n) AS id ON true GROUP BY n ORDER BY n",
        "2|2\n500|500\n|0",
    );
    db.fails("SELECT snowflake_series(-1)", "22023", "count -1 is negative");
}

#[test]
fn a_huge_series_streams_and_can_be_cancelled() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "BEGIN; DECLARE c CURSOR FOR SELECT snowflake_series(9223372036854775807); MOVE 40 IN c",
    );
    // What it reserved before the pause is not handed out with a stale time.
    let later =
        db.run("SELECT pg_sleep(0.05); SELECT snowflake_min_id(clock_timestamp()) - (1 << 22)");
    assert!(db.int("FETCH c") >= later.parse().unwrap());
    db.run("COMMIT; SET statement_timeout = 200");
    db.fails(
        "SELECT count(*) FROM (SELECT snowflake_series(9223372036854775807, 'mastodon')) AS s",
        "57014",
        "",
    );
}

#[test]
fn cached_ranges_are_unique_and_grow_with_demand() {
    let server = Server::with_clock(&format!("snowflake_id.cache_size = 100\n{FOLLOWS_JUMPS}"));
    let load = Load::start(&server, 4, "snowflake_nextval()");
    load.progress();
    server.set_clock(-HOUR);
    load.progress();
    load.finish();

    server.freeze_clock("2040-01-01 00:00:00");
    let (mut db, mut other) = (server.connect(), server.connect());
    let cached = "SELECT cached FROM snowflake_backends WHERE pid = pg_backend_pid()";
    db.nextval();
    db.expect(cached, "0");
    db.draw("snowflake_nextval()", 127);
    db.expect(cached, "99");
    let above = other.nextval();
    assert!(db.nextval() < above, "it comes from the range");
    db.run("SET snowflake_id.cache_size = 1");
    assert!(db.nextval() > above, "the range is dropped");

    other.draw("snowflake_nextval()", 10);
    server.freeze_clock("2040-01-01 00:00:01");
    other.expect("SELECT snowflake_timestamp(snowflake_nextval())", "2040-01-01 00:00:01+00");
    assert!(other.int(cached) <= 1);
}

#[test]
fn nextval_as_uses_the_same_counter() {
    let server = Server::frozen_at("2040-01-01 00:00:00", "snowflake_id.node_id = 100");
    let mut db = server.connect();
    db.expect(
        "SELECT node_id, sequence
         FROM unnest(ARRAY[snowflake_nextval(), snowflake_nextval_as(5), snowflake_nextval_as(100), snowflake_nextval()]) AS id,
              snowflake_decode(id)",
        "100|0\n5|1\n100|2\n100|3",
    );
    db.expect(
        "SELECT node_id FROM snowflake_decode(snowflake_nextval_as(31, 'js53'), 'js53')",
        "31",
    );
    db.fails("SELECT snowflake_nextval('js53')", "22003", "node number 100 does not fit");
    db.fails("SELECT snowflake_nextval_as(1024)", "22003", "from 0 to 1023");
    db.fails("SELECT snowflake_nextval_as(-1)", "22003", "from 0 to 1023");
}

#[test]
fn spread_evens_out_shards_at_low_traffic() {
    let server = Server::new("");
    let mut db = server.connect();
    let slowly = "snowflake_nextval() + length(pg_sleep(0.005)::text)";
    assert!(db.draw(slowly, 30).iter().all(|id| id % 16 == 0));
    db.run("SET snowflake_id.spread = on");
    let ids = db.draw(slowly, 1280);
    assert_ascending(&ids);
    for shards in [2, 4, 16] {
        let mean = (ids.len() as i64 / shards) as f64;
        for shard in 0..shards {
            let count = ids.iter().filter(|id| *id % shards == shard).count() as f64;
            // Six standard deviations.
            assert!(
                (count - mean).abs() < 6.0 * mean.sqrt(),
                "{count} in shard {shard} of {shards}"
            );
        }
    }
}

#[test]
fn the_planner_knows_how_long_a_series_is() {
    let server = Server::new("");
    let mut db = server.connect();
    for (query, rows) in [
        ("SELECT * FROM snowflake_series(7)", 7),
        ("SELECT snowflake_series(2 * 1000000, 'js53')", 2_000_000),
        ("SELECT * FROM snowflake_series(layout => 'js53', count => 30)", 30),
        ("SELECT * FROM snowflake_series((random() * 10)::int)", 1000),
    ] {
        let plan = db.run(&format!("EXPLAIN {query}"));
        assert!(plan.contains(&format!(" rows={rows} ")), "{plan}");
    }
}

#[test]
fn a_series_in_from_ascends_within_the_time_of_its_statement() {
    let server = Server::new("");
    server.connect().holds(
        "bool_and(id > previous) AND count(*) = 300000
         AND snowflake_timestamp(min(id), 'mastodon') >= date_trunc('milliseconds', now())
         AND snowflake_timestamp(max(id), 'mastodon') <= clock_timestamp()
         FROM (SELECT id, lag(id, 1, 0) OVER (ORDER BY n) AS previous
               FROM snowflake_series(300000, 'mastodon') WITH ORDINALITY AS s (id, n)) AS drawn",
    );
}
