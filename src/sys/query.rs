//! A query while it is being planned, and the hook that shows its tables.
//!
//! The planner calls `get_relation_info_hook` for the tables in `FROM` after it has expanded views
//! and simplified conditions, and before it sorts the conditions by table, join and security level.
//! A condition that is replaced then is planned as if the user had written the replacement.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use pgrx::pg_sys::{self, Index, NodeTag, Oid, RTEKind, RelOptKind};
use pgrx::{is_a, pg_guard};

use super::compat;
use super::expression::{Column, Expression, Shape};
use super::list::{list_of, pointers};

/// One level of a query: a subquery that is planned by itself has its own.
pub struct Query(*mut pg_sys::PlannerInfo);

/// Conditions that are joined by `AND`, in the place where the planner keeps them.
pub struct Conditions<'a>(&'a Query, Place);

enum Place {
    /// A `WHERE`, an `ON` or a row security policy, as a list of expressions.
    Clause(*mut *mut pg_sys::List),
    /// What a `UNION ALL` is about to hand down to its branches, as a list of `RestrictInfo`.
    Restrictions(*mut *mut pg_sys::List),
}

/// A column of a table, and whether the query reads the table's partitions or children too.
pub struct Source {
    pub table: Oid,
    pub column: pg_sys::AttrNumber,
    pub with_descendants: bool,
}

/// Gets a relation of the query, and the conditions that can still be changed for it.
pub type TableHook = fn(&Query, Index, Vec<Conditions>);

static HOOKS: OnceLock<(TableHook, pg_sys::get_relation_info_hook_type)> = OnceLock::new();

/// The start of the last statement for which the hook was wanted.
static WANTED_FOR: AtomicI64 = AtomicI64::new(0);

/// Until the client's current statement ends, has `hook` called for each table in `FROM`, and for
/// each `UNION ALL` of tables. Every call must pass the same hook.
pub fn hook_tables_of_this_statement(hook: TableHook) {
    WANTED_FOR.store(statement_start(), Relaxed);
    HOOKS.get_or_init(|| {
        // SAFETY: writes a global of this backend.
        let previous = unsafe { (&raw mut pg_sys::get_relation_info_hook).replace(Some(on_table)) };
        (hook, previous)
    });
}

fn statement_start() -> pg_sys::TimestampTz {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::GetCurrentStatementStartTimestamp() }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_table(
    root: *mut pg_sys::PlannerInfo,
    table: Oid,
    with_descendants: bool,
    rel: *mut pg_sys::RelOptInfo,
) {
    let (hook, previous) = HOOKS.get().expect("the hook was installed");
    let query = Query(root);
    // SAFETY: the planner passes its state, and a relation that it is setting up. A member of an
    // append relation has an entry in `append_rel_array`, and its parent has been set up before.
    unsafe {
        match (*rel).reloptkind {
            _ if WANTED_FOR.load(Relaxed) != statement_start() => {}
            RelOptKind::RELOPT_BASEREL => hook(&query, (*rel).relid, query.clauses((*rel).relid)),
            RelOptKind::RELOPT_OTHER_MEMBER_REL => {
                let parent = (**(*root).append_rel_array.add((*rel).relid as usize)).parent_relid;
                let is_union = (*query.entry(parent)).rtekind == RTEKind::RTE_SUBQUERY;
                if is_union && query.first_table_in(parent) == Some((*rel).relid) {
                    let union = *(*root).simple_rel_array.add(parent as usize);
                    let place = Place::Restrictions(&raw mut (*union).baserestrictinfo);
                    hook(&query, parent, vec![Conditions(&query, place)]);
                }
            }
            _ => {}
        }
        if let Some(previous) = previous {
            pg_sys::ffi::pg_guard_ffi_boundary(|| previous(root, table, with_descendants, rel));
        }
    }
}

impl Query {
    /// The range table's entry for a relation.
    fn entry(&self, relation: Index) -> *mut pg_sys::RangeTblEntry {
        // SAFETY: the array has that many entries, of which the first is unused.
        unsafe {
            assert!((1..(*self.0).simple_rel_array_size as Index).contains(&relation));
            *(*self.0).simple_rte_array.add(relation as usize)
        }
    }

