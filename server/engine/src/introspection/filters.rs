//! Reads the filters of a scan as the OIDs or texts that they allow in each column.

use std::collections::{BTreeSet, HashMap};

use covey_planner::plan::expr::{columns_in, name_of};
use datafusion::logical_expr::expr::{InList, Like};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::scalar::ScalarValue;

/// The values that a scan's filters allow, for the columns that they limit to a list.
pub(super) struct Filters(HashMap<String, Values>);

/// A list of values for a column of OIDs or of text. It says nothing about NULL.
#[derive(Default)]
pub(super) struct Values {
    pub(super) oids: BTreeSet<u32>,
    pub(super) texts: BTreeSet<String>,
}

impl Filters {
    /// Tells whether a filter limits some column to a list of values.
    pub(super) fn can_use(filter: &Expr) -> bool {
        let columns = columns_in(filter);
        columns
            .iter()
            .any(|column| allowed_values(filter, column).is_some())
    }

    pub(super) fn new(filters: &[Expr]) -> Self {
        let mut by_column: HashMap<String, Values> = HashMap::new();
        for filter in filters {
            for column in columns_in(filter) {
                let Some(mut values) = allowed_values(filter, &column) else {
                    continue;
                };
                if let Some(earlier) = by_column.get(&column) {
                    values.oids.retain(|oid| earlier.oids.contains(oid));
                    values.texts.retain(|text| earlier.texts.contains(text));
                }
                by_column.insert(column, values);
            }
        }
        Self(by_column)
    }

    /// Gives the values that a column may have, or `None` if it may have any.
    pub(super) fn values(&self, column: &str) -> Option<&Values> {
        self.0.get(column)
    }
}

/// Lists the values of a column for which a filter can be true, if there is such a list.
fn allowed_values(filter: &Expr, column: &str) -> Option<Values> {
    let is_column = |expr: &Expr| name_of(expr).is_some_and(|name| name == column);
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Eq if is_column(left) => Values::of_constants([right.as_ref()]),
            Operator::Eq if is_column(right) => Values::of_constants([left.as_ref()]),
            Operator::And => split_binary(filter, Operator::And)
                .into_iter()
                .find_map(|term| allowed_values(term, column)),
            Operator::Or => {
                let mut union = Values::default();
                for term in split_binary(filter, Operator::Or) {
                    let values = allowed_values(term, column)?;
                    union.oids.extend(values.oids);
                    union.texts.extend(values.texts);
                }
                Some(union)
            }
            _ => None,
        },
        Expr::InList(InList {
            expr,
            list,
            negated: false,
        }) if is_column(expr) => Values::of_constants(list),
        Expr::Like(Like {
            negated: false,
            case_insensitive: false,
            escape_char: None,
            expr,
            pattern,
        }) if is_column(expr) => {
            let pattern = pattern.as_literal()?.try_as_str()??;
            Some(Values {
                texts: BTreeSet::from([text_without_wildcards(pattern)?]),
                ..Values::default()
            })
        }
        Expr::IsNull(expr) if is_column(expr) => Some(Values::default()),
        _ => None,
    }
}

impl Values {
    fn of_constants<'e>(constants: impl IntoIterator<Item = &'e Expr>) -> Option<Self> {
        let mut values = Self::default();
        for constant in constants {
            match constant.as_literal()? {
                ScalarValue::Int64(Some(number)) => {
                    // A number that is out of range equals no OID.
                    if let Ok(oid) = u32::try_from(*number) {
                        values.oids.insert(oid);
                    }
                }
                ScalarValue::Utf8View(Some(text)) => {
                    values.texts.insert(text.clone());
                }
                other if other.is_null() => {}
                _ => return None,
            }
        }
        Some(values)
    }
}

/// Gives the only text that a `LIKE` pattern matches, unless the pattern has a wildcard.
fn text_without_wildcards(pattern: &str) -> Option<String> {
    let mut text = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '%' | '_' => return None,
            '\\' => text.push(characters.next()?),
            plain => text.push(plain),
        }
    }
    Some(text)
}
