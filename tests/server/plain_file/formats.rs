//! The formats of the plain-SQL edition. `editions::answers` compares them with the extension's.

use harness::Server;
use harness::manual::{blocks, example};

use super::{WHOLE, new_database, stock_server};

const KEY: &str = "'\\x2b7e151628aed2a6abf7158809cf4f3cef4359d8d580aa4f7f036d6f04fc6a94'";

#[test]
fn pgcrypto_may_be_in_any_schema_and_come_before_or_after() {
    let server = stock_server();
    // From Bouncy Castle's FPEFF1Engine: AES-256, radix 2, 63 digits, no tweak.
    let (id, hidden) = (1541815603606036480i64, 9022893241479777571i64);
    let is_right = format!(
        "snowflake_encrypt({id}, {KEY}) = {hidden} AND snowflake_decrypt({hidden}, {KEY}) = {id}"
    );
    let mut before = new_database(&server, "before");
    before.run(&format!("CREATE EXTENSION pgcrypto; {WHOLE}"));
    before.holds(&is_right);
    before.run(&example("docs/guides/formats.md", "sql key"));
    before.holds("public_id(42) <> 42 AND private_id(public_id(42)) = 42");

    // A function that only has pgcrypto's name must not be given the key.
    let mut db = server.connect_as("owner");
    db.run(WHOLE);
    db.run("CREATE FUNCTION encrypt(bytea, bytea, text) RETURNS bytea RETURN $1");
    for schema in ["extensions", "\"My Crypto\""] {
        db.fails(&format!("SELECT {is_right}"), "55000", "Run CREATE EXTENSION pgcrypto");
        db.run(&format!("CREATE SCHEMA {schema}; CREATE EXTENSION pgcrypto SCHEMA {schema}"));
        db.holds(&is_right);
        db.run(
            "BEGIN; SELECT set_config(name, 'on', true) FROM pg_settings
                    WHERE name IN ('force_parallel_mode', 'debug_parallel_query')",
        );
        let call = format!("snowflake_encrypt(id, {KEY})");
        db.holds(&format!("{call} = {hidden} FROM generate_series({id}, {id}) AS id"));
        db.run("COMMIT; DROP EXTENSION pgcrypto");
    }
}

#[test]
fn a_malformed_prefixed_id_finds_no_row() {
    let (extension, plain) = (Server::new(""), stock_server());
    plain.connect().run(WHOLE);
    for mut db in [extension.connect(), plain.connect()] {
        db.run(&blocks("docs/guides/formats.md", "sql").concat());
        db.run("INSERT INTO orders VALUES (9223372036854775807)");
        let find =
            |digits| format!("SELECT count(*) FROM orders WHERE id = order_id('ord_{digits}')");
        db.expect(&find("AzL8n0Y58m7"), "1");
        for digits in ["AzL8n0Y58m8", "zzzzzzzzzzz", "a0000000000", "1ptWyK4WgZU\n", "1ptWyK4WgZé"]
        {
            db.expect(&find(digits), "0");
        }
    }
}
