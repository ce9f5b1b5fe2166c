//! Runs the recipes of docs/clients.md with the real clients, which `make test-clients` installs.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use harness::manual::example;
use harness::*;

const PAGE: &str = "docs/clients.md";

/// A server with the page's table.
fn server(setup: Setup) -> Server {
    let server = setup.start();
    server.psql("postgres", &example(PAGE, "sql"));
    server
}

/// Runs a recipe, and returns the IDs that it printed.
fn run(server: &Server, mut client: Command, info: &str, file: &str) -> Vec<i64> {
    client.env("PGHOST", server.dir()).env("PGPORT", server.port().to_string());
    client.env("PGUSER", "postgres").env("PGDATABASE", "postgres");
    let printed = output(client.arg(server.write(file, example(PAGE, info))));
    let words = printed.split(|c: char| !c.is_ascii_digit());
    words.filter_map(|word| word.parse().ok()).collect()
}

/// Asserts that the client got exactly the keys that the server made, in the rows' order.
#[track_caller]
fn assert_stored(server: &Server, table: &str, ids: &[i64]) {
    assert_ascending(ids);
    let printed: Vec<String> = ids.iter().map(i64::to_string).collect();
    let recent = "snowflake_during(id, now() - interval '10 min', 'infinity')";
    server.connect().expect(
        &format!("SELECT id FROM {table} WHERE {recent} ORDER BY item"),
        &printed.join("\n"),
    );
}

fn python(info: &str, table: &str) {
    let server = server(Setup::new("snowflake_id.node_id = 1023"));
    let python = Command::new(bindir("SNOWFLAKE_CLIENTS").join("bin/python"));
    let ids = run(&server, python, info, "recipe.py");
    assert_eq!(ids.len(), 4);
    assert_stored(&server, table, &ids);
}

#[test]
fn django() {
    python("python django", "shop_order");
}

#[test]
fn sqlalchemy() {
    python("python sqlalchemy", "invoices");
}

#[test]
fn node_postgres() {
    let server = server(Setup::new("snowflake_id.node_id = 31"));
    // An odd ID, which a JavaScript number would round.
    server
        .connect()
        .run("SELECT snowflake_advance(snowflake_max_id(now() + '1 min')), snowflake_nextval()");
    let mut node = Command::new("node");
    node.env("NODE_PATH", bindir("SNOWFLAKE_CLIENTS").join("node_modules"));
    let [id, small] = run(&server, node, "js", "recipe.js")[..] else { panic!("two IDs") };
    assert_ne!(id as f64 as i64, id);
    assert_stored(&server, "orders", &[id]);
    assert_eq!(server.connect().int("SELECT id FROM comments"), small);
}

#[test]
fn jdbc() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = server(Setup { port: Some(port), ..Setup::new("listen_addresses = '127.0.0.1'") });
    let mut java = Command::new("java");
    java.args(["-cp", "/usr/share/java/postgresql.jar"]);
    java.env("JDBC_URL", format!("jdbc:postgresql://127.0.0.1:{port}/postgres?user=postgres"));
    let ids = run(&server, java, "java", "Recipe.java");
    assert_stored(&server, "orders", &ids[..3]);
    server
        .connect()
        .holds(&format!("snowflake_during({}, now() - interval '10 min', now(), 'js53')", ids[3]));
}

#[test]
fn pgbouncer_in_transaction_mode() {
    let server = server(Setup::new(""));
    let dir = server.dir().display();
    let users = server.write("users", "\"postgres\" \"\"\n");
    let ini =
        example(PAGE, "ini").replace("host=db.example.com", &format!("host={dir} dbname=postgres"));
    let local =
        format!("unix_socket_dir = {dir}\nauth_type = trust\nauth_file = {}", users.display());
    let mut command = program(TIED[0]);
    command.args([TIED[1], "/usr/sbin/pgbouncer"]).arg(server.write("pgbouncer.ini", ini + &local));
    let mut pooler = command.stderr(Stdio::null()).spawn().unwrap();
    let connect =
        || Db::open(&format!("host={dir} port=6432 user=postgres dbname=shop").parse().unwrap());
    wait_until("PgBouncer listens", || connect().is_ok());

    let insert = example(PAGE, "sql pooled");
    let drawn: Vec<Vec<i64>> = std::thread::scope(|scope| {
        let client = || {
            let mut db = connect().unwrap();
            (0..100).map(|_| db.int(&insert)).collect()
        };
        let threads: Vec<_> = (0..20).map(|_| scope.spawn(client)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    drawn.iter().for_each(|ids| assert_ascending(ids));
    assert_eq!(assert_distinct(drawn.concat()).len(), 2000);
    server
        .connect()
        .expect("SELECT count(*) <= 4, sum(ids_issued) FROM snowflake_backends", "t|2000");
    pooler.kill().unwrap();
    pooler.wait().unwrap();
}
