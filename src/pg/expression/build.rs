//! Building an expression.

use std::ffi::CStr;
use std::marker::PhantomData;

use pgrx::PgBox;
use pgrx::pg_sys::{self, NodeTag, Oid};

use super::comparison::Comparison;
use super::node::Expression;
use crate::pg::function::Function;
use crate::pg::list::list_of;

/// Makes nodes in the current memory context, which lasts for `'a`.
///
/// The planner may change a node in place, so none may be in a tree twice. Operands are therefore
/// copied. Conditions are not, which would take quadratic time if they are nested deeply, so each
/// goes into one new node at most.
#[derive(Clone, Copy)]
pub struct Builder<'a>(PhantomData<&'a ()>);

const NO_COLLATION: Oid = Oid::INVALID;

impl<'a> Builder<'a> {
    /// # Safety
    /// The current memory context lasts for `'a`, and is current whenever the result is used.
    pub unsafe fn new() -> Self {
        Self(PhantomData)
    }

    fn made<T>(self, node: *mut T) -> Expression<'a> {
        // SAFETY: the functions below pass only expressions that they have made in that context.
        unsafe { Expression::new(node.cast()) }
    }

    pub fn bigint(self, value: i64) -> Expression<'a> {
        let int8 = pg_sys::INT8OID;
        // SAFETY: a bigint is 8 bytes, passed by value.
        self.made(unsafe {
            pg_sys::makeConst(int8, -1, NO_COLLATION, 8, value.into(), false, true)
        })
    }

    pub fn boolean(self, value: bool) -> Expression<'a> {
        // SAFETY: only allocates.
        self.made(unsafe { pg_sys::makeBoolConst(value, false) })
    }

    pub fn and(self, conditions: &[Expression<'a>]) -> Expression<'a> {
        // SAFETY: the list holds conditions.
        self.made(unsafe { pg_sys::make_andclause(list_of_conditions(conditions)) })
    }

    pub fn or(self, conditions: &[Expression<'a>]) -> Expression<'a> {
        // SAFETY: the list holds conditions.
        self.made(unsafe { pg_sys::make_orclause(list_of_conditions(conditions)) })
    }

    /// `condition IS TRUE`
    pub fn is_true(self, condition: Expression<'a>) -> Expression<'a> {
        assert!(condition.result_type() == pg_sys::BOOLOID);
        // SAFETY: the node is zeroed, and then every field is given a value.
        let mut test = unsafe { PgBox::<pg_sys::BooleanTest>::alloc_node(NodeTag::T_BooleanTest) };
        test.arg = condition.0.cast();
        test.booltesttype = pg_sys::BoolTestType::IS_TRUE;
        test.location = -1;
        self.made(test.into_pg())
    }

    /// `operand IS NOT NULL`, for an operand that is no row.
    pub fn is_not_null(self, operand: Expression) -> Expression<'a> {
        // SAFETY: as above.
        let mut test = unsafe { PgBox::<pg_sys::NullTest>::alloc_node(NodeTag::T_NullTest) };
        test.arg = copy(operand);
        test.nulltesttype = pg_sys::NullTestType::IS_NOT_NULL;
        test.location = -1;
        self.made(test.into_pg())
    }

    pub fn compare_bigints(
        self,
        left: Expression,
        comparison: Comparison,
        right: Expression,
    ) -> Expression<'a> {
        let (int8, none) = (pg_sys::INT8OID, NO_COLLATION);
        assert!(left.result_type() == int8 && right.result_type() == int8);
        // SAFETY: the family has every comparison for two bigints.
        self.made(unsafe {
            let family = pg_sys::INTEGER_BTREE_FAM_OID;
            let operator = pg_sys::get_opfamily_member(family, int8, int8, comparison as i16);
            pg_sys::make_opclause(
                operator,
                pg_sys::BOOLOID,
                false,
                copy(left),
                copy(right),
                none,
                none,
            )
        })
    }

    /// A call of the function in the schema `snowflake_id` that has this name and takes exactly
    /// these types, if there is one and the current user may call it.
    pub fn helper_call(self, name: &CStr, arguments: &[Expression]) -> Option<Expression<'a>> {
        let types: Vec<Oid> = arguments.iter().map(|argument| argument.result_type()).collect();
        let Function(function) = Function::helper(name, &types).filter(|it| it.may_execute())?;
        let arguments = list_of(arguments.iter().map(|argument| copy(*argument)));
        let (none, format) = (NO_COLLATION, pg_sys::CoercionForm::COERCE_EXPLICIT_CALL);
        // SAFETY: the function exists, and takes these arguments.
        Some(self.made(unsafe {
            let result = pg_sys::get_func_rettype(function);
            pg_sys::makeFuncExpr(function, result, arguments, none, none, format)
        }))
    }
}

fn copy(expression: Expression) -> *mut pg_sys::Expr {
    // SAFETY: it is a valid node.
    unsafe { pg_sys::copyObjectImpl(expression.0.cast()).cast() }
}

fn list_of_conditions(conditions: &[Expression]) -> *mut pg_sys::List {
    assert!(conditions.iter().all(|condition| condition.result_type() == pg_sys::BOOLOID));
    list_of(conditions.iter().map(|condition| condition.0))
}
