//! docs/guides/polling.md: the outbox consumer, through PgBouncer in transaction mode.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use harness::manual::example;
use harness::*;

use crate::project::Project;

const PAGE: &str = "docs/guides/polling.md";

/// A process that is killed when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A pool whose three connections take turns. Returns how to connect to it.
fn start_pooler(server: &Server) -> (Running, String) {
    let (dir, users) = (server.dir().display(), server.write("users", "\"postgres\" \"\"\n"));
    let ini = format!(
        "[databases]\nshop = host={dir}\n[pgbouncer]\npool_mode = transaction\n\
         default_pool_size = 3\nserver_round_robin = 1\nunix_socket_dir = {dir}\n\
         auth_type = trust\nauth_file = {}",
        users.display()
    );
    let mut command = program(TIED[0]);
    command.args([TIED[1], "/usr/sbin/pgbouncer"]).arg(server.write("pgbouncer.ini", ini));
    let pooler = Running(command.stderr(Stdio::null()).spawn().unwrap());
    let conninfo = format!("host={dir} port=6432 user=postgres dbname=shop");
    wait_until("PgBouncer listens", || Db::open(&conninfo.parse().unwrap()).is_ok());
    (pooler, conninfo)
}

/// Starts the consumer, and returns it with the lines that it prints.
fn start_consumer(command: &mut Command) -> (Running, impl Iterator<Item = String> + use<>) {
    let mut consumer = command.stdout(Stdio::piped()).spawn().unwrap();
    let printed = BufReader::new(consumer.stdout.take().unwrap()).lines().map(Result::unwrap);
    (Running(consumer), printed)
}

#[test]
fn the_outbox_consumer_delivers_every_row_and_keeps_its_place() {
    let app = Project::new();
    let mut db = app.db();
    db.run(&format!(
        "CREATE EXTENSION snowflake_id; {}",
        example(PAGE, "sql").split("SELECT").next().unwrap()
    ));
    app.write("consumer.py", &example(PAGE, "python consumer"));
    let (_pooler, conninfo) = start_pooler(&app.server);
    let mut command = app.command("python consumer.py");
    command.env("DATABASE_URL", &conninfo);
    let caught_up = "SELECT position = (SELECT max(position) FROM outbox) FROM consumers";

    let (consumer, mut printed) = start_consumer(&mut command);
    assert_eq!(printed.next().unwrap(), "hello");
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let mut pooled = Db::open(&conninfo.parse().unwrap()).unwrap();
            scope.spawn(move || {
                for n in 0..50 {
                    let late = "SELECT pg_sleep(random() * 0.01)";
                    pooled.run(&format!(
                        "INSERT INTO outbox (payload) VALUES ('{writer}.{n}'); {late}"
                    ));
                }
            });
        }
    });
    wait_until("the consumer catches up", || db.run(caught_up) == "t");
    drop(consumer);
    let delivered: Vec<String> = printed.collect();
    assert_eq!(delivered.len(), 200);
    db.expect("SELECT payload FROM outbox ORDER BY position OFFSET 1", &delivered.join("\n"));

    db.run("INSERT INTO outbox (payload) VALUES ('while it was down')");
    let (_consumer, mut printed) = start_consumer(&mut command);
    assert_eq!(printed.next().unwrap(), "while it was down");
}
