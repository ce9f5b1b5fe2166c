//! The parts of a function call that pgrx's typed arguments and results do not reach: the table
//! behind a row type, a set of its rows, and a trigger's new row.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

use pgrx::callconv::{Arg, ArgAbi};
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, AttrNumber, NodeTag, Oid};
use pgrx::{Internal, PgTupleDesc, impl_sql_translatable, is_a};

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

    /// An argument of the type `name`, in the server's encoding, unless it is null.
    pub fn name_argument(&self, index: i32) -> Option<&'a CStr> {
        assert_eq!(self.argument_type(index), pg_sys::NAMEOID, "the declared argument");
        // SAFETY: the argument exists, and a name is a C string.
        unsafe {
            let argument = *(*self.0).args.as_ptr().add(index as usize);
            (!argument.isnull).then(|| CStr::from_ptr(argument.value.cast_mut_ptr()))
        }
    }

    /// Makes the function return a set of rows, which is empty so far.
    pub fn return_rows(&self) -> Rows<'a> {
        // SAFETY: the first call raises an error unless `resultinfo` can take such a set.
        unsafe {
            pg_sys::InitMaterializedSRF(self.0, 0);
            Rows((*self.0).resultinfo.cast(), PhantomData)
        }
    }

    /// Whether the statement that calls this set-returning function may read a table, other than to
    /// compute the arguments.
    pub fn statement_reads_other_tables(&self) -> bool {
        // SAFETY: the tag is checked. A query's executor has the plan that the call is a part of.
        unsafe {
            let set = (*self.0).resultinfo;
            assert!(is_a(set, NodeTag::T_ReturnSetInfo), "the function returns a set");
            let executor = (*(*set.cast::<pg_sys::ReturnSetInfo>()).econtext).ecxt_estate.as_ref();
            let statement = executor.and_then(|executor| executor.es_plannedstmt.as_ref());
            let call = Expression::non_null((*(*self.0).flinfo).fn_expr);
            statement
                .zip(call)
                .is_some_and(|(plan, call)| running_plan::reads_other_tables(plan, call))
        }
    }

    /// The row that is about to be stored, if this is a call of a row trigger that may change it.
    pub fn new_row(&self) -> Option<NewRow<'a>> {
        // SAFETY: the context is checked to be a trigger's, which lasts as long as the call.
        let trigger = unsafe {
            let context = (*self.0).context;
            is_a(context, NodeTag::T_TriggerData)
                .then(|| &*context.cast::<pg_sys::TriggerData>())?
        };
        let event = trigger.tg_event;
        let before = event & pg_sys::TRIGGER_EVENT_TIMINGMASK == pg_sys::TRIGGER_EVENT_BEFORE;
        let tuple = match event & pg_sys::TRIGGER_EVENT_OPMASK {
            pg_sys::TRIGGER_EVENT_INSERT => trigger.tg_trigtuple,
            pg_sys::TRIGGER_EVENT_UPDATE => trigger.tg_newtuple,
            _ => return None,
        };
        (before && event & pg_sys::TRIGGER_EVENT_ROW != 0).then_some(NewRow { trigger, tuple })
    }
}

/// The set that a function returns.
pub struct Rows<'a>(*mut pg_sys::ReturnSetInfo, PhantomData<&'a ()>);

unsafe extern "C-unwind" {
    // From executor/tstoreReceiver.h, which pgrx has no bindings for.
    fn SetTuplestoreDestReceiverParams(
        receiver: *mut pg_sys::DestReceiver,
        store: *mut pg_sys::Tuplestorestate,
        memory: pg_sys::MemoryContext,
        detoast: bool,
        columns: pg_sys::TupleDesc,
        mismatch: *const c_char,
    );
}

impl Rows<'_> {
    /// Adds a query's rows to the set, with a null for each dropped column. It raises an error if the
    /// columns differ otherwise. It is made in the current memory context.
    pub fn receiver(&self) -> *mut pg_sys::DestReceiver {
        let mismatch = c"the table's columns have changed since the statement began";
        // SAFETY: `return_rows` has set the store and its columns.
        unsafe {
            let (set, memory) = (&*self.0, pg_sys::CurrentMemoryContext);
            let receiver = pg_sys::CreateDestReceiver(pg_sys::CommandDest::DestTuplestore);
            pg_guard_ffi_boundary(|| {
                let (store, columns, message) = (set.setResult, set.setDesc, mismatch.as_ptr());
                SetTuplestoreDestReceiverParams(receiver, store, memory, false, columns, message);
            });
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

pub struct NewRow<'a> {
    trigger: &'a pg_sys::TriggerData,
    tuple: pg_sys::HeapTuple,
}

impl<'a> NewRow<'a> {
    pub fn table(&self) -> Oid {
        // SAFETY: the table is open while its trigger runs.
        unsafe { (*self.trigger.tg_relation).rd_id }
    }

    /// The arguments in `CREATE TRIGGER`, in the server's encoding.
    pub fn trigger_arguments(&self) -> Vec<&'a CStr> {
        // SAFETY: a trigger has as many C strings as it says.
        unsafe {
            let trigger = &*self.trigger.tg_trigger;
            (0..trigger.tgnargs as usize).map(|i| CStr::from_ptr(*trigger.tgargs.add(i))).collect()
        }
    }

    /// The trigger's result: the row with another value in a `bigint` column.
    pub fn with_bigint(&self, column: AttrNumber, value: i64) -> Internal {
        // SAFETY: the column is checked to exist, and to be stored as a `bigint` is.
        unsafe {
            let columns = (*self.trigger.tg_relation).rd_att;
            let described = PgTupleDesc::from_pg_unchecked(columns);
            let stored = described.get(column as usize - 1).expect("the table has the column");
            assert!(stored.attlen == 8 && stored.attbyval, "the column is a bigint");
            let (mut number, mut value, mut null) = (column.into(), value.into(), false);
            let (row, change) = (self.tuple, pg_sys::heap_modify_tuple_by_cols);
            Some(change(row, columns, 1, &raw mut number, &raw mut value, &raw mut null).into())
                .into()
        }
    }
}
