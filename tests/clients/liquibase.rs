//! Liquibase's `generate-changelog`, which learns from JDBC whether a column counts by itself.

use crate::drivers::java_project;

/// The npm package holds Liquibase's own jars, and PostgreSQL's driver.
pub const LIQUIBASE: &str = "java -cp node_modules/liquibase/dist/liquibase/internal/lib/* \
                         liquibase.integration.commandline.LiquibaseCommandLine";

#[test]
fn a_generated_changelog_keeps_an_adopted_keys_default() {
    let (app, url) = java_project();
    app.db().run(
        "CREATE TABLE adopted (id serial PRIMARY KEY);
         SELECT snowflake_adopt('adopted');
         CREATE TABLE mistaken (id bigint PRIMARY KEY DEFAULT snowflake_nextval())",
    );
    let options =
        format!("--url={url} --changelog-file=log.postgresql.sql --diff-types=tables,columns");
    app.run(&format!("{LIQUIBASE} generate-changelog {options}"));
    let changelog = app.read("log.postgresql.sql");
    let says = |table: &str, words: &str| {
        let definition = changelog.lines().find(|line| line.contains(table));
        assert!(definition.is_some_and(|line| line.contains(words)), "{changelog}");
    };
    says("adopted", "DEFAULT snowflake_id()");
    // What the page warns of.
    says("mistaken", "AS IDENTITY");
}
