//! Follows a value back through views, subqueries and joins to where it comes from.

use std::collections::HashSet;
use std::ffi::CStr;
use std::rc::Rc;

use pgrx::pg_sys::{AttrNumber, Index};

use crate::pg::catalog::TableColumn;
use crate::pg::expression::{Expression, Flow, Parameter};
use crate::pg::function::Function;
use crate::pg::query_tree::{Input, QueryTree};

/// PostgreSQL's functions and aggregates whose result is made of the values that they are given.
const PASSING_ON: [&CStr; 14] = [
    c"any_value",
    c"array_agg",
    c"first_value",
    c"generate_series",
    c"int8range",
    c"lag",
    c"last_value",
    c"lead",
    c"max",
    c"min",
    c"mode",
    c"nth_value",
    c"percentile_disc",
    c"unnest",
];

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Column {
        column: TableColumn,
        with_descendants: bool,
    },
    /// A call of a function that is not PostgreSQL's own.
    Call(Expression<'a>),
    /// Anything else but a constant: a parameter, a computation, or a column that is out of sight.
    Unknown,
}

/// What the columns and parameters in an expression refer to.
#[derive(Clone)]
struct Scope<'a> {
    query: QueryTree<'a>,
    outer: Option<Rc<Scope<'a>>>,
    /// The subquery that the expression is compared with, as in `x IN (SELECT ...)`.
    tested: Option<QueryTree<'a>>,
}

/// An expression in its scope.
#[derive(Clone)]
pub struct Value<'a> {
    pub expression: Expression<'a>,
    scope: Rc<Scope<'a>>,
}

impl<'a> Scope<'a> {
    fn subquery(self: &Rc<Self>, query: QueryTree<'a>) -> Rc<Self> {
        Rc::new(Self { query, outer: Some(self.clone()), tested: None })
    }

    fn up(self: &Rc<Self>, levels: Index) -> Option<&Rc<Self>> {
        (0..levels).try_fold(self, |scope, _| scope.outer.as_ref())
    }

    fn value(self: &Rc<Self>, expression: Expression<'a>) -> Value<'a> {
        Value { expression, scope: self.clone() }
    }

    fn whole(self: Rc<Self>) -> Value<'a> {
        self.value(self.query.as_expression())
    }
}

impl<'a> Value<'a> {
    /// A whole query, without any that it is a subquery of.
    pub fn of_query(query: QueryTree<'a>) -> Self {
        Rc::new(Scope { query, outer: None, tested: None }).whole()
    }

    /// Another expression in the same scope.
    pub fn beside(&self, expression: Expression<'a>) -> Self {
        self.scope.value(expression)
    }

    /// This value, and all the expressions and queries below it.
    pub fn all_parts(self) -> impl Iterator<Item = Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|value| pending.extend(value.parts())))
    }

    /// The expressions and queries directly below this one.
    pub fn parts(&self) -> Vec<Self> {
        let scope = &self.scope;
        if let Some((test, query)) = self.expression.subquery_test() {
            let testing = Rc::new(Scope { tested: Some(query), ..Scope::clone(scope) });
            return vec![testing.value(test), scope.subquery(query).whole()];
        }
        let unused = self.expression.as_query().map_or(Vec::new(), QueryTree::unused_with_queries);
        let mut children = self.expression.children();
        children.retain(|child| !unused.contains(&child.address()));
        let children = children.into_iter().map(|child| match child.as_query() {
            Some(query) => scope.subquery(query).whole(),
            None => scope.value(child),
        });
        children.collect()
    }

    /// The column that this value is stored in.
    pub fn destination(&self) -> Option<Origin<'a>> {
        let column = self.scope.query.column_set_by(self.expression)?;
        Some(Origin::Column { column, with_descendants: true })
    }

    /// Whether this is a column of a query outside those that the scope knows.
    pub fn is_out_of_sight(&self) -> bool {
        matches!(self.expression.flow(), Flow::Variable { levels_up, .. } if self.scope.up(levels_up).is_none())
    }

    /// Whether its value is made of values below it, so that `origins` looks through it.
    pub fn passes_on(&self) -> bool {
        sources(self.expression).is_some() || matches!(self.expression.flow(), Flow::Subquery(_))
    }

    /// The origins of the two sides of each comparison that its top node makes.
    pub fn comparisons(&self) -> Vec<[Vec<Origin<'a>>; 2]> {
        let pairs = self.expression.operand_pairs().into_iter();
        pairs.map(|(left, right)| [left, right].map(|side| self.beside(side).origins())).collect()
    }

    /// The columns and calls whose values this can have, give or take a constant.
    pub fn origins(&self) -> Vec<Origin<'a>> {
        let mut search = Search { found: Vec::new(), pending: vec![(self.clone(), None)] };
        let mut seen = HashSet::new();
        while let Some((value, field)) = search.pending.pop() {
            // A recursive query leads back to itself, and many ways can lead to one expression.
            if seen.insert((value.expression.address(), field))
                && search.follow(&value, field).is_none()
            {
                search.found.push(Origin::Unknown);
            }
        }
        search.found
    }
}

