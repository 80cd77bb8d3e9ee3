//! A server's answer to a query, and when two are the same.

use std::fmt;

use anyhow::Result;
use itertools::Itertools;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage};

/// An error is a SQLSTATE and a message.
pub(super) type Answer = Result<Rows, String>;

#[derive(Debug)]
pub(super) struct Rows {
    pub(super) types: Vec<Type>,
    /// Sorted.
    values: Vec<Vec<Option<String>>>,
}

pub(super) async fn answer(client: &Client, query: &str) -> Result<Answer> {
    let rows = async {
        let types = client.prepare(query).await?.columns().iter().map(|column| column.type_().clone()).collect();
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|place| row.get(place).map(String::from)).collect())
            }
            _ => None,
        };
        let values = client.simple_query(query).await?.into_iter().filter_map(row).collect();
        Ok::<_, tokio_postgres::Error>(Rows::new(types, values))
    };
    match rows.await {
        Ok(rows) => Ok(Ok(rows)),
        Err(error) => match error.as_db_error() {
            Some(error) => Ok(Err(format!("{} {}", error.code().code(), error.message()))),
            None => Err(anyhow::Error::new(error).context(query.to_owned())),
        },
    }
}

impl Rows {
    fn new(types: Vec<Type>, mut values: Vec<Vec<Option<String>>>) -> Self {
        values.sort_by_cached_key(|row| {
            let rough = row.iter().zip(&types).map(|(value, of)| Some(rounded(value.as_ref()?, of)));
            (rough.collect_vec(), row.clone())
        });
        Self { types, values }
    }

    pub(super) fn agree_with(&self, other: &Self) -> bool {
        let same =
            |((own, other), of): ((&Option<String>, &Option<String>), &Type)| match own.as_ref().zip(other.as_ref()) {
                Some((own, other)) if *of == Type::NUMERIC && is_whole(own) && is_whole(other) => {
                    own.split('.').next() == other.split('.').next()
                }
                Some((own, other)) => rounded(own, of) == rounded(other, of),
                None => own == other,
            };
        self.types == other.types
            && self.values.len() == other.values.len()
            && self
                .values
                .iter()
                .zip(&other.values)
                .all(|(own, other)| own.iter().zip(other).zip(&self.types).all(same))
    }
}

fn is_whole(number: &str) -> bool {
    number.split_once('.').is_none_or(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'))
}

/// A `numeric` or a float counts to 12 digits, and zero has no sign. Any other value is its text.
fn rounded(value: &str, of: &Type) -> String {
    match value.parse::<f64>() {
        Ok(number) if [Type::NUMERIC, Type::FLOAT8].contains(of) => format!("{:.11e}", number + 0.0),
        _ => value.into(),
    }
}

/// As an `.slt` file has them.
impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |value: &Option<String>| match value.as_deref() {
            None => "NULL".to_owned(),
            Some("") => "(empty)".into(),
            Some(text) => text.into(),
        };
        f.write_str(&self.values.iter().map(|row| row.iter().map(shown).join(" ")).sorted().join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_far_digits_of_a_fraction_may_differ() {
        let one = |of: &Type, value: &str| Rows::new(vec![of.clone()], vec![vec![Some(value.into())]]);
        for (of, ours, right, agree) in [
            (Type::NUMERIC, "0.333333333333333333", "0.33333333333333333333", true),
            (Type::NUMERIC, "3074457345618258602.333333", "3074457345618258602", true),
            (Type::NUMERIC, "2.0", "2.000", true),
            (Type::NUMERIC, "9223372036854770000", "9223372036854775807", false),
            (Type::INT8, "9223372036854770000", "9223372036854775807", false),
            (Type::TEXT, "1.50", "1.5", false),
            (Type::FLOAT8, "-0", "0", true),
        ] {
            assert_eq!(one(&of, ours).agree_with(&one(&of, right)), agree, "{ours} and {right}");
        }
        assert!(!one(&Type::INT4, "1").agree_with(&one(&Type::INT8, "1")));
    }
}
