//! A query while it is being planned.
//!
//! The tables of a `UNION ALL` are set up late, when joins may have been removed, and with them their
//! entries in the planner's arrays. So relations are looked up in the query's own range table, which
//! only grows. The arrays are read for one thing: the union that a table is just being added to.

use pgrx::is_a;
use pgrx::memcx::MemCx;
use pgrx::pg_sys::{self, Index, NodeTag, Oid, RTEKind};

use super::compat;
use super::expression::{Builder, Expression, Shape};
use super::list::{items, list_of, pointers};
use super::query_tree::QueryTree;

/// One level of a query: a subquery that is planned by itself has its own. It exists only during a
/// call from the planner, which lasts for `'a`.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    root: *mut pg_sys::PlannerInfo,
    memory: &'a MemCx<'a>,
}

/// Conditions that are joined by `AND`, in the place where the planner keeps them.
pub struct Conditions<'a>(Query<'a>, Place);

enum Place {
    /// A `WHERE`, an `ON` or a row security policy, as a list of expressions.
    Clause(*mut *mut pg_sys::List),
    /// What a `UNION ALL` is about to hand down to its branches, as a list of `RestrictInfo`.
    Restrictions(*mut *mut pg_sys::List),
}

impl<'a> Query<'a> {
    /// `None` for an expression that is simplified by itself. It has no state, or one with no query.
    ///
    /// # Safety
    /// `root` is null, or what the planner has passed to a call that lasts for `'a`.
    pub unsafe fn new(root: *mut pg_sys::PlannerInfo, memory: &'a MemCx<'a>) -> Option<Self> {
        // SAFETY: as the caller promises.
        let state = unsafe { root.as_ref() }?;
        (!state.parse.is_null() && !state.glob.is_null()).then_some(Self { root, memory })
    }

