//! The two kinds of plan node that DataFusion lacks: a source of rows, and a series.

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

use super::Alternative;

#[derive(Clone, Debug)]
pub enum Source {
    Table(Arc<Table>),
    Rows(Vec<RecordBatch>),
    /// The step of the query at this position. Its rows replace it before the plan is optimised.
    Step(usize),
}

/// A node that reads a source. Its columns are the source's, in order, under new names. A table's
/// locators may follow them, and then its paths.
#[derive(Clone, Debug)]
pub struct Leaf {
    pub source: Source,
    pub schema: DFSchemaRef,
    /// The expression by which a table is partitioned.
    pub partition: Option<Expr>,
    /// The projections that may stand in for a table.
    pub alternatives: Arc<[Alternative]>,
    /// Each of the last columns is the text at the end of one of these paths.
    pub paths: Vec<KeyPath>,
}

/// Some object keys that lead into the values of the `jsonb` column of this name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyPath {
    pub column: String,
    pub keys: Vec<String>,
}

/// Repeats each input row for each value of some set-returning functions, which are added as the
/// last columns. The functions go in step, and those that end early give NULL.
#[derive(Clone, Debug)]
pub struct Series {
    pub input: LogicalPlan,
    pub generators: Vec<Generator>,
    /// The arguments of the first generator, then those of the second, and so on.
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
            paths: Vec::new(),
        })
    }

    /// Adds a column for each path, with the name that comes with it.
    pub fn add_paths(&mut self, paths: impl IntoIterator<Item = (KeyPath, String)>) -> Result<()> {
        let mut fields = self.schema.fields().to_vec();
        for (path, name) in paths {
            fields.push(Arc::new(Field::new(name, DataType::Utf8View, true)));
            self.paths.push(path);
        }
        self.schema = Arc::new(DFSchema::try_from(Schema::new(fields))?);
        Ok(())
    }

    pub fn plan(source: Source, fields: Vec<Field>) -> Result<LogicalPlan> {
        Self::new(source, fields).map(Self::into_plan)
    }

    /// Gives the node at the top of a plan, if it is of this type.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        downcast(plan)
    }

    pub fn into_plan(self) -> LogicalPlan {
        let node = Arc::new(self);
        LogicalPlan::Extension(Extension { node })
    }

    /// Gives the position of the step that a plan reads, if the plan is nothing but a leaf of one.
    pub fn step_of(plan: &LogicalPlan) -> Option<usize> {
        match Self::of(plan)?.source {
            Source::Step(position) => Some(position),
            Source::Table(_) | Source::Rows(_) => None,
        }
    }
}

impl Series {
    /// Makes a series. Each value is given as its generator, the generator's arguments, its name
    /// and its type.
    pub fn plan(
        input: LogicalPlan,
        values: Vec<(Generator, Vec<Expr>, String, DataType)>,
    ) -> Result<LogicalPlan> {
        let mut generators = Vec::new();
        let mut all_args = Vec::new();
        let mut fields = Vec::new();
        for (generator, args, name, data_type) in values {
            generators.push(generator);
            all_args.extend(args);
            fields.push(Field::new(name, data_type, true));
        }
        Self::with_fields(input, generators, all_args, fields)
    }

    /// Makes a series of the whole numbers from 1 to `last`.
    pub fn counting(input: LogicalPlan, last: Expr, name: &str) -> Result<LogicalPlan> {
        let args = vec![lit(1_i64), last, lit(1_i64)];
        let field = Field::new(name, DataType::Int64, true);
        Self::with_fields(input, vec![Generator::Range(Zone::Utc)], args, vec![field])
    }

    fn with_fields(
        input: LogicalPlan,
        generators: Vec<Generator>,
        args: Vec<Expr>,
        fields: Vec<Field>,
    ) -> Result<LogicalPlan> {
        // The schema is built anew, so that it does not claim that the input's keys stay unique.
        let carried = DFSchema::try_from(input.schema().as_arrow().clone())?;
        let generated = DFSchema::try_from(Schema::new(fields))?;
        let series = Self {
            input,
            generators,
            args,
            schema: Arc::new(carried.join(&generated)?),
        };
        Ok(series.into_plan())
    }

    /// Gives the node at the top of a plan, if it is of this type.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        downcast(plan)
    }

    pub fn into_plan(self) -> LogicalPlan {
        let node = Arc::new(self);
        LogicalPlan::Extension(Extension { node })
    }

    /// Gives the columns that the generators add.
    pub fn values(&self) -> impl Iterator<Item = &Field> {
        let fields = self.schema.fields();
        let carried_count = fields.len() - self.generators.len();
        fields[carried_count..].iter().map(AsRef::as_ref)
    }

    /// Makes the same series over another input, with other arguments.
    pub fn over(&self, input: LogicalPlan, args: Vec<Expr>) -> Result<LogicalPlan> {
        let fields = self.values().cloned().collect();
        Self::with_fields(input, self.generators.clone(), args, fields)
    }
}

fn downcast<T: 'static>(plan: &LogicalPlan) -> Option<&T> {
    match plan {
        LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
        _ => None,
    }
}

/// Column names are never reused, so a leaf's columns identify it.
impl PartialEq for Leaf {
    fn eq(&self, other: &Self) -> bool {
        self.schema == other.schema
    }
}

impl Eq for Leaf {}

impl PartialOrd for Leaf {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for Leaf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.schema.hash(state);
    }
}

impl PartialEq for Series {
    fn eq(&self, other: &Self) -> bool {
        self.schema == other.schema && self.input == other.input && self.args == other.args
    }
}

impl Eq for Series {}

impl PartialOrd for Series {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for Series {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.schema.hash(state);
    }
}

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
