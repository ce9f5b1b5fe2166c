//! How a layout crosses between SQL and Rust.

use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::datum::Datum;
use pgrx::{IntoDatum, impl_sql_translatable, pg_sys};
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
