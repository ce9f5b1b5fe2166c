//! Loading a keyed table.

use harness::{Db, Server};

use crate::contenders::{BIGSERIAL, Contender, SNOWFLAKE, UUID_V4, UUID_V7, key};
use crate::inserts::pgbench;
use crate::measure::{Ratios, Runs, heading, interleave, medians, seconds};

fn insert_select(rows: u64) -> String {
    format!("INSERT INTO t (n) SELECT generate_series(1, {rows})")
}

/// Seconds, and megabytes of WAL, index and table.
fn load(db: &mut Db, contender: &Contender, sql: &str) -> [f64; 4] {
    contender.create(db, "t");
    let start = db.run("SELECT pg_current_wal_insert_lsn()");
    let time = seconds(db, sql);
    let mut megabytes = |bytes: &str| db.int(&format!("SELECT {bytes}")) as f64 / 1e6;
    let wal = megabytes(&format!("pg_current_wal_insert_lsn() - '{start}'"));
    [time, wal, megabytes("pg_indexes_size('t')"), megabytes("pg_relation_size('t')")]
}

/// The ratios for COPY and for INSERT ... SELECT.
pub fn compare(server: &Server, contenders: &[Contender], rows: u64, rounds: usize) -> [Ratios; 2] {
    let mut db = server.connect();
    let file = server.write("rows", (1..=rows).map(|n| format!("{n}\n")).collect::<String>());
    let copy = format!("COPY t (n) FROM '{}'", file.display());
    [("COPY", copy), ("INSERT ... SELECT", insert_select(rows))].map(|(name, sql)| {
        let results = interleave(contenders, rounds, |contender| load(&mut db, contender, &sql));
        let title = format!("{name}, {}M rows", rows / 1_000_000);
        heading(&title, "Key | s | Against bigserial | Quartiles | WAL, MB | Index, MB");
        let row = |(contender, runs): (&Contender, &Runs<4>)| {
            let [time, wal, index, _] = runs.medians();
            let [low, ratio, high] = runs.against(&results[0]);
            println!(
                "| {} | {time:.2} | {ratio:.2}× | {low:.2}–{high:.2} | {wal:.0} | {index:.0} |",
                contender.name
            );
            (contender.name, ratio)
        };
        contenders.iter().zip(&results).map(row).collect()
    })
}

/// The table for choosing a key.
pub fn keys(server: &Server) {
    const TEXT: &str = "text COLLATE \"C\"";
    let mut db = server.connect();
    let ticket = key("ticket table", "bigint", "ticket()");
    let mut keys = vec![
        BIGSERIAL,
        SNOWFLAKE,
        key("snowflake_id, js53", "bigint", "snowflake_nextval('js53')"),
        key("snowflake_id as base62", TEXT, "snowflake_to_base62(snowflake_nextval())"),
        key("snowflake_id as uuid", "uuid", "snowflake_to_uuid(snowflake_nextval())"),
        key("snowflake_id as ObjectId", TEXT, "snowflake_to_objectid(snowflake_nextval())"),
        UUID_V7,
        UUID_V4,
        key("random UUID as text, no dashes", TEXT, "replace(gen_random_uuid()::text, '-', '')"),
        key("random UUID as text, with dashes", TEXT, "gen_random_uuid()::text"),
    ];
    keys.retain(|contender| contender.exists(&mut db));
    let loads =
        interleave(&keys, 7, |contender| load(&mut db, contender, &insert_select(1_000_000)));
    // A million updates of the ticket's row in one transaction would take hours.
    keys.push(ticket);
    let rates = medians(&keys, 3, |contender| pgbench(server, contender, 8));

    heading(
        "Kinds of key",
        "Key | Table, MB | Index, MB | 1M rows, against bigserial | Inserts a second, 8 clients",
    );
    for (i, (contender, [rate, _])) in keys.iter().zip(rates).enumerate() {
        let bulk = loads.get(i).map_or("as bigserial | as bigserial | not run".into(), |runs| {
            let [_, _, index, table] = runs.medians();
            format!("{table:.0} | {index:.0} | {:.2}×", runs.against(&loads[0])[1])
        });
        println!("| {} | {bulk} | {rate:.0} |", contender.name);
    }
}
