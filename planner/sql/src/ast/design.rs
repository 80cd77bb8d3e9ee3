//! Physical design: projections, and the clauses that lay out rows.

use super::{Expr, ObjectName, SortKey, Written};

#[derive(Debug, Default)]
pub struct Design {
    pub order_by: Option<Vec<Written<Expr>>>,
    pub segmentation: Option<Segmentation>,
    pub partition_by: Option<Written<Expr>>,
    /// Whether the projection is one of a set of buddies, or of copies for single nodes.
    /// Subscriptions do their job here.
    pub is_copy: bool,
}

#[derive(Debug)]
pub enum Segmentation {
    ByHash(Vec<Written<Expr>>),
    Unsegmented,
}

#[derive(Debug)]
pub struct CreateProjection {
    pub name: ObjectName,
    pub if_not_exists: bool,
    /// Whether it has the marks of a projection that Vertica has exported.
    pub is_exported: bool,
    /// It is empty if the statement does not list the columns.
    pub columns: Vec<ProjectionColumn>,
    pub items: Vec<ProjectionItem>,
    pub table: ObjectName,
    pub group_by: Vec<Written<Expr>>,
    pub first_rows: Option<FirstRows>,
    pub design: Design,
}

#[derive(Debug)]
pub struct ProjectionColumn {
    pub name: String,
    pub encoding: Option<String>,
}

#[derive(Debug)]
pub enum ProjectionItem {
    Wildcard,
    Value {
        value: Written<Expr>,
        alias: Option<String>,
    },
}

/// `LIMIT count OVER (…)`, which makes a top-K projection.
#[derive(Debug)]
pub struct FirstRows {
    pub count: Expr,
    pub partition_by: Vec<Written<Expr>>,
    pub order_by: Vec<SortKey<Written<Expr>>>,
    pub has_frame: bool,
}
