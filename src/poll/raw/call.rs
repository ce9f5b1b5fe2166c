//! The parts of a function call that pgrx's typed arguments and results do not reach: the table
//! behind a row type, a set of its rows, and names in the server's own encoding.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::slice;

use pgrx::callconv::{Arg, ArgAbi};
use pgrx::pg_sys::{self, Datum, JsonbIteratorToken, NodeTag, Oid, jbvType};
use pgrx::{Internal, PgTrigger, PgTupleDesc, impl_sql_translatable, is_a};

use super::running_plan;
use crate::pg::expression::Expression;

/// The call in progress. As a function's last parameter, it takes up no SQL argument.
pub struct Call<'a>(pg_sys::FunctionCallInfo, PhantomData<&'a ()>);

impl_sql_translatable!(Call<'_>, arg_only = "internal");

// SAFETY: it is a `FunctionCallInfo`, which lasts as long as the call.
unsafe impl<'fcx> ArgAbi<'fcx> for Call<'fcx> {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'fcx>) -> Self {
        // SAFETY: as above.
        Self(unsafe { ArgAbi::unbox_arg_unchecked(arg) }, PhantomData)
    }

    fn is_virtual_arg() -> bool {
        true
    }
}

impl<'a> Call<'a> {
    /// The memory that holds the caller's expression. In a query, it is freed when the query ends.
    pub fn memory_of_its_query(&self) -> pg_sys::MemoryContext {
        // SAFETY: a call from SQL has this.
        unsafe { (*(*self.0).flinfo).fn_mcxt }
    }

    fn argument_type(&self, index: i32) -> Oid {
        // SAFETY: the result is invalid if there is no such argument.
        unsafe { pg_sys::get_fn_expr_argtype((*self.0).flinfo, index) }
    }

    /// The relation whose row type an argument has, or else the name of the argument's type.
    pub fn relation_of_argument(&self, index: i32) -> Result<Oid, String> {
        let row_type = self.argument_type(index);
        // SAFETY: both look up the catalogs, and the second returns a C string.
        unsafe {
            match pg_sys::get_typ_typrelid(row_type) {
                Oid::INVALID => {
                    Err(CStr::from_ptr(pg_sys::format_type_be(row_type)).to_string_lossy().into())
                }
                relation => Ok(relation),
            }
        }
    }

    /// An argument, unless it is null. In a database that has not been updated, it may be missing.
    fn argument(&self, index: i32, declared: Oid) -> Option<Datum> {
        // SAFETY: the call has as many arguments as it says.
        let arguments = unsafe { (*self.0).args.as_slice((*self.0).nargs as usize) };
        let argument = arguments.get(index as usize).filter(|argument| !argument.isnull)?;
        // SAFETY: looks up the catalogs.
        assert_eq!(unsafe { pg_sys::getBaseType(self.argument_type(index)) }, declared);
        Some(argument.value)
    }

    pub fn name_argument(&self, index: i32) -> Option<&'a CStr> {
        let name = self.argument(index, pg_sys::NAMEOID)?;
        // SAFETY: a name is a C string.
        Some(unsafe { CStr::from_ptr(name.cast_mut_ptr()) })
    }

    pub fn jsonb_argument(&self, index: i32) -> Option<Jsonb<'a>> {
        let value = self.argument(index, pg_sys::JSONBOID)?;
        // SAFETY: a `jsonb` has a variable length. Any copy is made in the memory of the call.
        Some(Jsonb(unsafe { pg_sys::pg_detoast_datum(value.cast_mut_ptr()) }.cast(), PhantomData))
    }

    /// Makes the function return a set of rows, which is empty so far.
    pub fn return_rows(&self) -> Rows<'a> {
        // SAFETY: the first call raises an error unless `resultinfo` can take such a set.
        unsafe {
            pg_sys::InitMaterializedSRF(self.0, 0);
            Rows((*self.0).resultinfo.cast(), PhantomData)
        }
    }

    /// Whether the statement that calls this set-returning function is known to read no table,
    /// other than to compute the arguments.
    pub(super) fn statement_reads_nothing_else(&self) -> bool {
        // SAFETY: the tag is checked. A query's executor has the plan that the call is a part of.
        unsafe {
            let set = (*self.0).resultinfo;
            assert!(is_a(set, NodeTag::T_ReturnSetInfo), "the function returns a set");
            let executor = (*(*set.cast::<pg_sys::ReturnSetInfo>()).econtext).ecxt_estate.as_ref();
            let statement = executor.and_then(|executor| executor.es_plannedstmt.as_ref());
            let call = Expression::non_null((*(*self.0).flinfo).fn_expr);
            statement.is_some_and(|statement| running_plan::reads_nothing_else(statement, call))
        }
    }

    pub fn trigger(&self) -> Option<PgTrigger<'a>> {
        // SAFETY: the server has set the call up, and keeps a trigger's table locked.
        unsafe { PgTrigger::from_fcinfo(&*self.0) }.ok()
    }
}

