//! Creating, updating and dropping the extension on the coordinator reaches every node.

use harness::citus::{Citus, node, set_number};

use crate::{FILL, TABLES, assert_distinct_events, run_each};

#[track_caller]
fn expect_everywhere(cluster: &Citus, query: &str, expected: &str) {
    for server in &cluster.nodes {
        server.connect().expect(query, expected);
    }
}

const VERSION: &str = "SELECT extversion FROM pg_extension WHERE extname = 'snowflake_id'";

#[test]
fn each_node_keeps_its_own_horizon() {
    let mut cluster = Citus::numbered("");
    let mut db = cluster.connect();
    let ahead = db.int("SELECT snowflake_min_id(now() + interval '1 hour')");
    cluster.nodes[1].connect().run(&format!("SELECT snowflake_advance({ahead})"));
    let assert_horizons = |cluster: &Citus| {
        for (index, server) in cluster.nodes.iter().enumerate() {
            let mut db = server.connect();
            assert_eq!(db.nextval() > ahead, index == 1);
            // Citus gives the sequences that it distributes a range for each node.
            db.holds("last_value / 1000.0 - extract(epoch FROM now()) BETWEEN -600 AND 4000 FROM snowflake_id.horizon");
        }
    };

    cluster.add(node("snowflake_id.node_id = 4"));
    db.run("SELECT start_metadata_sync_to_all_nodes()");
    assert_horizons(&cluster);

    db.run("DROP EXTENSION snowflake_id");
    expect_everywhere(&cluster, "SELECT to_regnamespace('snowflake_id')", "");
    db.run("CREATE SCHEMA \"Odd place\"");
    db.run("CREATE EXTENSION snowflake_id SCHEMA \"Odd place\"");
    db.run("ALTER DATABASE postgres SET search_path = public, \"Odd place\"");
    assert_horizons(&cluster);

    cluster.add(node("snowflake_id.node_id = 5\nsearch_path = 'public, \"Odd place\"'"));
    assert_horizons(&cluster);
    cluster.connect().expect("SELECT * FROM snowflake_check()", "");
}

#[test]
fn an_update_reaches_every_node() {
    let mut cluster = Citus::bare("");
    let mut db = cluster.connect();
    db.run("CREATE EXTENSION snowflake_id VERSION '0.3.0'");
    run_each(&mut db, TABLES);
    expect_everywhere(&cluster, VERSION, "0.3.0");
    db.fails(FILL, "55000", crate::NO_NUMBER);
    for (server, number) in cluster.nodes.iter_mut().zip(1..) {
        set_number(server, Some(number));
    }

    let mut db = cluster.connect();
    db.run(FILL);
    db.run("ALTER EXTENSION snowflake_id UPDATE");
    cluster.add(node("snowflake_id.node_id = 4"));
    expect_everywhere(&cluster, VERSION, "0.4.0");
    expect_everywhere(&cluster, "SELECT * FROM snowflake_health()", "");
    db.run(FILL);
    assert_distinct_events(&mut db, 80_000);
}