struct Search<'a> {
    found: Vec<Origin<'a>>,
    /// Each is a value, or a row or a query with the number of the field that is wanted.
    pending: Vec<(Value<'a>, Option<AttrNumber>)>,
}

impl<'a> Search<'a> {
    /// Takes one step back from a value. `None` means that its origin is unknown.
    fn follow(&mut self, value: &Value<'a>, field: Option<AttrNumber>) -> Option<()> {
        let (expression, scope) = (value.expression, &value.scope);
        if expression.as_query().is_some() {
            return self.follow_output(scope, field?);
        }
        if let Some(sources) = sources(expression) {
            self.pending.extend(sources.into_iter().map(|source| (scope.value(source), field)));
            return Some(());
        }
        match expression.flow() {
            Flow::Variable { levels_up, relation, number } => {
                let number = if number == 0 { field? } else { number };
                self.follow_input(scope.up(levels_up)?, relation, number)?;
            }
            Flow::Parameter(Parameter::SubqueryColumn(number)) => {
                self.add_output(scope.subquery(scope.tested?), number.try_into().ok()?);
            }
            Flow::Subquery(query) => self.add_output(scope.subquery(query), 1),
            Flow::Field(row, number) => self.pending.push((scope.value(row), Some(number))),
            _ if expression.is_constant() => {}
            _ => self.found.push(match field.and_then(|field| expression.field_as_column(field)) {
                Some(column) => Origin::Column { column, with_descendants: false },
                None => {
                    expression.call().filter(|(function, _)| !function.is_built_in())?;
                    Origin::Call(expression)
                }
            }),
        }
        Some(())
    }

    fn follow_input(
        &mut self,
        scope: &Rc<Scope<'a>>,
        relation: Index,
        number: AttrNumber,
    ) -> Option<()> {
        match scope.query.input(relation, number)? {
            Input::Table { column, with_descendants } => {
                self.found.push(Origin::Column { column, with_descendants });
            }
            Input::Subquery(query) => self.add_output(scope.subquery(query), number),
            Input::With { name, levels_up } => {
                let owner = scope.up(levels_up)?;
                self.add_output(owner.subquery(owner.query.with_query(name)?), number);
            }
            Input::Expressions(expressions) => self.add(scope, expressions),
            Input::Field(call, field) => self.pending.push((scope.value(call), Some(field))),
        }
        Some(())
    }

    fn follow_output(&mut self, scope: &Rc<Scope<'a>>, number: AttrNumber) -> Option<()> {
        let branches = scope.query.branches();
        if branches.is_empty() {
            self.add(scope, vec![scope.query.output(number)?]);
        }
        for branch in branches {
            self.add_output(scope.subquery(branch), number);
        }
        Some(())
    }

    fn add(&mut self, scope: &Rc<Scope<'a>>, expressions: Vec<Expression<'a>>) {
        self.pending
            .extend(expressions.into_iter().map(|expression| (scope.value(expression), None)));
    }

    fn add_output(&mut self, query: Rc<Scope<'a>>, number: AttrNumber) {
        self.pending.push((query.whole(), Some(number)));
    }
}

/// The operands that an expression's value is made of, give or take a constant.
fn sources(expression: Expression) -> Option<Vec<Expression>> {
    if let Some(summands) = expression.summands() {
        let variable: Vec<_> = summands.into_iter().filter(|it| !it.is_constant()).collect();
        return (variable.len() == 1).then_some(variable);
    }
    match expression.flow() {
        Flow::OneOf(choices) => Some(choices),
        Flow::Summary(function, argument) => passes_on(function).then(|| vec![argument]),
        _ => expression.call().filter(|(function, _)| passes_on(*function)).map(|call| call.1),
    }
}

fn passes_on(function: Function) -> bool {
    function.is_built_in()
        && function.name().is_some_and(|name| PASSING_ON.contains(&name.as_c_str()))
}
