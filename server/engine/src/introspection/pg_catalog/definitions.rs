//! Definitions as SQL that would make them again, with the names that things currently have.

use arrow::compute::SortOptions;
use covey_planner::bind::{Binder, Mention, Parameters, ViewEdits};
use covey_sql::ast;
use covey_sql::error::Result;
use covey_sql::lexer::Span;
use covey_sql::names::{quoted, quoted_if_needed};
use covey_sql::parser::{parse_expr, parse_index};
use covey_sql::text::{is_parenthesized, plain_spelling, replace_spans, replace_tokens};
use covey_sql::types::without_modifier;
use covey_storage::catalog::{Column, Constraint, Object, ObjectKind, Rule, StoredSql, View};
use covey_storage::ids::ColumnId;
use itertools::Itertools;

use super::{Class, Viewpoint};

pub(super) struct IndexKey<'a> {
    /// A key that is an expression has no column.
    pub(super) column: Option<&'a Column>,
    pub(super) text: String,
    pub(super) direction: SortOptions,
}

pub(super) struct Index<'a> {
    pub(super) method: String,
    pub(super) keys: Vec<IndexKey<'a>>,
    pub(super) condition: Option<String>,
}

pub(super) fn column_of(table: &Object, id: ColumnId) -> Option<&Column> {
    columns_of(table).iter().find(|column| column.id == id)
}

fn column_list(table: &Object, ids: &[ColumnId]) -> String {
    ids.iter()
        .filter_map(|&id| column_of(table, id))
        .map(|column| quoted_if_needed(&column.name))
        .join(", ")
}

/// Writes an expression over a table's row, with the current names of its columns.
pub(crate) fn over_row(stored: &StoredSql, table: &Object) -> Result<String> {
    with_current_columns(&stored.text, table, &stored.columns)
}

/// Renames the columns in a text. `then` has the names that the text uses for them.
fn with_current_columns(text: &str, table: &Object, then: &[(ColumnId, String)]) -> Result<String> {
    let parsed = parse_expr(text)?;
    let mut replacements = Vec::new();
    for part in ast::Node::Expr(&parsed).expressions() {
        let ast::Expr::Column(name) = part else {
            continue;
        };
        let named = then.iter().find(|(_, name_then)| name_then == name.last());
        if let Some(column) = named.and_then(|(id, _)| column_of(table, *id)) {
            // The table's own name goes too. It is not needed, and may have changed.
            replacements.push((name.span, quoted_if_needed(&column.name)));
        }
    }
    Ok(replace_spans(text, replacements))
}

fn columns_of(table: &Object) -> &[Column] {
    table
        .definition()
        .map_or(&[], |definition| &definition.columns)
}

/// Puts an expression in parentheses, unless the whole of it already is.
pub(super) fn enclosed(text: String) -> String {
    if is_parenthesized(&text) {
        text
    } else {
        format!("({text})")
    }
}

/// Writes the words after a sort key, leaving out those that are the default.
pub(super) fn direction_words(options: SortOptions) -> &'static str {
    match (options.descending, options.nulls_first) {
        (false, false) => "",
        (false, true) => " NULLS FIRST",
        (true, false) => " DESC NULLS LAST",
        (true, true) => " DESC",
    }
}

impl IndexKey<'_> {
    fn with_direction(&self) -> String {
        self.text.clone() + direction_words(self.direction)
    }
}

/// Writes a foreign key's clauses in PostgreSQL's order, leaving out those that are the default.
fn foreign_key_clauses(written: &str) -> String {
    let mut clauses = String::new();
    if written.contains("MATCH FULL") {
        clauses += " MATCH FULL";
    }
    for event in ["ON UPDATE", "ON DELETE"] {
        let Some((_, rest)) = written.split_once(event) else {
            continue;
        };
        let action = rest.split_once(" ON ").map_or(rest, |(action, _)| action);
        if action != " NO ACTION" {
            clauses += &format!(" {event}{action}");
        }
    }
    clauses
}

/// Writes a select list that gives a relation's `current` columns the names in `original`.
fn columns_as_bound(original: &[(ColumnId, String)], current: &[(ColumnId, String)]) -> String {
    let mut items = Vec::new();
    for (id, original_name) in original {
        let value = match current.iter().find(|(current_id, _)| current_id == id) {
            Some((_, name)) => quoted_if_needed(name),
            None => "NULL".into(),
        };
        if value == *original_name {
            items.push(value);
        } else {
            items.push(format!("{value} AS {}", quoted_if_needed(original_name)));
        }
    }
    items.join(", ")
}