    pub fn tree(self) -> QueryTree<'a> {
        // SAFETY: `new` has seen that there is one.
        unsafe { QueryTree::new((*self.root).parse.cast()) }.expect("the planner's tree is a query")
    }

    /// This level, and then those that it is a subquery of.
    pub fn levels(self) -> impl Iterator<Item = Self> {
        // SAFETY: a subquery is planned during the planning of its parent.
        std::iter::successors(Some(self), |level| unsafe {
            Self::new((*level.root).parent_root, level.memory)
        })
    }

    pub fn builder(self) -> Builder<'a> {
        Builder(self.memory)
    }

    /// The outermost level.
    pub fn statement(self) -> Self {
        self.levels().last().unwrap_or(self)
    }

    /// Whether the planner has simplified this level's own expressions. Any that it simplifies from
    /// then on come from the catalogs, as a table's constraints do.
    pub fn is_simplified(self) -> bool {
        // SAFETY: `new` has seen the state.
        unsafe { !(*self.root).simple_rel_array.is_null() }
    }

    /// Every `WHERE` and `ON`, and the row security policies of one table.
    pub(super) fn clauses(self, relation: Index) -> Vec<Conditions<'a>> {
        let mut places: Vec<*mut *mut pg_sys::List> = Vec::new();
        // SAFETY: each node is read as the type that its tag names. `CLUSTER` and `CREATE INDEX`
        // plan with no join tree, and `is_a` is false for null.
        unsafe {
            let mut pending: Vec<*mut pg_sys::Node> = vec![(*(*self.root).parse).jointree.cast()];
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
            if let Some(list) = self.tree().entry(relation).and_then(|it| it.securityQuals.as_ref())
            {
                places.extend((0..list.length as usize).map(|i| list.elements.add(i).cast()));
            }
            // By now each is a list, or null if it is always true.
            places.retain(|place| is_a((**place).cast(), NodeTag::T_List));
        }
        places.into_iter().map(|place| Conditions(self, Place::Clause(place))).collect()
    }

    /// The `UNION ALL` that a table is a branch of, and the conditions that it will hand down.
    pub(super) fn union_above(self, table: Index) -> Option<(Index, Conditions<'a>)> {
        // SAFETY: both arrays have that size if they exist, and each entry is null or valid.
        unsafe {
            let root = &*self.root;
            let slot = |index: Index| {
                (index < root.simple_rel_array_size as Index).then_some(index as usize)
            };
            if root.append_rel_array.is_null() || root.simple_rel_array.is_null() {
                return None;
            }
            let parent = (*root.append_rel_array.add(slot(table)?)).as_ref()?.parent_relid;
            let union = *root.simple_rel_array.add(slot(parent)?);
            let is_union = self.tree().entry(parent)?.rtekind == RTEKind::RTE_SUBQUERY;
            (is_union && !union.is_null()).then(|| {
                (parent, Conditions(self, Place::Restrictions(&raw mut (*union).baserestrictinfo)))
            })
        }
    }

    /// Whether an expression reads a column of any relation at this level of the query.
    pub fn reads_any_relation(self, expression: Expression<'a>) -> bool {
        // SAFETY: the expression is this query's. The empty set is null.
        unsafe { !pg_sys::pull_varnos(self.root, expression.node()).is_null() }
    }

    pub fn reads_relation(self, expression: Expression<'a>, relation: Index) -> bool {
        // SAFETY: the expression is this query's.
        unsafe {
            pg_sys::bms_is_member(
                relation as i32,
                pg_sys::pull_varnos(self.root, expression.node()),
            )
        }
    }

    /// Whether one of the planner's parameters is the result of a subquery that runs when it is needed.
    pub fn is_subquery_result(self, parameter: i32) -> bool {
        // SAFETY: the one list holds subplans, and the other integers.
        unsafe {
            let plans =
                self.levels().flat_map(|it| pointers::<pg_sys::SubPlan>((*it.root).init_plans));
            plans.flat_map(|plan| items::<i32>((*plan).setParam)).any(|set| set == parameter)
        }
    }

    /// Whether the planner can work out an expression's value for its estimates.
    pub fn can_estimate(self, expression: Expression<'a>) -> bool {
        // SAFETY: the expression is this query's, and is not changed.
        let value = unsafe {
            Expression::new(pg_sys::estimate_expression_value(self.root, expression.node()))
        };
        matches!(value.shape(), Shape::Constant)
    }

    /// Folds a new condition's constants and flattens it, as the planner has done with the others,
    /// and splits it at its `AND`s.
    pub fn simplify(self, condition: Expression<'a>) -> Vec<Expression<'a>> {
        // SAFETY: these are the steps of the planner's `preprocess_expression`.
        unsafe {
            self.memory.exec_in(|| {
                let folded = pg_sys::eval_const_expressions(self.root, condition.node());
                let flat = pg_sys::canonicalize_qual(folded.cast(), false);
                Expression::list(pg_sys::make_ands_implicit(flat))
            })
        }
    }

    /// Has a saved plan made again before another role runs it.
    pub fn depend_on_role(self) {
        // SAFETY: `new` has seen the planner's global state.
        unsafe { (*(*self.root).glob).dependsOnRole = true }
    }

    /// Has a saved plan made again after an invalidation of this relation.
    pub fn depend_on_relation(self, table: Oid) {
        // SAFETY: as above, and the list holds OIDs.
        unsafe {
            let global = (*self.root).glob;
            (*global).relationOids = pg_sys::list_append_unique_oid((*global).relationOids, table);
        }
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
                    all.into_iter().map(|it| Expression::new((*it).clause.cast())).collect()
                }
            }
        }
    }

    /// Replaces them with conditions from `get` and from `Query::simplify`.
    pub fn set(&self, conditions: &[Expression<'a>]) {
        let is_single = |it: &Expression| {
            it.result_type() == pg_sys::BOOLOID && !matches!(it.shape(), Shape::And(_))
        };
        assert!(conditions.iter().all(is_single));
        let nodes = conditions.iter().map(|condition| condition.node());
        // SAFETY: the lists hold what `Place` says, before and after.
        unsafe {
            match self.1 {
                Place::Clause(place) => *place = list_of(nodes),
                Place::Restrictions(place) => {
                    // Policies belong to the branches. What a union has is the user's, and so
                    // takes the level that is evaluated last.
                    let (root, old) = (self.0.root, pointers::<pg_sys::RestrictInfo>(*place));
                    *place = list_of(nodes.map(|node| {
                        let kept = old.iter().copied().find(|old| (**old).clause == node.cast());
                        kept.unwrap_or_else(|| {
                            compat::restriction(root, node.cast(), (*root).qual_security_level)
                        })
                    }));
                }
            }
        }
    }
}
