//! The key generators that are compared.

use harness::{Db, Server};

#[derive(Clone, Copy)]
pub struct Contender {
    pub name: &'static str,
    pub column: &'static str,
    /// `{n}` stands for a table's number, for the generator that keeps a counter for each.
    pub call: &'static str,
}

pub const fn key(name: &'static str, column: &'static str, call: &'static str) -> Contender {
    Contender { name, column, call }
}

pub const BIGSERIAL: Contender = key("bigserial", "bigint", "nextval('plain')");
pub const SNOWFLAKE: Contender = key("snowflake_id", "bigint", "snowflake_nextval()");
pub const PGEDGE: Contender = key("pgEdge snowflake", "bigint", "snowflake.nextval('for_pgedge')");
pub const UUID_V4: Contender = key("gen_random_uuid()", "uuid", "gen_random_uuid()");
pub const UUID_V7: Contender = key("uuidv7()", "uuid", "uuidv7()");

const SETUP: &str = "
    CREATE SEQUENCE plain; CREATE SEQUENCE low_bits; CREATE SEQUENCE for_pgedge;
    CREATE FUNCTION empty() RETURNS int LANGUAGE internal VOLATILE AS 'pg_backend_pid';
    CREATE FUNCTION plpgsql_snowflake() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
        RETURN ((date_part('epoch', clock_timestamp()) * 1000)::bigint - 1288834974657) << 22
               | 4096 | (nextval('low_bits') % 4096);
    END $$;
    CREATE TABLE tickets AS SELECT 0::bigint AS last;
    CREATE FUNCTION ticket() RETURNS bigint LANGUAGE sql
        AS 'UPDATE tickets SET last = last + 1 RETURNING last'";

/// Returns bigserial, snowflake_id, and those of the others that this server has.
pub fn install(server: &mut Server) -> Vec<Contender> {
    let mut db = server.connect();
    db.run(SETUP);
    let peers =
        db.run("SELECT name FROM pg_available_extensions WHERE name IN ('pg_snowid', 'snowflake')");
    if peers.contains("pg_snowid") {
        server.setup.conf += "\nshared_preload_libraries = pg_snowid";
    }
    server.restart();
    let mut db = server.connect();
    for peer in peers.lines() {
        db.run(&format!("CREATE EXTENSION {peer}"));
    }
    let mut all = vec![
        BIGSERIAL,
        SNOWFLAKE,
        key("pg_snowid", "bigint", "snowid_generate_int({n})"),
        PGEDGE,
        key("PL/pgSQL snowflake", "bigint", "plpgsql_snowflake()"),
        UUID_V7,
        UUID_V4,
    ];
    all.retain(|contender| contender.exists(&mut db));
    all
}

impl Contender {
    pub fn call(&self, table: u32) -> String {
        self.call.replace("{n}", &table.to_string())
    }

    pub fn exists(&self, db: &mut Db) -> bool {
        match db.try_text(&format!("SELECT {}", self.call(1))) {
            Ok(_) => true,
            Err(error) if error.code().is_some_and(|c| ["42883", "3F000"].contains(&c.code())) => {
                false
            }
            Err(error) => panic!("{}: {error:?}", self.name),
        }
    }

    /// Makes an empty table with this key, and starts from a checkpoint.
    pub fn create(&self, db: &mut Db, table: &str) {
        let (column, call) = (self.column, self.call(1));
        db.run(&format!(
            "DROP TABLE IF EXISTS {table};
             CREATE TABLE {table} (id {column} PRIMARY KEY DEFAULT {call}, n int)"
        ));
        db.run("CHECKPOINT");
    }
}
