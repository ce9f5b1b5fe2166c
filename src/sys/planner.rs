//! Keeps `COPY`'s batched inserts.
//!
//! `COPY` inserts row by row if a default is volatile, `nextval` excepted. So while it prepares
//! its defaults, and at no other time, a generator is swapped for a twin that is labelled `STABLE`.
//! Anywhere else the label would be believed: `ADD COLUMN` would give every row the same ID.

use std::ffi::c_void;
use std::ptr::{fn_addr_eq, null_mut};

use pgrx::is_a;
use pgrx::pg_sys::{self, Datum, Oid};

use super::{compat, server};

/// Answers a planner support request, with a replacement expression or null.
///
/// # Safety
/// `request` points to a support request node.
pub unsafe fn support(request: Datum) -> *mut pg_sys::FuncExpr {
    // SAFETY: the node's tag is checked, and such a request holds a valid call. The new nodes are
    // made in the planner's memory context, and the old ones are left as they are.
    unsafe {
        if !is_a(request.cast_mut_ptr(), pg_sys::NodeTag::T_SupportRequestSimplify) {
            return null_mut();
        }
        let request = &*request.cast_mut_ptr::<pg_sys::SupportRequestSimplify>();
        let call = &*request.fcall;
        // A query is planned with a root, and code that COPY runs has an error context.
        let preparing_copy = request.root.is_null()
            && server::running(pg_sys::CommandTag::CMDTAG_COPY)
            && at_top_level();
        // The twin's cost stops a wrapper that uses its argument twice from being inlined. Cost
        // is counted in operators, so that fails if they are free.
        if !preparing_copy || pg_sys::cpu_operator_cost < f64::MIN_POSITIVE {
            return null_mut();
        }

        // No SQL can make a value of type internal, so no SQL can call the twin.
        let key =
            pg_sys::makeConst(pg_sys::INTERNALOID, -1, Oid::INVALID, 8, 0.into(), false, true);
        let arguments = pg_sys::lappend(pg_sys::list_copy(call.args), key.cast());
        let twin = find_twin(&*arguments);
        // The executor will check the caller's right to the twin alone.
        if twin == Oid::INVALID || !compat::may_execute(call.funcid) || !compat::may_execute(twin) {
            return null_mut();
        }
        let (none, format) = (Oid::INVALID, call.funcformat);
        pg_sys::makeFuncExpr(twin, call.funcresulttype, arguments, none, none, format)
    }
}

/// Whether there is no error context but the one that the extended query protocol sets up.
fn at_top_level() -> bool {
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

unsafe fn find_twin(arguments: &pg_sys::List) -> Oid {
    // SAFETY: the list holds expressions, and the cache gets the three keys that it has.
    unsafe {
        let cells = std::slice::from_raw_parts(arguments.elements, arguments.length as usize);
        let types: Vec<Oid> =
            cells.iter().map(|cell| pg_sys::exprType(cell.ptr_value.cast())).collect();
        pg_sys::GetSysCacheOid(
            pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as i32,
            pg_sys::Anum_pg_proc_oid as i16,
            c"copy_twin".as_ptr().into(),
            pg_sys::buildoidvector(types.as_ptr(), types.len() as i32).into(),
            pg_sys::get_namespace_oid(c"snowflake_id".as_ptr(), true).into(),
            0.into(),
        )
    }
}
