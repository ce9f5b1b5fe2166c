//! Who may call the functions that run with the rights of the extension's owner.

use harness::*;

const DEFINERS: &str = "
    SELECT proname, (SELECT string_agg(grantee::regrole::text, ' ')
                     FROM aclexplode(coalesce(proacl, acldefault('f', proowner))) WHERE grantee <> proowner),
           proconfig @> '{\"search_path=pg_catalog, pg_temp\"}'
    FROM pg_proc WHERE prosecdef";

#[test]
fn each_security_definer_function_is_granted_only_to_those_who_need_it() {
    let server = Server::new("");
    let mut db = server.connect();
    // Default privileges must not open them either.
    db.run(
        "DROP EXTENSION snowflake_id; CREATE ROLE app;
         ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO app; CREATE EXTENSION snowflake_id",
    );
    assert_same_lines(
        &db.run(DEFINERS),
        "snowflake_health|pg_monitor|t
snowflake_check|pg_monitor|t
snowflake_reserve_node||t
snowflake_release_node||t
snowflake_set_node_limit||t
snowflake_confirm_registry||t
claim_node||t
after_ddl||t
first_subscribed_table||t
create_import_view|-|t
node_of_newest_key||t
first_key_above_counter||t
citus_nodes_with_own_number||t",
    );
    db.fails("SET ROLE app; SELECT snowflake_id.ask_server('')", "42501", "must be superuser");
}
