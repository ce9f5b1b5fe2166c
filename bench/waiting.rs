//! What 200 readers that wait in `snowflake_poll` cost a writer whose rows are not for them.

use std::thread;
use std::time::{Duration, Instant};

use harness::{Db, Server, sleep_ms, wait_until};

use crate::cursors::{EDITIONS, add_plain_database};
use crate::measure::{cpu_seconds, heading, medians};

const READERS: usize = 200;
const SPELL: Duration = Duration::from_secs(3);

const TABLES: &str = "
    CREATE TABLE unstamped (position bigint PRIMARY KEY DEFAULT snowflake_nextval(), tenant int DEFAULT -1);
    CREATE INDEX ON unstamped (tenant, position);
    CREATE TABLE stamped (LIKE unstamped INCLUDING ALL);
    CREATE TABLE another (LIKE unstamped INCLUDING ALL);
    CREATE TRIGGER touch BEFORE INSERT ON stamped FOR EACH ROW EXECUTE FUNCTION snowflake_touch('position')";

/// Where the writer inserts.
#[derive(Clone, Copy)]
enum Writes {
    Nowhere,
    InOtherDatabase,
    To(&'static str),
}

/// Each has a name, the arguments of a reader's poll, and the writes.
const CASES: [(&str, &str, Writes); 5] = [
    ("none", "NULL::unstamped", Writes::Nowhere),
    ("in another database", "NULL::unstamped", Writes::InOtherDatabase),
    ("to another table; the polled column is stamped", "NULL::stamped", Writes::To("another")),
    ("to another table; it is not stamped", "NULL::unstamped", Writes::To("another")),
    (
        "to the polled table, for another tenant",
        "NULL::stamped, match => jsonb_build_object('tenant', pg_backend_pid())",
        Writes::To("stamped"),
    ),
];

pub fn readers() {
    let server = Server::new(&format!("max_connections = {}\nautovacuum = off", READERS + 20));
    server.add_database("other").run(TABLES);
    add_plain_database(&server);
    heading(
        &format!("{READERS} waiting readers"),
        "Commits | Edition | The writer's rate, against no readers | The readers' CPU, against the writer's | In cores",
    );
    for (edition, database) in EDITIONS {
        server.connect_to(database).run(TABLES);
        let mut readers: Vec<Db> = (0..READERS).map(|_| server.connect_to(database)).collect();
        for (name, arguments, writes) in CASES {
            let (mut writer, table) = match writes {
                Writes::Nowhere => (server.connect(), None),
                Writes::InOtherDatabase => (server.connect_to("other"), Some("another")),
                Writes::To(table) => (server.connect_to(database), Some(table)),
            };
            let [rate, share, cores] = medians(&[()], 3, |()| {
                let [alone, _] = write(&mut writer, table);
                let ([beside, writers_cores], cores) =
                    while_waiting(&server, &mut readers, arguments, || write(&mut writer, table));
                [beside / alone, cores / writers_cores, cores]
            })[0];
            let ratios = table.map_or("|".into(), |_| format!("{rate:.2}× | {share:.3}×"));
            println!("| {name} | {edition} | {ratios} | {cores:.3} |");
        }
    }
}

/// Inserts into any table for a while, a row in each transaction. Returns the rows and the cores used.
fn write(db: &mut Db, table: Option<&str>) -> [f64; 2] {
    let Some(table) = table else {
        thread::sleep(SPELL);
        return [0.0; 2];
    };
    let insert = db.client.prepare(&format!("INSERT INTO {table} DEFAULT VALUES")).unwrap();
    let pid = db.int("SELECT pg_backend_pid()");
    let (before, start, mut rows) = (cpu_seconds(pid), Instant::now(), 0);
    while start.elapsed() < SPELL {
        rows += db.client.execute(&insert, &[]).unwrap();
    }
    [rows as f64, (cpu_seconds(pid) - before) / SPELL.as_secs_f64()]
}

/// Runs `work` while the readers wait. Returns its result, and the cores that they used meanwhile.
fn while_waiting<T>(
    server: &Server,
    readers: &mut [Db],
    arguments: &str,
    work: impl FnOnce() -> T,
) -> (T, f64) {
    let pids: Vec<i64> = readers.iter_mut().map(|db| db.int("SELECT pg_backend_pid()")).collect();
    let used = || pids.iter().copied().map(cpu_seconds).sum::<f64>();
    let poll = format!("SELECT FROM snowflake_poll({arguments}, wait => '1 day')");
    let sleeping =
        "FROM pg_stat_activity WHERE query LIKE 'SELECT FROM snowflake_poll%' AND state = 'active'";
    let mut db = server.connect();
    thread::scope(|scope| {
        for reader in readers {
            scope.spawn(|| reader.fails(&poll, "57014", "user request"));
        }
        let count =
            format!("SELECT count(*) {sleeping} AND wait_event_type IN ('Extension', 'Timeout')");
        wait_until("all readers sleep", || db.int(&count) == READERS as i64);
        // In the plain-SQL edition, the first pauses are shorter.
        sleep_ms(3000);
        let (before, start) = (used(), Instant::now());
        let result = work();
        let cores = (used() - before) / start.elapsed().as_secs_f64();
        db.run(&format!("SELECT pg_cancel_backend(pid) {sleeping}"));
        (result, cores)
    })
}
