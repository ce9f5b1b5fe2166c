//! The layout type, its presets and its limits.

use harness::*;
use postgres::types::Type;

#[test]
fn published_ids_decode_under_any_time_zone_and_date_style() {
    let server = Server::new("");
    let mut db = server.connect();
    let vectors: Vec<&str> = include_str!("../vectors.csv").lines().skip(1).collect();
    assert_eq!(vectors.len(), 10);
    for (zone, style) in
        [("UTC", "ISO"), ("Asia/Kathmandu", "SQL, DMY"), ("America/Adak", "German")]
    {
        db.run(&format!("SET TimeZone = '{zone}'; SET DateStyle = '{style}'"));
        for vector in &vectors {
            let [layout, id, time, datacenter, worker, sequence, ..] =
                vector.split(',').collect::<Vec<_>>()[..]
            else {
                panic!("{vector}")
            };
            db.expect(
                &format!(
                    "SELECT generated_at = '{time}' AND generated_at = snowflake_timestamp({id}, '{layout}'),
                            datacenter_id, worker_id, sequence,
                            snowflake_make(generated_at, node_id, sequence, '{layout}')
                     FROM snowflake_decode({id}, layout => '{layout}')"
                ),
                &format!("t|{datacenter}|{worker}|{sequence}|{id}"),
            );
        }
    }
}

#[test]
fn the_presets_are_as_published() {
    let server = Server::new("");
    let mut db = server.connect();
    db.expect(
        "SELECT name, split_part(spec, ' epoch', 1), ids_per_second, nodes, expires_at::date,
                (extract(epoch FROM snowflake_id.layout_epoch(name)) * 1000)::bigint
         FROM snowflake_layouts WHERE spec::snowflake_layout = name::snowflake_layout",
        "twitter|time=41 datacenter=5 worker=5 sequence=12 unit=1ms|4096000|1024|2080-07-10|1288834974657
discord|time=42 datacenter=5 worker=5 sequence=12 unit=1ms|4096000|1024|2084-09-06|1420070400000
instagram|time=41 worker=13 sequence=10 unit=1ms|1024000|8192|2046-06-27|1314220021721
sonyflake|time=39 sequence=8 worker=16 unit=10ms|25600|65536|2188-11-16|1409529600000
baidu|time=28 worker=22 sequence=13 unit=1s|8192|4194304|2024-11-20|1463673600000
pgedge|time=41 worker=10 sequence=12 unit=1ms|4096000|1024|2092-09-06|1672531200000
shardingsphere|time=41 worker=10 sequence=12 unit=1ms|4096000|1024|2086-07-08|1477958400000
snowid|time=42 worker=10 sequence=12 unit=1ms|4096000|1024|2093-09-06|1704067200000
mastodon|time=48 sequence=16 unit=1ms|65536000|1|6429-10-17|0
js53|time=40 worker=5 sequence=8 unit=1ms|256000|32|2060-11-03|1767225600000
clickhouse|time=41 worker=10 sequence=12 unit=1ms|4096000|1024|2039-09-07|0
tsid|time=42 worker=10 sequence=12 unit=1ms|4096000|1024|2089-09-06|1577836800000
sonyflake2|time=39 sequence=8 worker=16 unit=10ms|25600|65536|2199-03-19|1735689600000
leaf|time=41 worker=10 sequence=12 unit=1ms|4096000|1024|2080-07-10|1288834974657",
    );
    db.holds(
        "bool_and(snowflake_timestamp(snowflake_nextval(name), name) BETWEEN now() - interval '10 ms' AND clock_timestamp())
         FROM snowflake_layouts WHERE name <> 'baidu'",
    );
    db.fails("SELECT snowflake_nextval('baidu')", "2200H", "ran out of IDs at 2024-11-20");
    db.holds("snowflake_nextval('js53') < 2 ^ 53");
}

#[test]
fn ids_outside_a_layout_are_errors() {
    let server = Server::new("");
    let mut db = server.connect();
    db.fails("SELECT snowflake_decode(-1)", "22003", "ID -1 is outside layout \"twitter\"");
    db.fails("SELECT snowflake_timestamp(1::bigint << 53, 'js53')", "22003", "9007199254740991");
    db.fails(
        "SELECT snowflake_timestamp(-1, 'time=64 sequence=0 epoch=0')",
        "22003",
        "timestamptz",
    );
    db.expect(
        "SELECT * FROM snowflake_decode(-1, 'discord')",
        "2154-05-15 07:35:11.103+00|1023|31|31|4095",
    );
    db.fails(
        "SELECT snowflake_nextval('time=41 sequence=12 epoch=2199-01-01')",
        "55000",
        "does not start until",
    );
    db.fails("SELECT 'time=41 seq=12'::snowflake_layout", "22023", "\"seq\" is not a part");
    db.fails("SELECT repeat(' ', 1025)::snowflake_layout", "22023", "limit is 1024");
    db.holds("snowflake_nextval(NULL) IS NULL AND snowflake_decode(NULL) IS NULL");
}

