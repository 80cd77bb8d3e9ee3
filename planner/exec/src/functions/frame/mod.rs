//! Window functions over any frame, for what DataFusion lacks or gets wrong: `RANGE` offsets,
//! `EXCLUDE`, counts that vary, and moving sums of floats, which one large value would spoil if
//! values were subtracted as they leave.

mod aggregate;
mod bounds;
mod navigation;

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, FieldRef};
use covey_sql::ast::Exclusion;
use covey_sql::types::SqlType;
use datafusion::error::Result;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};
use serde::{Deserialize, Serialize};

pub use navigation::Navigation;

use super::aggregate::collected::{COLLECT, collect_frames, list_type};
use super::declaration::SortDirection;

pub use self::bounds::Side;

/// The start or the end of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bound {
    Unbounded,
    /// The bound is this many rows from the current row.
    Rows(i64),
    /// The bound is this many groups of peers from the current row's group.
    Groups(i64),
    /// The bound is where the sort key reaches a value that is computed for each row.
    Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Computation {
    /// An aggregate of DataFusion's or of ours, by its name.
    Aggregate(String),
    Navigation(Navigation),
}

/// A window function with its frame.
///
/// Its arguments are the function's own, and then the sort keys. Then come, for each
/// [`Bound::Value`], the row's key as it is compared and the value at that bound.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OverFrame {
    pub computation: Computation,
    /// The number of the function's own arguments.
    pub arg_count: usize,
    /// Collected rows have no type in SQL, so this is ignored for them.
    pub result_type: SqlType,
    pub order: Vec<SortDirection>,
    /// The start, and then the end.
    pub bounds: [Bound; 2],
    pub exclusion: Exclusion,
}

impl OverFrame {
    pub fn into_udf(self) -> Arc<WindowUDF> {
        Arc::new(WindowUDF::new_from_impl(self))
    }

    /// Gives `None` for a window function of DataFusion's.
    pub fn of(udf: &WindowUDF) -> Option<&Self> {
        udf.inner().downcast_ref()
    }
}

impl WindowUDFImpl for OverFrame {
    fn name(&self) -> &str {
        match &self.computation {
            Computation::Aggregate(name) => name,
            Computation::Navigation(navigation) => navigation.name(),
        }
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> =
            LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.clone()))
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        let mut data_type = self.result_type.arrow();
        if self.name() == COLLECT.name() {
            let columns = args.input_fields()[1..self.arg_count].iter();
            let column_types: Vec<_> = columns.map(|field| field.data_type().clone()).collect();
            data_type = list_type(&column_types);
        }
        Ok(Arc::new(Field::new(args.name(), data_type, true)))
    }
}

impl PartitionEvaluator for OverFrame {
    fn evaluate_all(&mut self, values: &[ArrayRef], row_count: usize) -> Result<ArrayRef> {
        let (args, keys) = values.split_at(self.arg_count);
        let frames = bounds::frames(self, keys, row_count)?;
        let results = match &self.computation {
            Computation::Aggregate(name) if name == COLLECT.name() => {
                collect_frames(args, frames.iter().map(bounds::Frame::rows))
            }
            Computation::Aggregate(name) => aggregate::over_frames(name, args, frames),
            Computation::Navigation(navigation) => navigation.over_frames(args, &frames),
        };
        Ok(results?)
    }
}
