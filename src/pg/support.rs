//! The requests that the planner makes of a function's support function.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ptr::fn_addr_eq;

use pgrx::pg_sys::{self, Datum, NodeTag, Oid};
use pgrx::{IntoDatum, is_a};
use snowflake_id_core::layout::Layout;

use super::datum::SqlLayout;
use super::expression::Expression;
use super::function::Function;
use super::query::Query;

/// A request to a support function, during the call that lasts for `'a`.
pub struct Request<'a>(*mut pg_sys::Node, PhantomData<&'a mut pg_sys::Node>);

/// A node for the planner.
pub struct Answer(Datum);

/// Asks for an expression to put in the place of a call.
pub struct Simplify<'a>(&'a pg_sys::SupportRequestSimplify);

/// Asks how many rows a call returns.
pub struct Rows<'a>(&'a mut pg_sys::SupportRequestRows);

impl<'a> Request<'a> {
    /// # Safety
    /// `node` points to a support request, which outlives the result.
    pub unsafe fn new(node: Datum) -> Self {
        Self(node.cast_mut_ptr(), PhantomData)
    }

    pub fn simplify(self) -> Option<Simplify<'a>> {
        // SAFETY: the node's tag is checked.
        unsafe {
            is_a(self.0, NodeTag::T_SupportRequestSimplify).then(|| Simplify(&*self.0.cast()))
        }
    }

    pub fn rows(self) -> Option<Rows<'a>> {
        // SAFETY: as above.
        unsafe { is_a(self.0, NodeTag::T_SupportRequestRows).then(|| Rows(&mut *self.0.cast())) }
    }
}

impl From<Answer> for Datum {
    fn from(answer: Answer) -> Self {
        answer.0
    }
}

impl<'a> Simplify<'a> {
    fn call(&self) -> &pg_sys::FuncExpr {
        // SAFETY: such a request holds a valid call.
        unsafe { &*self.0.fcall }
    }

    /// False for an expression that is prepared by itself, such as a default in `COPY`.
    pub fn in_query(&self) -> bool {
        !self.0.root.is_null()
    }

    pub fn function(&self) -> Function {
        Function(self.call().funcid)
    }

    /// The query that the call is in, if it is in one.
    pub fn query(&self) -> Option<Query<'a>> {
        // SAFETY: the planner has passed its state, or null.
        unsafe { Query::new(self.0.root) }
    }

    /// A constant in the place of a call that returns a layout.
    pub fn layout_constant(&self, layout: Layout) -> Answer {
        let (type_oid, size) = (self.call().funcresulttype, size_of::<Layout>() as i16);
        let value = SqlLayout(layout).into_datum().expect("not null");
        // SAFETY: the value is new, in the planner's memory, and of the size that the type has.
        unsafe {
            assert_eq!(pg_sys::get_typlen(type_oid), size);
            Answer(
                pg_sys::makeConst(type_oid, -1, Oid::INVALID, size.into(), value, false, false)
                    .into(),
            )
        }
    }

    /// The function of that name in the schema `snowflake_id` that takes this call's arguments, and
    /// then one of type `internal`.
    pub fn function_with_internal_argument(&self, name: &CStr) -> Option<Function> {
        // SAFETY: the list holds expressions.
        let arguments = unsafe { Expression::list(self.call().args) };
        let types = arguments.iter().map(|argument| argument.result_type());
        Function::helper(name, &types.chain([pg_sys::INTERNALOID]).collect::<Vec<_>>())
    }

    /// A call of such a function with the same arguments. Its last is a constant that it ignores.
    pub fn call_with_internal_argument(&self, function: Function) -> Answer {
        let (call, none) = (self.call(), Oid::INVALID);
        // SAFETY: the new nodes are made in the planner's memory, and the old ones are left alone.
        let node = unsafe {
            let last = pg_sys::makeConst(pg_sys::INTERNALOID, -1, none, 8, 0.into(), false, true);
            let arguments = pg_sys::lappend(pg_sys::list_copy(call.args), last.cast());
            pg_sys::makeFuncExpr(
                function.oid(),
                call.funcresulttype,
                arguments,
                none,
                none,
                call.funcformat,
            )
        };
        Answer(node.into())
    }
}

impl Rows<'_> {
    /// What the planner expects the call's first argument to be, if that is a `bigint` that it knows.
    pub fn first_argument(&self) -> Option<i64> {
        // SAFETY: the request holds a valid expression, and the planner's state or null.
        unsafe {
            let (_, arguments) = Expression::new(self.0.node).call()?;
            let first = arguments.first()?.node();
            Expression::new(pg_sys::estimate_expression_value(self.0.root, first)).bigint()
        }
    }

    pub fn answer(self, rows: f64) -> Answer {
        self.0.rows = rows;
        Answer(std::ptr::from_mut(self.0).into())
    }
}

/// Whether the planner takes operators to cost nothing.
pub fn operators_are_free() -> bool {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::cpu_operator_cost < f64::MIN_POSITIVE }
}

/// Whether no function or trigger is running. Each sets up an error context, and so does nothing
/// else but the extended query protocol.
pub fn at_top_level() -> bool {
    unsafe extern "C-unwind" {
        // pgrx binds a wrapper, which has another address.
        fn ParamsErrorCallback(argument: *mut c_void);
    }
    let protocol: unsafe extern "C-unwind" fn(*mut c_void) = ParamsErrorCallback;
    // SAFETY: the stack is null or valid.
    unsafe { pg_sys::error_context_stack.as_ref() }.is_none_or(|context| {
        context.previous.is_null() && context.callback.is_some_and(|f| fn_addr_eq(f, protocol))
    })
}
