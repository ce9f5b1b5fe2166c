//! Recognises `snowflake_timestamp(column, constant layout)`.

use pgrx::pg_sys::INTERNALOID;
use snowflake_id_core::layout::Layout;

use crate::pg::expression::{Column, Expression, Shape};
use crate::pg::function::Function;

pub struct TimeCall<'a> {
    pub function: Function,
    /// The first argument, and the column that it is.
    pub id: Expression<'a>,
    pub column: Column,
    /// The second argument, and its value.
    pub layout_constant: Expression<'a>,
    pub layout: Layout,
}

impl<'a> TimeCall<'a> {
    pub fn parse(expression: Expression<'a>) -> Option<Self> {
        let Shape::Call(function, arguments) = expression.shape() else { return None };
        let [id, layout_constant] = arguments[..] else { return None };
        let Shape::Column(column) = id.shape() else { return None };
        let layout = layout_constant.layout()?;
        // The function is known by its support function, which only a superuser can attach. That
        // leaves out a user's function of the same name, and a database whose SQL lacks the helpers.
        if function.support()? != Function::helper(c"time_support", &[INTERNALOID])? {
            return None;
        }
        Some(Self { function, id, column, layout_constant, layout })
    }

    /// Whether two calls in one query give the same time.
    pub fn same_as(&self, other: &Self) -> bool {
        self.layout == other.layout && self.id.equals(other.id)
    }
}
