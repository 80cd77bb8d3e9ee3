//! Describes how a subtree's rows are distributed over the nodes.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;

use super::operators::Output;
use crate::plan::JoinKey;
use crate::plan::expr::{name_of, same_numeric};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Distribution {
    /// Any task can compute all the rows by itself, and gets the same ones.
    Anywhere,
    /// All the rows are in the initiator's own stage.
    Initiator,
    /// All the rows are in the team's task that has this index.
    Task(usize),
    /// Each row is in one task of the team.
    Team(Routing),
}

/// What decides a row's task. The shard hash is not the shuffle's hash, so rows that are routed by
/// one are never colocated with rows that are routed by the other.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Routing {
    Arbitrary,
    ByShard(Vec<HashedValue>),
    ByShuffle(Vec<HashedValue>),
}

/// One of the values whose hash routes a row.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct HashedValue {
    /// Each of these columns holds the value. There may be none left.
    pub(super) columns: Vec<String>,
}

impl HashedValue {
    pub(super) fn is_in(&self, column: Option<&String>) -> bool {
        column.is_some_and(|name| self.columns.contains(name))
    }
}

impl Distribution {
    pub(super) fn is_on_team(&self) -> bool {
        matches!(self, Self::Team(_))
    }

    /// Returns the distribution after these expressions have been computed for each row.
    pub(super) fn after_computing<'e>(self, exprs: impl IntoIterator<Item = &'e Expr>) -> Self {
        if self == Self::Anywhere && exprs.into_iter().any(Expr::is_volatile) {
            Self::Initiator
        } else {
            self
        }
    }

    /// Returns the distribution of an operator whose result could differ from one run to the next.
    pub(super) fn run_once(self) -> Self {
        match self {
            Self::Anywhere => Self::Initiator,
            other => other,
        }
    }

    /// Changes which columns hold each of the hashed values.
    pub(super) fn map_columns(mut self, columns_of: impl Fn(&HashedValue) -> Vec<String>) -> Self {
        if let Self::Team(Routing::ByShard(values) | Routing::ByShuffle(values)) = &mut self {
            for value in values {
                value.columns = columns_of(value);
            }
        }
        self
    }

    pub(super) fn after_projecting(self, outputs: &[Output]) -> Self {
        self.map_columns(|hashed| {
            let outputs = outputs.iter();
            let copies = outputs.filter(|output| hashed.is_in(name_of(&output.value)));
            copies.map(|output| output.name.clone()).collect()
        })
    }

    /// Tells whether the rows that agree in these keys are in the same task.
    pub(super) fn keeps_together(&self, keys: &[Expr]) -> bool {
        match self {
            Self::Anywhere | Self::Initiator | Self::Task(_) => true,
            Self::Team(Routing::Arbitrary) => false,
            Self::Team(Routing::ByShard(values) | Routing::ByShuffle(values)) => values
                .iter()
                .all(|hashed| keys.iter().any(|key| hashed.is_in(name_of(key)))),
        }
    }

    /// Tells whether the rows of a join's two inputs that agree in its keys are in the same task.
    pub(super) fn is_colocated_with(&self, right: &Self, keys: &[JoinKey]) -> bool {
        let (Self::Team(left), Self::Team(right)) = (self, right) else {
            return false;
        };
        match (left, right) {
            (Routing::ByShard(left), Routing::ByShard(right)) => {
                are_equated(left, right, keys, column_with_same_shard_hash)
            }
            (Routing::ByShuffle(left), Routing::ByShuffle(right)) => {
                are_equated(left, right, keys, name_of)
            }
            _ => false,
        }
    }

    /// Tells whether a shuffle by these keys would leave every row where it is.
    pub(super) fn is_shuffled_by(&self, keys: &[Expr]) -> bool {
        let Self::Team(Routing::ByShuffle(values)) = self else {
            return false;
        };
        let mut pairs = values.iter().zip(keys);
        values.len() == keys.len() && pairs.all(|(hashed, key)| hashed.is_in(name_of(key)))
    }
}

/// Tells whether the keys equate each hashed value of the left with that of the right.
fn are_equated(
    left: &[HashedValue],
    right: &[HashedValue],
    keys: &[JoinKey],
    column_of: fn(&Expr) -> Option<&String>,
) -> bool {
    left.len() == right.len()
        && left.iter().zip(right).all(|(left, right)| {
            keys.iter()
                .any(|key| left.is_in(column_of(key.left)) && right.is_in(column_of(key.right)))
        })
}

/// Finds the column whose shard hash a value has. Widening an exact number does not change that.
fn column_with_same_shard_hash(value: &Expr) -> Option<&String> {
    if let Some(operand) = same_numeric(value) {
        return column_with_same_shard_hash(operand);
    }
    let Expr::Cast(cast) = value else {
        return name_of(value);
    };
    match cast.field.data_type() {
        DataType::Int32 | DataType::Int64 | DataType::Decimal128(..) => {
            column_with_same_shard_hash(&cast.expr)
        }
        _ => None,
    }
}
