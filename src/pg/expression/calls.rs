//! What the catalogs add to a call: its default arguments, and the body of an SQL function.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use pgrx::is_a;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, CmdType, NodeTag, Oid};

use super::node::Expression;
use crate::pg::function::Function;
use crate::pg::list::pointers;
use crate::pg::query_tree::QueryTree;

const PROCEDURES: i32 = pg_sys::SysCacheIdentifier::PROCOID as i32;
/// From catalog/pg_language.h, which pgrx has no bindings for.
const SQL_LANGUAGE: u32 = 14;

// From executor/functions.h, likewise.
unsafe extern "C-unwind" {
    fn prepare_sql_fn_parse_info(
        row: pg_sys::HeapTuple,
        call: *mut pg_sys::Node,
        collation: Oid,
    ) -> *mut c_void;
    fn sql_fn_parser_setup(state: *mut pg_sys::ParseState, info: *mut c_void);
}

/// A function's row of `pg_proc`, which is pinned in the cache while this lives.
struct Definition(pg_sys::HeapTuple);

impl<'a> Expression<'a> {
    /// If this is a call, all its arguments in the declared order, with defaults for those left out.
    pub fn all_arguments(self) -> Option<Vec<Self>> {
        // SAFETY: the struct has this tag. The call's own list is not changed.
        unsafe {
            let call: &pg_sys::FuncExpr = self.as_node(NodeTag::T_FuncExpr)?;
            let definition = Definition::of(call.funcid)?;
            let result = call.funcresulttype;
            Some(Self::list(pg_sys::expand_function_arguments(
                call.args,
                false,
                result,
                definition.0,
            )))
        }
    }

    /// If this calls an SQL function, its statements with their views expanded. There are none unless
    /// they can be read here as the function would read them: as this role, with these settings, and
    /// with no DDL among them. Nothing is run.
    pub fn function_body(self) -> Vec<QueryTree<'a>> {
        // SAFETY: the struct has this tag.
        let call = unsafe { self.as_node::<pg_sys::FuncExpr>(NodeTag::T_FuncExpr) };
        let Some((call, definition)) =
            call.and_then(|call| Some((call, Definition::of(call.funcid)?)))
        else {
            return Vec::new();
        };
        let form = definition.form();
        if form.prolang.to_u32() != SQL_LANGUAGE
            || form.prosecdef
            || definition.column(pg_sys::Anum_pg_proc_proconfig).is_some()
            || !Function(call.funcid).may_execute()
        {
            return Vec::new();
        }
        // SAFETY: these are the steps of the executor's `init_sql_fcache`, and give lists of queries.
        unsafe {
            let rewritten = match definition.text(pg_sys::Anum_pg_proc_prosqlbody) {
                Some(tree) => stored_statements(tree),
                None => definition.parsed_statements(self.0, call.inputcollid),
            };
            let queries = rewritten.into_iter().flat_map(|list| pointers::<pg_sys::Node>(list));
            queries.filter_map(|query| QueryTree::new(query)).collect()
        }
    }
}

/// # Safety
/// `tree` is a function's `prosqlbody`: a query, or a list that holds a list of them.
unsafe fn stored_statements(tree: &CStr) -> Vec<*mut pg_sys::List> {
    // SAFETY: as the caller promises.
    unsafe {
        let body: *mut pg_sys::Node = pg_sys::stringToNode(tree.as_ptr()).cast();
        let queries: Vec<*mut pg_sys::Query> = if is_a(body, NodeTag::T_List) {
            pointers(body.cast()).into_iter().flat_map(|list| pointers(list)).collect()
        } else {
            vec![body.cast()]
        };
        let rewrite = |query| {
            pg_sys::AcquireRewriteLocks(query, true, false);
            pg_sys::pg_rewrite_query(query)
        };
        let is_plain = |query: &*mut pg_sys::Query| (**query).commandType != CmdType::CMD_UTILITY;
        queries.into_iter().filter(is_plain).map(rewrite).collect()
    }
}

impl Definition {
    fn of(function: Oid) -> Option<Self> {
        // SAFETY: the cache has one key.
        let row = unsafe { pg_sys::SearchSysCache1(PROCEDURES, function.into()) };
        (!row.is_null()).then(|| Self(row))
    }

    fn form(&self) -> &pg_sys::FormData_pg_proc {
        // SAFETY: the row is pinned, and starts with this struct.
        unsafe { &*pg_sys::heap_tuple_get_struct(self.0) }
    }

    fn column(&self, number: u32) -> Option<pg_sys::Datum> {
        let mut null = false;
        // SAFETY: the row is this cache's.
        let value =
            unsafe { pg_sys::SysCacheGetAttr(PROCEDURES, self.0, number as i16, &mut null) };
        (!null).then_some(value)
    }

    /// # Safety
    /// The column is stored as text is.
    unsafe fn text(&self, number: u32) -> Option<&CStr> {
        // SAFETY: as the caller promises. The result is a copy.
        unsafe {
            Some(CStr::from_ptr(pg_sys::text_to_cstring(self.column(number)?.cast_mut_ptr())))
        }
    }

    /// # Safety
    /// `call` is a call of this function, which is written in SQL.
    unsafe fn parsed_statements(
        &self,
        call: *mut pg_sys::Node,
        collation: Oid,
    ) -> Vec<*mut pg_sys::List> {
        use NodeTag::{T_DeleteStmt, T_InsertStmt, T_MergeStmt, T_SelectStmt, T_UpdateStmt};
        // SAFETY: the parser returns a list of raw statements, and the set-up gets its own info.
        unsafe {
            let Some(source) = self.text(pg_sys::Anum_pg_proc_prosrc).map(CStr::as_ptr) else {
                return Vec::new();
            };
            let statements = pointers::<pg_sys::RawStmt>(pg_sys::pg_parse_query(source));
            let plain = [T_SelectStmt, T_InsertStmt, T_UpdateStmt, T_DeleteStmt, T_MergeStmt];
            if !statements.iter().all(|raw| plain.contains(&(*(**raw).stmt).type_)) {
                return Vec::new();
            }
            let info = pg_guard_ffi_boundary(|| prepare_sql_fn_parse_info(self.0, call, collation));
            let setup: pg_sys::ParserSetupHook = Some(sql_fn_parser_setup);
            let analyze =
                |raw| pg_sys::pg_analyze_and_rewrite_withcb(raw, source, setup, info, null_mut());
            statements.into_iter().map(analyze).collect()
        }
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        // After an error the server releases it, and another resource owner may be current.
        if !std::thread::panicking() {
            // SAFETY: the row was pinned once, by the resource owner that is current.
            unsafe { pg_sys::ReleaseSysCache(self.0) }
        }
    }
}
