//! Whether the library and the database's objects are of one version.

use std::cmp::Ordering;

use pgrx::Spi;

use crate::errors::Finding;

pub fn finding() -> Option<Finding> {
    let query = "SELECT extversion FROM pg_catalog.pg_extension \
                 WHERE extname OPERATOR(pg_catalog.=) 'snowflake_id'";
    let installed: String =
        Spi::connect(|client| client.select(query, None, &[])?.first().get_one()).ok()??;
    let library = env!("CARGO_PKG_VERSION");
    let numbers = |version: &str| -> Vec<u32> { version.split('.').flat_map(str::parse).collect() };
    let (code, hint) = match numbers(library).cmp(&numbers(&installed)) {
        Ordering::Equal => return None,
        Ordering::Greater => ("library_newer", "Run ALTER EXTENSION snowflake_id UPDATE in it."),
        Ordering::Less => (
            "library_older",
            "Install that version's package and reconnect. If the library is preloaded, restart.",
        ),
    };
    let problem =
        format!("the library is version {library}, and this database has version {installed}");
    Some(Finding::warning(code, problem, hint))
}
