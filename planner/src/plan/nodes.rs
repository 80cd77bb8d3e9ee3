use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use covey_storage::catalog::Table;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use crate::error::Result;

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Table(Arc<Table>),
    Rows(Vec<RecordBatch>),
    /// The rows of this step of the query, which replace it before the plan is optimised.
    Step(usize),
}

/// Where rows come from. Its columns are the source's, in order, under new names. A table's locators may follow them.
#[derive(Clone, Debug)]
pub(crate) struct Leaf {
    pub(crate) source: Source,
    pub(crate) schema: DFSchemaRef,
}

/// Repeats each input row for each value of `generate_series`, which is added as the last column.
#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub(crate) input: LogicalPlan,
    /// Start, stop and step.
    pub(crate) args: Vec<Expr>,
    pub(crate) schema: DFSchemaRef,
}

impl Leaf {
    pub(crate) fn plan(source: Source, fields: Vec<Field>) -> Result<LogicalPlan> {
        Ok(Self { source, schema: Arc::new(DFSchema::try_from(Schema::new(fields))?) }.into_plan())
    }
}

impl Series {
    pub(crate) fn plan(input: LogicalPlan, args: Vec<Expr>, name: &str, data_type: DataType) -> Result<LogicalPlan> {
        let value = DFSchema::try_from(Schema::new(vec![Field::new(name, data_type, false)]))?;
        // Built anew, so that it does not claim that the input's keys are still unique.
        let schema = Arc::new(DFSchema::try_from(input.schema().as_arrow().clone())?.join(&value)?);
        Ok(Self { input, args, schema }.into_plan())
    }

    pub(crate) fn value(&self) -> &Field {
        self.schema.field(self.schema.fields().len() - 1)
    }

    pub(crate) fn over(&self, input: LogicalPlan, args: Vec<Expr>) -> Result<LogicalPlan> {
        Self::plan(input, args, self.value().name(), self.value().data_type().clone())
    }
}

/// Column names are never reused, so a node's columns identify it.
macro_rules! logical_node {
    ($($node:ident),*) => {$(
        impl $node {
            pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
                match plan {
                    LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
                    _ => None,
                }
            }

            pub(crate) fn into_plan(self) -> LogicalPlan {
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
        HashSet::from([self.value().name().clone()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Series: {}", self.value().name())
    }

    fn with_exprs_and_inputs(&self, args: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> FusionResult<Self> {
        Ok(Self { input: inputs.remove(0), args, schema: self.schema.clone() })
    }
}
