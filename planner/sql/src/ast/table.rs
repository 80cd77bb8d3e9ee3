//! The definitions of tables, with their columns, constraints, indexes and sequences.

use covey_storage::catalog::{Identity, OnCommit};

use super::{Design, Expr, NewName, ObjectName, Query, SortKey, TypeName, Written};

#[derive(Debug)]
pub struct CreateTable {
    pub name: NewName,
    pub columns: Vec<ColumnElement>,
    pub constraints: Vec<ConstraintElement>,
    pub likes: Vec<Like>,
    pub on_commit: Option<OnCommit>,
    /// With `AS`, the names to give the query's columns.
    pub column_names: Vec<String>,
    pub query: Option<Box<Query>>,
    pub with_no_data: bool,
    pub design: Design,
}

impl CreateTable {
    pub fn named(name: NewName) -> Self {
        Self {
            name,
            columns: Vec::new(),
            constraints: Vec::new(),
            likes: Vec::new(),
            on_commit: None,
            column_names: Vec::new(),
            query: None,
            with_no_data: false,
            design: Design::default(),
        }
    }
}

#[derive(Debug)]
pub struct Like {
    pub source: ObjectName,
    /// How many of the columns that are written out come before it.
    pub position: usize,
    pub included: Vec<Property>,
}

/// What `LIKE` may copy besides names, types and `NOT NULL`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Property {
    Comments,
    Constraints,
    Defaults,
    Identity,
    Indexes,
}

#[derive(Debug)]
pub struct ColumnElement {
    pub name: String,
    pub data_type: TypeName,
    pub not_null: bool,
    pub encoding: Option<String>,
    pub default: Option<ColumnDefault>,
    pub constraints: Vec<ConstraintElement>,
}

/// Where a column's value comes from when none is given.
#[derive(Debug)]
pub enum ColumnDefault {
    Expr(Box<Written<Expr>>),
    /// With no identity, the column is a serial one.
    Sequence(Option<Identity>, Box<SequenceOptions>),
}

#[derive(Debug)]
pub struct ConstraintElement {
    pub name: Option<String>,
    pub rule: RuleElement,
}

#[derive(Debug)]
pub enum RuleElement {
    Unique {
        columns: Vec<String>,
        is_primary: bool,
        nulls_are_equal: bool,
    },
    Check(Box<Written<Expr>>),
    ForeignKey {
        columns: Vec<String>,
        table: ObjectName,
        /// No columns means those of the primary key.
        referenced: Vec<String>,
        /// The `MATCH` and `ON` clauses, in capitals.
        actions: String,
    },
}

/// An option that was not given is `None`. An inner `None` asks for the default.
#[derive(Clone, Debug, Default)]
pub struct SequenceOptions {
    pub data_type: Option<TypeName>,
    pub increment: Option<i64>,
    pub min: Option<Option<i64>>,
    pub max: Option<Option<i64>>,
    pub start: Option<i64>,
    pub restart: Option<Option<i64>>,
    pub cycles: Option<bool>,
    /// A table's name and then its column's.
    pub owner: Option<Option<ObjectName>>,
    pub name: Option<ObjectName>,
}

#[derive(Debug)]
pub struct CreateIndex {
    pub name: Option<String>,
    pub if_not_exists: bool,
    pub is_unique: bool,
    pub table: ObjectName,
    pub body: Written<IndexBody>,
}

/// What follows the table's name in `CREATE INDEX`.
#[derive(Debug)]
pub struct IndexBody {
    pub method: String,
    pub keys: Vec<SortKey<Written<Expr>>>,
    pub nulls_are_equal: bool,
    pub condition: Option<Written<Expr>>,
}
