//! Views, defaults and checks are kept as text, with a record of what each name in it stood for.
//! So they keep their meaning when things are renamed, or the search path changes.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use covey_storage::catalog::{Binding, Column, Object, Rule, StoredSql, View};
use covey_storage::ids::ColumnId;
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use sqlparser::ast::{self, ObjectName, Spanned, Visit};
use sqlparser::tokenizer::Span;

use super::expr::{Typed, Untyped};
use super::scope::{Namespace, Output, Scope};
use super::{Binder, Bound, Relation, ResultColumn};
use crate::error::{Error, Result, SqlState, bail};
use crate::plan::build;
use crate::plan::expr::{columns_in, name_of};
use crate::sql::{Written, name_parts, parse_expr, parse_query, quoted, quoted_if_needed};

/// How the names of relations get their meaning.
#[derive(Default)]
pub(super) enum Naming {
    #[default]
    Current,
    /// As `Current`, but for a text that is to be stored. `origins` has the name and id that each column of the plan came by.
    Recorded { relations: BTreeMap<String, Binding>, origins: HashMap<String, (String, ColumnId)> },
    /// With the names by which the text has read relations so far.
    Stored(BTreeMap<String, Binding>, Vec<ObjectName>),
}

/// A place in a view's text that names a relation of our own catalog.
pub(crate) struct Mention {
    pub(crate) span: Span,
    /// Its last part.
    pub(crate) name: String,
    pub(crate) has_alias: bool,
    pub(crate) binding: Binding,
}

/// Where the relations that have an alias are named.
struct Aliased(Vec<Span>);

impl ast::Visitor for Aliased {
    type Break = ();

    fn pre_visit_table_factor(&mut self, factor: &ast::TableFactor) -> ControlFlow<()> {
        if let ast::TableFactor::Table { name, alias: Some(_), .. } = factor {
            self.0.push(name.span());
        }
        ControlFlow::Continue(())
    }
}

impl Naming {
    pub(super) fn note_use(&mut self, value: &Expr) {
        if let Self::Recorded { relations, origins } = self
            && let Some((relation, column)) = name_of(value).and_then(|name| origins.get(name))
            && let Some(binding) = relations.get_mut(relation)
        {
            binding.used.insert(*column);
        }
    }
}

fn key(name: &ObjectName) -> String {
    name_parts(name).iter().map(|part| quoted_if_needed(part)).join(".")
}

/// The default of a serial or identity column.
pub(crate) fn drawing_default(sequence: &Object) -> StoredSql {
    let (name, binding) = (
        quoted_if_needed(&sequence.name),
        Binding { object: sequence.id, columns: Vec::new(), used: Default::default() },
    );
    StoredSql { text: format!("nextval({}::regclass)", quoted(&name, '\'')), relations: [(name, binding)].into() }
}

