//! What the statement that calls a function reads besides it.

use std::ptr::NonNull;

use pgrx::pg_sys::{self, Datum, NodeTag, Oid, ParamKind, Plan, SubPlan};

use crate::pg::expression::Expression;
use crate::pg::function::Function;
use crate::pg::list::{items, nth, pointers};

/// `ClanguageId`.
const C_LANGUAGE: Oid = Oid::from_u32(13);

/// Whether a statement is known to read no table, other than to compute the arguments of `call`.
///
/// # Safety
/// `statement` is running, and `call` is one of its expressions.
pub(super) unsafe fn reads_nothing_else(
    statement: &pg_sys::PlannedStmt,
    call: Option<Expression>,
) -> bool {
    // A table that is written runs constraints and triggers, which the plan does not show.
    if statement.commandType != pg_sys::CmdType::CMD_SELECT || statement.hasModifyingCTE {
        return false;
    }
    let has_parameters = !statement.paramExecTypes.is_null();
    let parameters = call.filter(|_| has_parameters).map(parameters_in).unwrap_or_default();
    let mut search = Search { statement, parameters, feeding: Vec::new(), met: Vec::new() };
    // SAFETY: each is a plan of the statement. An unused subplan is null.
    unsafe {
        let in_main_plan = search.finds_scan(statement.planTree);
        let subplans = pointers::<Plan>(statement.subplans);
        let in_subplans: Vec<_> = subplans.iter().map(|plan| search.finds_scan(*plan)).collect();
        if in_main_plan
            || (1..).zip(in_subplans).any(|(id, scans)| scans && !search.feeding.contains(&id))
        {
            return false;
        }
        let met: Vec<_> = search.met.iter().flat_map(|it| it.all_nodes()).collect();
        let (built_in, others): (Vec<_>, Vec<_>) =
            met.iter().filter_map(|it| Some(it.call()?.0)).partition(|it| it.is_built_in());
        // Those of PostgreSQL's own functions that run a query are not parallel safe.
        let runs_no_query =
            |it: &Function| pg_sys::func_parallel(it.oid()) as u8 == pg_sys::PROPARALLEL_SAFE;
        if met.iter().any(|it| it.checks_a_domain()) || !built_in.iter().all(runs_no_query) {
            return false;
        }
        // The plan lists every function that is not built in, but only by a hash. So a function
        // that the search did not meet counts as one that reads.
        let listed = pointers::<pg_sys::PlanInvalItem>(statement.invalItems);
        let lists_only_the_call = listed.len() == usize::from(call.is_some());
        if lists_only_the_call {
            return true;
        }
        let harmless: Vec<u32> = others.iter().filter_map(|it| harmless_hash(it.oid())).collect();
        listed.into_iter().all(|item| harmless.contains(&(*item).hashValue))
    }
}

/// A function's hash, if it can't read under its caller's snapshot. A `VOLATILE` function takes
/// snapshots of its own. `IMMUTABLE` is believed only of C, as people put that label on look-ups.
fn harmless_hash(function: Oid) -> Option<u32> {
    let (cache, unused) = (pg_sys::SysCacheIdentifier::PROCOID, Datum::from(0));
    // SAFETY: the cache has one key, and its row starts with this struct and stays until it is released.
    unsafe {
        let row = NonNull::new(pg_sys::SearchSysCache1(cache as _, function.into()))?.as_ptr();
        let form: &pg_sys::FormData_pg_proc = &*pg_sys::heap_tuple_get_struct(row);
        let is_harmless = match form.provolatile as u8 {
            pg_sys::PROVOLATILE_VOLATILE => true,
            pg_sys::PROVOLATILE_IMMUTABLE => form.prolang == C_LANGUAGE,
            _ => false,
        };
        pg_sys::ReleaseSysCache(row);
        is_harmless.then(|| {
            pg_sys::GetSysCacheHashValue(cache as _, function.into(), unused, unused, unused)
        })
    }
}

/// The numbers of the values that an expression gets from other parts of its plan.
fn parameters_in(expression: Expression) -> Vec<i32> {
    // SAFETY: the tag is that type's.
    let parameters = expression
        .all_nodes()
        .filter_map(|it| unsafe { it.as_node::<pg_sys::Param>(NodeTag::T_Param) });
    parameters.filter(|it| it.paramkind == ParamKind::PARAM_EXEC).map(|it| it.paramid).collect()
}

struct Search<'a> {
    statement: &'a pg_sys::PlannedStmt,
    /// Those in the call's arguments.
    parameters: Vec<i32>,
    /// The numbers of the subplans that compute them.
    feeding: Vec<i32>,
    /// The results, conditions and functions of the nodes that it has passed.
    met: Vec<Expression<'a>>,
}

impl Search<'_> {
    /// Whether a plan scans a table, its subplans aside. A node that is not known here counts as a scan.
    ///
    /// # Safety
    /// `plan` is null, or a node of the statement's plan.
    unsafe fn finds_scan(&mut self, plan: *mut Plan) -> bool {
        // SAFETY: each cast follows the node's tag, and each list holds what its field says.
        unsafe {
            pg_sys::check_stack_depth();
            let Some(node) = plan.as_ref() else { return false };
            self.met.extend(
                [node.targetlist, node.qual].into_iter().flat_map(|list| Expression::list(list)),
            );
            for subplan in pointers::<SubPlan>(node.initPlan) {
                let mut results = items((*subplan).setParam).into_iter();
                if results.any(|result| self.parameters.contains(&result)) {
                    self.note_feeding(subplan);
                }
            }
            match node.type_ {
                NodeTag::T_NestLoop if self.is_fed_by(plan.cast()) => {
                    self.finds_scan(node.righttree)
                }
                NodeTag::T_SubqueryScan => {
                    self.finds_scan((*plan.cast::<pg_sys::SubqueryScan>()).subplan)
                }
                NodeTag::T_FunctionScan => {
                    self.met
                        .extend(Expression::list((*plan.cast::<pg_sys::FunctionScan>()).functions));
                    false
                }
                NodeTag::T_ValuesScan | NodeTag::T_CteScan => false,
                _ if node.lefttree.is_null() => node.type_ != NodeTag::T_Result,
                // Both sides are searched, for the sake of their subplans.
                _ => self.finds_scan(node.lefttree) | self.finds_scan(node.righttree),
            }
        }
    }

    /// Whether the rows of a join's outer side give the call its arguments.
    ///
    /// # Safety
    /// `join` is a node of the statement's plan.
    unsafe fn is_fed_by(&self, join: *mut pg_sys::NestLoop) -> bool {
        // SAFETY: as the caller promises.
        unsafe {
            let mut passed = pointers::<pg_sys::NestLoopParam>((*join).nestParams).into_iter();
            // An outer side that is itself a join may have a table that drops rows.
            let outer = &*(*join).join.plan.lefttree;
            outer.righttree.is_null() && passed.any(|it| self.parameters.contains(&(*it).paramno))
        }
    }

    /// # Safety
    /// `subplan` is one of the statement's.
    unsafe fn note_feeding(&mut self, subplan: *mut SubPlan) {
        // SAFETY: as the caller promises. The plan of `max(id)` has a subplan of its own.
        unsafe {
            let id = (*subplan).plan_id;
            self.feeding.push(id);
            if let Some(plan) = nth::<Plan>(self.statement.subplans, id as usize) {
                pointers((*plan).initPlan).into_iter().for_each(|inner| self.note_feeding(inner));
            }
        }
    }
}
