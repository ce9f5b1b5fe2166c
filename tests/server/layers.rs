//! The sources are in layers, and each uses only those below it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use harness::manual::{files_under, root};
use harness::*;

/// The layers of `sql/`, from the lowest, by their folders.
const SQL_LAYERS: [&str; 10] = [
    "core",
    "catalog",
    "partition",
    "poll",
    "import",
    "adopt/plan",
    "adopt/citus",
    "adopt/offline",
    "adopt/online",
    "health",
];

fn without_comments(path: &Path, marker: &str) -> String {
    let text = fs::read_to_string(path).unwrap();
    text.lines()
        .filter(|line| !line.trim_start().starts_with(marker))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The names that follow each `prefix` in a text.
fn names_after<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(prefix)
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next())
}

/// It goes by the text, so as to see the helpers that generated statements call too.
#[test]
fn no_sql_names_a_helper_of_a_higher_layer() {
    let mut sources = Vec::new();
    for (level, folder) in SQL_LAYERS.iter().enumerate() {
        for file in files_under(&root().join("sql").join(folder), "sql") {
            sources.push((level, without_comments(&file, "--"), file));
        }
    }
    let mut levels = BTreeMap::new();
    for (level, text, _) in &sources {
        for kind in ["FUNCTION snowflake_id.", "PROCEDURE snowflake_id.", "TYPE snowflake_id."] {
            for name in names_after(text, &format!("CREATE {kind}")) {
                levels.entry(name.to_string()).or_insert(*level);
            }
        }
    }
    assert!(levels.len() > 50);
    let mut upward = BTreeSet::new();
    for (level, text, file) in &sources {
        let higher = |name: &&str| levels.get(*name).is_some_and(|other| other > level);
        upward.extend(names_after(text, "snowflake_id.").filter(higher).map(|name| (file, name)));
    }
    assert_eq!(upward, BTreeSet::new());
}

/// CREATE EXTENSION turns the check off, so an event trigger turns it on again for each statement.
#[test]
fn the_install_script_loads_with_function_bodies_checked() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "DROP EXTENSION snowflake_id;
         CREATE SEQUENCE checked;
         CREATE FUNCTION check_bodies() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             PERFORM set_config('check_function_bodies', 'on', true);
         END $$;
         CREATE FUNCTION count_checked() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             ASSERT current_setting('check_function_bodies')::boolean;
             PERFORM nextval('public.checked');
         END $$;
         CREATE EVENT TRIGGER before ON ddl_command_start EXECUTE FUNCTION check_bodies();
         CREATE EVENT TRIGGER after ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION')
             EXECUTE FUNCTION count_checked()",
    );
    db.run("CREATE EXTENSION snowflake_id");
    db.holds("currval('checked') > 100");
}
