//! What the statement that calls a function reads besides it.

use pgrx::is_a;
use pgrx::pg_sys::{self, NodeTag, ParamKind, Plan, SubPlan};

use crate::pg::expression::Expression;
use crate::pg::list::{cells, nth, pointers};

/// Whether a statement may read a table, other than to compute the arguments of `call`.
///
/// # Safety
/// `call` is an expression of `statement`.
pub unsafe fn reads_other_tables(statement: &pg_sys::PlannedStmt, call: Expression) -> bool {
    if statement.relationOids.is_null() {
        return false;
    }
    let mut search = Search { statement, parameters: parameters_in(call), feeding: Vec::new() };
    // SAFETY: each is a plan of the statement. An unused subplan is null.
    unsafe {
        let in_main_plan = search.finds_scan(statement.planTree);
        let subplans = pointers::<Plan>(statement.subplans);
        let in_subplans: Vec<_> = subplans.iter().map(|plan| search.finds_scan(*plan)).collect();
        in_main_plan
            || (1..).zip(in_subplans).any(|(id, scans)| scans && !search.feeding.contains(&id))
    }
}

/// The numbers of the values that an expression gets from other parts of its plan.
fn parameters_in(expression: Expression) -> Vec<i32> {
    let (mut pending, mut found) = (vec![expression], Vec::new());
    while let Some(expression) = pending.pop() {
        // SAFETY: the node's tag is checked.
        let parameter = unsafe {
            is_a(expression.node(), NodeTag::T_Param)
                .then(|| &*expression.node().cast::<pg_sys::Param>())
        };
        found.extend(
            parameter.filter(|it| it.paramkind == ParamKind::PARAM_EXEC).map(|it| it.paramid),
        );
        pending.extend(expression.children());
    }
    found
}

struct Search<'a> {
    statement: &'a pg_sys::PlannedStmt,
    /// Those in the call's arguments.
    parameters: Vec<i32>,
    /// The numbers of the subplans that compute them.
    feeding: Vec<i32>,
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
            for subplan in pointers::<SubPlan>(node.initPlan) {
                let mut results = cells((*subplan).setParam).iter();
                if results.any(|result| self.parameters.contains(&result.int_value)) {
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
                NodeTag::T_FunctionScan | NodeTag::T_ValuesScan | NodeTag::T_CteScan => false,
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