    /// Every `WHERE` and `ON`, and the row security policies of one table.
    fn clauses(&self, relation: Index) -> Vec<Conditions<'_>> {
        let mut places: Vec<*mut *mut pg_sys::List> = Vec::new();
        // SAFETY: each node is read as the type that its tag names. `CLUSTER` and `CREATE INDEX`
        // plan with no join tree, and `is_a` is false for null.
        unsafe {
            let mut pending: Vec<*mut pg_sys::Node> = vec![(*(*self.0).parse).jointree.cast()];
            while let Some(node) = pending.pop() {
                if is_a(node, NodeTag::T_FromExpr) {
                    let from = node.cast::<pg_sys::FromExpr>();
                    pending.extend(pointers((*from).fromlist));
                    places.push((&raw mut (*from).quals).cast());
                } else if is_a(node, NodeTag::T_JoinExpr) {
                    let join = node.cast::<pg_sys::JoinExpr>();
                    pending.extend([(*join).larg, (*join).rarg]);
                    places.push((&raw mut (*join).quals).cast());
                }
            }
            if let Some(policies) = (*self.entry(relation)).securityQuals.as_ref() {
                places
                    .extend((0..policies.length as usize).map(|i| policies.elements.add(i).cast()));
            }
            places.retain(|place| is_a((**place).cast(), NodeTag::T_List));
        }
        places.into_iter().map(|place| Conditions(self, Place::Clause(place))).collect()
    }

    /// The branches of a `UNION ALL`, in the order in which the planner sets them up.
    fn branches(&self, union: Index) -> impl Iterator<Item = &pg_sys::AppendRelInfo> {
        // SAFETY: the list holds such nodes.
        let all = unsafe { pointers::<pg_sys::AppendRelInfo>((*self.0).append_rel_list) };
        // SAFETY: they last as long as the query.
        all.into_iter()
            .map(|branch| unsafe { &*branch })
            .filter(move |branch| branch.parent_relid == union)
    }

    fn first_table_in(&self, union: Index) -> Option<Index> {
        // SAFETY: an entry is a valid node.
        let is_table =
            |branch: &Index| unsafe { (*self.entry(*branch)).rtekind } == RTEKind::RTE_RELATION;
        self.branches(union).map(|branch| branch.child_relid).find(is_table)
    }

    /// The table columns that a column reads: one, or for a `UNION ALL`, those of its branches.
    pub fn sources(&self, column: Column) -> Vec<Source> {
        // SAFETY: an entry is a valid node, and a branch has an expression for each column.
        unsafe {
            let entry = &*self.entry(column.relation);
            if entry.rtekind == RTEKind::RTE_RELATION {
                return vec![Source {
                    table: entry.relid,
                    column: column.number,
                    with_descendants: entry.inh,
                }];
            }
            self.branches(column.relation)
                .map(|branch| Expression::list(branch.translated_vars)[column.number as usize - 1])
                .flat_map(|output| match output.shape() {
                    Shape::Column(column) => self.sources(column),
                    _ => Vec::new(),
                })
                .collect()
        }
    }

    /// Whether an expression reads a column of any relation at this level of the query.
    pub fn reads_any_relation(&self, expression: Expression) -> bool {
        // SAFETY: the expression is this query's. The empty set is null.
        unsafe { !pg_sys::pull_varnos(self.0, expression.node()).is_null() }
    }

    pub fn reads_relation(&self, expression: Expression, relation: Index) -> bool {
        // SAFETY: the expression is this query's.
        unsafe {
            pg_sys::bms_is_member(relation as i32, pg_sys::pull_varnos(self.0, expression.node()))
        }
    }

    /// Whether the planner can work out an expression's value for its estimates.
    pub fn can_estimate(&self, expression: Expression) -> bool {
        // SAFETY: the expression is this query's, and is not changed.
        let value = unsafe {
            Expression::new(pg_sys::estimate_expression_value(self.0, expression.node()))
        };
        matches!(value.shape(), Shape::Constant)
    }

    /// Folds a new condition's constants and flattens it, as the planner has done with the others,
    /// and splits it at its `AND`s.
    pub fn simplify(&self, condition: Expression) -> Vec<Expression<'_>> {
        // SAFETY: these are the steps of the planner's `preprocess_expression`.
        unsafe {
            let folded = pg_sys::eval_const_expressions(self.0, condition.node());
            Expression::list(pg_sys::make_ands_implicit(pg_sys::canonicalize_qual(
                folded.cast(),
                false,
            )))
        }
    }

    /// Has a saved plan made again before another role runs it.
    pub fn depend_on_role(&self) {
        // SAFETY: every query has the planner's global state.
        unsafe { (*(*self.0).glob).dependsOnRole = true }
    }
}

impl<'a> Conditions<'a> {
    pub fn get(&self) -> Vec<Expression<'a>> {
        // SAFETY: the lists hold what `Place` says.
        unsafe {
            match self.1 {
                Place::Clause(place) => Expression::list(*place),
                Place::Restrictions(place) => {
                    let all = pointers::<pg_sys::RestrictInfo>(*place);
                    all.into_iter()
                        .map(|restriction| Expression::new((*restriction).clause.cast()))
                        .collect()
                }
            }
        }
    }

    /// Replaces them with conditions from `get` and from `Query::simplify`.
    pub fn set(&self, conditions: &[Expression]) {
        // SAFETY: the lists hold what `Place` says, before and after.
        unsafe {
            match self.1 {
                Place::Clause(place) => {
                    *place = list_of(conditions.iter().map(|condition| condition.node()))
                }
                Place::Restrictions(place) => {
                    // Policies belong to the branches. What a union has is the user's, and so
                    // takes the level that is evaluated last.
                    let root = self.0.0;
                    let old = pointers::<pg_sys::RestrictInfo>(*place);
                    *place = list_of(conditions.iter().map(|condition| {
                        let clause = condition.node().cast();
                        let kept = old.iter().copied().find(|old| (**old).clause == clause);
                        kept.unwrap_or_else(|| {
                            compat::restriction(root, clause, (*root).qual_security_level)
                        })
                    }));
                }
            }
        }
    }
}
