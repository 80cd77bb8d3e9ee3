//! The syntax tree of a path.

use covey_storage::values::Decimal;

use super::regex::Regex;

/// This level stands for `last` in `.**{…}`.
pub const LAST_LEVEL: u32 = u32::MAX;

pub struct Path {
    pub is_strict: bool,
    pub expr: Expr,
    /// These are listed apart from the tree so that each can be compiled once.
    pub regexes: Vec<Regex>,
}

/// An expression gives a sequence of items: each accessor applies to every item before it.
pub struct Expr {
    pub primary: Primary,
    pub accessors: Vec<Accessor>,
}

pub enum Primary {
    /// `$`
    Root,
    /// `@`
    Current,
    Last,
    Variable(String),
    Null,
    Boolean(bool),
    Number(Decimal),
    String(String),
    Signed(Sign, Box<Expr>),
    Arithmetic(Box<Expr>, Operator, Box<Expr>),
    Predicate(Box<Predicate>),
}

pub enum Accessor {
    Member(String),
    /// `.*`
    AllMembers,
    Elements(Vec<Subscript>),
    /// `[*]`
    AllElements,
    /// `.**`, in which the item itself is at level 0.
    Descendants {
        first_level: u32,
        last_level: u32,
    },
    Filter(Box<Predicate>),
    Method(Method),
    /// `.datetime()`, with its template if it has one.
    Datetime(Option<String>),
}

pub struct Subscript {
    pub from: Expr,
    pub to: Option<Expr>,
}

pub enum Predicate {
    And(Box<Predicate>, Box<Predicate>),
    Or(Box<Predicate>, Box<Predicate>),
    Not(Box<Predicate>),
    IsUnknown(Box<Predicate>),
    Exists(Expr),
    Comparison(Expr, Comparison, Expr),
    StartsWith(Expr, Expr),
    /// The index is into the path's `regexes`.
    LikeRegex(Expr, usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Plus,
    Minus,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// An item method that takes no argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Type,
    Size,
    Abs,
    Floor,
    Ceiling,
    Double,
    KeyValue,
}

impl From<Primary> for Expr {
    fn from(primary: Primary) -> Self {
        Self {
            primary,
            accessors: Vec::new(),
        }
    }
}

impl Sign {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Plus => "+",
            Self::Minus => "-",
        }
    }
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }
}

impl Comparison {
    pub(super) const ALL: [Self; 6] = [
        Self::Equal,
        Self::NotEqual,
        Self::Less,
        Self::LessOrEqual,
        Self::Greater,
        Self::GreaterOrEqual,
    ];

    pub(super) fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

impl Method {
    pub(super) const ALL: [Self; 7] = [
        Self::Type,
        Self::Size,
        Self::Abs,
        Self::Floor,
        Self::Ceiling,
        Self::Double,
        Self::KeyValue,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Type => "type",
            Self::Size => "size",
            Self::Abs => "abs",
            Self::Floor => "floor",
            Self::Ceiling => "ceiling",
            Self::Double => "double",
            Self::KeyValue => "keyvalue",
        }
    }
}
