//! Definitions as SQL that would make them again, with the names that things have now.

use covey_planner::bind::{Binder, Mention, Outdated, Parameters};
use covey_sql::error::Result;
use covey_sql::names::{quoted, quoted_if_needed};
use covey_sql::syntax::{
    identifier, parse_expr, parse_index, plain_spelling, replace_spans, replace_tokens,
    string_literal,
};
use covey_sql::types::without_modifier;
use covey_storage::catalog::{Column, Constraint, Object, ObjectKind, Rule, StoredSql, View};
use covey_storage::ids::ColumnId;
use itertools::Itertools;
use sqlparser::ast;
use sqlparser::tokenizer::{Span, Token};

use super::{Class, Viewpoint};

pub(super) struct IndexKey<'a> {
    /// `None` for an expression.
    pub(super) column: Option<&'a Column>,
    pub(super) text: String,
    pub(super) is_descending: bool,
    pub(super) has_nulls_first: bool,
}

pub(super) struct Index<'a> {
    pub(super) method: String,
    pub(super) keys: Vec<IndexKey<'a>>,
    pub(super) condition: Option<String>,
}

fn column_of(table: &Object, id: ColumnId) -> Option<&Column> {
    columns_of(table).iter().find(|column| column.id == id)
}

fn column_list(table: &Object, ids: &[ColumnId]) -> String {
    ids.iter()
        .filter_map(|&id| column_of(table, id))
        .map(|column| quoted_if_needed(&column.name))
        .join(", ")
}

fn is_word(token: &Token, words: &[&str]) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && words.iter().any(|own| word.value.eq_ignore_ascii_case(own)))
}

/// Whether the word in the middle is a function, or part of a type or of a phrase, and so is no column.
fn is_syntax([second_before, before, word, after, _]: [&Token; 5]) -> bool {
    let is_type = *before == Token::DoubleColon
        || is_word(before, &["as"])
        || string_literal(after).is_some();
    let is_field = string_literal(before).is_some()
        || is_word(second_before, &["extract"]) && *before == Token::LParen;
    let is_time_zone = is_word(word, &["at"]) && is_word(after, &["time"])
        || is_word(word, &["time"]) && is_word(after, &["zone"])
        || is_word(before, &["time"]) && is_word(word, &["zone"]);
    *after == Token::LParen || is_type || is_field || is_time_zone
}

/// An expression over a table's row, with the names that its columns have now.
pub(crate) fn over_row(stored: &StoredSql, table: &Object) -> Result<String> {
    with_current_columns(&stored.text, table, &stored.columns)
}

/// `then` has the names that the text has for the columns.
fn with_current_columns(text: &str, table: &Object, then: &[(ColumnId, String)]) -> Result<String> {
    replace_tokens(text, |around| match (around[2], around[3]) {
        // The table's own name is not needed, and may have changed.
        (Token::Word(_), Token::Period) | (Token::Period, _) => Some(String::new()),
        (Token::Word(word), _) if !is_syntax(around) => {
            let name = identifier(&word.to_ident(Span::empty()));
            let (id, _) = then.iter().find(|(_, own)| *own == name)?;
            Some(quoted_if_needed(&column_of(table, *id)?.name))
        }
        _ => None,
    })
}

fn columns_of(table: &Object) -> &[Column] {
    table
        .definition()
        .map_or(&[], |definition| &definition.columns)
}

/// In parentheses, unless the whole of it is.
pub(super) fn enclosed(text: String) -> String {
    if matches!(parse_expr(&text), Ok(ast::Expr::Nested(_))) {
        text
    } else {
        format!("({text})")
    }
}

impl Viewpoint {
    /// For stored SQL that is only shown.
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
                is_descending: false,
                has_nulls_first: false,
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
            let is_descending = key.parsed.options.asc == Some(false);
            let has_nulls_first = key.parsed.options.nulls_first.unwrap_or(is_descending);
            let named = stored
                .columns
                .iter()
                .find(|(_, own)| matches!(&key.parsed.expr, ast::Expr::Identifier(name) if identifier(name) == *own));
            let mut own = plain(named.and_then(|(id, _)| column_of(table, *id)));
            if own.column.is_none() {
                own.text = current(&key.parsed.expr.to_string())?;
            }
            keys.push(IndexKey {
                is_descending,
                has_nulls_first,
                ..own
            });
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

    /// In parentheses.
    pub(super) fn check_expression(&self, table: &Object, check: &StoredSql) -> Result<String> {
        let text = self.binder().shown_check(check, columns_of(table))?;
        let text = self.with_current_sequences(&text, check)?;
        Ok(enclosed(with_current_columns(
            &text,
            table,
            &check.columns,
        )?))
    }

    /// `key` counts from 1, and 0 asks for the whole statement.
    pub(crate) fn index_definition(
        &self,
        table: &Object,
        constraint: &Constraint,
        key: usize,
        is_pretty: bool,
    ) -> Result<String> {
        let (
            Index {
                method,
                keys,
                condition,
            },
            unique,
        ) = (self.index(table, &constraint.rule)?, constraint.rule.key());
        if let Some(place) = key.checked_sub(1) {
            return Ok(keys
                .get(place)
                .map(|key| key.text.clone())
                .unwrap_or_default());
        }
        let key = |key: &IndexKey| {
            let order = [["", " NULLS FIRST"], [" DESC NULLS LAST", " DESC"]];
            key.text.clone()
                + order[usize::from(key.is_descending)][usize::from(key.has_nulls_first)]
        };
        Ok(format!(
            "CREATE {}INDEX {} ON {} USING {method} ({}){}{}",
            if unique.is_some() { "UNIQUE " } else { "" },
            quoted_if_needed(&constraint.name),
            if is_pretty {
                self.shown_name(Class::Own(table))
            } else {
                self.full_name(Class::Own(table))
            },
            keys.iter().map(key).join(", "),
            if unique.is_some_and(|key| key.nulls_are_equal) {
                " NULLS NOT DISTINCT"
            } else {
                ""
            },
            condition
                .map(|text| format!(" WHERE {}", if is_pretty { text } else { enclosed(text) }))
                .unwrap_or_default(),
        ))
    }

