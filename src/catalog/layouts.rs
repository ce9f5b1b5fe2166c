//! Which layout a column holds, and which layouts a database has.

use std::collections::HashSet;

use pgrx::pg_sys::{self, Oid};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;

use super::defaults::{GeneratorCall, drawn_layout, with_default};
use super::memo::Memo;
use crate::own;
use crate::pg::catalog::{self, Row, TableColumn};
use crate::pg::expression::Expression;
use crate::pg::function::Function;

/// The layouts other than the default one that the defaults of this database's columns and domains
/// draw in. `None` stands for one that is not a constant.
pub fn other_layouts() -> Vec<Option<Layout>> {
    static MEMO: Memo<(), Vec<Option<Layout>>> = Memo::new();
    MEMO.get((), || {
        // Thousands of partitions share one expression, which is then parsed once.
        let mut seen = HashSet::new();
        let mut layouts_in = |row: &Row, column| {
            seen.insert(row.tree_text(column)?.to_owned())
                .then(|| row.expression(column).map(drawn_in))?
        };
        let users = generators_with_layout().into_iter().flat_map(catalog::users_of);
        let layouts = users.flat_map(|(class, oid)| match class {
            pg_sys::AttrDefaultRelationId => catalog::DEFAULT.rows(oid, |it| {
                let is_hidden = catalog::is_temporary_of_another_session(it.oid(c"adrelid")?);
                (!is_hidden).then(|| layouts_in(it, c"adbin"))?
            }),
            pg_sys::TypeRelationId => {
                catalog::TYPE.rows(oid, |it| layouts_in(it, c"typdefaultbin"))
            }
            _ => Vec::new(),
        });
        layouts.flatten().filter(|layout| *layout != Some(TWITTER)).collect()
    })
}

/// The catalogs tie each of them to their support function.
fn generators_with_layout() -> Vec<Function> {
    let support = own::function(c"copy_support", &[pg_sys::INTERNALOID]);
    let users = support.into_iter().flat_map(catalog::users_of);
    let functions = users.filter(|(class, _)| *class == pg_sys::ProcedureRelationId);
    functions.map(|(_, oid)| Function::from(oid)).filter(|it| it.argument_count() > 0).collect()
}

/// A call with a text that is no layout draws nothing.
fn drawn_in(default: Expression) -> Vec<Option<Layout>> {
    let calls = default.all_nodes().filter_map(GeneratorCall::parse);
    calls.filter_map(|call| call.layout.transpose().ok()).collect()
}

/// The layouts that a query may find in a column, with or without the table's descendants.
pub fn layouts_shown_by(column: TableColumn, with_descendants: bool) -> Vec<Layout> {
    static MEMO: Memo<(TableColumn, bool), Vec<Layout>> = Memo::new();
    MEMO.get((column, with_descendants), || {
        let mut layouts = column_layouts(column);
        if with_descendants {
            let below = catalog::descendants(column.table).into_iter();
            let below = below.filter_map(|table| default_layout(column.namesake_in(table)?));
            // A child's default says nothing of the rows of the others.
            layouts.extend(below.filter(|layout| *layout != TWITTER).take(1));
        }
        layouts
    })
}

/// The layouts in the defaults of a column, and of every column that it takes its values from. It
/// locks no table.
pub fn column_layouts(column: TableColumn) -> Vec<Layout> {
    let (mut layouts, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![column]);
    while let Some(column) = pending.pop() {
        // Foreign keys can form a cycle.
        if !seen.insert(column) {
            continue;
        }
        layouts.extend(default_layout(column).filter(|layout| !layouts.contains(layout)));
        pending.extend(in_parents(column));
        pending.extend(referenced_keys(column));
        pending.extend(under_view(column));
    }
    layouts
}

/// The layout of a column's default. A column without a default of its own has its domain's.
fn default_layout(column: TableColumn) -> Option<Layout> {
    if let Some(layout) = with_default(column, drawn_layout) {
        return layout;
    }
    let domain = column.type_oid().filter(|oid| oid.to_u32() >= pg_sys::FirstNormalObjectId)?;
    catalog::TYPE.rows(domain, |row| drawn_layout(row.expression(c"typdefaultbin")?)).pop()
}

/// The same column in the tables that its own is a partition or a child of.
fn in_parents(column: TableColumn) -> Vec<TableColumn> {
    catalog::PARENTS.rows(column.table, |row| column.namesake_in(row.oid(c"inhparent")?))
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
