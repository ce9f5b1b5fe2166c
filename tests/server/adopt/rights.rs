//! What a role learns from the adoption functions about tables that are not its own.

use harness::*;

use super::new_server;

const SECRETS: &str = "
    CREATE SCHEMA vault; CREATE TABLE vault.secrets (id serial PRIMARY KEY, note_id int);
    CREATE TABLE vault.secret_heap (n int); CREATE TABLE open (a int, b int, PRIMARY KEY (a, b))";

/// Asserts that a call is refused for want of rights, and that nothing it says names a secret.
#[track_caller]
fn refused_in_silence(db: &mut Db, call: &str, words: &str) {
    let error = db.fails(&format!("SELECT snowflake_{call}"), "42501", words);
    let said =
        format!("{} {:?} {:?} {}", error.message(), error.detail(), error.hint(), db.notices());
    assert!(!said.contains("vault") && !said.contains("secret"), "{said}");
}

#[test]
fn a_role_that_owns_nothing_is_refused_before_any_work() {
    let server = new_server("track_functions = all");
    let (mut admin, mut anon) = (server.connect(), server.connect_as("anon"));
    admin.run(SECRETS);
    let hidden = admin.int("SELECT 'vault.secrets'::regclass::oid");

    anon.run("BEGIN; SAVEPOINT start");
    for (call, words) in [
        ("adopt_all(dry_run => true)".to_string(), "you own none of them"),
        ("adopt_all('{}', also_widen => 'note')".into(), "you own none of them"),
        (format!("adopt_all('{{{hidden}}}', dry_run => true)"), "may not use its schema"),
        (format!("adopt({hidden}, 'nope', dry_run => true)"), "may not use its schema"),
        (format!("adopt_online({hidden})"), "may not use its schema"),
        (format!("abandon_adoption({hidden})"), "may not use its schema"),
        (format!("unadopt({hidden}, dry_run => true)"), "may not use its schema"),
        ("adopt('open', dry_run => true)".into(), "you do not own table public.open"),
        ("abandon_adoption('open', 'a')".into(), "you do not own table public.open"),
    ] {
        refused_in_silence(&mut anon, &call, words);
        anon.run("ROLLBACK TO start");
    }
    anon.expect(
        "SELECT count(*) > 0, count(*) FILTER (WHERE funcname ~ 'framework_tables|plan_adoption|_code')
         FROM pg_stat_xact_user_functions",
        "t|0",
    );
}

#[test]
fn an_owner_is_told_nothing_of_a_schema_that_it_may_not_use() {
    let server = new_server("");
    let (mut admin, mut app) = (server.connect(), server.connect_as("app"));
    admin.run(&format!(
        "{SECRETS}; CREATE TABLE notes (id serial PRIMARY KEY); ALTER TABLE notes OWNER TO app"
    ));
    let words = "something in a schema that you may not use";
    for call in [
        "adopt('notes')",
        "adopt_all()",
        "adopt_online('notes')",
        "adopt('notes', also_widen => '_id$')",
    ] {
        refused_in_silence(&mut app, call, words);
    }
    admin.run(
        "ALTER TABLE vault.secrets DROP note_id; CREATE VIEW vault.secret_view AS TABLE notes",
    );
    refused_in_silence(&mut app, "adopt_all()", words);

    admin.run("DROP VIEW vault.secret_view");
    app.run("SELECT snowflake_adopt_all()");
    let notices = app.notices();
    assert!(
        notices.contains("schemas that you may not use") && !notices.contains("vault"),
        "{notices}"
    );
    app.holds("true; INSERT INTO notes DEFAULT VALUES RETURNING id > 2 ^ 53");
}
