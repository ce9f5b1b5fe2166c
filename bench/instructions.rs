//! A backend's instructions, counted by callgrind. Unlike times, they hardly vary between runs.

use std::fs;

use harness::{Db, Server, Setup, wait_until};

use crate::contenders::{self, BIGSERIAL, Contender, PGEDGE, SNOWFLAKE, UUID_V7};
use crate::measure::{Runs, heading, interleave};

const INSERT: &str = "INSERT INTO t (n) VALUES (1)";
const WARM_UP: u32 = 20;
const INSERTS: u32 = 2000;

fn counted_server(conf: &str) -> Server {
    let mut server = Setup::new(conf).start();
    contenders::install(&mut server);
    let report = format!("--callgrind-out-file={}/callgrind.%p", server.dir().display());
    // A backend would otherwise start with the postmaster's count.
    let options =
        ["valgrind", "--tool=callgrind", "--vgdb=no", "--zero-before=PostgresMain", &report];
    server.setup.wrapper = options.map(String::from).into();
    server.restart();
    server
}

/// The instructions of a connection that does this work, and ends.
fn count(server: &Server, other: &mut Db, work: impl FnOnce(&mut Db, &mut Db)) -> f64 {
    let mut db = server.connect();
    // Another connection asks, so that this one runs no statement but its work.
    let pid = other.int(
        "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND query = ''",
    );
    let report = server.dir().join(format!("callgrind.{pid}"));
    work(&mut db, other);
    drop(db);
    let mut total = None;
    wait_until("callgrind reports", || {
        let text = fs::read_to_string(&report).unwrap_or_default();
        total = text
            .split_once("\ntotals: ")
            .and_then(|(_, rest)| rest.strip_suffix('\n')?.parse().ok());
        total.is_some()
    });
    total.expect("the wait has ended")
}

fn insert_prepared(db: &mut Db, times: u32) {
    let statement = db.client.prepare(INSERT).expect("the insert is valid");
    for _ in 0..times {
        db.client.execute(&statement, &[]).expect("the insert works");
    }
}

fn print(title: &str, contenders: &[Contender], all: &[Runs<1>]) {
    heading(title, "Key | Instructions | Against bigserial | Quartiles");
    for (contender, runs) in contenders.iter().zip(all) {
        let ([value], [low, ratio, high]) = (runs.medians(), runs.against(&all[0]));
        println!("| {} | {value:.0} | {ratio:.3}× | {low:.3}–{high:.3} |", contender.name);
    }
}

pub fn inserts(conf: &str) {
    let server = counted_server(conf);
    let mut busy = server.connect();
    let mut contenders = vec![BIGSERIAL, SNOWFLAKE, PGEDGE, UUID_V7];
    contenders.retain(|contender| contender.exists(&mut busy));

    let first = interleave(&contenders, 9, |contender| {
        contender.create(&mut busy, "t");
        let idle = count(&server, &mut busy, |_, _| {});
        // The connection is new, but the server and the table are in use.
        let inserting = count(&server, &mut busy, |db, busy| {
            busy.run(INSERT);
            db.run(INSERT);
        });
        [inserting - idle]
    });
    print("A connection's first insert", &contenders, &first);

    let prepared = interleave(&contenders, 3, |contender| {
        contender.create(&mut busy, "t");
        busy.run(INSERT);
        let [few, many] = [WARM_UP, WARM_UP + INSERTS]
            .map(|times| count(&server, &mut busy, |db, _| insert_prepared(db, times)));
        [(many - few) / f64::from(INSERTS)]
    });
    print("A prepared single-row insert", &contenders, &prepared);
}
