//! Single-row inserts, each committed to disk.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Instant;

use harness::{Server, output, sleep_ms};

use crate::contenders::Contender;
use crate::measure::{Runs, heading, interleave, medians, quantile};

const SECONDS: u32 = 2;

/// Inserts a second, and the 99th percentile of their milliseconds.
pub fn pgbench(server: &Server, contender: &Contender, clients: u32) -> [f64; 2] {
    contender.create(&mut server.connect(), "t");
    let script = server.write("insert.sql", "INSERT INTO t (n) VALUES (1)");
    let options = format!("-n -Mprepared -c{clients} -T{SECONDS} --log --log-prefix=latency -f");
    output(server.tool("pgbench").args(options.split(' ')).arg(script));

    let mut files = fs::read_dir(server.dir()).expect("the server's folder").flatten();
    let log = files.find(|file| file.file_name().to_string_lossy().starts_with("latency."));
    let log = log.expect("pgbench's log").path();
    let text = fs::read_to_string(&log).expect("pgbench's log");
    fs::remove_file(log).expect("pgbench's log");
    let micros: Vec<f64> =
        text.lines().filter_map(|line| line.split(' ').nth(2)?.parse().ok()).collect();
    [micros.len() as f64 / f64::from(SECONDS), quantile(micros, 0.99) / 1000.0]
}

pub fn under_load(server: &Server, contenders: &[Contender]) {
    let results =
        [1, 2, 8, 64].map(|clients| interleave(contenders, 5, |c| pgbench(server, c, clients)));
    heading(
        "Single-row inserts: a second (against bigserial), and p99 in ms",
        "Key | 1 client | 2 clients | 8 clients | 64 clients",
    );
    for (i, contender) in contenders.iter().enumerate() {
        let cell = |all: &Vec<Runs<2>>| {
            let [rate, p99] = all[i].medians();
            format!("{rate:.0} ({:.2}×), {p99:.2}", all[i].against(&all[0])[1])
        };
        println!("| {} | {} |", contender.name, results.each_ref().map(cell).join(" | "));
    }
}

/// After an idle second the database's horizon has passed, and the next call has to move it.
pub fn after_idling(server: &Server, contenders: &[Contender]) {
    let mut db = server.connect();
    for contender in contenders {
        contender.create(&mut db, contender.name);
    }
    let file = File::create(server.dir().join("probe")).expect("a file beside the data");
    let items: Vec<Option<&str>> = contenders.iter().map(|c| Some(c.name)).chain([None]).collect();
    let times = medians(&items, 15, |table| {
        sleep_ms(1100);
        let start = Instant::now();
        match table {
            Some(table) => drop(db.run(&format!("INSERT INTO {table} (n) VALUES (1)"))),
            None => {
                file.write_all_at(&[1; 44], 0).and_then(|()| file.sync_data()).expect("a write")
            }
        }
        [start.elapsed().as_secs_f64() * 1000.0]
    });
    heading("One insert after an idle second", "Key | ms");
    for (name, [time]) in items.iter().zip(times) {
        println!("| {} | {time:.2} |", name.unwrap_or("one fsync, for scale"));
    }
}
