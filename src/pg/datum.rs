//! How binary messages, expressions and rows cross between SQL and Rust.

use std::ffi::{CStr, CString};

use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::datum::Datum;
use pgrx::memcx::MemCx;
use pgrx::pgrx_sql_entity_graph::metadata::{
    ArgumentError, ReturnsError, ReturnsRef, SqlMappingRef, SqlTranslatable, TypeOrigin,
};
use pgrx::{IntoDatum, PgMemoryContexts, PgTupleDesc, impl_sql_translatable, pg_sys};

use super::expression::Expression;

/// The unread bytes of a receive function's argument.
pub struct UnreadBytes(pub Vec<u8>);

/// An expression from the catalogs. No SQL can make a `pg_node_tree` of its own.
pub struct NodeTree(CString);

impl NodeTree {
    pub fn parse<'a>(&self, memory: &'a MemCx<'_>) -> Expression<'a> {
        // SAFETY: the text is the catalogs'.
        unsafe { Expression::parse(&self.0, memory) }
    }
}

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

impl_sql_translatable!(NodeTree, arg_only = "pg_node_tree");

// SAFETY: a `pg_node_tree` is stored as text is.
unsafe impl<'fcx> ArgAbi<'fcx> for NodeTree {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'fcx>) -> Self {
        // SAFETY: as above; the function is strict.
        unsafe {
            let text = arg.unbox_arg_using_from_datum::<pg_sys::Datum>().expect("not null");
            Self(CStr::from_ptr(pg_sys::text_to_cstring(text.cast_mut_ptr())).into())
        }
    }
}

impl_sql_translatable!(UnreadBytes, arg_only = "internal");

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
        // SAFETY: only this function uses the call's `fn_extra`, where it keeps a descriptor that has
        // these columns.
        unsafe {
            let call = fcinfo.as_mut_ptr();
            let kept = &mut (*(*call).flinfo).fn_extra;
            if kept.is_null() {
                *kept = declared_row(call, &self.0).cast();
            }
            let tuple =
                pg_sys::heap_form_tuple(kept.cast(), values.as_mut_ptr(), nulls.as_mut_ptr());
            fcinfo.return_raw_datum(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data))
        }
    }
}

/// The descriptor of the row that a function returns, in memory that lasts through all its calls.
///
/// # Safety
/// `call` is the running call of that function.
#[cold]
unsafe fn declared_row(call: pg_sys::FunctionCallInfo, columns: &[Column]) -> pg_sys::TupleDesc {
    // SAFETY: as the caller promises.
    unsafe {
        let mut descriptor = std::ptr::null_mut();
        pg_sys::get_call_result_type(call, std::ptr::null_mut(), &mut descriptor);
        assert!(!descriptor.is_null(), "the function is declared to return a row");
        let declared = PgTupleDesc::from_pg_unchecked(descriptor);
        let types = declared.iter().map(|attribute| attribute.atttypid);
        assert!(types.eq(columns.iter().map(|column| column.type_oid)), "the declared columns");
        PgMemoryContexts::For((*(*call).flinfo).fn_mcxt)
            .switch_to(|_| pg_sys::BlessTupleDesc(pg_sys::CreateTupleDescCopy(descriptor)))
    }
}
