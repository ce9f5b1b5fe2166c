//! A query as the parser and the rewriter leave it, with its views expanded.
//!
//! The planner changes such a tree in place, but keeps it well formed. It empties what it has moved
//! elsewhere: a subquery that it has pulled up, and the column lists of joins. Every link is therefore
//! checked for null, every number for its range, and every node for its tag.

use std::ffi::CStr;
use std::marker::PhantomData;

use pgrx::memcx::MemCx;
use pgrx::pg_sys::{self, AttrNumber, CmdType, Index, NodeTag, Oid, RTEKind};
use pgrx::{PgBox, is_a};

use super::catalog::TableColumn;
use super::expression::Expression;
use super::list::{list_of, nth, pointers};

#[derive(Clone, Copy)]
pub struct QueryTree<'a>(*mut pg_sys::Query, PhantomData<&'a pg_sys::Query>);

/// Where the values of a relation's column come from.
pub enum Input<'a> {
    /// A table, and whether the query reads its partitions or children too.
    Table { column: TableColumn, with_descendants: bool },
    /// The same column of a subquery.
    Subquery(QueryTree<'a>),
    /// Any one of these expressions.
    Expressions(Vec<Expression<'a>>),
    /// A field of the rows that a function returns.
    Field(Expression<'a>, AttrNumber),
    /// The `WITH` query of this name, which belongs to the query that many levels up.
    With { name: &'a CStr, levels_up: Index },
}

impl<'a> QueryTree<'a> {
    /// # Safety
    /// `node` is null, or a node that lives for `'a`.
    pub unsafe fn new(node: *mut pg_sys::Node) -> Option<Self> {
        // SAFETY: as the caller promises.
        unsafe { is_a(node, NodeTag::T_Query) }.then_some(Self(node.cast(), PhantomData))
    }

    /// A query on one table that holds nothing but an expression of that table's, such as a constraint.
    /// The table is there twice, for the `OLD` and the `NEW` of a trigger's condition.
    pub fn around(expression: Expression<'a>, table: Oid, memory: &'a MemCx<'_>) -> Self {
        // SAFETY: zeroed fields are empty clauses. The nodes are made in memory that lasts for `'a`.
        unsafe {
            memory.exec_in(|| {
                let mut entry =
                    PgBox::<pg_sys::RangeTblEntry>::alloc_node(NodeTag::T_RangeTblEntry);
                (entry.rtekind, entry.relid) = (RTEKind::RTE_RELATION, table);
                let mut query = PgBox::<pg_sys::Query>::alloc_node(NodeTag::T_Query);
                (query.rtable, query.havingQual) =
                    (list_of([entry.into_pg(); 2]), expression.node());
                Self(query.into_pg(), PhantomData)
            })
        }
    }

    fn fields(self) -> &'a pg_sys::Query {
        // SAFETY: `new` has checked the tag.
        unsafe { &*self.0 }
    }

    /// The query as a node, whose children are all its clauses and subqueries.
    pub fn as_expression(self) -> Expression<'a> {
        // SAFETY: the node lives for `'a`.
        unsafe { Expression::new(self.0.cast()) }
    }

    pub fn entry(self, relation: Index) -> Option<&'a pg_sys::RangeTblEntry> {
        // SAFETY: the range table holds such nodes.
        unsafe { nth::<pg_sys::RangeTblEntry>(self.fields().rtable, relation as usize)?.as_ref() }
    }

    fn relation_count(self) -> usize {
        // SAFETY: it is a list, or null for an empty one.
        unsafe { self.fields().rtable.as_ref() }.map_or(0, |list| list.length as usize)
    }

    /// What a column of one of the query's relations reads.
    pub fn input(self, relation: Index, number: AttrNumber) -> Option<Input<'a>> {
        let (entry, place) = (self.entry(relation)?, usize::try_from(number).ok()?);
        // SAFETY: each field is read only for the kind of entry that has it.
        unsafe {
            let item = |list: *mut pg_sys::List| nth(list, place).map(|node| Expression::new(node));
            Some(match entry.rtekind {
                RTEKind::RTE_RELATION | RTEKind::RTE_NAMEDTUPLESTORE => Input::Table {
                    column: TableColumn { table: entry.relid, number },
                    with_descendants: entry.inh,
                },
                RTEKind::RTE_SUBQUERY => Input::Subquery(Self::new(entry.subquery.cast())?),
                RTEKind::RTE_CTE => Input::With {
                    name: CStr::from_ptr(entry.ctename.as_ref()?),
                    levels_up: entry.ctelevelsup,
                },
                RTEKind::RTE_JOIN => Input::Expressions(vec![item(entry.joinaliasvars)?]),
                #[cfg(any(feature = "pg18", feature = "pg19"))]
                RTEKind::RTE_GROUP => Input::Expressions(vec![item(entry.groupexprs)?]),
                RTEKind::RTE_VALUES => {
                    let rows = pointers::<pg_sys::List>(entry.values_lists);
                    Input::Expressions(rows.into_iter().filter_map(item).collect())
                }
                RTEKind::RTE_FUNCTION => {
                    // The columns of ROWS FROM (f(), g()) are those of f, and then those of g.
                    let mut field = i32::from(number);
                    let all = pointers::<pg_sys::RangeTblFunction>(entry.functions);
                    let function = all.into_iter().find(|function| {
                        let is_later = field > (**function).funccolcount;
                        field -= if is_later { (**function).funccolcount } else { 0 };
                        !is_later
                    })?;
                    Input::Field(Expression::non_null((*function).funcexpr)?, field as AttrNumber)
                }
                _ => return None,
            })
        }
    }

    /// One of the query's own `WITH` queries.
    pub fn with_query(self, name: &CStr) -> Option<Self> {
        // SAFETY: the list holds such nodes, each with a name.
        unsafe {
            let all = pointers::<pg_sys::CommonTableExpr>(self.fields().cteList);
            let found = all.into_iter().find(|with| CStr::from_ptr((**with).ctename) == name)?;
            Self::new((*found).ctequery)
        }
    }

    /// The queries that a `UNION`, an `INTERSECT` or an `EXCEPT` combines. Other queries have none.
    pub fn branches(self) -> Vec<Self> {
        if self.fields().setOperations.is_null() {
            return Vec::new();
        }
        let entries = (1..=self.relation_count() as Index).filter_map(|index| self.entry(index));
        // SAFETY: the field is a query or null in every kind of entry.
        entries.filter_map(|entry| unsafe { Self::new(entry.subquery.cast()) }).collect()
    }

    /// The values that it hands to its caller.
    pub fn results(self) -> Vec<Expression<'a>> {
        // SAFETY: the list holds target entries.
        unsafe { Expression::list(self.result_list()) }
    }

    /// The values that an `INSERT` or an `UPDATE` stores.
    pub fn stored_values(self) -> Vec<Expression<'a>> {
        if self.fields().resultRelation == 0 {
            return Vec::new();
        }
        // SAFETY: the list holds target entries.
        unsafe { Expression::list(self.fields().targetList) }
    }

    /// The column that one of its values is for, also in `ON CONFLICT` or in an action of `MERGE`.
    pub fn column_set_by(self, value: Expression<'a>) -> Option<TableColumn> {
        let table = self.entry(self.fields().resultRelation as Index)?.relid;
        // SAFETY: the struct has this tag, and its name is a C string or null.
        let (number, name) = unsafe {
            let entry: &pg_sys::TargetEntry = value.as_node(NodeTag::T_TargetEntry)?;
            (entry.resno, CStr::from_ptr(entry.resname.as_ref()?))
        };
        // The planner numbers the values of an `UPDATE` anew, so there the name must agree.
        let column = TableColumn { table, number };
        let is_inserted = self.stored_values().iter().any(|it| it.address() == value.address())
            && self.fields().commandType == CmdType::CMD_INSERT;
        (is_inserted || column.name()?.as_c_str() == name).then_some(column)
    }

    /// The addresses of its own `WITH` queries that will not run. One that the planner has copied to
    /// where it is used stays in the list.
    pub fn unused_with_queries(self) -> Vec<usize> {
        // SAFETY: the list holds such nodes. Each has a name and a query, as has an entry for one.
        unsafe {
            let mut unused = pointers::<pg_sys::CommonTableExpr>(self.fields().cteList);
            unused.retain(|with| {
                Self::new((**with).ctequery).is_some_and(|it| it.fields().resultRelation == 0)
            });
            if !unused.is_empty() {
                let queries = self.as_expression().all_nodes().filter_map(Expression::as_query);
                let entries =
                    queries.flat_map(|it| pointers::<pg_sys::RangeTblEntry>(it.fields().rtable));
                for entry in entries.filter(|entry| (**entry).rtekind == RTEKind::RTE_CTE) {
                    let used = CStr::from_ptr((*entry).ctename);
                    unused.retain(|with| CStr::from_ptr((**with).ctename) != used);
                }
            }
            unused.into_iter().map(|with| with.addr()).collect()
        }
    }

    fn result_list(self) -> *mut pg_sys::List {
        let query = self.fields();
        if query.commandType == CmdType::CMD_SELECT {
            query.targetList
        } else {
            query.returningList
        }
    }

    /// The expression of one of the columns that it returns.
    pub fn output(self, number: AttrNumber) -> Option<Expression<'a>> {
        let list = self.result_list();
        // SAFETY: the list holds target entries.
        unsafe {
            Expression::non_null(pg_sys::get_tle_by_resno(list, number).as_ref()?.expr.cast())
        }
    }
}