impl Viewpoint {
    /// Makes a binder for stored SQL that is only shown.
    fn binder(&self) -> Binder<'_> {
        Binder::new(self.context(), Parameters::Described(Vec::new()))
    }

    pub(super) fn index<'a>(&self, table: &'a Object, rule: &Rule) -> Result<Index<'a>> {
        let plain = |column: Option<&'a Column>| {
            let text = column
                .map(|column| quoted_if_needed(&column.name))
                .unwrap_or_default();
            IndexKey {
                column,
                text,
                direction: SortOptions {
                    descending: false,
                    nulls_first: false,
                },
            }
        };
        let Rule::Index { body: stored, .. } = rule else {
            let keys = rule
                .columns()
                .into_iter()
                .map(|id| plain(column_of(table, id)))
                .collect();
            return Ok(Index {
                method: "btree".into(),
                keys,
                condition: None,
            });
        };
        let body = parse_index(&self.binder().shown_index(stored, columns_of(table))?)?;
        let current = |text: &str| with_current_columns(text, table, &stored.columns);
        let mut keys = Vec::new();
        for key in &body.keys {
            let name = key.value.parsed.unqualified_name();
            let named = stored
                .columns
                .iter()
                .find(|(_, name_then)| name == Some(name_then));
            let mut index_key = plain(named.and_then(|(id, _)| column_of(table, *id)));
            if index_key.column.is_none() {
                index_key.text = current(&key.value.text)?;
            }
            index_key.direction = SortOptions::new(!key.is_ascending, key.has_nulls_first);
            keys.push(index_key);
        }
        let condition = body
            .condition
            .map(|condition| current(&condition.text))
            .transpose()?;
        Ok(Index {
            method: body.method,
            keys,
            condition,
        })
    }

    /// Writes the condition of a `CHECK` constraint, in parentheses.
    pub(super) fn check_expression(&self, table: &Object, check: &StoredSql) -> Result<String> {
        let text = self.binder().shown_check(check, columns_of(table))?;
        let text = self.with_current_sequences(&text, check)?;
        Ok(enclosed(with_current_columns(
            &text,
            table,
            &check.columns,
        )?))
    }

    /// Writes the `CREATE INDEX` statement if `key` is 0, and otherwise that key, counting from 1.
    pub(crate) fn index_definition(
        &self,
        table: &Object,
        constraint: &Constraint,
        key: usize,
        is_pretty: bool,
    ) -> Result<String> {
        let index = self.index(table, &constraint.rule)?;
        if key > 0 {
            let key = index.keys.get(key - 1);
            return Ok(key.map(|key| key.text.clone()).unwrap_or_default());
        }
        let unique_key = constraint.rule.key();
        let kind = if unique_key.is_some() {
            "UNIQUE INDEX"
        } else {
            "INDEX"
        };
        let name = quoted_if_needed(&constraint.name);
        let table_name = if is_pretty {
            self.shown_name(Class::Stored(table))
        } else {
            self.full_name(Class::Stored(table))
        };
        let method = &index.method;
        let keys = index.keys.iter().map(IndexKey::with_direction).join(", ");
        let mut text = format!("CREATE {kind} {name} ON {table_name} USING {method} ({keys})");
        if unique_key.is_some_and(|key| key.nulls_are_equal) {
            text += " NULLS NOT DISTINCT";
        }
        match index.condition {
            Some(condition) if is_pretty => text += &format!(" WHERE {condition}"),
            Some(condition) => text += &format!(" WHERE {}", enclosed(condition)),
            None => {}
        }
        Ok(text)
    }

    /// Writes a constraint as `CREATE TABLE` takes it. An index is no constraint, and gives `None`.
    pub(crate) fn constraint_definition(
        &self,
        table: &Object,
        rule: &Rule,
        is_pretty: bool,
    ) -> Result<Option<String>> {
        let columns = column_list(table, &rule.columns());
        let text = match rule {
            Rule::Unique(key) if key.is_primary => format!("PRIMARY KEY ({columns})"),
            Rule::Unique(key) if key.nulls_are_equal => {
                format!("UNIQUE NULLS NOT DISTINCT ({columns})")
            }
            Rule::Unique(_) => format!("UNIQUE ({columns})"),
            Rule::Check(check) if is_pretty => {
                format!("CHECK {}", self.check_expression(table, check)?)
            }
            Rule::Check(check) => format!("CHECK ({})", self.check_expression(table, check)?),
            Rule::ForeignKey {
                table: target,
                referenced,
                actions,
                ..
            } => {
                let Some(target) = self.catalog.objects().get(*target) else {
                    return Ok(None);
                };
                format!(
                    "FOREIGN KEY ({columns}) REFERENCES {}({}){}",
                    self.shown_name(Class::Stored(target)),
                    column_list(target, referenced),
                    foreign_key_clauses(actions),
                )
            }
            Rule::Index { .. } => return Ok(None),
        };
        Ok(Some(text))
    }

    /// Writes a column's default, if it has one. That of an identity column is hidden.
    pub(super) fn default_definition(&self, column: &Column) -> Result<Option<String>> {
        let Some(stored) = column
            .default
            .as_ref()
            .filter(|_| column.identity.is_none())
        else {
            return Ok(None);
        };
        let text = self.binder().shown_default(stored, column)?;
        Ok(Some(match parse_expr(&text)? {
            ast::Expr::String(_) if text.starts_with('\'') => {
                format!(
                    "{text}::{}",
                    covey_sql::types::shown_type(without_modifier(column.sql_type))
                )
            }
            _ => self.with_current_sequences(&text, stored)?,
        }))
    }

    fn with_current_sequences(&self, text: &str, stored: &StoredSql) -> Result<String> {
        replace_tokens(text, |[function, _, token, after, _]| {
            let binding = stored.relations.get(&plain_spelling(token.string()?))?;
            let sequence = self
                .catalog
                .objects()
                .get(binding.object)
                .filter(|own| matches!(own.kind, ObjectKind::Sequence(_)))?;
            let name = quoted(&self.shown_name(Class::Stored(sequence)), '\'');
            let is_argument = function.is_any(&["nextval", "currval", "setval"]);
            is_argument.then(|| {
                if after.is("::") {
                    name
                } else {
                    name + "::regclass"
                }
            })
        })
    }

    pub(crate) fn view_definition(&self, view: &View) -> Result<String> {
        // This release may refuse a view that an older one stored. It must still be dumped.
        let Ok(ViewEdits {
            mentions,
            literals,
            column_names,
        }) = self.binder().outdated_in(view)
        else {
            return Ok(format!(" {};", view.query.text));
        };
        // Only in a view of one relation with no `*` can an added or dropped column be ignored.
        let is_simple = matches!(&mentions[..], [only] if !only.is_whole_query)
            && !view.query.text.replace("(*)", "").contains('*');
        let mut edits = literals;
        for mention in &mentions {
            edits.extend(self.source_edits(&view.query.text, mention, is_simple)?);
        }
        let text = replace_spans(&view.query.text, edits);
        let text = self.with_current_sequences(&text, &view.query)?;
        let names = view.columns.iter().map(|(name, _)| name);
        if names.clone().eq(&column_names) {
            return Ok(format!(" {text};"));
        }
        let names = names.map(|name| quoted_if_needed(name)).join(", ");
        Ok(format!(" SELECT * FROM ({text}) AS renamed ({names});"))
    }

    /// Rewrites a relation that a view's text mentions, so that it has the name and the columns
    /// that it had when the view was made.
    fn source_edits(
        &self,
        text: &str,
        mention: &Mention,
        is_simple: bool,
    ) -> Result<Vec<(Span, String)>> {
        let binding = &mention.binding;
        let relation = self.catalog.objects().get(binding.object);
        let class = Class::Stored(relation.ok_or(covey_storage::Error::Dropped)?);
        let current_columns = self
            .columns(class)?
            .into_iter()
            .map(|column| (column.id, column.name))
            .collect_vec();
        let is_kept_or_unused = |column @ (id, _): &(ColumnId, String)| {
            current_columns.contains(column) || !binding.used.contains(id)
        };
        let has_same_columns = current_columns == binding.columns
            || is_simple && binding.columns.iter().all(is_kept_or_unused);

        let mut source = self.shown_name(class);
        let old_name = mention.name.last();
        if has_same_columns && class.name() == old_name {
            return Ok(vec![(mention.name.span, source)]);
        }
        let mut edits = Vec::new();
        if !has_same_columns {
            // Only a table can be sampled, so the clause moves into the subquery.
            if let Some(sample) = mention.sample {
                source = format!("{source} {}", &text[sample.range()]);
                edits.push((sample, String::new()));
            }
            let select_list = columns_as_bound(&binding.columns, &current_columns);
            source = format!("(SELECT {select_list} FROM {source})");
        }
        if !mention.has_alias {
            source = format!("{source} AS {}", quoted_if_needed(old_name));
        }
        if mention.is_whole_query {
            source = format!("SELECT * FROM {source}");
        }
        edits.push((mention.span, source));
        Ok(edits)
    }
}
