//! Where an expression's value comes from, and what it compares.

use std::ffi::CStr;

use pgrx::pg_sys::{self, AttrNumber, Index, NodeTag, Oid, ParamKind, SubLinkType};

use super::node::Expression;
use crate::pg::catalog::TableColumn;
use crate::pg::function::Function;
use crate::pg::list::pointers;
use crate::pg::query_tree::QueryTree;

/// How the top node of an expression gets its value.
pub enum Flow<'a> {
    /// A column of a relation of the query that many levels up. Number 0 is the whole row.
    Variable {
        levels_up: Index,
        relation: Index,
        number: AttrNumber,
    },
    Parameter(Parameter),
    /// The first column of a subquery, or an array of it.
    Subquery(QueryTree<'a>),
    /// A field of a row.
    Field(Expression<'a>, AttrNumber),
    /// One of these, converted or not, or an array of them, or an element of one. A target entry and
    /// a function in `FROM` count too.
    OneOf(Vec<Expression<'a>>),
    /// An aggregate or a window function, and its first argument.
    Summary(Function, Expression<'a>),
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    /// `$n`, of a statement or of an SQL function.
    Argument(i32),
    /// That column of the subquery in `x IN (SELECT ...)` or the like.
    SubqueryColumn(i32),
    /// The planner's own: the result of a subquery, or a column of an outer query's row.
    Internal(i32),
}

impl<'a> Expression<'a> {
    pub fn flow(self) -> Flow<'a> {
        if let Some(operand) = self.cast_operand() {
            return Flow::OneOf(vec![operand]);
        }
        // SAFETY: the node is read as the type that its tag names.
        unsafe { self.flow_by_tag() }.unwrap_or(Flow::Other)
    }

    unsafe fn flow_by_tag(self) -> Option<Flow<'a>> {
        // SAFETY: each arm reads the struct of its tag, and a child that may be null is checked.
        unsafe {
            let one = |node: *mut pg_sys::Expr| Self::non_null(node.cast());
            Some(match (*self.0).type_ {
                NodeTag::T_Var => {
                    let var = &*self.0.cast::<pg_sys::Var>();
                    let (levels_up, number) = (var.varlevelsup, var.varattno);
                    Flow::Variable { levels_up, relation: var.varno as Index, number }
                }
                NodeTag::T_Param => {
                    let param = &*self.0.cast::<pg_sys::Param>();
                    Flow::Parameter(match param.paramkind {
                        ParamKind::PARAM_EXTERN => Parameter::Argument(param.paramid),
                        ParamKind::PARAM_SUBLINK => Parameter::SubqueryColumn(param.paramid),
                        _ => Parameter::Internal(param.paramid),
                    })
                }
                NodeTag::T_SubLink => {
                    let link = &*self.0.cast::<pg_sys::SubLink>();
                    let values = [SubLinkType::EXPR_SUBLINK, SubLinkType::ARRAY_SUBLINK];
                    let query = QueryTree::new(link.subselect);
                    Flow::Subquery(query.filter(|_| values.contains(&link.subLinkType))?)
                }
                NodeTag::T_FieldSelect => {
                    let select = &*self.0.cast::<pg_sys::FieldSelect>();
                    Flow::Field(one(select.arg)?, select.fieldnum)
                }
                NodeTag::T_CaseExpr => {
                    let case = &*self.0.cast::<pg_sys::CaseExpr>();
                    let whens = pointers::<pg_sys::CaseWhen>(case.args);
                    let results = whens.into_iter().map(|when| (*when).result);
                    Flow::OneOf(results.chain([case.defresult]).filter_map(one).collect())
                }
                NodeTag::T_CoalesceExpr
                | NodeTag::T_MinMaxExpr
                | NodeTag::T_ArrayExpr
                | NodeTag::T_TargetEntry
                | NodeTag::T_RangeTblFunction
                | NodeTag::T_PlaceHolderVar => Flow::OneOf(self.children()),
                NodeTag::T_NullIfExpr => Flow::OneOf(vec![*self.children().first()?]),
                NodeTag::T_SubscriptingRef => {
                    Flow::OneOf(vec![one((*self.0.cast::<pg_sys::SubscriptingRef>()).refexpr)?])
                }
                NodeTag::T_Aggref => {
                    let call = &*self.0.cast::<pg_sys::Aggref>();
                    let first = *pointers::<pg_sys::TargetEntry>(call.args).first()?;
                    Flow::Summary(Function(call.aggfnoid), one((*first).expr)?)
                }
                NodeTag::T_WindowFunc => {
                    let call = &*self.0.cast::<pg_sys::WindowFunc>();
                    Flow::Summary(Function(call.winfnoid), *Self::list(call.args).first()?)
                }
                _ => return None,
            })
        }
    }

    /// The pairs of values that its top node compares, or joins with another operator.
    pub fn operand_pairs(self) -> Vec<(Self, Self)> {
        // SAFETY: each arm reads the struct of its tag. The first three share one.
        unsafe {
            let pair = |list| match Self::list(list)[..] {
                [left, right] => vec![(left, right)],
                _ => Vec::new(),
            };
            match (*self.0).type_ {
                NodeTag::T_OpExpr | NodeTag::T_DistinctExpr | NodeTag::T_NullIfExpr => {
                    pair((*self.0.cast::<pg_sys::OpExpr>()).args)
                }
                NodeTag::T_ScalarArrayOpExpr => {
                    pair((*self.0.cast::<pg_sys::ScalarArrayOpExpr>()).args)
                }
                NodeTag::T_RowCompareExpr => {
                    let rows = &*self.0.cast::<pg_sys::RowCompareExpr>();
                    Self::list(rows.largs).into_iter().zip(Self::list(rows.rargs)).collect()
                }
                _ => Vec::new(),
            }
        }
    }

    /// For `x IN (SELECT ...)` and the like, the comparison and the subquery.
    pub fn subquery_test(self) -> Option<(Self, QueryTree<'a>)> {
        // SAFETY: the struct has this tag.
        unsafe {
            let link: &pg_sys::SubLink = self.as_node(NodeTag::T_SubLink)?;
            Some((Self::non_null(link.testexpr)?, QueryTree::new(link.subselect)?))
        }
    }

    pub fn as_query(self) -> Option<QueryTree<'a>> {
        // SAFETY: the node lives for `'a`.
        unsafe { QueryTree::new(self.0) }
    }

    /// If its type is that of a table's rows, the column that a field of it is.
    pub fn field_as_column(self, number: AttrNumber) -> Option<TableColumn> {
        // SAFETY: looks up the catalogs.
        let table = unsafe { pg_sys::get_typ_typrelid(self.result_type()) };
        (table != Oid::INVALID).then_some(TableColumn { table, number })
    }

    /// The operands, if this is PostgreSQL's own `+` or `-`.
    pub fn summands(self) -> Option<Vec<Self>> {
        // SAFETY: the struct has this tag, and a built-in operator has a name.
        unsafe {
            let node: &pg_sys::OpExpr = self.as_node(NodeTag::T_OpExpr)?;
            let adds = node.opno.to_u32() < pg_sys::FirstNormalObjectId
                && [c"+", c"-"].contains(&CStr::from_ptr(pg_sys::get_opname(node.opno).as_ref()?));
            adds.then(|| Self::list(node.args))
        }
    }
}
