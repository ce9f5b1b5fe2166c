//! `make bench`: prints Markdown tables, and draws the README's chart. See docs/reference/benchmark.md.
//!
//! Arguments name the sections to run; none means all.

mod bulk;
mod calls;
mod chart;
mod contenders;
mod cursors;
mod everyday;
mod functions;
mod health;
mod import;
mod inserts;
mod instructions;
mod measure;
mod plain_sql;
mod time;
mod waiting;
mod watermark;

use harness::Setup;

const SECTIONS: &[&str] = &[
    "functions",
    "calls",
    "lone-call",
    "everyday",
    "instructions",
    "crowd",
    "slow-disk",
    "rates",
    "plain-sql",
    "bulk-1m",
    "bulk-10m",
    "inserts",
    "idle",
    "keys",
    "watermark",
    "cursors",
    "waiting",
    "time",
    "partitions",
    "import",
    "health",
];
const CONF: &str = "fsync = on\nshared_buffers = 2GB\nmax_wal_size = 8GB\nwal_keep_size = 0\n\
                    jit = off\nautovacuum = off\nmax_parallel_workers_per_gather = 0\nsnowflake.node = 1\n\
                    snowflake_id.worker_id = 1";
const CONF_TO_COUNT: &str = "autovacuum = off\nsnowflake.node = 1\nsnowflake_id.worker_id = 1";

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).collect();
    if let Some(name) = asked.iter().find(|name| !SECTIONS.contains(&name.as_str())) {
        panic!("no section is named {name}; they are {SECTIONS:?}");
    }
    let mut server = Setup::new(CONF).start();
    let contenders = contenders::install(&mut server);
    println!("{}", server.connect().run("SELECT version()"));

    let mut panels = Vec::new();
    for section in
        SECTIONS.iter().copied().filter(|s| asked.is_empty() || asked.iter().any(|a| a == s))
    {
        match section {
            "functions" => functions::ratios(&server),
            "calls" => panels.push(("One call", calls::cost(&server, &contenders))),
            "lone-call" => everyday::lone_call(&server),
            "everyday" => everyday::connections(&mut server),
            "instructions" => instructions::inserts(CONF_TO_COUNT),
            "crowd" => everyday::crowd(&server),
            "slow-disk" => everyday::slow_disk(),
            "watermark" => watermark::polling(&server),
            "cursors" => cursors::compare(&server),
            "waiting" => waiting::readers(),
            "rates" => calls::rates(&server),
            "plain-sql" => plain_sql::inserts(CONF),
            "bulk-1m" => {
                let [copy, insert] = bulk::compare(&server, &contenders, 1_000_000, 15);
                panels.extend([("COPY, 1M rows", copy), ("INSERT ... SELECT, 1M rows", insert)]);
            }
            "bulk-10m" => drop(bulk::compare(&server, &contenders, 10_000_000, 3)),
            "inserts" => inserts::under_load(&server, &contenders),
            "idle" => inserts::after_idling(&server, &contenders[..2]),
            "time" => time::conditions(&server),
            "partitions" => time::partitions(&server),
            "import" => import::backdate(&server),
            "health" => health::growth(&server),
            _ => bulk::keys(&server),
        }
    }
    if let Ok(panels) = panels.try_into() {
        chart::draw("docs/reference/benchmark.svg", panels).expect("the chart can be written");
    }
}
