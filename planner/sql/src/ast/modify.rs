//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`.

use super::{Expr, FromItem, JoinCondition, ObjectName, Query, SelectItem, Subscript, With};

#[derive(Debug)]
pub struct Modify {
    pub with: Option<With>,
    pub table: ObjectName,
    pub alias: Option<String>,
    pub verb: Verb,
    pub returning: Option<Vec<SelectItem>>,
}

#[derive(Debug)]
pub enum Verb {
    Insert(Insert),
    Update(Vec<Assignment>, Search),
    Delete(Search),
    Merge(Box<Merge>),
}

impl Verb {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Insert(_) => "INSERT",
            Self::Update(..) => "UPDATE",
            Self::Delete(_) => "DELETE",
            Self::Merge(_) => "MERGE",
        }
    }
}

#[derive(Debug)]
pub struct Insert {
    pub columns: Vec<TargetColumn>,
    pub overriding: Option<Overriding>,
    /// It is `None` for `DEFAULT VALUES`.
    pub source: Option<Box<Query>>,
    pub on_conflict: Option<OnConflict>,
}

/// A column that is given a value, or a part of one.
#[derive(Debug)]
pub struct TargetColumn {
    pub name: String,
    /// The steps that lead to the part. There are none for the whole column.
    pub steps: Vec<PartStep>,
}

/// A step from a value to a part of it.
#[derive(Debug)]
pub enum PartStep {
    Subscripts(Vec<Subscript>),
    Field(String),
}

/// Which of two values for an identity column is thrown away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overriding {
    SystemValue,
    UserValue,
}

#[derive(Debug)]
pub struct OnConflict {
    pub target: Option<ConflictTarget>,
    /// It is `None` for `DO NOTHING`.
    pub update: Option<ConflictUpdate>,
}

#[derive(Debug)]
pub enum ConflictTarget {
    Columns(Vec<String>),
    Constraint(String),
}

#[derive(Debug)]
pub struct ConflictUpdate {
    pub assignments: Vec<Assignment>,
    pub condition: Option<Expr>,
}

/// The clauses by which `UPDATE` and `DELETE` find their rows.
#[derive(Debug)]
pub struct Search {
    /// The entries of `FROM` or `USING`.
    pub others: Vec<FromItem>,
    pub condition: Option<Expr>,
}

#[derive(Debug)]
pub enum Assignment {
    Column(TargetColumn, Expr),
    /// `(a, b) = …`, whose value is a row or a subquery.
    Columns(Vec<TargetColumn>, Expr),
}

#[derive(Debug)]
pub struct Merge {
    pub source: FromItem,
    pub on: JoinCondition,
    pub clauses: Vec<MergeClause>,
}

#[derive(Debug)]
pub struct MergeClause {
    pub is_matched: bool,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Debug)]
pub enum MergeAction {
    Insert {
        columns: Vec<TargetColumn>,
        overriding: Option<Overriding>,
        values: Vec<Expr>,
    },
    Update(Vec<Assignment>),
    Delete,
    Nothing,
}
