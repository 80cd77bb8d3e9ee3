//! A server's answer to a query, and when two are the same.

use std::fmt;

use anyhow::Result;
use itertools::Itertools;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage};

#[derive(Debug)]
pub(super) enum Answer {
    Rows(Rows),
    Error { sqlstate: String, message: String },
}

type Row = Vec<Option<String>>;

#[derive(Debug)]
pub(super) struct Rows {
    types: Vec<Type>,
    /// In the order in which they came.
    values: Vec<Row>,
}

pub(super) async fn answer(client: &Client, query: &str) -> Result<Answer> {
    let rows = async {
        let types = client
            .prepare(query)
            .await?
            .columns()
            .iter()
            .map(|column| column.type_().clone())
            .collect();
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => Some(
                (0..row.len())
                    .map(|place| row.get(place).map(String::from))
                    .collect(),
            ),
            _ => None,
        };
        let values = client
            .simple_query(query)
            .await?
            .into_iter()
            .filter_map(row)
            .collect();
        Ok::<_, tokio_postgres::Error>(Rows { types, values })
    };
    match rows.await {
        Ok(rows) => Ok(Answer::Rows(rows)),
        Err(error) => match error.as_db_error() {
            Some(error) => Ok(Answer::Error {
                sqlstate: error.code().code().into(),
                message: error.message().into(),
            }),
            None => Err(anyhow::Error::new(error).context(query.to_owned())),
        },
    }
}

impl Answer {
    /// Both must have the same rows, with these columns in the same order, or else the same SQLSTATE.
    pub(super) fn agrees_with(&self, other: &Self, sort_keys: &[usize]) -> bool {
        match (self, other) {
            (Self::Rows(own), Self::Rows(other)) => own.agree_with(other, sort_keys),
            (
                Self::Error { sqlstate: own, .. },
                Self::Error {
                    sqlstate: other, ..
                },
            ) => own == other,
            _ => false,
        }
    }

    pub(super) fn sqlstate(&self) -> Option<&str> {
        match self {
            Self::Rows(_) => None,
            Self::Error { sqlstate, .. } => Some(sqlstate),
        }
    }
}

impl Rows {
    fn agree_with(&self, other: &Self, sort_keys: &[usize]) -> bool {
        let all_columns = (0..self.types.len()).collect_vec();
        self.types == other.types
            && self.values.len() == other.values.len()
            && self
                .values
                .iter()
                .zip(&other.values)
                .all(|(own, other)| self.are_same(own, other, sort_keys))
            && self
                .sorted()
                .into_iter()
                .zip(other.sorted())
                .all(|(own, other)| self.are_same(own, other, &all_columns))
    }

    fn sorted(&self) -> Vec<&Row> {
        let mut rows = self.values.iter().collect_vec();
        rows.sort_by_cached_key(|&row| {
            let rough = row
                .iter()
                .zip(&self.types)
                .map(|(value, of)| Some(rounded(value.as_ref()?, of)));
            (rough.collect_vec(), row)
        });
        rows
    }

    fn are_same(&self, own: &Row, other: &Row, columns: &[usize]) -> bool {
        columns.iter().all(
            |&column| match (&own[column], &other[column], &self.types[column]) {
                (Some(own), Some(other), &Type::NUMERIC) if is_whole(own) && is_whole(other) => {
                    own.split('.').next() == other.split('.').next()
                }
                (Some(own), Some(other), of) => rounded(own, of) == rounded(other, of),
                (own, other, _) => own == other,
            },
        )
    }
}

fn is_whole(number: &str) -> bool {
    number
        .split_once('.')
        .is_none_or(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'))
}

/// A `numeric` or a float counts to 12 digits, and zero has no sign. Any other value is its text.
fn rounded(value: &str, of: &Type) -> String {
    match value.parse::<f64>() {
        Ok(number) if [Type::NUMERIC, Type::FLOAT8].contains(of) => {
            format!("{:.11e}", number + 0.0)
        }
        _ => value.into(),
    }
}

/// Rows are written as an `.slt` file has them.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |value: &Option<String>| match value.as_deref() {
            None => "NULL".to_owned(),
            Some("") => "(empty)".into(),
            Some(text) => text.into(),
        };
        match self {
            Self::Rows(Rows { types, values }) => {
                writeln!(f, "# {}", types.iter().map(Type::name).join(", "))?;
                f.write_str(
                    &values
                        .iter()
                        .map(|row| row.iter().map(shown).join(" "))
                        .join("\n"),
                )
            }
            Self::Error { sqlstate, message } => write!(f, "{sqlstate} {message}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_far_digits_of_a_fraction_may_differ() {
        let one = |of: &Type, value: &str| Rows {
            types: vec![of.clone()],
            values: vec![vec![Some(value.into())]],
        };
        for (of, ours, right, agree) in [
            (
                Type::NUMERIC,
                "0.333333333333333333",
                "0.33333333333333333333",
                true,
            ),
            (
                Type::NUMERIC,
                "3074457345618258602.333333",
                "3074457345618258602",
                true,
            ),
            (Type::NUMERIC, "2.0", "2.000", true),
            (
                Type::NUMERIC,
                "9223372036854770000",
                "9223372036854775807",
                false,
            ),
            (
                Type::INT8,
                "9223372036854770000",
                "9223372036854775807",
                false,
            ),
            (Type::TEXT, "1.50", "1.5", false),
            (Type::FLOAT8, "-0", "0", true),
        ] {
            assert_eq!(
                one(&of, ours).agree_with(&one(&of, right), &[]),
                agree,
                "{ours} and {right}"
            );
        }
        assert!(!one(&Type::INT4, "1").agree_with(&one(&Type::INT8, "1"), &[]));
    }

    #[test]
    fn only_rows_whose_sort_keys_tie_may_change_places() {
        let rows = |pairs: [[&str; 2]; 3]| {
            let values = pairs
                .iter()
                .map(|pair| pair.map(|value| Some(value.into())).to_vec())
                .collect();
            Rows {
                types: vec![Type::TEXT; 2],
                values,
            }
        };
        let right = rows([["a", "x"], ["a", "y"], ["b", "z"]]);
        assert!(rows([["a", "y"], ["a", "x"], ["b", "z"]]).agree_with(&right, &[0]));
        assert!(!rows([["a", "x"], ["b", "z"], ["a", "y"]]).agree_with(&right, &[0]));
        assert!(rows([["a", "x"], ["b", "z"], ["a", "y"]]).agree_with(&right, &[]));
    }

    #[test]
    fn an_error_agrees_only_with_the_same_error() {
        let error = |sqlstate: &str| Answer::Error {
            sqlstate: sqlstate.into(),
            message: String::new(),
        };
        let rows = Answer::Rows(Rows {
            types: Vec::new(),
            values: Vec::new(),
        });
        assert!(error("22003").agrees_with(&error("22003"), &[]));
        assert!(!error("22003").agrees_with(&error("22012"), &[]));
        assert!(!error("22003").agrees_with(&rows, &[]) && !rows.agrees_with(&error("22003"), &[]));
    }
}
