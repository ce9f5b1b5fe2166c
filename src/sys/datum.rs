//! How layouts, binary messages and rows cross between SQL and Rust.

use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::datum::Datum;
use pgrx::pgrx_sql_entity_graph::metadata::{
    ArgumentError, ReturnsError, ReturnsRef, SqlMappingRef, SqlTranslatable, TypeOrigin,
};
use pgrx::{impl_sql_translatable, pg_sys};

use snowflake_id_core::layout::Layout;

/// A `snowflake_layout`, as an argument or a result.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SqlLayout(pub Layout);

impl std::ops::Deref for SqlLayout {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.0
    }
}

/// The unread bytes of a receive function's argument.
pub struct Message(pub Vec<u8>);

/// A row of the function's declared result type, whose columns it must match.
pub struct Record<const N: usize>(pub [Option<pg_sys::Datum>; N]);

impl_sql_translatable!(SqlLayout, "snowflake_layout");
impl_sql_translatable!(Message, arg_only = "internal");

// SAFETY: a `snowflake_layout` is 16 bytes by reference, which its input functions have checked.
unsafe impl<'fcx> ArgAbi<'fcx> for SqlLayout {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'fcx>) -> Self {
        // SAFETY: as above; the functions are strict.
        unsafe {
            *arg.unbox_arg_using_from_datum::<pg_sys::Datum>().expect("not null").cast_mut_ptr()
        }
    }
}

// SAFETY: as above.
unsafe impl BoxRet for SqlLayout {
    unsafe fn box_into<'fcx>(self, fcinfo: &mut FcInfo<'fcx>) -> Datum<'fcx> {
        // SAFETY: the allocation has room for a layout.
        unsafe {
            let copy = pg_sys::palloc(size_of::<Self>()).cast::<Self>();
            copy.write(self);
            fcinfo.return_raw_datum(copy.into())
        }
    }
}

// SAFETY: a receive function's first argument is a `StringInfo`.
unsafe impl<'fcx> ArgAbi<'fcx> for Message {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'fcx>) -> Self {
        // SAFETY: as above; the bytes asked for are the ones that are left.
        unsafe {
            let buffer: pg_sys::StringInfo =
                arg.unbox_arg_using_from_datum::<pg_sys::Datum>().expect("not null").cast_mut_ptr();
            let left = (*buffer).len - (*buffer).cursor;
            let bytes = pg_sys::pq_getmsgbytes(buffer, left);
            Self(std::slice::from_raw_parts(bytes.cast(), left as usize).to_vec())
        }
    }
}

// SAFETY: no SQL is generated from it.
unsafe impl<const N: usize> SqlTranslatable for Record<N> {
    const TYPE_IDENT: &'static str = "Record";
    const TYPE_ORIGIN: TypeOrigin = TypeOrigin::External;
    const ARGUMENT_SQL: Result<SqlMappingRef, ArgumentError> = Err(ArgumentError::Datum);
    const RETURN_SQL: Result<ReturnsRef, ReturnsError> =
        Ok(ReturnsRef::One(SqlMappingRef::literal("record")));
}

// pgrx's own `TableIterator` makes a function return a set, which a generated column can't use.
// SAFETY: the datum is a tuple of the type that the function declares.
unsafe impl<const N: usize> BoxRet for Record<N> {
    unsafe fn box_into<'fcx>(self, fcinfo: &mut FcInfo<'fcx>) -> Datum<'fcx> {
        let mut nulls = self.0.map(|value| value.is_none());
        let mut values = self.0.map(|value| value.unwrap_or(0.into()));
        // SAFETY: the descriptor has as many columns as the arrays.
        unsafe {
            let mut descriptor = std::ptr::null_mut();
            pg_sys::get_call_result_type(
                fcinfo.as_mut_ptr(),
                std::ptr::null_mut(),
                &mut descriptor,
            );
            assert!(descriptor.as_ref().is_some_and(|descriptor| descriptor.natts as usize == N));
            let descriptor = pg_sys::BlessTupleDesc(descriptor);
            let tuple =
                pg_sys::heap_form_tuple(descriptor, values.as_mut_ptr(), nulls.as_mut_ptr());
            fcinfo.return_raw_datum(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data))
        }
    }
}
