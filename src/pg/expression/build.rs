//! Building an expression.

use pgrx::PgBox;
use pgrx::memcx::MemCx;
use pgrx::pg_sys::{self, AttrNumber, Datum, NodeTag, Oid};

use super::comparison::Comparison;
use super::node::Expression;
use crate::pg::function::Function;
use crate::pg::list::list_of;

/// Makes nodes in a memory context that lasts for `'a`.
///
/// The planner may change a node in place, so none may be in a tree twice. Operands are therefore
/// copied. Conditions are not, which would take quadratic time if they are nested deeply, so each
/// goes into one new node at most.
#[derive(Clone, Copy)]
pub struct Builder<'a>(pub &'a MemCx<'a>);

const NO_COLLATION: Oid = Oid::INVALID;

impl<'a> Builder<'a> {
    /// # Safety
    /// `make` returns an expression whose nodes are new, or live for `'a`.
    pub(in crate::pg) unsafe fn make<T>(self, make: impl FnOnce() -> *mut T) -> Expression<'a> {
        // SAFETY: as the caller promises.
        unsafe { Expression::new(self.0.exec_in(make).cast()) }
    }

    /// A copy as the planner would simplify it, with constants folded and SQL functions inlined.
    pub fn simplified(self, expression: Expression<'a>) -> Expression<'a> {
        // SAFETY: this leaves its argument as it is, and needs no query.
        unsafe { self.make(|| pg_sys::eval_const_expressions(std::ptr::null_mut(), expression.0)) }
    }

    pub fn bigint(self, value: i64) -> Expression<'a> {
        self.word(pg_sys::INT8OID, value.into())
    }

    /// A value for an argument of type `internal` that the function ignores.
    pub fn unused_internal(self) -> Expression<'a> {
        self.word(pg_sys::INTERNALOID, 0.into())
    }

    fn word(self, type_oid: Oid, value: Datum) -> Expression<'a> {
        // SAFETY: both callers' types are 8 bytes, passed by value.
        unsafe {
            self.make(|| pg_sys::makeConst(type_oid, -1, NO_COLLATION, 8, value, false, true))
        }
    }

    pub fn boolean(self, value: bool) -> Expression<'a> {
        // SAFETY: only allocates.
        unsafe { self.make(|| pg_sys::makeBoolConst(value, false)) }
    }

    /// A constant of a type that is 16 bytes long.
    pub fn sixteen_bytes(self, type_oid: Oid, bytes: [u8; 16]) -> Expression<'a> {
        // SAFETY: the value is new, and of the size that the type has.
        unsafe {
            assert_eq!(pg_sys::get_typlen(type_oid), 16);
            self.make(|| {
                let value = pg_sys::palloc(16).cast::<[u8; 16]>();
                value.write(bytes);
                pg_sys::makeConst(type_oid, -1, NO_COLLATION, 16, value.into(), false, false)
            })
        }
    }

    /// Another column of the same row as `column`, which has the type `bigint`.
    pub fn bigint_beside(self, column: Expression, number: AttrNumber) -> Option<Expression<'a>> {
        // SAFETY: the struct has this tag, and only its copy is changed.
        unsafe {
            column.as_node::<pg_sys::Var>(NodeTag::T_Var)?;
            Some(self.make(|| {
                let var = copy(column).cast::<pg_sys::Var>();
                ((*var).vartype, (*var).vartypmod) = (pg_sys::INT8OID, -1);
                ((*var).varattno, (*var).varattnosyn) = (number, number);
                (*var).varnosyn = (*var).varno as _;
                var
            }))
        }
    }

    pub fn and(self, conditions: &[Expression<'a>]) -> Expression<'a> {
        // SAFETY: the list holds conditions.
        unsafe { self.make(|| pg_sys::make_andclause(list_of_conditions(conditions))) }
    }

    pub fn or(self, conditions: &[Expression<'a>]) -> Expression<'a> {
        // SAFETY: the list holds conditions.
        unsafe { self.make(|| pg_sys::make_orclause(list_of_conditions(conditions))) }
    }

    /// `condition IS TRUE`
    pub fn is_true(self, condition: Expression<'a>) -> Expression<'a> {
        assert!(condition.result_type() == pg_sys::BOOLOID);
        // SAFETY: the node is zeroed, and then every field is given a value.
        unsafe {
            self.make(|| {
                let mut test = PgBox::<pg_sys::BooleanTest>::alloc_node(NodeTag::T_BooleanTest);
                test.arg = condition.0.cast();
                test.booltesttype = pg_sys::BoolTestType::IS_TRUE;
                test.location = -1;
                test.into_pg()
            })
        }
    }

    /// `operand IS NOT NULL`, for an operand that is no row.
    pub fn is_not_null(self, operand: Expression) -> Expression<'a> {
        // SAFETY: as above.
        unsafe {
            self.make(|| {
                let mut test = PgBox::<pg_sys::NullTest>::alloc_node(NodeTag::T_NullTest);
                test.arg = copy(operand);
                test.nulltesttype = pg_sys::NullTestType::IS_NOT_NULL;
                test.location = -1;
                test.into_pg()
            })
        }
    }

    pub fn compare_bigints(
        self,
        left: Expression,
        comparison: Comparison,
        right: Expression,
    ) -> Expression<'a> {
        let (int8, boolean, none) = (pg_sys::INT8OID, pg_sys::BOOLOID, NO_COLLATION);
        assert!(left.result_type() == int8 && right.result_type() == int8);
        // SAFETY: the family has every comparison for two bigints.
        unsafe {
            let family = pg_sys::INTEGER_BTREE_FAM_OID;
            let operator = pg_sys::get_opfamily_member(family, int8, int8, comparison as i16);
            self.make(|| {
                pg_sys::make_opclause(operator, boolean, false, copy(left), copy(right), none, none)
            })
        }
    }

    /// A call of a function that returns no set, and takes exactly these types.
    pub fn call(self, function: Function, arguments: &[Expression]) -> Expression<'a> {
        let result = function.result_type();
        assert!(function.has_signature(&Expression::types(arguments), result));
        let (none, format) = (NO_COLLATION, pg_sys::CoercionForm::COERCE_EXPLICIT_CALL);
        // SAFETY: the function exists, and has this signature.
        unsafe {
            self.make(|| {
                let arguments = list_of(arguments.iter().map(|argument| copy(*argument)));
                pg_sys::makeFuncExpr(function.oid(), result, arguments, none, none, format)
            })
        }
    }
}

pub(in crate::pg) fn copy(expression: Expression) -> *mut pg_sys::Expr {
    // SAFETY: it is a valid node.
    unsafe { pg_sys::copyObjectImpl(expression.0.cast()).cast() }
}

fn list_of_conditions(conditions: &[Expression]) -> *mut pg_sys::List {
    assert!(conditions.iter().all(|condition| condition.result_type() == pg_sys::BOOLOID));
    list_of(conditions.iter().map(|condition| condition.0))
}
