//! Gives SQL its meaning, by PostgreSQL's rules: names, types, casts and error codes.
//!
//! The result is a logical plan with no subqueries: each has become a join, or a step that runs first.

mod caller;
mod calls;
mod design;
mod environment;
mod expr;
mod fixed_literals;
mod guard;
mod home;
mod lookup;
mod modify;
mod query;

mod relation;
mod schema;
mod scope;
mod sort_keys;
mod statement;
mod stored;
mod table_sql;

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub use calls::{Routine, rewritten_functions, signatures};
use covey_exec::functions::Caller;
use covey_sql::error::Result;
use covey_sql::types::datetime::now_micros;
use covey_sql::types::{SqlType, Style, Value};
use covey_storage::catalog::Catalog;
use covey_storage::ids::{Epoch, ObjectId};
use datafusion::logical_expr::LogicalPlan;
pub use design::{
    Among, Imagined, differed_in_format_1, follows_zone_rules, has_outdated_partitions,
};
pub use environment::{Environment, SystemTable, VirtualTable};
use expr::Typed;
pub use expr::cast::{category, is_preferred};
use guard::{PastName, Watched};
pub use home::Home;
pub use lookup::{Relation, is_system_schema, is_temporary};
pub use modify::{Modification, Repeats, RowRules, null_violation};
use query::Cte;
pub use schema::{CATALOG_SCHEMA, INFORMATION_SCHEMA, Schema};
use scope::{Output, Scope};
pub use statement::places_of;
use stored::Naming;
pub use stored::{Mention, Outdated, drawing_default};

use crate::plan::{Names, Query, Steps, Unnester};
use crate::rights::Rights;
use crate::settings::Settings;

/// A column of a statement's result.
#[derive(Clone, Debug, PartialEq)]
pub struct ResultColumn {
    pub name: String,
    pub sql_type: SqlType,
    /// The OID of a relation and the number of its column, if it is just that.
    pub origin: Option<(u32, i16)>,
}

/// What a statement's meaning depends on, besides its text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'a Catalog,
    pub settings: &'a Settings,
    pub home: &'a Home,
    /// The current user's.
    pub rights: &'a Rights,
    pub environment: &'a dyn Environment,
    /// Tables are read as they were when it closed.
    pub epoch: Epoch,
    /// Whether rows may be read that are older than their table's definition.
    pub is_past: bool,
    pub style: &'a Style,
    /// That in which the statement's own literals are read. A prepared one keeps that of its `PREPARE`.
    pub literal_style: &'a Style,
}

pub enum Parameters<'a> {
    /// The statement is only being described. Types that the client left open are worked out.
    Described(Vec<Option<SqlType>>),
    Given(&'a [Value]),
}

pub struct Binder<'a> {
    context: Context<'a>,
    parameters: Parameters<'a>,
    names: Names,
    /// The type of every column that has been named.
    types: HashMap<String, SqlType>,
    /// The query being bound is last.
    scopes: Vec<Scope>,
    ctes: Vec<Cte>,
    steps: Steps,
    started_micros: i64,
    depth: usize,
    relation_count: usize,
    naming: Naming,
    /// The names and types of the fields of each [`SqlType::Record`], from 1.
    shapes: Vec<Vec<(String, SqlType)>>,
    /// For each table that is read and has a primary key, the columns of that and all its columns.
    keyed: Vec<(Vec<String>, Vec<Output>)>,
    /// Columns that an outer join may have filled with NULL.
    null_extended: HashSet<String>,
    /// Columns of functions in `FROM` that are also what the function's alias means.
    lone_values: HashSet<String>,
    /// For the columns that are a relation's own.
    origins: HashMap<String, (u32, i16)>,
    /// The owner's, within a view.
    acting: Option<Rights>,
    watched: Watched,
    /// An identity column needs no privilege on its sequence.
    fills_identity: bool,
    /// In `PARTITION BY`, a function of timestamps takes a date as one with no time zone, as Vertica does.
    is_partitioning: bool,
    /// Whether a definition is being stored, with all the views that it reads.
    is_defining: bool,
    /// A table whose primary key is about to be dropped.
    doomed_key: Option<ObjectId>,
    caller: OnceCell<Arc<dyn Caller>>,
    /// The step that reads each table of `pg_catalog`, by its OID, and its columns.
    system_steps: HashMap<u32, (usize, Vec<(String, SqlType)>)>,
    /// Whether a value has been bound that holds only for this statement, such as the user's name.
    reads_moment: Cell<bool>,
    pub imagined: &'a [Imagined],
    pub reads: Reads,
}

