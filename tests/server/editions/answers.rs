//! The two editions, asked the same questions.

use std::collections::BTreeSet;

use harness::*;

use super::Edition;

const EXTENSION_ONLY: &str = "lastval series nextval_as watermark watermark_holders rewind \
    to_objectid from_objectid to_batch_id from_batch_id \
    reserve_node release_node set_node_limit confirm_registry";

/// Specs in the forms that the extension prints and the manual shows, and some that neither accepts.
const SPECS: [&str; 22] = [
    "time=41 worker=10 sequence=12 unit=1ms epoch=2019-08-05T16:00:00Z",
    "Time: 41, worker: 10, sequence: 12, epoch: 2019-8-6 00:00+08:00",
    "time=40 node=5 sequence=8 epoch=2020-01-01",
    "time=41 datacenter=3 worker=7 sequence=11 epoch=1314220021721",
    "time=41 worker=7 datacenter=3 sequence=12 epoch=1700000000s",
    "time=41 sequence=12 worker=10 epoch=1672531200000ms",
    "time=39 sequence=8 datacenter=6 worker=10 unit=10ms epoch=2014-09-01T00:00:00.123Z",
    "time=32 worker=31 sequence=1 unit=1s epoch=1900-01-01",
    "time=44 sequence=20 unit=7ms epoch=2199-12-31",
    "time=63 sequence=0 epoch=0",
    "time=64 sequence=0 unit=1s epoch=0",
    "time=30 sequence=3 epoch=2025-01-01",
    "{\"time\": 41, \"worker\": 10, \"sequence\": 12, \"epoch\": \"2024-02-29\"}",
    "time=41 worker=10 sequence=12 epoch=2023-02-29",
    "time=41 worker=10 sequence=12 epoch=946684800",
    "time=41 worker=10 sequence=12 epoch=20240101",
    "time=41 worker=10 sequence=12 epoch=2024-01-01T08:00",
    "time=41 worker=10 sequence=12",
    "time=43 worker=10 sequence=12 epoch=0",
    "time=41 worker=5 sequence=12 datacenter=5 epoch=0",
    "time=41 sequence=21 epoch=0",
    "time=41 sequence=12 unit=2s epoch=0",
];

