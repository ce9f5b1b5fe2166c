//! The unsafe code that only imports and `snowflake_to_jsonb()` need.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::callconv::{BoxRet, FcInfo};
use pgrx::pg_sys::{self, ANYARRAYOID, Datum, INT8OID, Oid, RECORDOID, TEXTOID};
use pgrx::{AnyElement, IntoDatum, PgTupleDesc, Spi, impl_sql_translatable};

/// The first value of a query with three parameters, under the active snapshot. pgrx's queries take
/// a snapshot of their own once a transaction has written.
pub fn first_bigint(query: &CStr, parameters: [i64; 3]) -> Option<i64> {
    let (mut types, mut values) = ([INT8OID; 3], parameters.map(Datum::from));
    // SAFETY: the parameters have the stated types, and the result's row and type are checked.
    Spi::connect(|_| unsafe {
        let (types, values) = (types.as_mut_ptr(), values.as_mut_ptr());
        pg_sys::SPI_execute_with_args(query.as_ptr(), 3, types, values, null_mut(), true, 1);
        let result = pg_sys::SPI_tuptable.as_ref().filter(|result| result.numvals > 0)?;
        assert!(pg_sys::SPI_gettypeid(result.tupdesc, 1) == INT8OID, "the query returns a bigint");
        let mut is_null = true;
        let value = pg_sys::SPI_getbinval(*result.vals, result.tupdesc, 1, &mut is_null);
        (!is_null).then_some(value.value() as i64)
    })
}

/// A `jsonb` in the server's own form. pgrx's type would parse it, and round its numbers.
pub struct Jsonb(Datum);

impl_sql_translatable!(Jsonb, "jsonb");

// SAFETY: the datum is a `jsonb` in the call's memory.
unsafe impl BoxRet for Jsonb {
    unsafe fn box_into<'fcx>(self, fcinfo: &mut FcInfo<'fcx>) -> pgrx::datum::Datum<'fcx> {
        // SAFETY: as above.
        unsafe { fcinfo.return_raw_datum(self.0) }
    }
}

/// `to_jsonb()` of a copy of a value, in which each `bigint` has become text.
pub fn with_bigints_as_strings(value: AnyElement) -> Jsonb {
    // SAFETY: the value has that type. `to_jsonb` learns its argument's type from the expression.
    unsafe {
        let (datum, type_oid) = match quoted_type(value.oid()) {
            Some(quoted) => (quote(value.datum(), quoted), quoted),
            None => (value.datum(), value.oid()),
        };
        let (function, none) = (Oid::from(pg_sys::F_TO_JSONB), Oid::INVALID);
        let argument = pg_sys::makeNullConst(type_oid, -1, none);
        let arguments = pg_sys::lappend(null_mut(), argument.cast());
        let form = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
        let mut call = pg_sys::FmgrInfo::default();
        pg_sys::fmgr_info(function, &mut call);
        call.fn_expr =
            pg_sys::makeFuncExpr(function, pg_sys::JSONBOID, arguments, none, none, form).cast();
        Jsonb(pg_sys::FunctionCall1Coll(&mut call, none, datum))
    }
}

/// The type that a value has once its bigints are text, unless it can hold none. A row or an array
/// carries its exact type in its own header.
fn quoted_type(type_oid: Oid) -> Option<Oid> {
    match type_oid {
        INT8OID => Some(TEXTOID),
        RECORDOID => Some(RECORDOID),
        pg_sys::INT8ARRAYOID | pg_sys::RECORDARRAYOID => Some(ANYARRAYOID),
        // No other type that PostgreSQL defines in C can hold a bigint.
        _ if type_oid.to_u32() < pg_sys::FirstGenbkiObjectId => None,
        // SAFETY: these only look the type up.
        _ => unsafe {
            pg_sys::check_stack_depth();
            match pg_sys::getBaseType(type_oid) {
                base if base != type_oid => quoted_type(base),
                _ if pg_sys::type_is_rowtype(type_oid) => Some(RECORDOID),
                _ => quoted_type(pg_sys::get_element_type(type_oid)).and(Some(ANYARRAYOID)),
            }
        },
    }
}

