//! The extension's own objects in the catalogs.

use std::ffi::CStr;

use pgrx::pg_sys::{INTERNALOID, Oid};

use crate::pg::expression::{Builder, Expression};
use crate::pg::function::Function;
use crate::pg::{catalog, live_catalog};

const NAME: &CStr = c"snowflake_id";

/// The schema `snowflake_id`, or an invalid OID.
pub fn schema() -> Oid {
    catalog::schema_named(NAME)
}

/// A relation in that schema.
pub fn relation(name: &CStr) -> Option<Oid> {
    catalog::relation_named(schema(), name)
}

/// The function in that schema with this name and these argument types.
pub fn function(name: &CStr, types: &[Oid]) -> Option<Function> {
    Function::named(schema(), name, types)
}

/// Whether a function has the support function of this name. Only a superuser can attach one, so
/// that tells our functions from a user's of the same name.
pub fn is_supported_by(supported: Function, name: &CStr) -> bool {
    supported.support().is_some_and(|it| Some(it) == function(name, &[INTERNALOID]))
}

/// A call of the function in that schema that has this name and takes exactly these arguments, if
/// there is one and the current user may call it.
pub fn call<'a>(build: Builder<'a>, name: &CStr, with: &[Expression]) -> Option<Expression<'a>> {
    let function = function(name, &Expression::types(with)).filter(|it| it.may_execute())?;
    Some(build.call(function, with))
}

/// Calls a function of the extension that takes no argument and returns text. It gives `None` if
/// the function is missing, and `Some(None)` for a null.
pub fn ask(name: &CStr) -> Option<Option<String>> {
    let function = function(name, &[]).filter(|it| it.belongs_to_extension(NAME))?;
    Some(live_catalog::call(function))
}