/// Every answer of the reading functions, or its SQLSTATE, for edge cases and seeded random input.
fn answers(db: &mut Db, presets: &str) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(14);
    let mut ids = vec![0, -1, i64::MIN, i64::MAX, (1 << 53) - 1, 1 << 53];
    ids.extend([13, 22].iter().flat_map(|bits| [(3_600_000 << bits) - 1, 3_600_000 << bits]));
    ids.extend((0..60).map(|_| rng.i64(0..) >> rng.u32(0..24)));

    let mut times = ["'-infinity'", "'infinity'", "'4000-01-01 BC'", "'294000-01-01'", "NULL"]
        .map(String::from)
        .to_vec();
    let limits: Vec<i64> = [(1288834974657, 41), (1767225600000, 40)]
        .iter()
        .flat_map(|(epoch, bits)| [*epoch, epoch + 3_600_000, epoch + (1 << bits)])
        .collect();
    let micros =
        limits.iter().flat_map(|ms| [-1001, -1000, -1, 0, 1, 1000].map(|off| ms * 1000 + off));
    let random: Vec<i64> = (0..40).map(|_| rng.i64(1.2e15 as i64..3.6e15 as i64)).collect();
    times.extend(
        micros.chain(random).map(|us| format!("timestamptz 'epoch' + {us} * interval '1 us'")),
    );

    let mut queries = Vec::new();
    for layout in ["'twitter'", "'js53'"] {
        for id in &ids {
            queries.push(format!(
                "snowflake_decode({id}, {layout}), snowflake_timestamp({id}, {layout})"
            ));
            queries.push(format!("snowflake_to_uuid({id}, {layout})"));
            for made_in in ["'twitter'", "'js53'"] {
                queries.push(format!(
                    "snowflake_from_uuid(snowflake_to_uuid({id}, {made_in}), {layout})"
                ));
            }
        }
        for time in &times {
            let (node, sequence) = (rng.i32(-1..34), rng.i32(-1..260));
            let (id, other) = (&ids[rng.usize(..ids.len())], &times[rng.usize(..times.len())]);
            queries.push(format!(
                "snowflake_min_id({time}, {layout}), snowflake_max_id({time}, {layout})"
            ));
            queries.push(format!("snowflake_make({time}, {node}, {sequence}, {layout})"));
            queries.push(format!("snowflake_during({id}, {time}, {other}, {layout})"));
        }
    }
    for layout in presets.lines().chain(SPECS) {
        for id in ids.iter().take(6).chain(ids.iter().skip(10).step_by(5)) {
            queries.push(format!("snowflake_decode({id}, '{layout}')"));
            queries.push(format!("snowflake_timestamp({id}, '{layout}')"));
            queries.push(format!("snowflake_to_uuid({id}, '{layout}')"));
            queries.push(format!("snowflake_during({id}, '2015-01-01', '2040-01-01', '{layout}')"));
        }
        for time in times.iter().take(4).chain(times.iter().rev().take(8)) {
            let (node, sequence) = (rng.i32(0..1024) >> rng.u32(0..11), rng.i32(0..3));
            queries.push(format!("snowflake_min_id({time}, '{layout}')"));
            queries.push(format!("snowflake_max_id({time}, '{layout}')"));
            queries.push(format!("snowflake_make({time}, {node}, {sequence}, '{layout}')"));
        }
    }
    for format in ["base62", "base32"] {
        for id in &ids {
            let text = format!("snowflake_to_{format}({id})");
            queries.push(format!("{text}, snowflake_from_{format}({text})"));
        }
        let typed = [
            "",
            "BDKpYLONVK",
            " 1ASD 13XH-1f8oO\n",
            "-1",
            " -1",
            "1-",
            "zzzzzzzzzzz",
            "8000000000000",
            "é",
            "AzL8n0Y58m7",
            "AzL8n0Y58m8",
            "7ZZZZZZZZZZZZ",
            "1ptWyK4Wgé",
            "1ptWyK4\\060",
            "1ptWyK4WgZ\\",
            "1ASD\u{2013}13XH\u{a0}1F800",
            "\u{3000}1ptW\u{2009}yK4WgZU",
        ];
        let characters: Vec<char> = "0179AILOUZailouz -_".chars().collect();
        let random = (0..100)
            .map(|n| (0..n % 16).map(|_| rng.choice(&characters).unwrap()).collect::<String>());
        for text in typed.map(String::from).into_iter().chain(random) {
            queries.push(format!("snowflake_from_{format}('{text}')"));
        }
    }
    for id in &ids {
        let key = format!("sha256('{}')", rng.u8(..));
        queries.push(format!("snowflake_encrypt({id}, {key}), snowflake_decrypt({id}, {key})"));
    }
    queries.push("snowflake_encrypt(1, 'short')".into());
    queries.push("snowflake_to_uuid(NULL), snowflake_to_uuid(1, NULL)".into());
    for name in ["Hutool", "mybatis-plus", " \"JS_53\" ", "js54"] {
        queries.push(format!("snowflake_min_id('2030-01-01', '{name}')"));
    }
    queries.push("snowflake_from_uuid('0181ab11-8149-4000-9565-a11f6217a000')".into());
    db.run("SET timezone = 'America/New_York'");
    let answer = |query: &String| {
        let result = db.try_text(&format!("SELECT {query}"));
        format!("{query}: {}", result.unwrap_or_else(|error| error.code().unwrap().code().into()))
    };
    queries.iter().map(answer).collect()
}

#[test]
fn both_have_the_same_signatures_and_answers() {
    let servers =
        [Edition::Extension, Edition::PlainSql].map(|edition| edition.server(Setup::new("")));
    let [mut extension, mut plain] = servers.each_ref().map(Server::connect);
    plain.run("CREATE EXTENSION pgcrypto");

    // Each edition has its own way to notice that a layout was left out. The plain-SQL generator calls
    // nextval(), and so can't be parallel restricted. Its poll is STABLE, to get its caller's snapshot,
    // and two of its functions are not STRICT, so that they are inlined.
    let signatures = r"
        SELECT proname || '(' || pg_get_function_identity_arguments(oid) || ')', pg_get_function_result(oid),
               regexp_replace(pg_get_function_arguments(oid), '(layout snowflake_layout DEFAULT) [^,]*', '\1'),
               provolatile = 'i', proparallel = 's', proisstrict OR proname ~ '_(timestamp|to_uuid)$'
        FROM pg_proc
        WHERE proname ~ '^snowflake_' AND proname <> 'snowflake_set_node_id'";
    let (ours, theirs) = (plain.run(signatures), extension.run(signatures));
    for signature in ours.lines() {
        assert!(
            theirs.lines().any(|line| line == signature),
            "{signature}\nis not among\n{theirs}"
        );
    }
    let name = |line: &str| line["snowflake_".len()..line.find('(').unwrap()].to_string();
    let lacking = theirs.lines().filter(|line| !ours.contains(line)).map(name);
    assert_eq!(
        lacking.collect::<BTreeSet<_>>(),
        EXTENSION_ONLY.split(' ').map(String::from).collect()
    );

    let presets = extension.run("SELECT name FROM snowflake_layouts");
    let pairs = answers(&mut plain, &presets).into_iter().zip(answers(&mut extension, &presets));
    let differing: Vec<_> = pairs.filter(|(ours, theirs)| ours != theirs).collect();
    assert!(differing.is_empty(), "{differing:#?}");
}
