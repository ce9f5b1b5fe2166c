//! Runs the manual's recipes with the real clients, which `make test-clients` installs.

mod alembic;
mod decoding;
mod django;
mod drivers;
mod drizzle;
mod liquibase;
mod mikro_orm;
mod pglite;
mod plain;
mod polling;
mod prisma;
mod project;
mod rails;
mod typeorm;
mod wagtail;

/// A block of docs/guides/applications.md.
fn recipe(info: &str) -> String {
    harness::manual::example("docs/guides/applications.md", info)
}