/// The argument in `CREATE TRIGGER`, if there is just one. pgrx would insist on UTF-8.
pub fn only_argument<'a>(trigger: &PgTrigger<'a>) -> Option<&'a CStr> {
    let trigger = trigger.trigger();
    // SAFETY: a trigger has as many C strings as it says.
    (trigger.tgnargs == 1).then(|| unsafe { CStr::from_ptr(*trigger.tgargs) })
}

/// An argument of the type `jsonb`. pgrx would convert it, and round its long numbers.
#[derive(Clone, Copy)]
pub struct Jsonb<'a>(*mut pg_sys::Jsonb, PhantomData<&'a ()>);

impl Jsonb<'_> {
    pub(super) fn datum(self) -> Datum {
        self.0.into()
    }

    /// Its keys, each with whether its value is null, if it is an object.
    pub fn keys(self) -> Option<Vec<(Vec<u8>, bool)>> {
        // SAFETY: an object's iterator gives a string for each key, and then that key's value.
        unsafe {
            let mut iterator = pg_sys::JsonbIteratorInit(&raw mut (*self.0).root);
            let mut next = |expected| {
                let mut item = pg_sys::JsonbValue::default();
                (pg_sys::JsonbIteratorNext(&mut iterator, &mut item, true) == expected)
                    .then_some(item)
            };
            next(JsonbIteratorToken::WJB_BEGIN_OBJECT)?;
            let mut keys = Vec::new();
            while let Some(key) = next(JsonbIteratorToken::WJB_KEY) {
                let key =
                    slice::from_raw_parts(key.val.string.val.cast(), key.val.string.len as usize);
                keys.push((
                    key.to_vec(),
                    next(JsonbIteratorToken::WJB_VALUE)?.type_ == jbvType::jbvNull,
                ));
            }
            Some(keys)
        }
    }
}

/// The set that a function returns.
pub struct Rows<'a>(*mut pg_sys::ReturnSetInfo, PhantomData<&'a ()>);

impl Rows<'_> {
    /// Adds a query's rows to the set, with a null for each dropped column. It raises an error if the
    /// columns differ otherwise. It is made in the current memory context.
    pub fn receiver(&self) -> *mut pg_sys::DestReceiver {
        let mismatch = c"the table's columns have changed since the statement began";
        // SAFETY: `return_rows` has set the store and its columns.
        unsafe {
            let (set, memory) = (&*self.0, pg_sys::CurrentMemoryContext);
            let receiver = pg_sys::CreateDestReceiver(pg_sys::CommandDest::DestTuplestore);
            let (store, columns, message) = (set.setResult, set.setDesc, mismatch.as_ptr());
            pg_sys::SetTuplestoreDestReceiverParams(
                receiver, store, memory, false, columns, message,
            );
            receiver
        }
    }

    /// Whether the row type still has the columns that it had when the set was made.
    pub fn has_current_columns(&self) -> bool {
        let types = |columns: &PgTupleDesc| -> Vec<_> {
            columns.iter().map(|column| (column.atttypid, column.atttypmod)).collect()
        };
        // SAFETY: the set's descriptor is not counted, and the other is released when it is dropped.
        unsafe {
            let made = (*self.0).setDesc;
            let current = pg_sys::lookup_rowtype_tupdesc((*made).tdtypeid, (*made).tdtypmod);
            types(&PgTupleDesc::from_pg(current)) == types(&PgTupleDesc::from_pg_unchecked(made))
        }
    }
}

/// A trigger's result: its new row, with another value in a column that is a `bigint`, or a domain
/// over that type.
pub fn new_row_with(trigger: &PgTrigger, column: NonZeroUsize, value: i64) -> Option<Internal> {
    let mut row = trigger.new()?.into_owned();
    let stored = row.get_attribute_by_index(column)?;
    assert!(stored.attlen == 8 && stored.attbyval, "the column is a bigint");
    // SAFETY: the column is checked to be stored as a `bigint` is.
    unsafe { row.set_by_index_unchecked(column, Some(value.into())) };
    Some(row.into_trigger_datum().into())
}
