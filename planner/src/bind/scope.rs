//! What names mean at a place in a query.

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::Field;
use covey_exec::operators::series::Generator;
use covey_sql::ast;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::Binder;
use super::expr::{Typed, Untyped};
use crate::plan::expr::{column, name_of, replace};

type Named = (String, Typed);

#[derive(Clone, Debug)]
pub(super) struct Output {
    /// What the user calls it.
    pub(super) name: String,
    /// What the plan calls it.
    pub(super) id: String,
    pub(super) sql_type: SqlType,
    /// Set while a `UNION` or `INSERT` around it may still decide its type.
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
    /// What `*` and unqualified names see. `USING` merges some of the relations' columns.
    pub(super) columns: Vec<Output>,
}

impl Namespace {
    pub(super) fn beside(mut self, other: Self) -> Result<Self> {
        if let Some((name, _)) = other
            .relations
            .iter()
            .find(|(name, _)| self.relation(name).is_some())
        {
            bail!(
                DUPLICATE_ALIAS,
                "table name \"{name}\" specified more than once"
            );
        }
        self.relations.extend(other.relations);
        self.columns.extend(other.columns);
        Ok(self)
    }

    pub(super) fn relation(&self, name: &str) -> Option<&[Output]> {
        self.relations
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, columns)| &columns[..])
    }
}

/// A subquery that needs the outer row. A column stands for it until it is joined in.
#[derive(Clone)]
pub(super) struct Subquery {
    pub(super) id: String,
    pub(super) plan: LogicalPlan,
    /// `None` for `EXISTS`.
    pub(super) value: Option<Output>,
    /// True for the rows that need it, if it could fail for others.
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

/// One query's names, and the calls that its expressions make which need a plan node of their own.
pub(super) struct Scope {
    pub(super) namespace: Namespace,
    pub(super) schema: DFSchemaRef,
    /// Whether its columns are those of one table, which may have been renamed since.
    pub(super) ignores_qualifiers: bool,
    /// The part of the query being bound, if aggregates and the like are not allowed in it.
    pub(super) no_aggregates_in: Option<&'static str>,
    pub(super) no_windows_in: Option<&'static str>,
    pub(super) aggregates: Vec<(Expr, String)>,
    pub(super) windows: Vec<(Expr, String)>,
    pub(super) named_windows: Vec<ast::NamedWindow>,
    pub(super) sets: Vec<SetCall>,
    /// The arguments of each call of `GROUPING`.
    pub(super) groupings: Vec<(Vec<Expr>, String)>,
    pub(super) subqueries: Vec<Subquery>,
    /// Values that must be worked out just once for a row, as volatile ones must. A column stands for each.
    pub(super) drawn: Vec<(Expr, String)>,
    /// The direct arguments of hypothetical-set aggregates, which read the keys of a row's group.
    pub(super) direct_arguments: Vec<(Expr, String)>,
    /// How often a name has been found to be a column of this query, also from within a subquery.
    pub(super) reference_count: Cell<usize>,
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
            reference_count: Cell::new(0),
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

