//! Puts pieces of SQL together, with only the parentheses that PostgreSQL's precedence needs.

use covey_sql::types::SqlType;
use itertools::Itertools;

/// How tightly an expression's outermost operator binds, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Precedence {
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// This is the precedence of `LIKE` and `IN`.
    Membership,
    OtherOperator,
    Sum,
    Product,
    Power,
    Sign,
    Cast,
    Atom,
}

impl Precedence {
    fn of_infix(operator: &str) -> Self {
        match operator {
            "OR" => Self::Or,
            "AND" => Self::And,
            "IS DISTINCT FROM" | "IS NOT DISTINCT FROM" => Self::Is,
            "=" | "<>" | "<" | "<=" | ">" | ">=" => Self::Comparison,
            "LIKE" | "NOT LIKE" | "ILIKE" | "NOT ILIKE" | "IN" | "NOT IN" => Self::Membership,
            "+" | "-" => Self::Sum,
            "*" | "/" | "%" => Self::Product,
            "^" => Self::Power,
            _ => Self::OtherOperator,
        }
    }
}

/// The columns that an aggregate collects, and the clauses that say from which rows.
pub(super) struct Elements {
    pub(super) values: Vec<String>,
    /// A row that fails this condition is left out.
    pub(super) condition: Option<String>,
    /// The rows are collected over this window.
    pub(super) window: Option<String>,
}

/// An expression as SQL.
pub(super) struct Sql {
    pub(super) text: String,
    pub(super) precedence: Precedence,
    /// The type tells how to write a constant beside this expression, and which casts are no-ops.
    pub(super) sql_type: Option<SqlType>,
    /// An aggregate that collects its rows has its arguments printed from these.
    pub(super) elements: Option<Box<Elements>>,
}

impl Sql {
    pub(super) fn new(text: impl Into<String>, precedence: Precedence) -> Self {
        Self {
            text: text.into(),
            precedence,
            sql_type: None,
            elements: None,
        }
    }

    pub(super) fn atom(text: impl Into<String>) -> Self {
        Self::new(text, Precedence::Atom)
    }

    pub(super) fn typed(mut self, sql_type: Option<SqlType>) -> Self {
        self.sql_type = sql_type;
        self
    }

    pub(super) fn with_elements(mut self, elements: Option<Box<Elements>>) -> Self {
        self.elements = elements;
        self
    }

    pub(super) fn list(items: &[Self]) -> String {
        items.iter().map(|item| &item.text).join(", ")
    }

    pub(super) fn call(function: &str, args: &[Self]) -> Self {
        Self::atom(format!("{function}({})", Self::list(args)))
    }

    /// Returns the text, in parentheses unless it binds at least as tightly as `min`.
    pub(super) fn at_least(&self, min: Precedence) -> String {
        if self.precedence >= min {
            self.text.clone()
        } else {
            format!("({})", self.text)
        }
    }

    /// Returns the text, in parentheses unless it binds more tightly than `outer`.
    fn above(&self, outer: Precedence) -> String {
        if self.precedence > outer {
            self.text.clone()
        } else {
            format!("({})", self.text)
        }
    }

    pub(super) fn infix(&self, operator: &str, right: &Self) -> Self {
        use Precedence::{And, Comparison, Is, Membership, Or};

        let precedence = Precedence::of_infix(operator);
        let left = match precedence {
            // These operators do not chain.
            Is | Comparison | Membership => self.above(precedence),
            _ => self.at_least(precedence),
        };
        let right = match precedence {
            // The grouping of these makes no difference.
            And | Or => right.at_least(precedence),
            _ => right.above(precedence),
        };
        let sql_type = if precedence <= Membership {
            Some(SqlType::Boolean)
        } else {
            self.sql_type
        };
        Self::new(format!("{left} {operator} {right}"), precedence).typed(sql_type)
    }

    pub(super) fn prefixed(&self, operator: &str) -> Self {
        let text = match operator {
            "NOT" => Self::new(
                format!("NOT {}", self.at_least(Precedence::Not)),
                Precedence::Not,
            ),
            "-" => Self::new(
                format!("-{}", self.above(Precedence::Sign)),
                Precedence::Sign,
            ),
            _ => {
                let precedence = Precedence::OtherOperator;
                Self::new(format!("{operator} {}", self.above(precedence)), precedence)
            }
        };
        text.typed(self.sql_type)
    }

    /// Appends a test such as `IS NULL`.
    pub(super) fn tested(&self, test: &str) -> Self {
        let text = format!("{} {test}", self.above(Precedence::Is));
        Self::new(text, Precedence::Is).typed(Some(SqlType::Boolean))
    }

    /// Appends subscripts, which only a column can take without parentheses.
    pub(super) fn subscripted(&self, subscripts: impl IntoIterator<Item = String>) -> Self {
        let is_name = self.text.starts_with('"') || !self.text.contains(['(', '[', ' ']);
        let mut text = if is_name {
            self.at_least(Precedence::Atom)
        } else {
            format!("({})", self.text)
        };
        for subscript in subscripts {
            text += &format!("[{subscript}]");
        }
        Self::atom(text)
    }

    pub(super) fn cast(&self, type_name: &str) -> Self {
        let text = format!("{}::{type_name}", self.at_least(Precedence::Cast));
        Self::new(text, Precedence::Cast)
    }
}