#[test]
fn the_last_tick_works_and_the_next_does_not() {
    let server = Server::with_clock(&format!("snowflake_id.node_id = 1023\n{FOLLOWS_JUMPS}"));
    let mut db = server.connect();
    // 2^31 s after its epoch. The 64-bit layout ends there too, where its IDs would turn negative.
    for (year, time) in [(2040, 31), (2044, 32)] {
        let epoch = db.run(&format!(
            "SELECT (extract(epoch FROM timestamp '{year}-01-01')::bigint - 2147483647) * 1000"
        ));
        let call = format!(
            "snowflake_nextval_as(1073741823, 'time={time} worker=30 sequence=2 unit=1s epoch={epoch}')"
        );
        server.freeze_clock(&format!("{year}-01-01 00:00:00"));
        assert_eq!(db.draw(&call, 3), [i64::MAX - 3, i64::MAX - 2, i64::MAX - 1]);
        db.fails(&format!("SELECT {call}"), "2200H", "ran out");
        server.freeze_clock(&format!("{year}-01-01 00:00:01"));
        db.fails(&format!("SELECT {call}"), "2200H", "ran out");
    }
    db.run("SELECT snowflake_advance(9223372036854775807 - (1 << 22))");
    assert_eq!(db.draw("snowflake_nextval()", 4095)[4094], i64::MAX - 1);
    db.fails("SELECT snowflake_nextval()", "2200H", "2080-07-10");
}

#[test]
fn spellings_of_the_same_bits_share_a_counter() {
    let server = Server::frozen_at("2040-01-01 00:00:00", "snowflake_id.node_id = 77");
    let (mut db, mut other) = (server.connect(), server.connect());
    let respelt = "snowflake_nextval('time=42 worker=10 sequence=12 epoch=1288834974657')";
    let ids: Vec<i64> = (0..50).flat_map(|_| [db.nextval(), other.draw(respelt, 1)[0]]).collect();
    assert_ascending(&ids);
}

#[test]
fn trying_many_layouts_locks_nobody_out() {
    let server = Server::new("");
    let loads = crate::CALLS.map(|call| Load::start(&server, 1, call));
    let mut app = server.connect_as("app");
    app.holds(
        "count(DISTINCT (n % 300, snowflake_nextval(
             format('time=43 sequence=%s unit=%sms epoch=2020-01-01', n % 20 + 1, n % 300 / 20 + 1)))) = 1500
         FROM generate_series(1, 1500) AS n",
    );
    loads.iter().for_each(Load::progress);
    loads.into_iter().for_each(|load| drop(load.finish()));
    server.connect().holds("lead < '1.2 s' FROM snowflake_status");
}

#[test]
fn layouts_are_values() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run("CREATE TABLE t (layout snowflake_layout); INSERT INTO t SELECT spec FROM snowflake_layouts");
    db.run("INSERT INTO t VALUES (' JS53 '), ('Time=41, Sequence=12,\n Epoch=2020-01-01')");
    db.expect(
        "SELECT count(*) FROM (SELECT DISTINCT layout FROM t) AS d WHERE layout <> 'twitter'",
        "14",
    );
    let all = db.run("TABLE t");
    let file = server.dir().join("binary").display().to_string();
    db.run(&format!("COPY t TO '{file}' BINARY; TRUNCATE t; COPY t FROM '{file}' BINARY"));
    db.expect("TABLE t", &all);
    db.run(&format!("COPY (SELECT gen_random_uuid()::text) TO '{file}' BINARY"));
    db.fails(&format!("COPY t FROM '{file}' BINARY"), "22023", "binary form");
    // The stored form is a promise.
    db.expect(
        "SELECT snowflake_id.layout_send('sonyflake')",
        "\\x012700100801000a000001482e82d800",
    );

    for kind in [Type::TEXT, Type::VARCHAR] {
        let rows =
            db.client.query_typed("SELECT snowflake_nextval($1)", &[(&"js53", kind)]).unwrap();
        assert!(rows[0].get::<_, i64>(0) < 1 << 53);
    }
}

#[test]
fn text_in_another_encoding_is_an_ordinary_error() {
    let server = Server::new("");
    server.connect().run("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0");
    let mut db = server.connect_to("latin");
    db.run("CREATE EXTENSION snowflake_id");
    db.fails("SELECT snowflake_nextval('orders_id_seq')", "22023", "need no sequence");
    db.fails("SELECT 'é'::snowflake_layout", "22023", "no preset");
    db.fails("SELECT snowflake_nextval('é=1'::text)", "22023", "not a part");
    for format in ["base62", "base32", "objectid", "batch_id"] {
        db.fails(&format!("SELECT snowflake_from_{format}('é')"), "22P02", "invalid");
    }
}
