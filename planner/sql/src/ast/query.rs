//! Queries.

use super::{Call, Expr, NewName, ObjectName, Over, SortKey, TypeName, Window};
use crate::lexer::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Option<With>,
    pub body: QueryBody,
    pub order_by: Vec<SortKey>,
    pub limit: Option<Limit>,
    pub offset: Option<Expr>,
    /// Whether it has `FOR UPDATE` or the like.
    pub is_locking: bool,
}

impl Query {
    /// Whether it is nothing but its body.
    pub fn is_bare(&self) -> bool {
        self.with.is_none() && !self.is_sorted_or_limited() && !self.is_locking
    }

    pub fn is_sorted_or_limited(&self) -> bool {
        !self.order_by.is_empty() || self.limit.is_some() || self.offset.is_some()
    }
}

impl From<QueryBody> for Query {
    fn from(body: QueryBody) -> Self {
        Self {
            with: None,
            body,
            order_by: Vec::new(),
            limit: None,
            offset: None,
            is_locking: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct With {
    pub is_recursive: bool,
    pub queries: Vec<WithQuery>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WithQuery {
    pub alias: Alias,
    /// It is false after `NOT MATERIALIZED`.
    pub may_materialize: bool,
    pub query: Box<Query>,
}

/// `LIMIT` or `FETCH FIRST`.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    /// `ALL` is NULL.
    pub count: Expr,
    pub has_ties: bool,
    /// With Vertica's `OVER`, the limit is for each partition of this window.
    pub over: Option<Over>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueryBody {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    SetOperation(SetOperation),
    /// A branch of a set operation that is in parentheses.
    Query(Box<Query>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetOperation {
    pub operator: SetOperator,
    /// Whether it has `ALL`.
    pub keeps_duplicates: bool,
    /// There are two, but a chain of like unions is one operation with a branch for each query.
    pub branches: Vec<QueryBody>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

impl SetOperator {
    pub fn word(self) -> &'static str {
        match self {
            Self::Union => "UNION",
            Self::Intersect => "INTERSECT",
            Self::Except => "EXCEPT",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    pub distinct: Option<Distinct>,
    pub items: Vec<SelectItem>,
    /// The parser takes it from where it makes a table, so here it is always misplaced.
    pub into: Option<NewName>,
    pub from: Vec<FromItem>,
    pub condition: Option<Expr>,
    pub group_by: Vec<GroupingElement>,
    /// Whether it has `GROUP BY DISTINCT`.
    pub has_distinct_sets: bool,
    pub having: Option<Expr>,
    pub windows: Vec<NamedWindow>,
}

impl Select {
    /// Makes `SELECT * FROM source`.
    pub fn all_of(source: TableRef) -> Self {
        let item = FromItem {
            first: source,
            joins: Vec::new(),
        };
        Self {
            items: vec![SelectItem::Wildcard],
            from: vec![item],
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Distinct {
    Rows,
    On(Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum SelectItem {
    Wildcard,
    Value { value: Expr, alias: Option<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamedWindow {
    pub name: String,
    pub window: Window,
}

/// An entry of `GROUP BY`. Wherever it has an expression, a row stands for all its members.
#[derive(Clone, Debug, PartialEq)]
pub enum GroupingElement {
    Key(Expr),
    Rollup(Vec<Expr>),
    Cube(Vec<Expr>),
    Sets(Vec<GroupingElement>),
}

/// An entry of `FROM`: a source of rows, and those that are joined to it from left to right.
#[derive(Clone, Debug, PartialEq)]
pub struct FromItem {
    pub first: TableRef,
    pub joins: Vec<Join>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub right: TableRef,
    pub condition: JoinCondition,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinCondition {
    On(Expr),
    Using(Vec<String>),
    Natural,
    /// Every row is paired with every other.
    Cross,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableRef {
    Relation {
        name: ObjectName,
        alias: Option<Alias>,
        sample: Option<Box<Sample>>,
        /// This covers the name, and a `TABLE`, `ONLY` or `*` that goes with it.
        span: Span,
        /// Whether it is written as the query `TABLE name`.
        is_whole_query: bool,
    },
    /// One call, or those of `ROWS FROM`.
    Functions {
        functions: Vec<TableFunction>,
        has_ordinality: bool,
        alias: Option<Alias>,
    },
    Subquery {
        query: Box<Query>,
        is_lateral: bool,
        alias: Alias,
    },
    Joined {
        item: Box<FromItem>,
        alias: Option<Alias>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    pub name: String,
    /// New names for the first columns.
    pub columns: Vec<String>,
}

/// `TABLESAMPLE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub method: ObjectName,
    pub args: Vec<Expr>,
    pub seed: Option<Expr>,
    /// This starts at the word `TABLESAMPLE`.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableFunction {
    pub call: Call,
    /// The fields of the rows that it returns, if the query defines them.
    pub columns: Vec<ColumnDefinition>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDefinition {
    pub name: String,
    pub type_name: TypeName,
}
