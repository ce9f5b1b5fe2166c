//! docs/guides/applications.md: drivers, JSON and PgBouncer.

use std::net::TcpListener;
use std::process::Stdio;

use harness::*;

use crate::project::{Project, numbers};
use crate::recipe;

/// The program around the page's recipe. It also binds a layout as a string.
const JDBC: &str = r#"
public class Recipe {
    public static void main(String[] items) throws Exception {
        var db = java.sql.DriverManager.getConnection(System.getenv("JDBC_URL"));
        RECIPE
        var next = db.prepareStatement("SELECT snowflake_nextval(?)");
        next.setString(1, "js53");
        var row = next.executeQuery();
        row.next();
        System.out.println(row.getLong(1));
    }
}"#;

/// A project whose database has the page's tables.
fn project(setup: Setup) -> Project {
    let project = Project::on(setup);
    project.db().run(&format!("CREATE EXTENSION snowflake_id; {}", recipe("sql")));
    project
}

#[test]
fn node_postgres() {
    let app = project(Setup::new("snowflake_id.node_id = 31"));
    // An odd ID, which a JavaScript number would round.
    app.db()
        .run("SELECT snowflake_advance(snowflake_max_id(now() + '1 min')), snowflake_nextval()");
    app.write("recipe.js", &recipe("js driver"));
    let [id, small] = numbers(&app.run("node recipe.js"))[..] else { panic!("two IDs") };
    assert_ne!(id as f64 as i64, id);
    app.assert_stored("orders", &[id]);
    assert_eq!(app.db().int("SELECT id FROM comments"), small);
}

#[test]
fn json_keeps_every_digit() {
    let app = project(Setup::new(""));
    app.db().run("INSERT INTO orders (item) SELECT 100 + n FROM generate_series(1, 100) AS n");
    app.write(
        "parse.cjs",
        "const rows = JSON.parse(require('fs').readFileSync('rows.json'));
         console.log([...new Set(rows.map((row) => BigInt(row.id)))].join(' '));",
    );
    let parsed_ids = |query: &str| {
        app.write("rows.json", &app.db().run(query));
        numbers(&app.run("node parse.cjs"))
    };
    assert!(parsed_ids("SELECT json_agg(orders) FROM orders").len() < 100);
    app.assert_stored("orders", &parsed_ids(&recipe("sql json")));
}

#[test]
fn jdbc() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let app = project(Setup { port: Some(port), ..Setup::new("listen_addresses = '127.0.0.1'") });
    app.write("Recipe.java", &JDBC.replace("RECIPE", &recipe("java driver")));
    let mut java = app.command("java -cp /usr/share/java/postgresql.jar Recipe.java a b c");
    java.env("JDBC_URL", format!("jdbc:postgresql://127.0.0.1:{port}/shop?user=postgres"));
    let ids = numbers(&output(&mut java));
    app.assert_stored("orders", &ids[..3]);
    app.db()
        .holds(&format!("snowflake_during({}, now() - interval '10 min', now(), 'js53')", ids[3]));
}

#[test]
fn pgbouncer_in_transaction_mode() {
    let app = project(Setup::new(""));
    let server = &app.server;
    let dir = server.dir().display();
    let users = server.write("users", "\"postgres\" \"\"\n");
    let ini = format!(
        "[databases]\nshop = host={dir}\n[pgbouncer]\npool_mode = transaction\ndefault_pool_size = 4\n"
    );
    let local =
        format!("unix_socket_dir = {dir}\nauth_type = trust\nauth_file = {}", users.display());
    let mut command = program(TIED[0]);
    command.args([TIED[1], "/usr/sbin/pgbouncer"]).arg(server.write("pgbouncer.ini", ini + &local));
    let mut pooler = command.stderr(Stdio::null()).spawn().unwrap();
    let connect =
        || Db::open(&format!("host={dir} port=6432 user=postgres dbname=shop").parse().unwrap());
    wait_until("PgBouncer listens", || connect().is_ok());

    let insert = "INSERT INTO orders (item) VALUES ('a') RETURNING id";
    let drawn: Vec<Vec<i64>> = std::thread::scope(|scope| {
        let client = || {
            let mut db = connect().unwrap();
            (0..100).map(|_| db.int(insert)).collect()
        };
        let threads: Vec<_> = (0..20).map(|_| scope.spawn(client)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    drawn.iter().for_each(|ids| assert_ascending(ids));
    assert_eq!(assert_distinct(drawn.concat()).len(), 2000);
    app.db().expect("SELECT count(*) <= 4, sum(ids_issued) FROM snowflake_backends", "t|2000");
    pooler.kill().unwrap();
    pooler.wait().unwrap();
}
