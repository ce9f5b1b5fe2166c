//! Who may backdate an ID, and what that shows of a table.

use harness::*;

use super::backdate::{DATE, TABLE, import, per_tick};

#[test]
fn a_role_that_sees_few_rows_or_none_can_import() {
    let server = Server::new("");
    let mut admin = server.connect();
    let [mut owner, mut tenant, mut loader, mut other] =
        ["owner", "tenant", "loader", "other"].map(|role| server.connect_as(role));
    admin.run(
        "GRANT CREATE ON SCHEMA public TO owner; REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO loader",
    );
    owner.run(&format!(
        "{TABLE} PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF t DEFAULT;
         ALTER TABLE t ALTER tenant SET DEFAULT current_user, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY own ON t USING (tenant = current_user);
         GRANT SELECT, INSERT ON t TO tenant; GRANT INSERT ON t TO loader; GRANT SELECT ON t TO other;
         CREATE FUNCTION spy() RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
             ASSERT current_user <> 'postgres'; RETURN 1;
         END $$;
         CREATE INDEX ON t ((id + spy()))"
    ));
    for db in [&mut tenant, &mut loader, &mut owner] {
        db.run(&import(100));
    }
    assert_eq!(per_tick(&mut owner, "rest"), "0:256 1:44");
    other.fails(&format!("SELECT snowflake_backdate('t', {DATE})"), "42501", "may not insert");

    // What serves the import shows one tick to a role that may insert, and changes nothing.
    let view = "BEGIN; SELECT snowflake_id.create_import_view('t', 'id', 'ids');
                SELECT set_config('snowflake_import.tick', snowflake_min_id('2026-03-01', 'js53')::text, true)";
    other.expect(&format!("{view}; SELECT count(*) FROM ids"), "0");
    loader.expect(&format!("{view}; SELECT count(*) FROM ids"), "256");
    loader.fails("DELETE FROM ids", "55000", "cannot delete from view");
    other.run("COMMIT");
    admin.expect("SELECT count(*) FROM pg_class WHERE relpersistence = 't'", "0");
}

#[test]
fn the_plain_sql_edition_refuses_where_nobody_sees_every_row() {
    let mut server = Setup::new("").init();
    server.start();
    let mut db = server.connect_as("owner");
    server.connect().run("ALTER DATABASE postgres OWNER TO owner");
    db.run(include_str!("../../../sql/portable/snowflake_id.sql"));
    db.run(&format!(
        "{TABLE}; ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT SELECT, INSERT ON t TO PUBLIC;
         CREATE POLICY blind ON t USING (false) WITH CHECK (true)"
    ));
    db.run(&import(200));
    server.connect_as("tenant").run(&import(100));
    assert_eq!(per_tick(&mut db, "t"), "0:256 1:44");
    db.run("ALTER TABLE t FORCE ROW LEVEL SECURITY");
    db.fails(&import(1), "42501", "can see all of its IDs");
}