/// Converts a value to the type that `quoted_type` gave for it.
///
/// # Safety
/// The value is not null. The same goes for the two functions below.
unsafe fn quote(value: Datum, quoted: Oid) -> Datum {
    if quoted == TEXTOID {
        return (value.value() as i64).to_string().into_datum().expect("not null");
    }
    // SAFETY: the value is a row or an array, as its quoted type says.
    unsafe {
        pg_sys::check_stack_depth();
        let whole = pg_sys::pg_detoast_datum(value.cast_mut_ptr());
        if quoted == RECORDOID { quote_row(whole.cast()) } else { quote_array(whole.cast()) }
    }
}

unsafe fn quote_row(row: pg_sys::HeapTupleHeader) -> Datum {
    // SAFETY: the row's header names its descriptor, and the vectors have a place for each column.
    unsafe {
        let header = (*row).t_choice.t_datum;
        let columns = PgTupleDesc::from_pg(pg_sys::lookup_rowtype_tupdesc(
            header.datum_typeid,
            header.datum_typmod,
        ));
        let t_len = pgrx::varsize(row.cast()) as u32;
        let mut tuple = pg_sys::HeapTupleData { t_len, t_data: row, ..Default::default() };
        let (mut values, mut nulls) =
            (vec![Datum::null(); columns.len()], vec![true; columns.len()]);
        pg_sys::heap_deform_tuple(
            &mut tuple,
            columns.as_ptr(),
            values.as_mut_ptr(),
            nulls.as_mut_ptr(),
        );

        let copy = pg_sys::CreateTemplateTupleDesc(columns.len() as i32);
        for (index, column) in columns.iter().enumerate() {
            // A copy of the whole descriptor would keep the columns' offsets, which text changes.
            let number = index as i16 + 1;
            pg_sys::TupleDescCopyEntry(copy, number, columns.as_ptr(), number);
            // The server takes two descriptors for the same even if a dropped column's width differs.
            nulls[index] |= column.attisdropped;
            if let Some(quoted) = quoted_type(column.atttypid).filter(|_| !column.attisdropped) {
                let name = column.attname.data.as_ptr();
                pg_sys::TupleDescInitEntry(copy, number, name, quoted, -1, 0);
                if !nulls[index] {
                    values[index] = quote(values[index], quoted);
                }
            }
        }
        #[cfg(feature = "pg19")]
        pg_sys::TupleDescFinalize(copy);
        let copy = pg_sys::BlessTupleDesc(copy);
        (*pg_sys::heap_form_tuple(copy, values.as_mut_ptr(), nulls.as_mut_ptr())).t_data.into()
    }
}

unsafe fn quote_array(array: *mut pg_sys::ArrayType) -> Datum {
    // SAFETY: the dimensions and then the lower bounds follow the header, and `count` elements come back.
    unsafe {
        let (element, rank) = ((*array).elemtype, (*array).ndim);
        let Some(quoted) = quoted_type(element) else { return array.into() };
        let (mut length, mut by_value, mut align) = (0, false, 0);
        let (mut values, mut nulls, mut count) = (null_mut(), null_mut(), 0);
        pg_sys::get_typlenbyvalalign(element, &mut length, &mut by_value, &mut align);
        pg_sys::deconstruct_array(
            array,
            element,
            length.into(),
            by_value,
            align,
            &mut values,
            &mut nulls,
            &mut count,
        );
        for index in (0..count as usize).filter(|&index| !*nulls.add(index)) {
            *values.add(index) = quote(*values.add(index), quoted);
        }
        let dimensions = array.add(1).cast::<i32>();
        let bounds = dimensions.add(rank as usize);
        pg_sys::get_typlenbyvalalign(quoted, &mut length, &mut by_value, &mut align);
        pg_sys::construct_md_array(
            values,
            nulls,
            rank,
            dimensions,
            bounds,
            quoted,
            length.into(),
            by_value,
            align,
        )
        .into()
    }
}
