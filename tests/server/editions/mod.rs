//! The extension and the plain-SQL edition.
//!
//! `SNOWFLAKE_STOCK_BINDIR` names another server's programs for the plain-SQL edition, such as
//! PostgreSQL 14's.

mod ages;
mod answers;
mod conformance;
mod following;
mod layouts;
mod moving;
mod plain;
mod sequences;
mod shared;

use harness::*;

const PLAIN_SQL: &str = include_str!("../../../sql/portable/snowflake_id.sql");

/// A table with a key in each layout. `n` records the order of its rows.
const TABLE: &str = "
    CREATE TABLE t (
        id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
        small bigint UNIQUE DEFAULT snowflake_id('js53'),
        made timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED,
        n serial)";

/// Adds rows to `TABLE`, and asserts that both keys ascend through all of its rows.
#[track_caller]
fn insert_stays_in_order(db: &mut Db) {
    db.run("INSERT INTO t SELECT FROM generate_series(1, 600)");
    for column in ["id", "small"] {
        db.holds(&format!("array_agg(n ORDER BY {column}) = array_agg(n ORDER BY n) FROM t"));
    }
}

#[derive(Clone, Copy)]
enum Edition {
    Extension,
    PlainSql,
}

impl Edition {
    /// A running server that suits this edition, with an ordinary role `owner`.
    fn bare_server(self, mut setup: Setup) -> Server {
        if let Self::PlainSql = self {
            setup.bindir = std::env::var_os("SNOWFLAKE_STOCK_BINDIR").map(Into::into);
        }
        let mut server = setup.init();
        server.start();
        server.connect().run("CREATE ROLE owner LOGIN; ALTER DATABASE postgres OWNER TO owner");
        server
    }

    /// The same, with the edition in its database `postgres`.
    fn server(self, setup: Setup) -> Server {
        let server = self.bare_server(setup);
        match self {
            Self::Extension => server.connect().run("CREATE EXTENSION snowflake_id"),
            Self::PlainSql => server.connect_as("owner").run(PLAIN_SQL),
        };
        server
    }

    fn set_node(self, server: &mut Server, node: u32) {
        match self {
            Self::Extension => server.configure(&format!("snowflake_id.node_id = {node}")),
            Self::PlainSql => {
                server.connect_as("owner").run(&format!("SELECT snowflake_set_node_id({node})"));
            }
        }
    }
}
