//! The files of the plain-SQL edition: how they are built, and how they install over each other.

mod building;
mod formats;
mod installing;

use std::process::Command;

use harness::manual::root;
use harness::*;

const WHOLE: &str = include_str!("../../../sql/portable/snowflake_id.sql");
const SMALL: &str = include_str!("../../../sql/portable/snowflake_id_key.sql");

/// The file with some features.
fn assemble(features: &str) -> String {
    let script = root().join("scripts/assemble-sql");
    output(Command::new(script).arg("plain").args(features.split_whitespace())) + "\n"
}

/// A server without either edition, and with an ordinary role `owner`.
fn stock_server() -> Server {
    let mut setup = Setup::new("");
    setup.bindir = std::env::var_os("SNOWFLAKE_STOCK_BINDIR").map(Into::into);
    let mut server = setup.init();
    server.start();
    server.connect().run("CREATE ROLE owner LOGIN; ALTER DATABASE postgres OWNER TO owner");
    server
}

/// Makes an empty database, and connects to it as its owner.
fn new_database(server: &Server, name: &str) -> Db {
    server.connect().run(&format!("CREATE DATABASE {name} OWNER owner"));
    Db::open(server.config().user("owner").dbname(name)).unwrap()
}
