//! `snowflake_series`, in funcapi.h's value-per-call protocol.
//!
//! Each function here takes a call of it, whose arguments stay valid until the set ends.

use pgrx::pg_sys::{self, Datum, ExprDoneCond, FuncCallContext, FunctionCallInfo};
use snowflake_id_core::generator::read_ahead::ReadAhead;
use snowflake_id_core::layout::Layout;

use super::{argument, guarded, next};
use crate::key::raw::clock;
use crate::key::{backend, generate};

/// Marks a call in `FROM`, where the server collects the whole set before it does anything with a row.
const COLLECTED: i32 = pg_sys::SetFunctionReturnMode::SFRM_Materialize_Preferred as i32;

#[inline(always)]
pub unsafe fn next_row(call: FunctionCallInfo) -> Datum {
    // SAFETY: `start` has checked `resultinfo`, and made the set's context with a `ReadAhead` in it.
    unsafe {
        let Some(set) = (*(*call).flinfo).fn_extra.cast::<FuncCallContext>().as_mut() else {
            return start(call);
        };
        if set.call_cntr == set.max_calls {
            return end(call, set);
        }
        set.call_cntr += 1;
        let result = &mut *(*call).resultinfo.cast::<pg_sys::ReturnSetInfo>();
        result.isDone = ExprDoneCond::ExprMultipleResult;
        if result.allowedModes & COLLECTED != 0 {
            return next_collected(call, set);
        }
        let ahead = &mut *set.user_fctx.cast();
        match clock::recent().and_then(|wall| backend::next_drawn_ahead(ahead, wall)) {
            Some(id) => id.into(),
            None => draw(call, set),
        }
    }
}

/// The query can't pause between the rows of a set that is collected, so they need no look at the clock.
#[inline(never)]
unsafe fn next_collected(call: FunctionCallInfo, set: &mut FuncCallContext) -> Datum {
    // SAFETY: the context is that of `next_row`.
    unsafe {
        let ahead: &mut ReadAhead = &mut *set.user_fctx.cast();
        backend::next_drawn_ahead(ahead, ahead.wall()).map_or_else(|| draw(call, set), Datum::from)
    }
}

#[cold]
unsafe fn start(call: FunctionCallInfo) -> Datum {
    // SAFETY: the protocol's first step checks `resultinfo`, and its memory lasts as long as the set.
    unsafe {
        guarded(|| {
            let has_null = (*call).args.as_slice(2).iter().any(|argument| argument.isnull);
            let count = if has_null { 0 } else { argument(call, 0).value() as i64 };
            let length = generate::series_length(count)?;
            let set = &mut *pg_sys::init_MultiFuncCall(call);
            let ahead =
                pg_sys::MemoryContextAlloc(set.multi_call_memory_ctx, size_of::<ReadAhead>());
            ahead.cast::<ReadAhead>().write(ReadAhead::default());
            (set.max_calls, set.user_fctx) = (length, ahead);
            Ok(0)
        });
        next_row(call)
    }
}

/// Draws the ID of the row that has just been counted.
#[cold]
#[inline(never)]
unsafe fn draw(call: FunctionCallInfo, set: &mut FuncCallContext) -> Datum {
    // SAFETY: a set that has rows has a layout, and the context is that of `next_row`.
    let (layout, ahead): (&Layout, &mut ReadAhead) =
        unsafe { (&*argument(call, 1).cast_mut_ptr(), &mut *set.user_fctx.cast()) };
    // The first comes straight from the counter, so the series starts above all earlier IDs.
    let batch = if set.call_cntr == 1 { 1 } else { set.max_calls - set.call_cntr + 1 };
    backend::next_of_series(ahead, layout, || next(layout, batch).value() as i64).into()
}

#[cold]
unsafe fn end(call: FunctionCallInfo, set: *mut FuncCallContext) -> Datum {
    // SAFETY: nothing uses the set's context after this.
    guarded(|| unsafe {
        (*(*call).resultinfo.cast::<pg_sys::ReturnSetInfo>()).isDone = ExprDoneCond::ExprEndResult;
        (*call).isnull = true;
        pg_sys::end_MultiFuncCall(call, set);
        Ok(0)
    })
}
