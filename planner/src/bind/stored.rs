//! Makes stored SQL, binds it, and finds how to show it.
//!
//! Stored SQL is kept as text whose literals are fixed, with a record of what each name in it stood
//! for. So it keeps its meaning when things are renamed, and under any reader's settings.

use covey_sql::ast::{self, Node, ObjectName, TableRef, Written};
use covey_sql::error::{Error, Result};
use covey_sql::lexer::Span;
use covey_sql::names::{quoted, quoted_if_needed};
use covey_sql::parser::parse_query;
use covey_sql::text::replace_spans;
use covey_storage::catalog::{Binding, Object, StoredSql, View};

use super::fixed_literals::Reading;
use super::naming::{Naming, binding_key, new_binding};
use super::{Binder, ResultColumn};

/// A part of a view's text that names a relation of the catalog.
pub struct Mention {
    /// This covers the name, and a `TABLE`, `ONLY` or `*` that goes with it.
    pub span: Span,
    pub name: ObjectName,
    pub has_alias: bool,
    /// Whether it is written as the query `TABLE name`.
    pub is_whole_query: bool,
    /// Where its `TABLESAMPLE` clause is.
    pub sample: Option<Span>,
    pub binding: Binding,
}

/// What must change in a view's text for it to be shown.
pub struct ViewEdits {
    pub mentions: Vec<Mention>,
    pub literals: Vec<(Span, String)>,
    /// The names that the view's query has for its columns.
    pub column_names: Vec<String>,
}

/// Finds where a query names relations of the catalog, which are those among `mentioned`.
fn mentions_in(query: &ast::Query, stored: &StoredSql, mentioned: &[ObjectName]) -> Vec<Mention> {
    let mut mentions = Vec::new();
    for table in Node::Query(query).tables() {
        if let TableRef::Relation {
            name,
            alias,
            sample,
            span,
            is_whole_query,
        } = table
            && mentioned.iter().any(|other| other.span == name.span)
            && let Some(binding) = stored.relations.get(&binding_key(name))
        {
            mentions.push(Mention {
                span: *span,
                name: name.clone(),
                has_alias: alias.is_some(),
                is_whole_query: *is_whole_query,
                sample: sample.as_ref().map(|sample| sample.span),
                binding: binding.clone(),
            });
        }
    }
    mentions
}

/// Makes the default of a serial or identity column.
pub fn sequence_default(sequence: &Object) -> StoredSql {
    let name = quoted_if_needed(&sequence.name);
    StoredSql {
        text: format!("nextval({}::regclass)", quoted(&name, '\'')),
        relations: [(name, new_binding(sequence.id))].into(),
        columns: Vec::new(),
    }
}

impl Binder<'_> {
    /// Binds stored SQL. An error has no position, since the text is not the statement's.
    pub(super) fn in_stored<T>(
        &mut self,
        stored: &StoredSql,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (bound, _) = self
            .in_separate_text(Naming::stored(stored), bind)
            .map_err(Error::unlocated)?;
        Ok(bound)
    }

    /// Makes what the catalog keeps of a text, which `bind` parses and binds. Also gives the result
    /// of `bind`.
    pub(super) fn store<T>(
        &mut self,
        text: &str,
        bind: impl Fn(&mut Self, &str) -> Result<T>,
    ) -> Result<(StoredSql, T)> {
        let relations_before = self.relation_count;
        let (bound, mut record) = self
            .in_separate_text(Naming::Recorded, |binder| bind(binder, text))
            .map_err(Error::unlocated)?;
        let fixed = replace_spans(text, self.literal_replacements(text, &record.readings)?);
        if fixed != text {
            // A relation's name in a literal may be spelled otherwise in the fixed text.
            self.relation_count = relations_before;
            (_, record) = self
                .in_separate_text(Naming::Recorded, |binder| bind(binder, &fixed))
                .map_err(Error::unlocated)?;
        }
        let stored = StoredSql {
            text: fixed,
            relations: record.relations,
            columns: Vec::new(),
        };
        Ok((stored, bound))
    }

    /// Gives a stored text, with literals that this session would take for the same values, as
    /// would any other.
    pub(super) fn with_literals_shown<T>(
        &mut self,
        stored: &StoredSql,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<String> {
        let readings = self.readings_in(stored, bind);
        let replacements = self.literal_replacements(&stored.text, &readings)?;
        Ok(replace_spans(&stored.text, replacements))
    }

    /// Finds how the literals of a stored text are read. There are no readings if the text fails to
    /// bind, as an index may once a column's type has changed.
    pub(super) fn readings_in<T>(
        &mut self,
        stored: &StoredSql,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Vec<Reading> {
        let may_have_strings = stored.text.contains(['\'', '$']);
        if !may_have_strings {
            return Vec::new();
        }
        match self.in_separate_text(Naming::stored(stored), bind) {
            Ok((_, record)) => record.readings,
            Err(_) => Vec::new(),
        }
    }

    pub fn outdated_in(&mut self, view: &View) -> Result<ViewEdits> {
        let stored = &view.query;
        let query = parse_query(&stored.text)?;
        let (bound, record) =
            self.in_separate_text(Naming::stored(stored), |binder| binder.query(&query))?;
        let column_names = bound.columns.into_iter().map(|column| column.name);
        Ok(ViewEdits {
            mentions: mentions_in(&query, stored, &record.mentioned),
            literals: self.literal_replacements(&stored.text, &record.readings)?,
            column_names: column_names.collect(),
        })
    }

    pub fn new_view(
        &mut self,
        query: &Written<Box<ast::Query>>,
    ) -> Result<(StoredSql, Vec<ResultColumn>)> {
        let stored = self.store(&query.text, |binder, text| {
            let query = parse_query(text)?;
            Ok(binder.select_statement(&query)?.columns)
        });
        if stored.is_err() {
            // Only the query as the statement has it can say where the error lies.
            self.relation_count = 0;
            self.in_separate_text(Naming::Recorded, |binder| binder.query(&query.parsed))?;
        }
        stored
    }
}
