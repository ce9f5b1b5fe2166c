//! Building an expression. What goes into a new node is copied.
//!
//! New nodes are made in the current memory context, so this is for the planner's hooks, which
//! must not keep them after they return.

use std::ffi::CStr;

use pgrx::pg_sys::{self, NodeTag, Oid};

use super::comparison::Comparison;
use super::node::Expression;
use crate::sys::function::Function;
use crate::sys::list::list_of;

impl Expression<'_> {
    pub fn bigint_constant(value: i64) -> Self {
        let (int8, no_collation) = (pg_sys::INT8OID, Oid::INVALID);
        // SAFETY: a bigint is 8 bytes, passed by value.
        unsafe {
            Self::new(
                pg_sys::makeConst(int8, -1, no_collation, 8, value.into(), false, true).cast(),
            )
        }
    }

    pub fn boolean_constant(value: bool) -> Self {
        // SAFETY: only allocates.
        unsafe { Self::new(pg_sys::makeBoolConst(value, false)) }
    }

    pub fn and(conditions: &[Self]) -> Self {
        // SAFETY: the list holds expressions.
        unsafe { Self::new(pg_sys::make_andclause(list_of_copies(conditions)).cast()) }
    }

    pub fn or(conditions: &[Self]) -> Self {
        // SAFETY: the list holds expressions.
        unsafe { Self::new(pg_sys::make_orclause(list_of_copies(conditions)).cast()) }
    }

    /// `condition IS TRUE`
    pub fn is_true(condition: Self) -> Self {
        // SAFETY: the node is zeroed, and then every field is given a value.
        unsafe {
            let mut test = pgrx::PgBox::<pg_sys::BooleanTest>::alloc_node(NodeTag::T_BooleanTest);
            test.arg = pg_sys::copyObjectImpl(condition.0.cast()).cast();
            test.booltesttype = pg_sys::BoolTestType::IS_TRUE;
            test.location = -1;
            Self::new(test.into_pg().cast())
        }
    }

    pub fn compare_bigints(left: Self, comparison: Comparison, right: Self) -> Self {
        let (int8, none) = (pg_sys::INT8OID, Oid::INVALID);
        assert!(left.result_type() == int8 && right.result_type() == int8);
        // SAFETY: the family has every comparison for two bigints.
        unsafe {
            let family = pg_sys::INTEGER_BTREE_FAM_OID;
            let operator = pg_sys::get_opfamily_member(family, int8, int8, comparison as i16);
            let [left, right] =
                [left, right].map(|side| pg_sys::copyObjectImpl(side.0.cast()).cast());
            Self::new(
                pg_sys::make_opclause(operator, pg_sys::BOOLOID, false, left, right, none, none)
                    .cast(),
            )
        }
    }

    /// A call of the function in the schema `snowflake_id` that has this name and takes exactly
    /// these types, if there is one and the current user may call it.
    pub fn helper_call(name: &CStr, arguments: &[Self]) -> Option<Self> {
        let types: Vec<Oid> = arguments.iter().map(|argument| argument.result_type()).collect();
        let Function(function) =
            Function::helper(name, &types).filter(|found| found.may_execute())?;
        let (none, format) = (Oid::INVALID, pg_sys::CoercionForm::COERCE_EXPLICIT_CALL);
        // SAFETY: the function exists, and takes these arguments.
        unsafe {
            let result = pg_sys::get_func_rettype(function);
            Some(Self::new(
                pg_sys::makeFuncExpr(
                    function,
                    result,
                    list_of_copies(arguments),
                    none,
                    none,
                    format,
                )
                .cast(),
            ))
        }
    }
}

fn list_of_copies(items: &[Expression]) -> *mut pg_sys::List {
    // SAFETY: each is a valid node.
    list_of(items.iter().map(|item| unsafe { pg_sys::copyObjectImpl(item.0.cast()) }))
}
