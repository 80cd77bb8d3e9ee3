//! Stored SQL is kept as text whose literals are fixed, with a record of what each name in it stood for.
//! So it keeps its meaning when things are renamed, and under any reader's settings.

use std::collections::{BTreeMap, HashMap};

use covey_sql::ast::{self, Node, ObjectName, TableRef, Written};
use covey_sql::error::{Error, Result};
use covey_sql::lexer::Span;
use covey_sql::names::{quoted, quoted_if_needed};
use covey_sql::parser::parse_query;
use covey_sql::text::replace_spans;
use covey_storage::catalog::{Binding, Object, StoredSql, View};
use covey_storage::ids::ColumnId;
use datafusion::logical_expr::Expr;

use super::expr::{Typed, Untyped};
use super::fixed_literals::Reading;
use super::{Binder, Bound, Relation, ResultColumn};
use crate::plan::build;
use crate::plan::expr::name_of;

/// How the names of relations get their meaning.
#[derive(Default)]
pub(super) enum Naming {
    #[default]
    Current,
    /// As `Current`, but for a text that is to be stored. `origins` has the name and id that each column of the plan came by.
    Recorded {
        relations: BTreeMap<String, Binding>,
        origins: HashMap<String, (String, ColumnId)>,
        readings: Vec<Reading>,
    },
    /// `mentioned` has the names by which the text has read relations so far.
    Stored {
        relations: BTreeMap<String, Binding>,
        mentioned: Vec<ObjectName>,
        readings: Vec<Reading>,
    },
}

/// A place in a view's text that names a relation of our own catalog.
pub struct Mention {
    pub span: Span,
    /// Its last part.
    pub name: String,
    pub has_alias: bool,
    pub binding: Binding,
}

/// Finds where a query names the relations that have an alias.
fn aliased_names(query: &ast::Query) -> Vec<Span> {
    let span_if_aliased = |table: &TableRef| match table {
        TableRef::Relation {
            name,
            alias: Some(_),
            ..
        } => Some(name.span),
        _ => None,
    };
    Node::Query(query)
        .tables()
        .filter_map(span_if_aliased)
        .collect()
}

/// What must change in a view's text for it to be shown.
pub struct Outdated {
    pub mentions: Vec<Mention>,
    pub literals: Vec<(Span, String)>,
    /// The names that its query has for its columns.
    pub column_names: Vec<String>,
}

impl Naming {
    fn recorded() -> Self {
        Self::Recorded {
            relations: BTreeMap::new(),
            origins: HashMap::new(),
            readings: Vec::new(),
        }
    }

    fn stored(sql: &StoredSql) -> Self {
        Self::Stored {
            relations: sql.relations.clone(),
            mentioned: Vec::new(),
            readings: Vec::new(),
        }
    }

    /// Those of the text's literals so far, unless it is a statement's own.
    pub(super) fn readings(&mut self) -> Option<&mut Vec<Reading>> {
        match self {
            Self::Current => None,
            Self::Recorded { readings, .. } | Self::Stored { readings, .. } => Some(readings),
        }
    }

    pub(super) fn note_use(&mut self, value: &Expr) {
        if let Self::Recorded {
            relations, origins, ..
        } = self
            && let Some((relation, column)) = name_of(value).and_then(|name| origins.get(name))
            && let Some(binding) = relations.get_mut(relation)
        {
            binding.used.insert(*column);
        }
    }
}

fn key(name: &ObjectName) -> String {
    name.to_string()
}

/// The default of a serial or identity column.
pub fn drawing_default(sequence: &Object) -> StoredSql {
    let (name, binding) = (
        quoted_if_needed(&sequence.name),
        Binding {
            object: sequence.id,
            columns: Vec::new(),
            used: Default::default(),
        },
    );
    let text = format!("nextval({}::regclass)", quoted(&name, '\''));
    StoredSql {
        text,
        relations: [(name, binding)].into(),
        columns: Vec::new(),
    }
}

fn lost_record() -> Error {
    Error::bug("a record of names was lost")
}

