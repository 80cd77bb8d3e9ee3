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
    /// The rows, in the order in which they came.
    values: Vec<Row>,
}

/// Puts a query to a server. An error that the server reports is an answer too.
pub(super) async fn answer(client: &Client, query: &str) -> Result<Answer> {
    let error = match fetch_rows(client, query).await {
        Ok(rows) => return Ok(Answer::Rows(rows)),
        Err(error) => error,
    };
    match error.as_db_error() {
        Some(error) => Ok(Answer::Error {
            sqlstate: error.code().code().into(),
            message: error.message().into(),
        }),
        None => Err(anyhow::Error::new(error).context(query.to_owned())),
    }
}

async fn fetch_rows(client: &Client, query: &str) -> Result<Rows, tokio_postgres::Error> {
    let statement = client.prepare(query).await?;
    let types = statement
        .columns()
        .iter()
        .map(|column| column.type_().clone())
        .collect();
    let mut values = Vec::new();
    for message in client.simple_query(query).await? {
        if let SimpleQueryMessage::Row(row) = message {
            let texts = (0..row.len()).map(|column| row.get(column).map(String::from));
            values.push(texts.collect());
        }
    }
    Ok(Rows { types, values })
}

impl Answer {
    /// Whether two answers have the same rows, with the `sort_keys` columns in the same order, or
    /// else the same SQLSTATE.
    pub(super) fn agrees_with(&self, other: &Self, sort_keys: &[usize]) -> bool {
        match (self, other) {
            (Self::Rows(rows), Self::Rows(other_rows)) => rows.agree_with(other_rows, sort_keys),
            _ => self.sqlstate() == other.sqlstate(),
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
        if self.types != other.types || self.values.len() != other.values.len() {
            return false;
        }
        let all_columns = (0..self.types.len()).collect_vec();
        let mut as_they_came = self.values.iter().zip(&other.values);
        let mut sorted = self.sorted().into_iter().zip(other.sorted());
        as_they_came.all(|(left, right)| self.are_same(left, right, sort_keys))
            && sorted.all(|(left, right)| self.are_same(left, right, &all_columns))
    }

    /// The rows in an order that the far digits of floats do not change.
    fn sorted(&self) -> Vec<&Row> {
        let mut rows = self.values.iter().collect_vec();
        rows.sort_by_cached_key(|&row| (self.rounded_row(row), row));
        rows
    }

    fn rounded_row(&self, row: &Row) -> Row {
        let values = row.iter().zip(&self.types);
        values
            .map(|(value, sql_type)| Some(rounded(value.as_ref()?, sql_type)))
            .collect()
    }

    fn are_same(&self, left: &Row, right: &Row, columns: &[usize]) -> bool {
        columns
            .iter()
            .all(|&column| match (&left[column], &right[column]) {
                (Some(left), Some(right)) => {
                    let sql_type = &self.types[column];
                    rounded(left, sql_type) == rounded(right, sql_type)
                }
                (left, right) => left == right,
            })
    }
}

/// The part of a value that counts. A float counts to 12 digits, and its zero has no sign. Any
/// other value is its text.
fn rounded(value: &str, sql_type: &Type) -> String {
    match value.parse::<f64>() {
        Ok(number) if *sql_type == Type::FLOAT8 => {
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
                let mut lines = values.iter().map(|row| row.iter().map(shown).join(" "));
                f.write_str(&lines.join("\n"))
            }
            Self::Error { sqlstate, message } => write!(f, "{sqlstate} {message}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_far_digits_of_a_float_may_differ() {
        let one = |sql_type: &Type, value: &str| Rows {
            types: vec![sql_type.clone()],
            values: vec![vec![Some(value.into())]],
        };
        for (sql_type, ours, right, agree) in [
            (Type::FLOAT8, "0.30000000000000004", "0.3", true),
            (Type::NUMERIC, "0.30000000000000004", "0.3", false),
            (Type::NUMERIC, "2.0", "2.000", false),
            (Type::NUMERIC, "2.0", "2.0", true),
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
                one(&sql_type, ours).agree_with(&one(&sql_type, right), &[]),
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