    /// For expressions that have no rows of their own.
    pub(super) fn bare(namespace: Namespace, clause: &'static str) -> Self {
        Self {
            no_aggregates_in: Some(clause),
            no_windows_in: Some(clause),
            ..Self::new(namespace, Arc::new(DFSchema::empty()))
        }
    }
}

pub(super) fn find_column<'a>(columns: &'a [Output], name: &str) -> Result<Option<&'a Output>> {
    let mut found = columns.iter().filter(|column| column.name == name);
    match (found.next(), found.next()) {
        (Some(_), Some(_)) => bail!(AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous"),
        (first, _) => Ok(first),
    }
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

    /// Binds a part of the query in which no aggregate or window function may stand.
    pub(super) fn in_clause<T>(
        &mut self,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = self.scope().no_aggregates_in.replace(clause);
        let bound = self.without_windows(clause, bind);
        self.scope().no_aggregates_in = before;
        bound
    }

    pub(super) fn without_windows<T>(
        &mut self,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = self.scope().no_windows_in.replace(clause);
        let bound = bind(self);
        self.scope().no_windows_in = before;
        bound
    }

    /// A value that is the same wherever it is read for one row. A volatile one becomes a column for that.
    pub(super) fn drawn_once(&mut self, value: Typed) -> Typed {
        if value.expr.is_volatile() {
            self.as_column(value)
        } else {
            value
        }
    }

    fn as_column(&mut self, value: Typed) -> Typed {
        let stand_in = self.new_column("drawn", value.sql_type);
        self.scope().drawn.push((value.expr, stand_in.id.clone()));
        stand_in.typed()
    }

    /// As [`Self::drawn_once`], but keys that are written alike are one key, so that two windows can share their order.
    pub(super) fn key_drawn_once(&mut self, key: Typed) -> Typed {
        match self
            .scope()
            .drawn
            .iter()
            .find(|(earlier, _)| *earlier == key.expr)
        {
            Some((_, id)) => Typed::new(column(id), key.sql_type),
            None => self.drawn_once(key),
        }
    }

    /// Binds the arguments of an aggregate, which belongs to the innermost query that has a column among them.
    /// Gives the position of that query's scope too, if it is an outer one.
    pub(super) fn with_owner<T>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Option<usize>)> {
        let before: Vec<_> = self
            .scopes
            .iter()
            .map(|scope| scope.reference_count.get())
            .collect();
        let bound = bind(self)?;
        let owner = self
            .scopes
            .iter()
            .zip(before)
            .rposition(|(scope, before)| scope.reference_count.get() > before);
        Ok((bound, owner.filter(|owner| owner + 1 < self.scopes.len())))
    }

    /// Binds a value as a part of the outer query whose scope is at this position.
    pub(super) fn in_outer_query(
        &mut self,
        owner: usize,
        bind: impl FnOnce(&mut Self) -> Result<Typed>,
    ) -> Result<Typed> {
        let inner = self.scopes.split_off(owner + 1);
        // The outer query finishes the value, so that the subquery never sees an aggregate's inner state.
        let value = bind(self).map(|value| {
            if name_of(&value.expr).is_some() {
                value
            } else {
                self.as_column(value)
            }
        });
        self.scopes.extend(inner);
        let value = value?;
        Ok(Typed {
            expr: self.seen_from_subquery(value.expr.clone())?,
            ..value
        })
    }

    /// `path` is a column's name, after those of its table and maybe its schema.
    pub(super) fn column_reference(&mut self, path: &[String]) -> Result<Typed> {
        let (name, mut qualifiers) = path
            .split_last()
            .ok_or_else(|| Error::bug("an empty name"))?;
        if self
            .scopes
            .last()
            .is_some_and(|scope| scope.ignores_qualifiers)
        {
            qualifiers = &[];
        }
        for (level, scope) in self.scopes.iter().rev().enumerate() {
            let found = match qualifiers
                .last()
                .map(|table| scope.namespace.relation(table))
            {
                None => find_column(&scope.namespace.columns, name)?,
                Some(None) => None,
                Some(Some(columns)) => match find_column(columns, name)? {
                    None if let Some(oid) = self.table_oid(name, columns) => return Ok(oid),
                    None => bail!(UNDEFINED_COLUMN, "column {} does not exist", path.join(".")),
                    found => found,
                },
            };
            if let Some(Output { id, sql_type, .. }) = found {
                scope.reference_count.update(|count| count + 1);
                self.naming.note_use(&column(id));
                self.watched.note_use(&column(id));
                return Ok(Typed::new(
                    if level == 0 {
                        column(id)
                    } else {
                        outer_reference(id, *sql_type)
                    },
                    *sql_type,
                ));
            }
            if qualifiers.is_empty() {
                self.watched.note_missing(name, &scope.namespace.columns);
            }
        }
        match qualifiers.last() {
            Some(table) => bail!(
                UNDEFINED_TABLE,
                "missing FROM-clause entry for table \"{table}\""
            ),
            None if self
                .scopes
                .iter()
                .any(|scope| scope.namespace.relation(name).is_some()) =>
            {
                self.whole_row(name)
            }
            None if let Some([(_, only)]) = self
                .scopes
                .last()
                .map(|scope| &scope.namespace.relations[..])
                && let Some(oid) = self.table_oid(name, only) =>
            {
                Ok(oid)
            }
            None => bail!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"),
        }
    }

    /// The hidden column `tableoid` of the relation that has these columns, if that is the name.
    fn table_oid(&self, name: &str, columns: &[Output]) -> Option<Typed> {
        let (oid, _) = self
            .origins
            .get(&columns.first()?.id)
            .filter(|_| name == "tableoid")?;
        Some(Typed::new(
            datafusion::logical_expr::lit(i64::from(*oid)),
            SqlType::Oid,
        ))
    }

    /// What `table.*` stands for, and the ids of those columns.
    pub(super) fn all_columns(&mut self, table: &str) -> Result<(Vec<Named>, Vec<String>)> {
        let found = self
            .scopes
            .iter()
            .rev()
            .enumerate()
            .find_map(|(level, scope)| Some((level, scope.namespace.relation(table)?)));
        let Some((level, columns)) = found else {
            bail!(
                UNDEFINED_TABLE,
                "missing FROM-clause entry for table \"{table}\""
            )
        };
        self.scopes[self.scopes.len() - 1 - level]
            .reference_count
            .update(|count| count + 1);
        for output in columns {
            self.naming.note_use(&column(&output.id));
            self.watched.note_use(&column(&output.id));
        }
        let value = |Output {
                         name, id, sql_type, ..
                     }: &Output| {
            (
                (
                    name.clone(),
                    Typed::new(
                        if level == 0 {
                            column(id)
                        } else {
                            outer_reference(id, *sql_type)
                        },
                        *sql_type,
                    ),
                ),
                id.clone(),
            )
        };
        Ok(columns.iter().map(value).unzip())
    }
}