    /// `None` for an index.
    pub(crate) fn constraint_definition(
        &self,
        table: &Object,
        rule: &Rule,
        is_pretty: bool,
    ) -> Result<Option<String>> {
        let own = column_list(table, &rule.columns());
        Ok(match rule {
            Rule::Unique(key) if key.is_primary => Some(format!("PRIMARY KEY ({own})")),
            Rule::Unique(key) => Some(format!(
                "UNIQUE {}({own})",
                if key.nulls_are_equal {
                    "NULLS NOT DISTINCT "
                } else {
                    ""
                }
            )),
            Rule::Check(check) => {
                let text = self.check_expression(table, check)?;
                Some(if is_pretty {
                    format!("CHECK {text}")
                } else {
                    format!("CHECK ({text})")
                })
            }
            Rule::ForeignKey {
                table,
                referenced,
                actions,
                ..
            } => self.catalog.objects().get(*table).map(|other| {
                let action = |event| {
                    let words = actions
                        .split_once(event)?
                        .1
                        .split(" ON ")
                        .next()
                        .filter(|words| *words != " NO ACTION")?;
                    Some(format!(" {event}{words}"))
                };
                format!(
                    "FOREIGN KEY ({own}) REFERENCES {}({}){}{}",
                    self.shown_name(Class::Own(other)),
                    column_list(other, referenced),
                    if actions.contains("MATCH FULL") {
                        " MATCH FULL"
                    } else {
                        ""
                    },
                    ["ON UPDATE", "ON DELETE"]
                        .into_iter()
                        .filter_map(action)
                        .join(""),
                )
            }),
            Rule::Index { .. } => None,
        })
    }

    /// `None` for an identity, whose default is hidden.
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
            ast::Expr::Value(_) if text.starts_with('\'') => {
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
            let binding = stored
                .relations
                .get(&plain_spelling(string_literal(token)?))?;
            let sequence = self
                .catalog
                .objects()
                .get(binding.object)
                .filter(|own| matches!(own.kind, ObjectKind::Sequence(_)))?;
            let name = quoted(&self.shown_name(Class::Own(sequence)), '\'');
            let is_argument = ["nextval", "currval", "setval"]
                .contains(&function.to_string().to_lowercase().as_str());
            is_argument.then(|| {
                if *after == Token::DoubleColon {
                    name
                } else {
                    name + "::regclass"
                }
            })
        })
    }

    pub(crate) fn view_definition(&self, view: &View) -> Result<String> {
        // A view that an older release stored may be refused now, and must still be shown and dumped.
        let Ok(Outdated {
            mentions,
            literals,
            column_names,
        }) = self.binder().outdated_in(view)
        else {
            return Ok(format!(" {};", view.query.text));
        };
        // Only then can a column that was added or dropped make no difference.
        let is_simple = mentions.len() == 1 && !view.query.text.replace("(*)", "").contains('*');
        let replaced = mentions
            .iter()
            .map(|mention| Ok((mention.span, self.current_source(mention, is_simple)?)));
        let text = replace_spans(
            &view.query.text,
            replaced
                .chain(literals.into_iter().map(Ok))
                .collect::<Result<_>>()?,
        );
        let (text, names) = (
            self.with_current_sequences(&text, &view.query)?,
            view.columns.iter().map(|(name, _)| name),
        );
        Ok(match names.clone().eq(&column_names) {
            true => format!(" {text};"),
            false => {
                format!(
                    " SELECT * FROM ({text}) AS renamed ({});",
                    names.map(|name| quoted_if_needed(name)).join(", ")
                )
            }
        })
    }

    /// What stands for a relation in a view, so that it has the name and the columns that it had then.
    fn current_source(
        &self,
        Mention {
            binding,
            name,
            has_alias,
            ..
        }: &Mention,
        is_simple: bool,
    ) -> Result<String> {
        let class = Class::Own(
            self.catalog
                .objects()
                .get(binding.object)
                .ok_or(covey_storage::Error::Dropped)?,
        );
        let now = self
            .columns(class)?
            .into_iter()
            .map(|column| (column.id, column.name))
            .collect_vec();
        let is_kept =
            |then: &(ColumnId, String)| now.contains(then) || !binding.used.contains(&then.0);
        let is_same = now == binding.columns || is_simple && binding.columns.iter().all(is_kept);
        let column = |(id, then): &(ColumnId, String)| {
            let current = now
                .iter()
                .find(|(own, _)| own == id)
                .map_or("NULL".into(), |(_, name)| quoted_if_needed(name));
            if current == *then {
                current
            } else {
                format!("{current} AS {}", quoted_if_needed(then))
            }
        };
        let mut source = self.shown_name(class);
        if !is_same {
            source = format!(
                "(SELECT {} FROM {source})",
                binding.columns.iter().map(column).join(", ")
            );
        }
        Ok(if *has_alias || is_same && class.name() == name {
            source
        } else {
            format!("{source} AS {}", quoted_if_needed(name))
        })
    }
}