/// The tables that a statement reads.
#[derive(Default)]
pub struct Reads {
    pub all: BTreeSet<ObjectId>,
    /// With `FOR UPDATE` or the like.
    pub locked: BTreeSet<ObjectId>,
    is_locking: bool,
    pub secrets: Secrets,
    /// Every table, view and sequence that the statement uses.
    pub relations: BTreeSet<ObjectId>,
    /// Those that the statement names itself, and not through a view.
    pub named: BTreeSet<ObjectId>,
    /// In a query of the past, the other names on which its meaning rests.
    pub past_names: BTreeSet<PastName>,
    /// Whether it reads a system table, or signals another session.
    has_system: Cell<bool>,
}

/// What a statement reads that its plan must not give away.
#[derive(Clone, Copy, Default)]
pub struct Secrets {
    /// Whether a view reads what the user may not.
    pub has_forbidden: bool,
    /// The row of a sequence is bound as constants.
    pub has_sequence: bool,
}

impl Reads {
    pub fn is_only_system(&self) -> bool {
        self.has_system.get() && self.all.is_empty()
    }
}

/// A query's plan. It has the query's columns, and may have others.
#[derive(Clone)]
struct Bound {
    plan: LogicalPlan,
    columns: Vec<Output>,
}

impl<'a> Binder<'a> {
    pub fn new(context: Context<'a>, parameters: Parameters<'a>) -> Self {
        let (names, types) = (Names::default(), HashMap::new());
        Self {
            context,
            parameters,
            names,
            types,
            scopes: Vec::new(),
            ctes: Vec::new(),
            steps: Steps::default(),
            started_micros: now_micros(),
            depth: 0,
            relation_count: 0,
            naming: Naming::default(),
            shapes: Vec::new(),
            keyed: Vec::new(),
            null_extended: HashSet::new(),
            lone_values: HashSet::new(),
            origins: HashMap::new(),
            acting: None,
            watched: Watched::default(),
            fills_identity: false,
            is_partitioning: false,
            is_defining: false,
            doomed_key: None,
            caller: OnceCell::new(),
            system_steps: HashMap::new(),
            reads_moment: Cell::new(false),
            imagined: &[],
            reads: Reads::default(),
        }
    }

    /// The parameters' types, once a statement has been bound. One that nothing decides is text.
    pub fn parameter_types(&self) -> Vec<SqlType> {
        match &self.parameters {
            Parameters::Described(types) => types
                .iter()
                .map(|known| known.unwrap_or(SqlType::Text))
                .collect(),
            Parameters::Given(values) => values.iter().map(|value| value.sql_type).collect(),
        }
    }

    pub fn into_reads(self) -> Reads {
        Reads {
            past_names: self.watched.used_in_past,
            ..self.reads
        }
    }

    /// If so, each parameter is NULL.
    fn is_describing(&self) -> bool {
        matches!(self.parameters, Parameters::Described(_))
    }

    fn new_column(&mut self, name: &str, sql_type: SqlType) -> Output {
        let id = self.names.fresh(name);
        self.types.insert(id.clone(), sql_type);
        Output {
            name: name.to_owned(),
            id,
            sql_type,
            untyped: None,
        }
    }

    fn unnester(&mut self) -> Unnester<'_> {
        Unnester {
            names: &self.names,
            steps: &mut self.steps,
        }
    }

    fn finish(&mut self, plan: LogicalPlan) -> Query {
        self.system_steps.clear();
        Query {
            steps: std::mem::take(&mut self.steps.0),
            plan,
        }
    }

    /// Counts a level of nesting, so that no plan is deeper than later passes can walk.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        const MAX_DEPTH: usize = 1000;
        if self.depth == MAX_DEPTH {
            return Err(covey_sql::parser::too_deep());
        }
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }

    /// Names each of these values, for a projection.
    fn name_all(
        &mut self,
        values: impl IntoIterator<Item = (String, Typed)>,
    ) -> (Vec<datafusion::logical_expr::Expr>, Vec<Output>) {
        let name = |(name, value): (String, Typed)| {
            let output = Output {
                untyped: value.untyped,
                ..self.new_column(&name, value.sql_type)
            };
            if let Some(&origin) =
                crate::plan::expr::name_of(&value.expr).and_then(|id| self.origins.get(id))
            {
                self.origins.insert(output.id.clone(), origin);
            }
            (value.expr.alias(&output.id), output)
        };
        values.into_iter().map(name).unzip()
    }
}
