//! Which layout a column holds.

use std::collections::HashSet;

use pgrx::pg_sys::{self, AttrNumber, Oid};
use snowflake_id_core::layout::Layout;

use super::defaults::drawn_layout;
use crate::pg::catalog::{self, Row, TableColumn};

/// The layout of a column's IDs, unless the catalogs show none, or several.
pub fn column_layout(table: Oid, number: AttrNumber) -> Option<Layout> {
    match column_layouts(TableColumn { table, number }, |_| ())[..] {
        [layout] => Some(layout),
        _ => None,
    }
}

/// The layouts in the defaults of a column, and of every column that it takes its values from.
/// `consulted` hears of each table on which the answer depends.
pub fn column_layouts(column: TableColumn, mut consulted: impl FnMut(Oid)) -> Vec<Layout> {
    let (mut layouts, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![column]);
    while let Some(column) = pending.pop() {
        // Foreign keys can form a cycle.
        if !seen.insert(column) {
            continue;
        }
        consulted(column.table);
        layouts.extend(default_layout(column).filter(|layout| !layouts.contains(layout)));
        pending.extend(in_parents(column));
        pending.extend(referenced_keys(column));
        pending.extend(under_view(column));
    }
    layouts
}

/// The layout of a column's default. A column without a default of its own has its domain's.
fn default_layout(column: TableColumn) -> Option<Layout> {
    let own = catalog::DEFAULTS.rows(column.table, |row| {
        (row.smallint(c"adnum")? == column.number).then(|| drawn_layout(row.expression(c"adbin")?))
    });
    if let Some(layout) = own.first() {
        return *layout;
    }
    let domain = column.type_oid().filter(|oid| oid.to_u32() >= pg_sys::FirstNormalObjectId)?;
    catalog::TYPE.rows(domain, |row| drawn_layout(row.expression(c"typdefaultbin")?)).pop()
}

/// The same column in the tables that its own is a partition or a child of.
fn in_parents(column: TableColumn) -> Vec<TableColumn> {
    catalog::PARENTS
        .rows(column.table, |row| TableColumn::named(row.oid(c"inhparent")?, &column.name()?))
}

fn referenced_keys(column: TableColumn) -> Vec<TableColumn> {
    // A constraint with a parent only repeats that one for a partition, on either side.
    let is_foreign_key = |row: &Row| {
        row.letter(c"contype") == Some(b'f') && row.oid(c"conparentid") == Some(Oid::INVALID)
    };
    catalog::CONSTRAINTS.rows(column.table, |row| {
        let own = is_foreign_key(row).then(|| row.smallints(c"conkey"))??;
        let place = own.iter().position(|number| *number == column.number)?;
        let number = *row.smallints(c"confkey")?.get(place)?;
        Some(TableColumn { table: row.oid(c"confrelid")?, number })
    })
}

/// The column that a view, materialized or not, shows unchanged.
fn under_view(column: TableColumn) -> Option<TableColumn> {
    const ON_SELECT: u8 = b'1';
    let views = [pg_sys::RELKIND_VIEW, pg_sys::RELKIND_MATVIEW];
    if !views.contains(&catalog::relation_kind(column.table)) {
        return None;
    }
    let copied = |row: &Row| {
        (row.letter(c"ev_type")? == ON_SELECT).then(|| row.copied_column(column.number))?
    };
    catalog::RULES.rows(column.table, copied).pop()
}
