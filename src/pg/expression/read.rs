//! Reading an expression. Nothing here evaluates any part of it.

use std::ffi::c_void;

use pgrx::pg_sys::{self, BoolExprType, CoercionForm, NodeTag, Oid};
use pgrx::{FromDatum, is_a};

use super::node::Expression;
use crate::pg::function::Function;
use crate::pg::list::pointers;

/// A column of a relation, which is named by its place in the query's range table.
#[derive(Clone, Copy)]
pub struct Column {
    pub relation: pg_sys::Index,
    pub number: pg_sys::AttrNumber,
}

/// The top node of an expression.
pub enum Shape<'a> {
    And(Vec<Expression<'a>>),
    Or(Vec<Expression<'a>>),
    Operator(Oid, Vec<Expression<'a>>),
    Call(Function, Vec<Expression<'a>>),
    Column(Column),
    Constant,
    Other,
}

impl<'a> Expression<'a> {
    /// # Safety
    /// `T` is the struct of nodes that have `tag`.
    pub unsafe fn as_node<T>(self, tag: NodeTag) -> Option<&'a T> {
        // SAFETY: the tag is checked.
        unsafe { is_a(self.0, tag).then(|| &*self.0.cast::<T>()) }
    }

    pub fn result_type(self) -> Oid {
        // SAFETY: the node is an expression.
        unsafe { pg_sys::exprType(self.0) }
    }

    pub fn types(expressions: &[Expression]) -> Vec<Oid> {
        expressions.iter().map(|expression| expression.result_type()).collect()
    }

    /// Whether it is an expression of one of these types, or of a domain over one.
    pub fn has_base_type(self, types: &[Oid]) -> bool {
        // These are the children of an expression that have no type.
        let untyped = [NodeTag::T_TargetEntry, NodeTag::T_Query];
        // SAFETY: it is a valid node, and its type is in the catalogs.
        unsafe {
            !untyped.contains(&(*self.0).type_)
                && types.contains(&pg_sys::getBaseType(self.result_type()))
        }
    }

    pub fn checks_a_domain(self) -> bool {
        // SAFETY: it is a valid node.
        unsafe { is_a(self.0, NodeTag::T_CoerceToDomain) }
    }

    pub fn is_constant(self) -> bool {
        matches!(self.without_casts().shape(), Shape::Constant)
    }

    /// The length or precision of its type, as `atttypmod` has it.
    pub fn result_typmod(self) -> i32 {
        // SAFETY: as above.
        unsafe { pg_sys::exprTypmod(self.0) }
    }

    /// Looks through casts that change no value, such as from a domain to its base type.
    pub fn shape(self) -> Shape<'a> {
        // SAFETY: the node is read as the type that its tag names.
        unsafe {
            match (*self.0).type_ {
                NodeTag::T_BoolExpr => {
                    // Callers recurse into these.
                    pg_sys::check_stack_depth();
                    let node = &*self.0.cast::<pg_sys::BoolExpr>();
                    match node.boolop {
                        BoolExprType::AND_EXPR => Shape::And(Self::list(node.args)),
                        BoolExprType::OR_EXPR => Shape::Or(Self::list(node.args)),
                        _ => Shape::Other,
                    }
                }
                NodeTag::T_OpExpr => {
                    let node = &*self.0.cast::<pg_sys::OpExpr>();
                    Shape::Operator(node.opno, Self::list(node.args))
                }
                NodeTag::T_Var => match *self.0.cast::<pg_sys::Var>() {
                    pg_sys::Var { varlevelsup: 0, varno, varattno, .. } if varattno > 0 => {
                        Shape::Column(Column { relation: varno as pg_sys::Index, number: varattno })
                    }
                    _ => Shape::Other,
                },
                NodeTag::T_RelabelType => {
                    Self::new((*self.0.cast::<pg_sys::RelabelType>()).arg.cast()).shape()
                }
                NodeTag::T_Const => Shape::Constant,
                _ => self
                    .call()
                    .map_or(Shape::Other, |(function, arguments)| Shape::Call(function, arguments)),
            }
        }
    }

    /// The function and the arguments, if this is a call. Named arguments come as they were written.
    pub fn call(self) -> Option<(Function, Vec<Self>)> {
        // SAFETY: each struct has its own tag, and an expression's children are expressions.
        unsafe {
            let call: &pg_sys::FuncExpr = self.as_node(NodeTag::T_FuncExpr)?;
            let unnamed = |argument: Self| {
                let named = argument.as_node::<pg_sys::NamedArgExpr>(NodeTag::T_NamedArgExpr);
                named.map_or(argument, |named| Self::new(named.arg.cast()))
            };
            Some((Function(call.funcid), Self::list(call.args).into_iter().map(unnamed).collect()))
        }
    }

    /// What is being converted, if this is one of PostgreSQL's own casts.
    pub fn cast_operand(self) -> Option<Self> {
        // SAFETY: as above.
        unsafe {
            if let Some(call) = self.as_node::<pg_sys::FuncExpr>(NodeTag::T_FuncExpr) {
                let casts =
                    [CoercionForm::COERCE_EXPLICIT_CAST, CoercionForm::COERCE_IMPLICIT_CAST];
                let built_in = Function(call.funcid).is_built_in();
                let operand = Self::list(call.args).first().copied();
                return operand.filter(|_| built_in && casts.contains(&call.funcformat));
            }
            let relabel = self.as_node(NodeTag::T_RelabelType).map(|n: &pg_sys::RelabelType| n.arg);
            let via_text =
                || self.as_node(NodeTag::T_CoerceViaIO).map(|n: &pg_sys::CoerceViaIO| n.arg);
            let domain =
                || self.as_node(NodeTag::T_CoerceToDomain).map(|n: &pg_sys::CoerceToDomain| n.arg);
            relabel.or_else(via_text).or_else(domain).map(|operand| Self::new(operand.cast()))
        }
    }

    pub fn without_casts(mut self) -> Self {
        while let Some(operand) = self.cast_operand() {
            self = operand;
        }
        self
    }

    /// The nodes directly below this one. Those of a query are its clauses and its subqueries.
    pub fn children(self) -> Vec<Self> {
        unsafe extern "C-unwind" fn collect(node: *mut pg_sys::Node, found: *mut c_void) -> bool {
            // SAFETY: `found` is the vector below, and the lists of a tree hold nodes.
            unsafe {
                if is_a(node, NodeTag::T_List) {
                    pointers(node.cast()).into_iter().for_each(|item| _ = collect(item, found));
                } else if !node.is_null() {
                    (*found.cast::<Vec<*mut pg_sys::Node>>()).push(node);
                }
            }
            false
        }
        let mut found = Vec::<*mut pg_sys::Node>::new();
        // SAFETY: the walker passes each child, which is a node or null.
        unsafe {
            let found_so_far = (&raw mut found).cast();
            if is_a(self.0, NodeTag::T_Query) {
                let flags = pg_sys::QTW_IGNORE_JOINALIASES as i32;
                pg_sys::query_tree_walker(self.0.cast(), Some(collect), found_so_far, flags);
            } else {
                pg_sys::expression_tree_walker(self.0, Some(collect), found_so_far);
            }
            found.into_iter().map(|node| Self::new(node)).collect()
        }
    }

    /// The value, if this is a constant of one of these types and is not null.
    fn constant(self, types: &[Oid]) -> Option<pg_sys::Datum> {
        // SAFETY: the struct has this tag.
        let constant: &pg_sys::Const = unsafe { self.as_node(NodeTag::T_Const) }?;
        (types.contains(&constant.consttype) && !constant.constisnull)
            .then_some(constant.constvalue)
    }

    pub fn integer(self) -> Option<i32> {
        self.constant(&[pg_sys::INT4OID]).map(|value| value.value() as i32)
    }

    pub fn bigint(self) -> Option<i64> {
        self.constant(&[pg_sys::INT8OID]).map(|value| value.value() as i64)
    }

    /// The bytes of a constant string.
    pub fn text(self) -> Option<&'a [u8]> {
        let value = self.constant(&[pg_sys::TEXTOID, pg_sys::VARCHAROID, pg_sys::BPCHAROID])?;
        // SAFETY: these types are stored as `bytea` is.
        unsafe { <&[u8]>::from_datum(value, false) }
    }

    /// The value of a constant whose type is 16 bytes long.
    pub fn sixteen_bytes(self) -> Option<[u8; 16]> {
        // SAFETY: the struct has this tag, and a value of 16 bytes is passed by reference.
        unsafe {
            let constant: &pg_sys::Const = self.as_node(NodeTag::T_Const)?;
            let fits = constant.constlen == 16 && !constant.constisnull;
            fits.then(|| constant.constvalue.cast_mut_ptr::<[u8; 16]>().read())
        }
    }

    /// Whether it reads a column, or the value that a domain's constraint checks.
    pub fn reads_a_row(self) -> bool {
        // SAFETY: it is a valid node.
        unsafe {
            pg_sys::contain_var_clause(self.0)
                || is_a(self.without_casts().0, NodeTag::T_CoerceToDomainValue)
        }
    }

    /// Whether it has a place in a statement's text. What is read from the catalogs has none.
    pub fn is_from_text(self) -> bool {
        // SAFETY: it is a valid node.
        unsafe { pg_sys::exprLocation(self.0) >= 0 }
    }

    /// The function that its top node calls, by name or as an operator.
    pub fn function(self) -> Option<Function> {
        match self.shape() {
            Shape::Call(function, _) => Some(function),
            // SAFETY: looks up the catalogs.
            Shape::Operator(operator, _) => Some(Function(unsafe { pg_sys::get_opcode(operator) })),
            _ => None,
        }
    }

    /// This node and all below it.
    pub fn all_nodes(self) -> impl Iterator<Item = Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(node.children())))
    }

    pub fn equals(self, other: Self) -> bool {
        // SAFETY: both are valid nodes.
        unsafe { pg_sys::equal(self.0.cast(), other.0.cast()) }
    }

    /// Whether a copy gives the same value, however often and wherever in the plan it is evaluated.
    pub fn is_repeatable(self) -> bool {
        // SAFETY: the node is an expression.
        unsafe { !pg_sys::contain_volatile_functions(self.0) && !pg_sys::contain_subplans(self.0) }
    }
}
