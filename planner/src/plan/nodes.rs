use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use covey_exec::operators::series::Generator;
use covey_sql::error::Result;
use covey_sql::types::datetime::Zone;
use covey_storage::catalog::Table;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore, lit};
use itertools::Itertools;

use super::Alternative;

#[derive(Clone, Debug)]
pub enum Source {
    Table(Arc<Table>),
    Rows(Vec<RecordBatch>),
    /// The rows of this step of the query, which replace it before the plan is optimised.
    Step(usize),
}

/// Where rows come from. Its columns are the source's, in order, under new names. A table's locators may follow them.
#[derive(Clone, Debug)]
pub struct Leaf {
    pub source: Source,
    pub schema: DFSchemaRef,
    /// What a table is partitioned by.
    pub partition: Option<Expr>,
    /// The projections that may stand in for a table.
    pub alternatives: Arc<[Alternative]>,
}

/// Repeats each input row for each value of some set-returning functions, which are added as the last columns.
/// They go in step, and those that end early give NULL.
#[derive(Clone, Debug)]
pub struct Series {
    pub input: LogicalPlan,
    pub generators: Vec<Generator>,
    /// Those of each generator in turn.
    pub args: Vec<Expr>,
    pub schema: DFSchemaRef,
}

impl Leaf {
    pub fn new(source: Source, fields: Vec<Field>) -> Result<Self> {
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields))?);
        Ok(Self {
            source,
            schema,
            partition: None,
            alternatives: Arc::default(),
        })
    }

    pub fn plan(source: Source, fields: Vec<Field>) -> Result<LogicalPlan> {
        Self::new(source, fields).map(Self::into_plan)
    }
}

impl Series {
    /// Each value is given as its generator, the arguments of that, its name and its type.
    pub fn plan(
        input: LogicalPlan,
        values: Vec<(Generator, Vec<Expr>, String, DataType)>,
    ) -> Result<LogicalPlan> {
        let (generators, args, fields): (Vec<_>, Vec<_>, Vec<_>) = values
            .into_iter()
            .map(|(generator, args, name, data_type)| {
                (generator, args, Field::new(name, data_type, true))
            })
            .multiunzip();
        Self::with_fields(input, generators, args.concat(), fields)
    }

    /// The whole numbers from 1.
    pub fn counting(input: LogicalPlan, last: Expr, name: &str) -> Result<LogicalPlan> {
        Self::plan(
            input,
            vec![(
                Generator::Range(Zone::Utc),
                vec![lit(1_i64), last, lit(1_i64)],
                name.into(),
                DataType::Int64,
            )],
        )
    }

    fn with_fields(
        input: LogicalPlan,
        generators: Vec<Generator>,
        args: Vec<Expr>,
        fields: Vec<Field>,
    ) -> Result<LogicalPlan> {
        // Built anew, so that it does not claim that the input's keys are still unique.
        let schema = DFSchema::try_from(input.schema().as_arrow().clone())?
            .join(&DFSchema::try_from(Schema::new(fields))?)?;
        Ok(Self {
            input,
            generators,
            args,
            schema: Arc::new(schema),
        }
        .into_plan())
    }

    pub fn values(&self) -> impl Iterator<Item = &Field> {
        self.schema.fields()[self.schema.fields().len() - self.generators.len()..]
            .iter()
            .map(AsRef::as_ref)
    }

    pub fn over(&self, input: LogicalPlan, args: Vec<Expr>) -> Result<LogicalPlan> {
        Self::with_fields(
            input,
            self.generators.clone(),
            args,
            self.values().cloned().collect(),
        )
    }
}

/// Column names are never reused, so a node's columns identify it.
macro_rules! logical_node {
    ($($node:ident),*) => {$(
        impl $node {
            pub fn of(plan: &LogicalPlan) -> Option<&Self> {
                match plan {
                    LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
                    _ => None,
                }
            }

            pub fn into_plan(self) -> LogicalPlan {
                LogicalPlan::Extension(Extension { node: Arc::new(self) })
            }
        }

        impl PartialEq for $node {
            fn eq(&self, other: &Self) -> bool {
                self.schema == other.schema && self.inputs() == other.inputs() && self.expressions() == other.expressions()
            }
        }

        impl Eq for $node {}

        impl PartialOrd for $node {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                (self == other).then_some(Ordering::Equal)
            }
        }

        impl Hash for $node {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.schema.hash(state);
            }
        }
    )*};
}

logical_node!(Leaf, Series);

impl UserDefinedLogicalNodeCore for Leaf {
    fn name(&self) -> &str {
        "Leaf"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Leaf: {}", self.schema)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> FusionResult<Self> {
        Ok(self.clone())
    }
}

impl UserDefinedLogicalNodeCore for Series {
    fn name(&self) -> &str {
        "Series"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.args.clone()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.values().map(|value| value.name().clone()).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Series: {:?}", self.generators)
    }

    fn with_exprs_and_inputs(
        &self,
        args: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> FusionResult<Self> {
        Ok(Self {
            input: inputs.remove(0),
            generators: self.generators.clone(),
            args,
            schema: self.schema.clone(),
        })
    }
}
