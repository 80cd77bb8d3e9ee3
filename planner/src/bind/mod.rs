//! Gives SQL its meaning, by PostgreSQL's rules: names, types, casts and error codes.
//!
//! The result is a logical plan with no subqueries: each has become a join, or a step that runs
//! first. What holds for a whole statement is given to the [`Binder`] when it is made. What a part
//! of the statement inherits from the parts around it is its `Mode`.

mod caller;
mod calls;
mod columns;
mod context;
mod design;
mod environment;
mod expr;
mod fixed_literals;
mod home;
mod lookup;
mod mode;
mod modify;
mod naming;
mod past_names;
mod privileges;
mod query;
mod reads;
mod references;
mod relation;
mod sample;
mod scan;
mod schema;
mod scope;
mod sort_keys;
mod statement;
mod stored;
mod table_sql;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use covey_exec::functions::Caller;
use covey_sql::error::Result;
use covey_sql::parser::too_deep;
use covey_sql::types::SqlType;
use covey_sql::types::datetime::now_micros;
use datafusion::logical_expr::LogicalPlan;

pub use calls::{Routine, rewritten_functions, signatures};
use columns::ColumnFacts;
pub use columns::column_positions;
pub use context::{Assumptions, Context, HypotheticalProjection, Parameters};
pub use design::{
    Format1Keys, RowSelection, differed_in_format_1, follows_zone_rules, formula_type,
    has_outdated_partitions,
};
pub use environment::{Environment, SystemTable, VirtualTable};
pub use expr::cast::{category, is_preferred};
pub use home::Home;
pub use lookup::{Relation, is_system_schema, is_temporary};
use mode::ModeStack;
pub use modify::{Modification, Repeats, RowRules, null_violation};
use naming::TextRecord;
use past_names::PastNames;
use privileges::TargetColumns;
use query::Cte;
pub use reads::{Reads, SensitiveReads};
pub use relation::view_needs_primary_key;
use scan::VirtualStep;
pub use schema::{BUILT_IN_SCHEMAS, CATALOG_SCHEMA, INFORMATION_SCHEMA, Schema};
use scope::{Output, Scope};
pub use stored::{Mention, ViewEdits, sequence_default};

use crate::plan::{Names, Query, Steps, Unnester};

/// The deepest nesting of queries and expressions that later passes can walk.
const MAX_DEPTH: usize = 1000;

/// A column of a statement's result.
#[derive(Clone, Debug, PartialEq)]
pub struct ResultColumn {
    pub name: String,
    pub sql_type: SqlType,
    /// The OID of a relation and the number of its column, if the result is just that column.
    pub origin: Option<(u32, i16)>,
}

/// Binds one statement.
pub struct Binder<'a> {
    // These fields hold for the whole statement.
    context: Context<'a>,
    assumptions: Assumptions<'a>,
    parameters: Parameters<'a>,
    started_micros: i64,
    /// The session is captured once, when a function or a system table first needs it.
    caller: OnceCell<Arc<dyn Caller>>,

    // These fields say what surrounds the part that is being bound.
    modes: ModeStack<'a>,
    /// The scope of the innermost query is last.
    scopes: Vec<Scope>,
    ctes: Vec<Cte>,
    depth: usize,

    // These fields grow with the plan.
    names: Names,
    columns: ColumnFacts,
    steps: Steps,
    /// The step that reads each table of `pg_catalog`, by the table's OID.
    system_steps: HashMap<u32, VirtualStep>,
    relation_count: usize,

    // These fields record what the statement uses.
    pub reads: Reads,
    text_record: TextRecord,
    target_columns: TargetColumns,
    past_names: PastNames,
}

/// A query's plan. It has the query's columns, and may have others.
#[derive(Clone)]
struct Bound {
    plan: LogicalPlan,
    columns: Vec<Output>,
}

impl<'a> Binder<'a> {
    pub fn new(context: Context<'a>, parameters: Parameters<'a>) -> Self {
        Self::assuming(context, parameters, Assumptions::default())
    }

    /// Makes a binder that acts as if the catalog had been changed.
    pub fn assuming(
        context: Context<'a>,
        parameters: Parameters<'a>,
        assumptions: Assumptions<'a>,
    ) -> Self {
        Self {
            context,
            assumptions,
            parameters,
            started_micros: now_micros(),
            caller: OnceCell::new(),
            modes: ModeStack::new(context.session_style),
            scopes: Vec::new(),
            ctes: Vec::new(),
            depth: 0,
            names: Names::default(),
            columns: ColumnFacts::default(),
            steps: Steps::default(),
            system_steps: HashMap::new(),
            relation_count: 0,
            reads: Reads::default(),
            text_record: TextRecord::default(),
            target_columns: TargetColumns::default(),
            past_names: PastNames::default(),
        }
    }

    /// Gives the parameters' types, once a statement has been bound. A parameter whose type nothing
    /// decides is text.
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
            past_names: self.past_names.into_used(),
            ..self.reads
        }
    }

    /// Whether the statement is only being described, in which case each parameter is NULL.
    fn is_describing(&self) -> bool {
        matches!(self.parameters, Parameters::Described(_))
    }

    fn unnester(&mut self) -> Unnester<'_> {
        Unnester {
            names: &self.names,
            steps: &mut self.steps,
        }
    }

    /// Makes a query of the plan and of the steps that were bound for it.
    fn finish(&mut self, plan: LogicalPlan) -> Query {
        self.system_steps.clear();
        let Steps { list: steps } = std::mem::take(&mut self.steps);
        Query { steps, plan }
    }

    /// Binds a part that lies one level deeper, unless that is too deep.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }
}