pub(super) fn refuse_subqueries(expr: &ast::Expr, place: &str) -> Result<()> {
    let found = ast::visit_expressions(expr, |part| match part {
        ast::Expr::Subquery(_) | ast::Expr::Exists { .. } | ast::Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    if found.is_break() { bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in {place}") } else { Ok(()) }
}

/// An expression over a row of a table, which may have been renamed since.
pub(super) fn unqualified(text: &str) -> Result<ast::Expr> {
    let mut expr = parse_expr(text)?;
    let _: ControlFlow<()> = ast::visit_expressions_mut(&mut expr, |part| {
        if let ast::Expr::CompoundIdentifier(path) = part
            && let Some(column) = path.pop()
        {
            *part = ast::Expr::Identifier(column);
        }
        ControlFlow::Continue(())
    });
    Ok(expr)
}

/// Some of the `outputs`, which hold the values of a table's `columns`, under the names that a stored text has for them.
pub(super) fn named_as(named: &[(ColumnId, String)], columns: &[Column], outputs: &[Output]) -> Vec<Output> {
    let output = |(id, name): &(ColumnId, String)| {
        Some(Output { name: name.clone(), ..outputs[columns.iter().position(|column| column.id == *id)?].clone() })
    };
    named.iter().filter_map(output).collect()
}

impl Binder<'_> {
    pub(super) fn look_up(&mut self, name: &ObjectName) -> Result<Relation> {
        if let Naming::Stored(relations, _) = &self.naming {
            let found = match relations.get(&key(name)) {
                Some(binding) => self.context.catalog.objects().get(binding.object).cloned().map(Relation::Own),
                None => Relation::of_system(&name_parts(name)),
            };
            return found.map_or_else(|| self.context.relation(name), Ok);
        }
        let relation = self.context.relation(name)?;
        if let (Naming::Recorded { relations, .. }, Relation::Own(object)) = (&mut self.naming, &relation) {
            relations.entry(key(name)).or_insert(Binding {
                object: object.id,
                columns: Vec::new(),
                used: Default::default(),
            });
        }
        Ok(relation)
    }

    /// The columns that this name stands for, with their ids. `ids` are those of the relation's columns as they are now.
    pub(super) fn as_named(
        &mut self,
        name: &ObjectName,
        bound: Bound,
        ids: Vec<ColumnId>,
    ) -> Result<(Bound, Vec<ColumnId>)> {
        let then = match &mut self.naming {
            Naming::Current => None,
            Naming::Stored(relations, mentioned) => {
                mentioned.push(name.clone());
                relations.get(&key(name)).map(|binding| binding.columns.clone())
            }
            Naming::Recorded { relations, origins } => {
                let columns = || ids.iter().copied().zip(&bound.columns);
                origins.extend(columns().map(|(id, output)| (output.id.clone(), (key(name), id))));
                relations.entry(key(name)).and_modify(|binding| {
                    binding.columns = columns().map(|(id, output)| (id, output.name.clone())).collect()
                });
                None
            }
        };
        let Some(then) = then else { return Ok((bound, ids)) };
        // A column that has been dropped was not used, but keeps its place.
        let value = |id| {
            ids.iter()
                .position(|&own| own == id)
                .map_or(Typed::unknown(Untyped::Null), |place| bound.columns[place].typed())
        };
        let (exprs, columns) = self.name_all(then.iter().map(|(id, name)| (name.clone(), value(*id))));
        Ok((Bound { plan: build::project(bound.plan, exprs)?, columns }, then.into_iter().map(|(id, _)| id).collect()))
    }

    /// Binds text that sees nothing of the statement around it.
    pub(super) fn apart<T>(
        &mut self,
        naming: Naming,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Naming)> {
        let outer = (
            std::mem::replace(&mut self.naming, naming),
            std::mem::take(&mut self.scopes),
            std::mem::take(&mut self.ctes),
        );
        let bound = bind(self);
        (self.scopes, self.ctes) = (outer.1, outer.2);
        let naming = std::mem::replace(&mut self.naming, outer.0);
        Ok((bound?, naming))
    }

    pub(super) fn in_stored<T>(&mut self, stored: &StoredSql, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Ok(self.apart(Naming::Stored(stored.relations.clone(), Vec::new()), bind).map_err(Error::unlocated)?.0)
    }

    /// Also gives the names that its query has for its columns.
    pub(crate) fn mentions_in(&mut self, view: &View) -> Result<(Vec<Mention>, Vec<String>)> {
        let (query, mut aliased) = (parse_query(&view.query.text)?, Aliased(Vec::new()));
        let _ = query.visit(&mut aliased);
        let naming = Naming::Stored(view.query.relations.clone(), Vec::new());
        let (bound, Naming::Stored(relations, names)) = self.apart(naming, |binder| binder.query(&query))? else {
            return Err(Error::bug("a record of names was lost"));
        };
        let mention = |written: &ObjectName| {
            let (span, binding) = (written.span(), relations.get(&key(written))?.clone());
            Some(Mention { span, name: name_parts(written).pop()?, has_alias: aliased.0.contains(&span), binding })
        };
        Ok((names.iter().filter_map(mention).collect(), bound.columns.into_iter().map(|column| column.name).collect()))
    }

    fn recording<T>(&mut self, text: &str, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(StoredSql, T)> {
        match self.apart(Naming::Recorded { relations: BTreeMap::new(), origins: HashMap::new() }, bind)? {
            (bound, Naming::Recorded { relations, .. }) => Ok((StoredSql { text: text.into(), relations }, bound)),
            _ => Err(Error::bug("a record of names was lost")),
        }
    }

    pub(crate) fn new_view(&mut self, query: &Written<Box<ast::Query>>) -> Result<(StoredSql, Vec<ResultColumn>)> {
        self.recording(&query.text, |binder| Ok(binder.select_statement(&query.parsed)?.columns))
    }

    pub(crate) fn new_default(&mut self, default: &Written<ast::Expr>, column: &Column) -> Result<StoredSql> {
        refuse_subqueries(&default.parsed, "DEFAULT expression")?;
        match self.recording(&default.text, |binder| binder.default_from(&default.parsed, column)) {
            Err(error) if error.state == SqlState::UNDEFINED_COLUMN => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot use column reference in DEFAULT expression")
            }
            other => Ok(other?.0),
        }
    }

    fn default_from(&mut self, expr: &ast::Expr, column: &Column) -> Result<Expr> {
        let value =
            self.within(Scope::bare(Namespace::default(), "DEFAULT expressions"), |binder| binder.expr(expr))?;
        self.assign(value, column)
    }

    /// The value that a column takes when none is given.
    pub(crate) fn default_of(&mut self, column: &Column) -> Result<Expr> {
        let Some(stored) = &column.default else { return Ok(Typed::null(column.sql_type).expr) };
        self.fills_identity = column.identity.is_some();
        let value = self.in_stored(stored, |binder| binder.default_from(&parse_expr(&stored.text)?, column));
        self.fills_identity = false;
        value
    }

    pub(crate) fn new_check(&mut self, check: &Written<ast::Expr>, columns: &[Column]) -> Result<Rule> {
        refuse_subqueries(&check.parsed, "check constraint")?;
        let outputs = self.outputs_for(columns);
        let used = columns_in(&self.check_over(&check.text, outputs.clone())?);
        let used = columns.iter().zip(outputs).filter(|(_, output)| used.contains(&output.id));
        Ok(Rule::Check {
            text: check.text.clone(),
            columns: used.map(|(column, _)| (column.id, column.name.clone())).collect(),
        })
    }

    /// Whether a row breaks a check. `outputs` hold the values of the table's `columns`.
    pub(super) fn breach(
        &mut self,
        text: &str,
        named: &[(ColumnId, String)],
        columns: &[Column],
        outputs: &[Output],
    ) -> Result<Expr> {
        Ok(self.check_over(text, named_as(named, columns, outputs))?.is_false())
    }

    fn check_over(&mut self, text: &str, columns: Vec<Output>) -> Result<Expr> {
        let check = unqualified(text)?;
        let scope = Scope::bare(Namespace { relations: Vec::new(), columns }, "check constraints");
        Ok(self
            .apart(Naming::Current, |binder| binder.within(scope, |binder| binder.condition("CHECK", &check)))
            .map_err(Error::unlocated)?
            .0)
    }
}
