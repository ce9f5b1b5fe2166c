//! Whatever a script does to all sequences, a database keeps its number and its position, or refuses.

use harness::*;

const INSERT: &str = "INSERT INTO t DEFAULT VALUES";
const SCRIPTS: [&str; 4] = [
    "SELECT setval(''%1$s'', last_value + 1000) FROM %1$s",
    "SELECT setval(''%s'', 1)",
    "ALTER SEQUENCE %s RESTART",
    "ALTER SEQUENCE %s RESTART WITH 100000",
];

fn on_all_sequences(server: &Server, statement: &str) {
    server.psql(
        "postgres",
        &format!(
            "SELECT format('{statement}', oid::regclass) FROM pg_class WHERE relkind = 'S' \\gexec"
        ),
    );
}

fn server_with_a_row(conf: &str) -> Server {
    let server = Server::with_clock(conf);
    let table = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())";
    server.connect().run(&format!("{table}; {INSERT}"));
    server
}

#[test]
fn a_lost_number_is_still_missed() {
    for script in SCRIPTS {
        let mut server = server_with_a_row("snowflake_id.node_id = 7");
        on_all_sequences(&server, script);
        server.setup.conf.clear();
        server.restart();
        server.connect().fails(INSERT, "55000", "last generated as node 7");
        server.configure("snowflake_id.node_id = 7");
        server.connect().expect(&format!("{INSERT} RETURNING id >> 12 & 1023"), "7");
    }
}

#[test]
fn a_server_without_a_number_goes_on_above_its_ids() {
    for script in SCRIPTS {
        let mut server = server_with_a_row("");
        on_all_sequences(&server, script);
        server.set_clock(-HOUR);
        server.restart();
        server.connect().holds(&format!("true; {INSERT} RETURNING id > (SELECT max(id) FROM t)"));
    }
}

#[test]
fn a_promoted_standby_whose_horizon_was_lowered_refuses_until_it_is_advanced() {
    let conf = "snowflake_id.node_id = 7";
    let primary = server_with_a_row(conf);
    let standby = primary.standby(Setup::new(conf).clock(0.0));
    primary.set_clock(HOUR);
    primary.connect().run(INSERT);
    on_all_sequences(&primary, "ALTER SEQUENCE %s RESTART");
    standby.catch_up(&primary);
    standby.promote();

    let mut db = standby.connect();
    db.fails(INSERT, "55000", "the sequences of snowflake_id were set");
    db.run("SELECT snowflake_advance(max(id)) FROM t");
    db.holds(&format!("true; {INSERT} RETURNING id > (SELECT max(id) FROM t)"));
}