impl Binder<'_> {
    pub(super) fn look_up(&mut self, name: &ObjectName) -> Result<Relation> {
        if let Naming::Stored { relations, .. } = &self.naming {
            let found = match relations.get(&key(name)) {
                Some(binding) => self
                    .context
                    .catalog
                    .objects()
                    .get(binding.object)
                    .cloned()
                    .map(Relation::Own),
                None => self.context.system_relation(&name.parts),
            };
            return found.map_or_else(|| self.context.relation(name), Ok);
        }
        let relation = self.context.relation(name)?;
        if let (Naming::Recorded { relations, .. }, Relation::Own(object)) =
            (&mut self.naming, &relation)
        {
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
            Naming::Stored {
                relations,
                mentioned,
                ..
            } => {
                mentioned.push(name.clone());
                relations
                    .get(&key(name))
                    .map(|binding| binding.columns.clone())
            }
            Naming::Recorded {
                relations, origins, ..
            } => {
                let columns = || ids.iter().copied().zip(&bound.columns);
                origins.extend(columns().map(|(id, output)| (output.id.clone(), (key(name), id))));
                relations.entry(key(name)).and_modify(|binding| {
                    binding.columns = columns()
                        .map(|(id, output)| (id, output.name.clone()))
                        .collect()
                });
                None
            }
        };
        let Some(then) = then else {
            return Ok((bound, ids));
        };
        // A column that has been dropped was not used, but keeps its place.
        let value = |id| {
            ids.iter()
                .position(|&own| own == id)
                .map_or(Typed::unknown(Untyped::Null), |place| {
                    bound.columns[place].typed()
                })
        };
        let (exprs, columns) =
            self.name_all(then.iter().map(|(id, name)| (name.clone(), value(*id))));
        Ok((
            Bound {
                plan: build::project(bound.plan, exprs)?,
                columns,
            },
            then.into_iter().map(|(id, _)| id).collect(),
        ))
    }

    /// Binds text that sees nothing of the statement around it.
    fn apart<T>(
        &mut self,
        naming: Naming,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Naming)> {
        let was_defining = self.is_defining;
        self.is_defining |= matches!(naming, Naming::Recorded { .. });
        let outer = (
            std::mem::replace(&mut self.naming, naming),
            std::mem::take(&mut self.scopes),
            std::mem::take(&mut self.ctes),
        );
        let bound = bind(self);
        self.is_defining = was_defining;
        (self.scopes, self.ctes) = (outer.1, outer.2);
        let naming = std::mem::replace(&mut self.naming, outer.0);
        Ok((bound?, naming))
    }

    pub(super) fn in_stored<T>(
        &mut self,
        stored: &StoredSql,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Ok(self
            .apart(Naming::stored(stored), bind)
            .map_err(Error::unlocated)?
            .0)
    }

    /// Makes what the catalog keeps of a text, which `bind` parses and binds. Also gives what that made of it.
    pub(super) fn store<T>(
        &mut self,
        text: &str,
        bind: impl Fn(&mut Self, &str) -> Result<T>,
    ) -> Result<(StoredSql, T)> {
        let relation_count = self.relation_count;
        let (bound, mut naming) = self
            .apart(Naming::recorded(), |binder| bind(binder, text))
            .map_err(Error::unlocated)?;
        let fixed = replace_spans(
            text,
            self.respellings(text, naming.readings().ok_or_else(lost_record)?)?,
        );
        if fixed != text {
            // A relation's name in a literal may be spelled otherwise now.
            self.relation_count = relation_count;
            naming = self
                .apart(Naming::recorded(), |binder| bind(binder, &fixed))
                .map_err(Error::unlocated)?
                .1;
        }
        let Naming::Recorded { relations, .. } = naming else {
            return Err(lost_record());
        };
        Ok((
            StoredSql {
                text: fixed,
                relations,
                columns: Vec::new(),
            },
            bound,
        ))
    }

    /// A stored text, with literals that this session would take for the same values, as would any other.
    pub(super) fn with_literals_shown<T>(
        &mut self,
        stored: &StoredSql,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<String> {
        let readings = self.readings_in(stored, bind);
        Ok(replace_spans(
            &stored.text,
            self.respellings(&stored.text, &readings)?,
        ))
    }

    /// There are none if it no longer binds, as an index may not once a column's type has changed.
    pub(super) fn readings_in<T>(
        &mut self,
        stored: &StoredSql,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Vec<Reading> {
        if !stored.text.contains(['\'', '$']) {
            return Vec::new();
        }
        match self.apart(Naming::stored(stored), bind) {
            Ok((_, Naming::Stored { readings, .. })) => readings,
            _ => Vec::new(),
        }
    }

    pub fn outdated_in(&mut self, view: &View) -> Result<Outdated> {
        let query = parse_query(&view.query.text)?;
        let aliased = aliased_names(&query);
        let (bound, naming) =
            self.apart(Naming::stored(&view.query), |binder| binder.query(&query))?;
        let Naming::Stored {
            relations,
            mentioned,
            readings,
        } = naming
        else {
            return Err(lost_record());
        };
        let mention = |written: &ObjectName| {
            let span = written.span;
            let binding = relations.get(&key(written))?.clone();
            Some(Mention {
                span,
                name: written.last().into(),
                has_alias: aliased.contains(&span),
                binding,
            })
        };
        Ok(Outdated {
            mentions: mentioned.iter().filter_map(mention).collect(),
            literals: self.respellings(&view.query.text, &readings)?,
            column_names: bound
                .columns
                .into_iter()
                .map(|column| column.name)
                .collect(),
        })
    }

    pub fn new_view(
        &mut self,
        query: &Written<Box<ast::Query>>,
    ) -> Result<(StoredSql, Vec<ResultColumn>)> {
        self.store(&query.text, |binder, text| {
            Ok(binder.select_statement(&*parse_query(text)?)?.columns)
        })
        .map_err(|error| {
            // Only the query as the statement has it can say where the error lies.
            self.relation_count = 0;
            self.apart(Naming::recorded(), |binder| binder.query(&query.parsed))
                .err()
                .unwrap_or(error)
        })
    }
}
