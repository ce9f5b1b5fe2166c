//! docs/guides/applications.md: drivers, Hibernate, JSON and PgBouncer.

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

/// Saves the page's entity through JPA, and prints each key.
const HIBERNATE: &str = r#"
public class Main {
    public static void main(String[] items) {
        var url = java.util.Map.of("hibernate.connection.url", System.getenv("JDBC_URL"));
        var manager = javax.persistence.Persistence.createEntityManagerFactory("shop", url).createEntityManager();
        manager.getTransaction().begin();
        for (String item : items) {
            var order = new Order();
            order.item = item;
            manager.persist(order);
            manager.clear();
            System.out.println(manager.find(Order.class, order.id).id);
        }
        manager.getTransaction().commit();
    }
}"#;

const PERSISTENCE_UNIT: &str = r#"
<persistence xmlns="http://java.sun.com/xml/ns/persistence" version="2.0">
  <persistence-unit name="shop">
    <class>Order</class>
    <properties>
      <property name="hibernate.dialect" value="org.hibernate.dialect.PostgreSQLDialect"/>
    </properties>
  </persistence-unit>
</persistence>"#;

const HIBERNATE_JARS: &str = "postgresql hibernate-core hibernate-entitymanager hibernate-commons-annotations antlr \
    commons-collections3 dom4j geronimo-jpa_2.0_spec geronimo-jta-1.2-spec javassist slf4j-api slf4j-nop";

const PGX: &str = r#"
package main

import ("context"; "encoding/json"; "os"; "github.com/jackc/pgx/v4")

func main() {
    ctx := context.Background()
    conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
    if err != nil { panic(err) }
    RECIPE
    if err != nil { panic(err) }
    json.NewEncoder(os.Stdout).Encode(order)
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
        .run("SELECT snowflake_advance(snowflake_max_id(now() + '1 min', 'twitter'), 'twitter'), snowflake_id()");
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
fn the_query_of_postgrest_keeps_every_digit_and_uses_the_index() {
    let app = project(Setup::new(""));
    let (mut db, query) = (app.db(), recipe("sql postgrest"));
    db.run("INSERT INTO orders SELECT 1541815603606036480 + n, 'tea' FROM generate_series(0, 9999) AS n; ANALYZE orders");
    db.expect(&query, r#"[{"id":"1541815603606036480","item":"tea"}]"#);
    assert!(db.run(&format!("EXPLAIN {query}")).contains("Index Scan using orders_pkey"));
}

#[test]
fn go_with_pgx() {
    let app = project(Setup::new(""));
    app.write("main.go", &PGX.replace("RECIPE", &recipe("go driver")));
    let mut go = app.command("go run main.go");
    let printed = output(go.env("GO111MODULE", "off").env("GOPATH", "/usr/share/gocode"));
    assert_eq!(printed, format!(r#"{{"id":"{}"}}"#, app.db().int("SELECT id FROM orders")));
}

/// A project that listens on loopback, as JDBC needs, and its URL.
pub fn java_project() -> (Project, String) {
    let port = free_port();
    let app = project(Setup { port: Some(port), ..Setup::new("listen_addresses = '127.0.0.1'") });
    (app, format!("jdbc:postgresql://127.0.0.1:{port}/shop?user=postgres"))
}

#[test]
fn hibernate() {
    let (app, url) = java_project();
    app.write("Order.java", &format!("import javax.persistence.*;\n{}", recipe("java entity")));
    app.write("Main.java", HIBERNATE);
    app.write("META-INF/persistence.xml", PERSISTENCE_UNIT);
    let jars = HIBERNATE_JARS.split_whitespace().map(|name| format!("/usr/share/java/{name}.jar"));
    let classes = jars.chain([".".into()]).collect::<Vec<_>>().join(":");
    app.run(&format!("javac -cp {classes} Main.java Order.java"));
    // This Hibernate is older than Java's modules.
    let open = "--add-opens java.base/java.lang=ALL-UNNAMED";
    let mut java = app.command(&format!("java {open} -cp {classes} Main a b c"));
    let ids = numbers(&output(java.env("JDBC_URL", url)));
    assert_eq!(ids.len(), 3);
    app.assert_stored("orders", &ids);
}

#[test]
fn jdbc() {
    let (app, url) = java_project();
    app.write("Recipe.java", &JDBC.replace("RECIPE", &recipe("java driver")));
    let mut java = app.command("java -cp /usr/share/java/postgresql.jar Recipe.java a b c");
    java.env("JDBC_URL", url);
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
