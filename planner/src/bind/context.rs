//! What a binder is given when it is made, which holds for the whole statement.

use covey_sql::types::{SqlType, Style, Value};
use covey_storage::catalog::{Catalog, Derived};
use covey_storage::ids::{Epoch, ObjectId};

use super::{Environment, Home};
use crate::rights::Rights;
use crate::settings::Settings;

/// What a statement's meaning depends on, besides its text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'a Catalog,
    pub settings: &'a Settings,
    pub home: &'a Home,
    /// The rights of the current user.
    pub rights: &'a Rights,
    pub environment: &'a dyn Environment,
    /// Tables are read as they were when this epoch closed.
    pub epoch: Epoch,
    /// Whether rows may be read that are older than their table's definition.
    pub is_past: bool,
    /// The style of the session. Expressions are bound in the style of their mode, which may be
    /// another.
    pub session_style: &'a Style,
    /// The style in which the statement's own literals are read. A prepared statement keeps the
    /// style of its `PREPARE`.
    pub literal_style: &'a Style,
}

pub enum Parameters<'a> {
    /// The statement is only being described. Types that the client left open are worked out.
    Described(Vec<Option<SqlType>>),
    Given(&'a [Value]),
}

/// Changes to the catalog that have not been made, but that a statement is bound as if they had.
#[derive(Clone, Copy, Default)]
pub struct Assumptions<'a> {
    pub hypothetical_projections: &'a [HypotheticalProjection],
    /// A table whose primary key is taken to be dropped.
    pub table_without_primary_key: Option<ObjectId>,
}

/// A hypothetical projection, and how many rows it would have.
#[derive(Clone)]
pub struct HypotheticalProjection {
    pub anchor: ObjectId,
    pub derived: Derived,
    pub row_count: f64,
}
