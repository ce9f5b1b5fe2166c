//! How layouts, binary messages and rows cross between SQL and Rust.

use std::ffi::CStr;

use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::datum::Datum;
use pgrx::pgrx_sql_entity_graph::metadata::{
    ArgumentError, ReturnsError, ReturnsRef, SqlMappingRef, SqlTranslatable, TypeOrigin,
};
use pgrx::{IntoDatum, PgTupleDesc, impl_sql_translatable, pg_sys};

use snowflake_id_core::layout::Layout;

use super::expression::Expression;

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
pub struct UnreadBytes(pub Vec<u8>);

/// An expression from the catalogs. No SQL can make a `pg_node_tree` of its own.
pub struct NodeTree<'a>(pub Expression<'a>);

/// One row as a function's result. pgrx's typed rows make a function return a set, which a generated
/// column can't use. The columns' types are checked against the function's declaration.
pub struct Record<const N: usize>(pub [Column; N]);

pub struct Column {
    value: Option<pg_sys::Datum>,
    type_oid: pg_sys::Oid,
}

pub fn column<T: IntoDatum>(value: T) -> Column {
    Column { value: value.into_datum(), type_oid: T::type_oid() }
}

// SAFETY: no SQL is generated from it.
unsafe impl SqlTranslatable for NodeTree<'_> {
    const TYPE_IDENT: &'static str = "NodeTree";
    const TYPE_ORIGIN: TypeOrigin = TypeOrigin::External;
    const ARGUMENT_SQL: Result<SqlMappingRef, ArgumentError> =
        Ok(SqlMappingRef::literal("pg_node_tree"));
    const RETURN_SQL: Result<ReturnsRef, ReturnsError> = Err(ReturnsError::Datum);
}

// SAFETY: a `pg_node_tree` is stored as text is.
unsafe impl<'fcx> ArgAbi<'fcx> for NodeTree<'fcx> {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'fcx>) -> Self {
        // SAFETY: as above; the function is strict, and the tree is made in the call's memory.
        unsafe {
            let text = arg.unbox_arg_using_from_datum::<pg_sys::Datum>().expect("not null");
            Self(Expression::parse(CStr::from_ptr(pg_sys::text_to_cstring(text.cast_mut_ptr()))))
        }
    }
}

/// For columns of pgrx's rows, which take their types from the function's declaration.
impl IntoDatum for SqlLayout {
    fn into_datum(self) -> Option<pg_sys::Datum> {
        // SAFETY: the allocation has room for a layout.
        unsafe {
            let copy = pg_sys::palloc(size_of::<Self>()).cast::<Self>();
            copy.write(self);
            Some(copy.into())
        }
    }

    /// The type's OID differs in each database.
    fn type_oid() -> pg_sys::Oid {
        pg_sys::Oid::INVALID
    }
}

impl_sql_translatable!(SqlLayout, "snowflake_layout");
impl_sql_translatable!(UnreadBytes, arg_only = "internal");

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
        // SAFETY: the datum is a layout.
        unsafe { fcinfo.return_raw_datum(self.into_datum().expect("not null")) }
    }
}

// SAFETY: a receive function's first argument is a `StringInfo`.
unsafe impl<'fcx> ArgAbi<'fcx> for UnreadBytes {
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

// SAFETY: the datum is a tuple of the type that the function declares.
unsafe impl<const N: usize> BoxRet for Record<N> {
    unsafe fn box_into<'fcx>(self, fcinfo: &mut FcInfo<'fcx>) -> Datum<'fcx> {
        let mut nulls = self.0.each_ref().map(|column| column.value.is_none());
        let mut values = self.0.each_ref().map(|column| column.value.unwrap_or(0.into()));
        // SAFETY: the descriptor is checked to have these columns, with these types.
        unsafe {
            let mut descriptor = std::ptr::null_mut();
            pg_sys::get_call_result_type(
                fcinfo.as_mut_ptr(),
                std::ptr::null_mut(),
                &mut descriptor,
            );
            assert!(!descriptor.is_null(), "the function is declared to return a row");
            let declared = PgTupleDesc::from_pg_unchecked(descriptor);
            let types = declared.iter().map(|attribute| attribute.atttypid);
            assert!(types.eq(self.0.iter().map(|column| column.type_oid)), "the declared columns");
            let descriptor = pg_sys::BlessTupleDesc(descriptor);
            let tuple =
                pg_sys::heap_form_tuple(descriptor, values.as_mut_ptr(), nulls.as_mut_ptr());
            fcinfo.return_raw_datum(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data))
        }
    }
}
