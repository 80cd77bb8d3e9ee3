//! How a subtree's rows lie on the nodes.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;

use crate::plan::expr::name_of;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Spread {
    /// Any task can work out all the rows by itself, and gets the same ones.
    Anywhere,
    Initiator,
    /// All the rows are in this task of the team.
    Task(usize),
    /// Each row is in one task of the team.
    Team(Split),
}

/// What decides a row's task. Our shard hash and DataFusion's are not the same, so they never pair up.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Split {
    Arbitrary,
    ByShard(Keys),
    ByShuffle(Keys),
}

/// For each value that is hashed, the columns that hold it.
pub(super) type Keys = Vec<Vec<String>>;

impl Spread {
    /// The spread after these expressions have been worked out.
    pub(super) fn computing<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Self {
        if *self == Self::Anywhere && exprs.into_iter().any(Expr::is_volatile) {
            Self::Initiator
        } else {
            self.clone()
        }
    }

    /// For an operator whose result could differ from one run to the next.
    pub(super) fn run_once(self) -> Self {
        if self == Self::Anywhere {
            Self::Initiator
        } else {
            self
        }
    }

    pub(super) fn map_keys(&self, f: impl Fn(&[String]) -> Vec<String>) -> Self {
        let mapped = |keys: &Keys| keys.iter().map(|holders| f(holders)).collect();
        match self {
            Self::Team(Split::ByShard(keys)) => Self::Team(Split::ByShard(mapped(keys))),
            Self::Team(Split::ByShuffle(keys)) => Self::Team(Split::ByShuffle(mapped(keys))),
            other => other.clone(),
        }
    }

    pub(super) fn renamed(&self, items: &[(Expr, String)]) -> Self {
        let is_copy = |holders: &[String], expr: &Expr| {
            name_of(expr).is_some_and(|name| holders.contains(name))
        };
        self.map_keys(|holders| {
            items
                .iter()
                .filter(|(expr, _)| is_copy(holders, expr))
                .map(|(_, name)| name.clone())
                .collect()
        })
    }

    /// Whether rows that agree in these values are in the same task.
    pub(super) fn keeps_together(&self, values: &[Expr]) -> bool {
        match self {
            Self::Team(Split::Arbitrary) => false,
            Self::Team(Split::ByShard(keys) | Split::ByShuffle(keys)) => {
                keys.iter().all(|holders| {
                    values
                        .iter()
                        .filter_map(name_of)
                        .any(|name| holders.contains(name))
                })
            }
            _ => true,
        }
    }

    /// Whether rows of two sides that agree in these pairs of values are in the same task.
    pub(super) fn pairs_with(&self, other: &Self, pairs: &[(Expr, Expr)]) -> bool {
        let (left, right, column_of): (_, _, fn(&Expr) -> Option<&String>) = match (self, other) {
            (Self::Team(Split::ByShard(left)), Self::Team(Split::ByShard(right))) => {
                (left, right, hashes_as)
            }
            (Self::Team(Split::ByShuffle(left)), Self::Team(Split::ByShuffle(right))) => {
                (left, right, name_of)
            }
            _ => return false,
        };
        let is_held =
            |holders: &[String], value| column_of(value).is_some_and(|name| holders.contains(name));
        left.len() == right.len()
            && left.iter().zip(right).all(|(left, right)| {
                pairs
                    .iter()
                    .any(|(a, b)| is_held(left, a) && is_held(right, b))
            })
    }

    /// Whether a shuffle by these values would leave every row where it is.
    pub(super) fn is_shuffled_by(&self, values: &[Expr]) -> bool {
        let is_held = |(holders, value): (&Vec<String>, &Expr)| {
            name_of(value).is_some_and(|name| holders.contains(name))
        };
        matches!(self, Self::Team(Split::ByShuffle(keys)) if keys.len() == values.len() && keys.iter().zip(values).all(is_held))
    }
}

/// The column whose shard hash a value has. Widening an exact number does not change it.
fn hashes_as(value: &Expr) -> Option<&String> {
    match value {
        Expr::Cast(cast)
            if matches!(
                cast.field.data_type(),
                DataType::Int32 | DataType::Int64 | DataType::Decimal128(..)
            ) =>
        {
            hashes_as(&cast.expr)
        }
        other => name_of(other),
    }
}
