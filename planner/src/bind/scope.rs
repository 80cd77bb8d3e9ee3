//! The scope of a query: the names that it sees, and what its expressions ask of its plan.

use std::sync::Arc;

use arrow::datatypes::Field;
use covey_exec::operators::series::Generator;
use covey_sql::ast;
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::Binder;
use super::expr::{Typed, Untyped};
use crate::plan::expr::{column, name_of, replace};

/// A column of a plan.
#[derive(Clone, Debug)]
pub(super) struct Output {
    /// The name that the user has for the column.
    pub(super) name: String,
    /// The unique name that the plan has for the column.
    pub(super) id: String,
    pub(super) sql_type: SqlType,
    /// This is set while a `UNION` or `INSERT` around the query may still decide the type.
    pub(super) untyped: Option<Untyped>,
}

impl Output {
    pub(super) fn typed(&self) -> Typed {
        Typed {
            expr: column(&self.id),
            sql_type: self.sql_type,
            untyped: self.untyped.clone(),
        }
    }
}

/// The names that a `FROM` clause, or a part of one, brings in.
#[derive(Clone, Default)]
pub(super) struct Namespace {
    pub(super) relations: Vec<(String, Vec<Output>)>,
    /// The columns that `*` and unqualified names see. `USING` merges some of the relations'.
    pub(super) columns: Vec<Output>,
}

impl Namespace {
    pub(super) fn beside(mut self, other: Self) -> Result<Self> {
        for (name, _) in &other.relations {
            if self.relation(name).is_some() {
                bail!(
                    DUPLICATE_ALIAS,
                    "table name \"{name}\" specified more than once"
                );
            }
        }
        self.relations.extend(other.relations);
        self.columns.extend(other.columns);
        Ok(self)
    }

    pub(super) fn relation(&self, name: &str) -> Option<&[Output]> {
        let (_, columns) = self.relations.iter().find(|(alias, _)| alias == name)?;
        Some(columns)
    }
}

/// A subquery that needs the outer row. A column stands for it until it is joined in.
#[derive(Clone)]
pub(super) struct Subquery {
    pub(super) id: String,
    pub(super) plan: LogicalPlan,
    /// An `EXISTS` subquery has no value.
    pub(super) value: Option<Output>,
    /// If the subquery could fail for rows that do not need it, this is true for those that do.
    pub(super) guard: Option<Expr>,
}

impl Subquery {
    pub(super) fn replace(&mut self, replacement: impl Fn(&Expr) -> Option<Expr>) -> Result<()> {
        let rewrite = |node: LogicalPlan| {
            node.map_expressions(|expr| Ok(Transformed::yes(replace(expr, &replacement)?)))
        };
        self.plan = std::mem::take(&mut self.plan).transform_up(rewrite)?.data;
        Ok(())
    }
}

/// A call of a set-returning function. Its column stands for it until the rows are expanded.
#[derive(Clone)]
pub(super) struct SetCall {
    pub(super) generator: Generator,
    pub(super) args: Vec<Expr>,
    pub(super) value: Output,
}

/// One query's names, and the calls in its expressions that need a plan node of their own.
///
/// A pair of an expression and a string is a value, and the id of the column that stands for it.
pub(super) struct Scope {
    pub(super) namespace: Namespace,
    pub(super) schema: DFSchemaRef,
    /// Whether the columns are those of one table, which may have been renamed since the text
    /// named it.
    pub(super) ignores_qualifiers: bool,
    /// The clause that is being bound, if aggregates and the like are not allowed in it.
    pub(super) no_aggregates_in: Option<&'static str>,
    /// The clause that is being bound, if window functions are not allowed in it.
    pub(super) no_windows_in: Option<&'static str>,
    pub(super) aggregates: Vec<(Expr, String)>,
    pub(super) windows: Vec<(Expr, String)>,
    pub(super) named_windows: Vec<ast::NamedWindow>,
    pub(super) sets: Vec<SetCall>,
    /// The arguments of each call of `GROUPING`.
    pub(super) groupings: Vec<(Vec<Expr>, String)>,
    pub(super) subqueries: Vec<Subquery>,
    /// The values that must be evaluated just once for a row, as volatile ones must.
    pub(super) drawn: Vec<(Expr, String)>,
    /// The direct arguments of hypothetical-set aggregates, which read the keys of a row's group.
    pub(super) direct_arguments: Vec<(Expr, String)>,
    /// This grows with each reference to the query's columns, also from within a subquery.
    pub(super) reference_count: usize,
}

impl Scope {
    pub(super) fn new(namespace: Namespace, schema: DFSchemaRef) -> Self {
        Self {
            namespace,
            schema,
            ignores_qualifiers: false,
            no_aggregates_in: None,
            no_windows_in: None,
            aggregates: Vec::new(),
            windows: Vec::new(),
            named_windows: Vec::new(),
            sets: Vec::new(),
            groupings: Vec::new(),
            subqueries: Vec::new(),
            drawn: Vec::new(),
            direct_arguments: Vec::new(),
            reference_count: 0,
        }
    }

