//! Where the server calls into the library without `#[pg_extern]`: at load, in background workers,
//! at the end of a transaction, and in the functions that run once a row, whose usual path needs
//! none of that wrapper's error handling.

mod series;
mod transaction;

use std::hint::cold_path;

use pgrx::memcx::{self, MemCx};
use pgrx::pg_sys::panic::pgrx_extern_c_guard;
use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use snowflake_id_core::error::Result;
use snowflake_id_core::generator::session::Request;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;

use crate::errors::OrRaise;
use crate::key::{backend, keeper};
use crate::pg::{local, support};
use crate::{node, planner, settings, time};

#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    // SAFETY: the server loads a library on its only thread.
    unsafe { local::claim_for_this_thread() };
    node::settings::define();
    transaction::register();
}

#[pgrx::pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn snowflake_id_report_settings(question: Datum) {
    node::postmaster::report(question.value() as u32);
}

#[pgrx::pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn snowflake_id_keeper(version: Datum) {
    keeper::run(version.value() as u64).or_raise();
}

/// Exports a function in the version 1 calling convention, as `PG_FUNCTION_INFO_V1` does.
macro_rules! export {
    ($name:ident, |$call:pat_param| $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($call: FunctionCallInfo) -> Datum {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn info() -> &'static pg_sys::Pg_finfo_record {
                &pg_sys::Pg_finfo_record { api_version: 1 }
            }
            $body
        }
    };
}

export!(snowflake_nextval, |_| next(&TWITTER, settings::cache_size()));

export!(snowflake_nextval_in, |call| {
    // SAFETY: declared STRICT, with a layout first.
    next(unsafe { &*argument(call, 0).cast_mut_ptr() }, settings::cache_size())
});

export!(snowflake_series, |call| {
    // SAFETY: declared with a bigint and a layout, and as returning a set.
    unsafe { series::next_row(call) }
});

export!(snowflake_timestamp, |call| {
    // SAFETY: declared STRICT, with a bigint and a layout.
    let (id, layout): (_, &Layout) =
        unsafe { (argument(call, 0).value() as i64, &*argument(call, 1).cast_mut_ptr()) };
    // In the first branch the compiler knows the fields, which saves a quarter of the call's time.
    let time = if *layout == TWITTER { TWITTER.issued_at(id) } else { layout.issued_at(id) };
    match time {
        Some(time) => time::raw_timestamp(time).into(),
        None => guarded(|| {
            layout.time_of(id)?;
            // SAFETY: the call's own flag.
            unsafe { (*call).isnull = true };
            Ok(0)
        }),
    }
});

/// Exports the functions of these names in `planner` as support functions.
macro_rules! export_support {
    ($($name:ident),*) => {$(
        export!($name, |call| {
            let answer = |memory: &MemCx| {
                // SAFETY: the planner passes a support function one request node, in its own memory.
                let request = unsafe { support::Request::new(argument(call, 0), memory) };
                planner::$name(request).map_or(Datum::from(0), Datum::from)
            };
            guarded(|| Ok(memcx::current_context(answer)))
        });
    )*};
}

export_support!(
    copy_support,
    series_support,
    time_support,
    default_layout_support,
    watermark_support
);

#[inline(always)]
unsafe fn argument(call: FunctionCallInfo, index: usize) -> Datum {
    // SAFETY: the caller knows that the function has that many arguments.
    unsafe { (*(*call).args.as_ptr().add(index)).value }
}

#[inline(always)]
fn next(layout: &Layout, batch: u64) -> Datum {
    /// Apart, and with its arguments in registers, so that the fast path sets up nothing for it.
    #[inline(never)]
    fn next_slow(layout: &Layout, batch: u64) -> Datum {
        guarded(|| backend::next_slow(Request { layout, node: None, batch }))
    }

    match backend::next_fast(Request { layout, node: None, batch }) {
        Some(id) => id.into(),
        None => {
            cold_path();
            next_slow(layout, batch)
        }
    }
}

#[inline(always)]
fn guarded<T: Into<Datum>>(body: impl FnOnce() -> Result<T>) -> Datum {
    // SAFETY: the frames that an error jumps over, this and the entry point's, own nothing.
    unsafe { pgrx_extern_c_guard(|| body().or_raise().into()) }
}
