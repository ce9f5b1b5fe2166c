//! The requests that the planner makes of a function's support function.

use std::ffi::c_void;
use std::ptr::fn_addr_eq;

use pgrx::is_a;
use pgrx::memcx::MemCx;
use pgrx::pg_sys::{self, Datum, NodeTag};

use super::expression::{Builder, Expression, copy};
use super::list::list_of;
use super::query::Query;

/// A request to a support function, during the call that lasts for `'a`.
pub struct Request<'a>(*mut pg_sys::Node, &'a MemCx<'a>);

/// A node for the planner.
pub struct Answer(Datum);

/// Asks for an expression to put in the place of a call.
pub struct Simplify<'a>(&'a pg_sys::SupportRequestSimplify, &'a MemCx<'a>);

/// Asks how many rows a call returns.
pub struct Rows<'a>(&'a mut pg_sys::SupportRequestRows);

impl<'a> Request<'a> {
    /// # Safety
    /// `node` points to a support request, which outlives the result, and `memory` is the planner's.
    pub unsafe fn new(node: Datum, memory: &'a MemCx<'a>) -> Self {
        Self(node.cast_mut_ptr(), memory)
    }

    pub fn simplify(self) -> Option<Simplify<'a>> {
        // SAFETY: the node's tag is checked.
        unsafe {
            is_a(self.0, NodeTag::T_SupportRequestSimplify)
                .then(|| Simplify(&*self.0.cast(), self.1))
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
    /// The call, with all its arguments in order, and each of them simplified.
    pub fn call(&self) -> Expression<'a> {
        // SAFETY: such a request holds a valid call.
        unsafe { Expression::new(self.0.fcall.cast()) }
    }

    /// False for an expression that is prepared by itself, such as a default in `COPY`.
    pub fn in_query(&self) -> bool {
        !self.0.root.is_null()
    }

    /// The query that the call is in, if it is in one.
    pub fn query(&self) -> Option<Query<'a>> {
        // SAFETY: the planner has passed its state, or null.
        unsafe { Query::new(self.0.root, self.1) }
    }

    pub fn builder(&self) -> Builder<'a> {
        Builder(self.1)
    }

    /// Puts a new expression of the same type in the call's place.
    pub fn answer(&self, replacement: Expression<'a>) -> Answer {
        assert!(replacement.result_type() == self.call().result_type());
        Answer(replacement.node().into())
    }

    /// The same call with other arguments of the same types, simplified again.
    pub fn answer_with_arguments(&self, arguments: &[Expression<'a>]) -> Answer {
        let (_, old) = self.call().call().expect("the request is for a call");
        assert!(Expression::types(arguments) == Expression::types(&old));
        // SAFETY: the copy is a call whose arguments have the types that its function takes.
        self.answer(unsafe {
            self.builder().make(|| {
                let call = copy(self.call()).cast::<pg_sys::FuncExpr>();
                (*call).args = list_of(arguments.iter().map(|argument| argument.node()));
                pg_sys::eval_const_expressions(self.0.root, call.cast())
            })
        })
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
