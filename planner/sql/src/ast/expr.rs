//! Expressions.

use serde::{Deserialize, Serialize};

use super::{ObjectName, Query, TypeName};
use crate::lexer::Span;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Null,
    Boolean(bool),
    /// A number as it was written. A sign before it is mostly an operator.
    Number(String),
    String(StringLiteral),
    /// A string after the name of its type, as in `date '2024-01-01'`.
    TypedString(Box<TypeName>, StringLiteral),
    /// `$1` and the like.
    Parameter(usize),
    Default,
    Column(ObjectName),
    /// `table.*`.
    AllColumns(ObjectName),
    /// `(row).name`.
    Field(Box<Expr>, String),
    /// `(row).*`.
    AllFields(Box<Expr>),
    /// A value and the subscripts that follow it, one for each dimension.
    Subscripted(Box<Expr>, Vec<Subscript>),
    Cast(Box<Expr>, Box<TypeName>),
    /// A value with a collation that sorts by bytes, as all text does.
    Collate(Box<Expr>),
    Prefix {
        operator: String,
        operand: Box<Expr>,
    },
    Infix {
        left: Box<Expr>,
        operator: String,
        right: Box<Expr>,
    },
    /// A chain of terms is one node, since tools write thousands of them.
    Connective(Connective, Vec<Expr>),
    Not(Box<Expr>),
    Is {
        value: Box<Expr>,
        test: Test,
        is_negated: bool,
    },
    IsDistinct {
        left: Box<Expr>,
        right: Box<Expr>,
        is_negated: bool,
    },
    Between(Box<Between>),
    InList {
        value: Box<Expr>,
        list: Vec<Expr>,
        is_negated: bool,
    },
    InSubquery {
        value: Box<Expr>,
        query: Box<Query>,
        is_negated: bool,
    },
    PatternMatch(Box<PatternMatch>),
    Quantified(Box<Quantified>),
    /// Two periods, each a row of two values.
    Overlaps(Box<Expr>, Box<Expr>),
    Case(Box<Case>),
    Subquery(Box<Query>),
    Exists(Box<Query>),
    /// `ARRAY(SELECT …)`.
    ArraySubquery(Box<Query>),
    Array(Vec<Expr>),
    Row(Vec<Expr>),
    Call(Box<Call>),
}

impl Expr {
    /// The name of the column that the expression is, whatever qualifies it.
    pub fn column_name(&self) -> Option<&str> {
        match self {
            Self::Column(name) => Some(name.last()),
            _ => None,
        }
    }

    /// The name that the expression is, if nothing qualifies it.
    pub fn unqualified_name(&self) -> Option<&str> {
        match self {
            Self::Column(name) => name.as_unqualified(),
            _ => None,
        }
    }

    /// The members of a row. Any other expression is a row of one.
    pub fn row_members(&self) -> &[Self] {
        match self {
            Self::Row(members) => members,
            single => std::slice::from_ref(single),
        }
    }
}

#[derive(Clone, Debug)]
pub struct StringLiteral {
    pub text: String,
    /// It is empty if the text has no such string, as for the `year` of `EXTRACT(year FROM …)`.
    pub span: Span,
}

impl From<&str> for StringLiteral {
    fn from(text: &str) -> Self {
        Self {
            text: text.into(),
            span: Span::default(),
        }
    }
}

impl PartialEq for StringLiteral {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    Index(Expr),
    Slice {
        lower: Option<Expr>,
        upper: Option<Expr>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Connective {
    And,
    Or,
}

/// What `IS` asks of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Test {
    Null,
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Between {
    pub value: Expr,
    pub low: Expr,
    pub high: Expr,
    pub is_negated: bool,
    /// Whether the bounds may come in either order.
    pub is_symmetric: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PatternMatch {
    pub value: Expr,
    pub syntax: PatternSyntax,
    pub pattern: Expr,
    pub escape: Option<Expr>,
    pub is_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PatternSyntax {
    Like,
    ILike,
    SimilarTo,
}

/// A comparison with `ANY` or `ALL` of some values.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantified {
    pub left: Expr,
    pub operator: String,
    pub is_all: bool,
    /// An [`Expr::Subquery`] stands for all its rows. Anything else must be an array.
    pub right: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub operand: Option<Expr>,
    pub branches: Vec<CaseBranch>,
    pub otherwise: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CaseBranch {
    /// With an operand, it is the value to compare that with.
    pub condition: Expr,
    pub result: Expr,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub name: ObjectName,
    pub args: Vec<Argument>,
    /// Whether `*` stands in place of the arguments.
    pub has_star: bool,
    pub is_distinct: bool,
    pub order_by: Vec<SortKey>,
    /// Whether the sort keys are those of `WITHIN GROUP`.
    pub is_within_group: bool,
    pub filter: Option<Expr>,
    pub over: Option<Over>,
    /// The offset at which the call's text ends.
    pub end: usize,
}

impl Call {
    /// Makes a call that has nothing but arguments without names.
    pub fn plain(name: ObjectName, args: Vec<Expr>, end: usize) -> Self {
        let argument = |value| Argument {
            name: None,
            value,
            is_variadic: false,
        };
        Self {
            name,
            args: args.into_iter().map(argument).collect(),
            has_star: false,
            is_distinct: false,
            order_by: Vec::new(),
            is_within_group: false,
            filter: None,
            over: None,
            end,
        }
    }

    /// Whether it has `DISTINCT`, `ORDER BY` or `FILTER`, which only an aggregate takes.
    pub fn has_aggregate_clause(&self) -> bool {
        self.is_distinct || !self.order_by.is_empty() || self.filter.is_some()
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.args == other.args
            && self.has_star == other.has_star
            && self.is_distinct == other.is_distinct
            && self.order_by == other.order_by
            && self.is_within_group == other.is_within_group
            && self.filter == other.filter
            && self.over == other.over
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub name: Option<String>,
    pub value: Expr,
    /// Whether `VARIADIC` goes before it, which only the last argument may have.
    pub is_variadic: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey<T = Expr> {
    pub value: T,
    pub is_ascending: bool,
    /// NULL sorts as the greatest value, unless the key says otherwise.
    pub has_nulls_first: bool,
}

/// What follows `OVER`.
#[derive(Clone, Debug, PartialEq)]
pub enum Over {
    Named(String),
    Window(Box<Window>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The named window that this one adds to.
    pub base: Option<String>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclusion: Exclusion,
}

impl Default for Frame {
    fn default() -> Self {
        Self {
            units: FrameUnits::Range,
            start: FrameBound::Preceding(None),
            end: FrameBound::CurrentRow,
            exclusion: Exclusion::Nothing,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameUnits {
    Rows,
    Range,
    Groups,
}

/// One end of a frame. With no offset, it is unbounded.
#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    Preceding(Option<Expr>),
    CurrentRow,
    Following(Option<Expr>),
}

/// The rows that `EXCLUDE` takes out of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Exclusion {
    Nothing,
    Row,
    Group,
    Ties,
}