    /// Makes the scope of a stored expression over a row of a table.
    pub(super) fn over_row(columns: Vec<Output>, clause: &'static str) -> Self {
        let namespace = Namespace {
            relations: Vec::new(),
            columns,
        };
        Self {
            ignores_qualifiers: true,
            ..Self::bare(namespace, clause)
        }
    }

    /// Makes a scope for expressions that have no rows of their own.
    pub(super) fn bare(namespace: Namespace, clause: &'static str) -> Self {
        Self {
            no_aggregates_in: Some(clause),
            no_windows_in: Some(clause),
            ..Self::new(namespace, Arc::new(DFSchema::empty()))
        }
    }
}

pub(super) fn find_column<'a>(columns: &'a [Output], name: &str) -> Result<Option<&'a Output>> {
    let mut matches = columns.iter().filter(|column| column.name == name);
    let first = matches.next();
    if matches.next().is_some() {
        bail!(AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous");
    }
    Ok(first)
}

pub(super) fn outer_reference(id: &str, sql_type: SqlType) -> Expr {
    Expr::OuterReferenceColumn(
        Arc::new(Field::new(id, sql_type.arrow(), true)),
        Column::new_unqualified(id),
    )
}

impl Binder<'_> {
    pub(super) fn scope(&mut self) -> &mut Scope {
        self.scopes
            .last_mut()
            .expect("expressions are bound within a scope")
    }

    pub(super) fn within<T>(
        &mut self,
        scope: Scope,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.scopes.push(scope);
        let bound = bind(self);
        self.scopes.pop();
        bound
    }

    /// Binds an expression of a clause that has no columns to offer.
    pub(super) fn expr_without_row(
        &mut self,
        clause: &'static str,
        expr: &ast::Expr,
    ) -> Result<Typed> {
        let scope = Scope::bare(Namespace::default(), clause);
        self.within(scope, |binder| binder.expr(expr))
    }

    /// Binds a part of the query in which no aggregate or window function may stand.
    pub(super) fn in_clause<T>(
        &mut self,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer_clause = self.scope().no_aggregates_in.replace(clause);
        let bound = self.without_windows(clause, bind);
        self.scope().no_aggregates_in = outer_clause;
        bound
    }

    /// Binds a part of the query in which no window function may stand.
    pub(super) fn without_windows<T>(
        &mut self,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer_clause = self.scope().no_windows_in.replace(clause);
        let bound = bind(self);
        self.scope().no_windows_in = outer_clause;
        bound
    }

    /// Gives a value that is the same wherever it is read for one row. A volatile value becomes a
    /// column for that.
    pub(super) fn evaluated_once(&mut self, value: Typed) -> Typed {
        if value.expr.is_volatile() {
            self.computed_column(value)
        } else {
            value
        }
    }

    fn computed_column(&mut self, value: Typed) -> Typed {
        let output = self.new_column("drawn", value.sql_type);
        self.scope().drawn.push((value.expr, output.id.clone()));
        output.typed()
    }

    /// Acts as [`Self::evaluated_once`] does, but keys that are written alike are one key, so that
    /// two windows can share their order.
    pub(super) fn key_evaluated_once(&mut self, key: Typed) -> Typed {
        let drawn = &self.scope().drawn;
        match drawn.iter().find(|(earlier, _)| *earlier == key.expr) {
            Some((_, id)) => Typed::new(column(id), key.sql_type),
            None => self.evaluated_once(key),
        }
    }

    /// Binds the arguments of an aggregate, which belongs to the innermost query that has a column
    /// among them. If that is an outer query, the index of its scope is given too.
    pub(super) fn with_owner<T>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Option<usize>)> {
        let counts_before = self.reference_counts();
        let bound = bind(self)?;
        let mut counts = self.scopes.iter().zip(counts_before);
        let owner = counts.rposition(|(scope, before)| scope.reference_count > before);
        let outer_owner = owner.filter(|owner| owner + 1 < self.scopes.len());
        Ok((bound, outer_owner))
    }

    fn reference_counts(&self) -> Vec<usize> {
        self.scopes
            .iter()
            .map(|scope| scope.reference_count)
            .collect()
    }

    /// Binds a value as a part of the outer query whose scope is at this index.
    pub(super) fn in_outer_query(
        &mut self,
        owner: usize,
        bind: impl FnOnce(&mut Self) -> Result<Typed>,
    ) -> Result<Typed> {
        let inner_scopes = self.scopes.split_off(owner + 1);
        // The outer query finishes the value, so that the subquery never sees an aggregate's inner
        // state.
        let bound = match bind(self) {
            Ok(value) if name_of(&value.expr).is_none() => Ok(self.computed_column(value)),
            other => other,
        };
        self.scopes.extend(inner_scopes);
        let mut value = bound?;
        value.expr = self.seen_from_subquery(value.expr)?;
        Ok(value)
    }
}
